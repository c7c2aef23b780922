"""What a placement must say, whatever else is in the cluster: the whole gang, at its price, in its queue."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from berth.engine.verify.auditor import Fault
from berth.engine.verify.facts import Accounts, mispricing
from berth.engine.verify.gangs import Gang
from berth.shared.config import Config, ResourceSettings
from berth.shared.events.allocation import SetPlacement
from berth.shared.kube.kueue import ClusterQueue, LocalQueue
from berth.shared.quantity import Amounts, parse, units_in_one


def shape_faults(gang: Gang, accounts: Accounts) -> Iterator[Fault]:
    """Nothing else can be judged of a placement that has one of these."""
    if gang.placements.keys() != gang.pod_sets.keys():
        yield "gang", f"it has the pod sets {sorted(gang.placements)}, and asked for {sorted(gang.pod_sets)}"
        return
    for name, pod_set in gang.pod_sets.items():
        slots, claims = gang.slots[name].values(), {claim.name for claim in pod_set.claims}
        if len(slots) != pod_set.count:
            yield "gang", f"{name} has {len(slots)} of its {pod_set.count} slots"
        elif pod_set.shape not in accounts.shapes:
            yield "gang", f"accounting has not seen the shape of {name}"
        elif gang.bound:
            if tuple(slot.node for slot in slots) != pod_set.nodes:
                yield "gang", f"{name} is not on the nodes that its pods are bound to"
        elif claims and not all(claims <= {grant.claim for grant in slot.devices} for slot in slots):
            yield "gang", f"a slot of {name} lacks the devices of one of its claims"


def price_faults(gang: Gang, accounts: Accounts) -> Iterator[Fault]:
    for name, placement in gang.placements.items():
        if error := mispricing(placement.requests, accounts.cost(gang.pod_sets[name].shape)):
            yield "cost", f"{name} is {error}"


def queue_faults(gang: Gang, queue_name: str, accounts: Accounts, config: Config) -> Iterator[Fault]:
    if not gang.request.local_queue and not queue_name:
        return
    local = accounts.objects.get(LocalQueue, gang.request.local_queue, gang.namespace)
    queue = accounts.objects.get(ClusterQueue, queue_name)
    # A JobSet that restarts was admitted before, so only a drain stops it.
    is_new = not gang.request.succeeds
    open_policies = {"None", ""} if is_new else {"None", "", "Hold"}
    if not local or not queue or local.spec.cluster_queue != queue_name:
        yield "quota", f"its LocalQueue {gang.request.local_queue!r} does not lead to a ClusterQueue {queue_name!r}"
    elif {local.spec.stop_policy, queue.spec.stop_policy} - open_policies:
        yield "quota", "its queue is stopped"
    elif is_new and (queue.spec.admission_checks_strategy.admission_checks or queue.spec.namespace_selector is None):
        yield "quota", f"queue {queue_name} admits nothing"
    else:
        for placement in gang.placements.values():
            yield from _charge_faults(placement, queue, config)


def flavor_faults(gang: Gang, queue_name: str, accounts: Accounts) -> Iterator[Fault]:
    """A slot takes each resource group from one flavor that its queue offers, even if Kueue has admitted it."""
    queue = accounts.objects.get(ClusterQueue, queue_name)
    for group in queue.spec.resource_groups if queue else ():
        for name, placement in gang.placements.items():
            flavors = {charge.flavor for charge in placement.charges if charge.resource in group.covered_resources}
            if len(flavors) > 1 or not flavors <= {flavor.name for flavor in group.flavors}:
                yield "quota", f"{name} takes one resource group from the flavors {sorted(flavors)}"


def _charge_faults(placement: SetPlacement, queue: ClusterQueue, config: Config) -> Iterator[Fault]:
    """A slot is charged all that it requests."""
    charged: Counter[str] = Counter()
    for charge in placement.charges:
        charged[charge.resource] += charge.amount
    as_devices = {claim.claim for slot in placement.devices[:1] for claim in slot}
    due = _due(placement.requests, config.resources)
    if any("pods" in group.covered_resources for group in queue.spec.resource_groups):
        due["pods"] = Fraction(1)
    for name, each in due.items():
        if charged[name] < each and name not in as_devices:
            yield "quota", f"{placement.name} is not charged for all its {name}"


def _due(requests: Amounts, settings: ResourceSettings) -> dict[str, Fraction]:
    """The requests that are not excluded or replaced, plus what transformations make of them."""
    excluded = settings.exclude_resource_prefixes
    whole = {
        name: Fraction(each, units_in_one(name)) for name, each in requests.items() if not name.startswith(excluded)
    }
    rules = [rule for rule in settings.transformations if rule.input in whole]
    replaced = {rule.input for rule in rules if rule.strategy == "Replace"}
    due = {name: each for name, each in whole.items() if name not in replaced}
    for name in {name for rule in rules for name in rule.outputs}:
        made = sum(whole[r.input] * whole.get(r.multiply_by, 1) * parse(r.outputs.get(name, 0)) for r in rules)
        due[name] = due.get(name, Fraction()) + max(made, 0)
    return {name: each * units_in_one(name) for name, each in due.items()}
