"""Builders of DRA objects, and a rig that drives `Devices` as allocation does."""

import msgspec

from berth.services.allocation.devices import Devices
from berth.shared.events.allocation import Obstacle
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.inventory import NodeCached
from berth.shared.kube import KINDS
from berth.shared.kube.pods import PodClaim
from tests.support.objects import DRA, DRIVER, device_class, flattened, manifest, resource_slice

_TYPES = {bool: "bool", int: "int", str: "string"}


def device(name, *, on=None, units=1, groups=(), memory=None, policy=None, fields=None, **attributes):
    """`on` is a counter set, of which it draws `units`. With `memory`, it can be shared."""
    made = {"name": name, "attributes": {key: {_TYPES[type(value)]: value} for key, value in attributes.items()}}
    if on:
        draw = {"counters": {"units": {"value": str(units)}}, "compatibilityGroups": list(groups)}
        made["consumesCounters"] = [{"counterSet": each, **draw} for each in on.split()]
    if memory:
        capacity = {"value": str(memory)} | ({"requestPolicy": policy} if policy else {})
        made |= {"allowMultipleAllocations": True, "capacity": {"memory": capacity}}
    return made | (fields or {})


def partitioned(devices, *, node="n1", generation=1, **units):
    """A pool of two slices. Each keyword is a counter set and its units."""
    pool = {"name": node, "generation": generation, "resourceSliceCount": 2}
    sets = [{"name": name, "counters": {"units": {"value": str(amount)}}} for name, amount in units.items()]
    counters = resource_slice(node, [], name=f"{node}-counters", pool=pool, sharedCounters=sets)
    return [counters, resource_slice(node, devices, pool=pool)]


def where(attribute, value):
    return f"device.attributes['{DRIVER}'].{attribute} == {msgspec.json.encode(value).decode()}"


def ask(count=1, expression=None, *, memory=None, **fields):
    made = {"deviceClassName": "gpu"} | ({"allocationMode": "All"} if count == "All" else {"count": count})
    if expression:
        made["selectors"] = [{"cel": {"expression": expression}}]
    if memory:
        made["capacity"] = {"requests": {"memory": str(memory)}}
    return made | fields


def spec(*requests, match=None, distinct=None, **fields):
    """Requests are named r0, r1… One that is a list has the subrequests s0, s1…"""
    made = [
        {"name": f"r{index}", "firstAvailable": [{"name": f"s{rank}", **sub} for rank, sub in enumerate(request)]}
        if isinstance(request, list)
        else {"name": f"r{index}", "exactly": request}
        for index, request in enumerate(requests)
    ]
    rules = {"matchAttribute": match, "distinctAttribute": distinct}
    constraints = [{rule: f"{DRIVER}/{name}"} for rule, name in rules.items() if name]
    return {"devices": {"requests": made, "constraints": constraints} | fields}


def template(name, claim_spec):
    return manifest(DRA, "ResourceClaimTemplate", name, namespace="default", spec={"spec": claim_spec})


def claim(name, claim_spec=None, *, holds=(), pool="n1", reserved_for=(), owner=None, memory=None):
    made = manifest(DRA, "ResourceClaim", name, namespace="default", spec=claim_spec or spec(ask()))
    if owner:
        made["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": owner, "controller": True}]
        made["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": "c0"}
    if holds:
        share = {"shareID": "a", "consumedCapacity": {"memory": str(memory)}} if memory else {}
        results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": each, **share} for each in holds]
        pods = [{"resource": "pods", "name": each} for each in reserved_for]
        made["status"] = {"allocation": {"devices": {"results": results}}, "reservedFor": pods}
    return made


def typed(document):
    return msgspec.convert(document, KINDS[document["kind"]])


def names(outcome):
    """The devices that were chosen, or the cause of the refusal."""
    if isinstance(outcome, Obstacle):
        return outcome.cause
    return [each.device for grant in outcome for each in grant.devices]


class Rig:
    """It starts with the node n1 and the class `gpu`. A claim is given as a spec, or as a ResourceClaim's name."""

    def __init__(self, *objects):
        self.devices, self.held, self.time = Devices(), {}, 0
        self.node("n1")
        self.apply(device_class(), *objects)

    def node(self, name, allocatable=None, **labels):
        self.devices.apply(NodeCached(name, labels, allocatable or {}))

    def apply(self, *objects):
        self.time += 1
        for each in flattened(objects):
            self.devices.apply(ObjectApplied(typed(each)), self.time)

    def delete(self, document):
        self.devices.apply(ObjectDeleted(typed(document).key), self.time)

    def demand(self, *claims, requests=None, pods=()):
        entries = []
        for index, each in enumerate(claims):
            if isinstance(each, str):
                entries.append(PodClaim(f"c{index}", resource_claim_name=each))
            else:
                self.apply(template(f"t{index}", each))
                entries.append(PodClaim(f"c{index}", resource_claim_template_name=f"t{index}"))
        return self.devices.demand("default", tuple(entries), requests or {}, pods)

    def choose(self, *claims, node="n1", **arguments):
        demand = self.demand(*claims, **arguments)
        return demand if isinstance(demand, Obstacle) else self.devices.choose(demand, node)

    def place(self, pod, *claims, **arguments):
        chosen = self.choose(*claims, **arguments)
        if not isinstance(chosen, Obstacle):
            self.hold(pod, chosen)
        return names(chosen)

    def hold(self, pod, chosen):
        self.held[pod] = chosen
        self.devices.hold(f"Pod/default/{pod}#1", chosen)

    def release(self, pod):
        self.devices.release(f"Pod/default/{pod}#1", self.held.pop(pod))

    def copies(self, *claims, node="n1", most=100):
        return self.devices.offer(self.demand(*claims), node, most).copies

    def refusal(self, *claims, node="n1"):
        return self.devices.refusal(self.demand(*claims), node)
