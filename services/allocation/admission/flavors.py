"""The ways in which a gang could be asked for: each group of its pod sets in each choice of flavors."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from berth.services.allocation.cluster.asks import NO_TOPOLOGY, Ask
from berth.services.allocation.cluster.eligibility import Whereabouts
from berth.services.allocation.cluster.gangs import Gang
from berth.services.allocation.cluster.nodes import NOWHERE
from berth.services.allocation.cluster.room import SLOTS
from berth.services.allocation.cluster.shapes import PricedShape
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.volumes import Reach
from berth.services.allocation.devices import Demand
from berth.shared.events.accounting import QueueChecked
from berth.shared.events.allocation import Charge, Obstacle
from berth.shared.events.orchestration import POD_GROUP, PodSet
from berth.shared.kube.kueue import FlavorSpec
from berth.shared.kube.nodes import untolerated
from berth.shared.quantity import Amounts

_NOWHERE_SPECIAL = Reach()
_NOTHING_OPTIONAL = frozenset[str]()

Option = list[Ask]
"""The pod sets of one group, in one choice of flavors."""


class Wanted(Struct, frozen=True, gc=False):
    """A pod set, with all that it refers to looked up."""

    pod_set: PodSet
    shape: PricedShape
    demand: Demand | None
    reach: Reach
    group: Hashable


def options(cluster: Cluster, gang: Gang, queue: QueueChecked | None) -> list[list[Option]] | Obstacle:
    """For each group, its options in the queue's order of flavors."""
    groups: dict[Hashable, list[Wanted]] = {}
    for pod_set, shape in zip(gang.request.pod_sets, gang.shapes, strict=True):
        wanted = look_up(cluster, gang, pod_set, shape)
        if isinstance(wanted, Obstacle):
            return wanted
        groups.setdefault(wanted.group, []).append(wanted)
    if queue is None:
        return [[[ask_for(cluster, wanted, (), ()) for wanted in group]] for group in groups.values()]
    found = []
    for group in groups.values():
        tried = list(_flavored(cluster, group, queue, lenient=gang.request.admitted))
        if not (viable := [option for option in tried if not isinstance(option, Obstacle)]):
            return next(option for option in tried if isinstance(option, Obstacle))
        found.append(viable)
    return found


def carried_over(groups: list[list[Option]], gang: Gang) -> list[list[Option]] | None:
    """The options of the gang before it in its line, as its own. None unless that is surely what they would be."""
    pod_set, *others = gang.request.pod_sets
    if others or groups[0][0][0].demand:  # A pod may have its own claim, and a shared one may be allocated by now.
        return None
    return [[[replace(ask, pod_set=pod_set)] for (ask,) in groups[0]]]


def look_up(cluster: Cluster, gang: Gang, pod_set: PodSet, shape: PricedShape) -> Wanted | Obstacle:
    price = shape.price
    if price.fault:
        return Obstacle("rejected", price.fault)
    if cluster.excluded_labels and (keys := shape.label_keys & cluster.excluded_labels.keys()):
        key = min(keys)
        return Obstacle("rejected", f"it refers to the node label {key}, which {cluster.excluded_labels[key]} drops")
    if price.missing:
        return Obstacle("missing", f"{price.missing} does not exist")
    reach = (
        cluster.volumes.reach(shape, pod_set, cluster.is_simulated)
        if pod_set.volumes or shape.has_own_claims
        else _NOWHERE_SPECIAL
    )
    if isinstance(reach, Obstacle):
        return reach
    demand = cluster.devices.demand(shape.namespace, pod_set.claims, price.requests, pod_set.pods)
    if isinstance(demand, Obstacle):
        return demand
    # As in Kueue, each role of a pod group is a pod set of its own.
    own_group = pod_set.stage, shape.id if gang.id.startswith(POD_GROUP) else ""
    return Wanted(pod_set, shape, demand, reach, (shape.topology and shape.topology.group) or own_group)


def ask_for(cluster: Cluster, wanted: Wanted, flavors: Sequence[FlavorSpec], charges: tuple[Charge, ...]) -> Ask:
    pod_set, shape, demand, reach, group = wanted.pod_set, wanted.shape, wanted.demand, wanted.reach, wanted.group
    spec, price = shape.spec, shape.price
    labels, tolerations = (
        [*spec.node_selector.items(), *price.node_selector.items()],
        spec.tolerations + price.tolerations,
    )
    for flavor in flavors:
        labels += flavor.node_labels.items()
        tolerations += flavor.tolerations
    affinity, levels = spec.affinity.node_affinity, _levels(cluster, shape, flavors)
    where = Whereabouts(tuple(labels), affinity.required, tolerations, affinity.preferred, reach.selectors, levels)
    need = cluster.need(where, shape.footprint(price.requests), demand.extended if demand else _NOTHING_OPTIONAL)
    topology = shape.topology or NO_TOPOLOGY
    return Ask(pod_set, shape, pod_set.count, need, price.requests, demand, topology, group, charges, reach.unsettled)


def charges_on(
    cluster: Cluster, shape: PricedShape, demand: Demand | None, queue: QueueChecked, node: str
) -> tuple[Charge, ...]:
    """For a pod that is bound already: the first flavors that its node belongs to, or else the first."""
    facts = cluster.nodes.facts[cluster.nodes.index.get(node, NOWHERE)]
    labels, countable = facts.labels if facts else {}, _countable(cluster, shape, demand, queue)
    charges = []
    for group in queue.groups:
        fitting = (
            name
            for name in group.flavors
            if queue.flavors.get(name, FlavorSpec()).node_labels.items() <= labels.items()
        )
        flavor = next(fitting, next(iter(group.flavors), ""))
        charges += [
            Charge(flavor, resource, countable[resource]) for resource in group.resources if resource in countable
        ]
    return tuple(charges)


def _flavored(cluster: Cluster, group: list[Wanted], queue: QueueChecked, lenient: bool) -> Iterator[Option | Obstacle]:
    """A lenient choice is for work that Kueue has admitted, and so refuses nothing on the queue's account."""
    countable = [_countable(cluster, wanted.shape, wanted.demand, queue) for wanted in group]
    resources = {resource for amounts in countable for resource in amounts}
    used = [each for each in queue.groups if each.flavors and not resources.isdisjoint(each.resources)]
    if not lenient and (uncovered := resources.difference(*(each.resources for each in used))):
        yield Obstacle("quota", f"ClusterQueue {queue.queue} has no quota for {min(uncovered)}")
        return
    for names in product(*(each.flavors for each in used)):
        flavors = {name: queue.flavors.get(name, FlavorSpec()) for name in names}
        if fault := next((fault for wanted in group for fault in _mismatches(cluster, wanted.shape, flavors)), ""):
            yield Obstacle("quota", f"no flavor of ClusterQueue {queue.queue} suits it: {fault}")
            continue
        flavor_of = {resource: name for each, name in zip(used, names, strict=True) for resource in each.resources}
        yield [
            ask_for(
                cluster,
                wanted,
                list(flavors.values()),
                tuple(Charge(flavor_of[key], key, amount) for key, amount in amounts.items() if key in flavor_of),
            )
            for wanted, amounts in zip(group, countable, strict=True)
        ]
    if lenient:
        yield [ask_for(cluster, wanted, (), ()) for wanted in group]


def _countable(cluster: Cluster, shape: PricedShape, demand: Demand | None, queue: QueueChecked) -> Amounts:
    """What one pod counts for against quota."""
    settings = cluster.settings
    amounts = settings.countable(shape.price.requests)
    for mapping in settings.device_class_mappings if demand else ():
        assert demand
        classes = mapping.device_class_names
        devices = sum(amounts.pop(resource, 0) for resource, name in demand.stand_ins.items() if name in classes)
        if devices := devices + sum(demand.by_class.get(name, 0) for name in classes):
            amounts[mapping.name] = amounts.get(mapping.name, 0) + devices
    return amounts | {SLOTS: 1} if any(SLOTS in group.resources for group in queue.groups) else amounts


def _mismatches(cluster: Cluster, shape: PricedShape, flavors: dict[str, FlavorSpec]) -> Iterator[str]:
    spec, required = shape.spec, shape.spec.affinity.node_affinity.required
    for name, flavor in flavors.items():
        labels = flavor.node_labels
        if taint := untolerated(flavor.node_taints, spec.tolerations + shape.price.tolerations + flavor.tolerations):
            yield f"it does not tolerate the taint {taint} of {name}"
        if any(labels.get(key, value) != value for key, value in spec.node_selector.items()):
            yield f"its nodeSelector rules out {name}"
        if required and not any(
            all(each.accepts(labels[each.key]) for each in term.match_expressions if each.key in labels)
            for term in required.node_selector_terms
        ):
            yield f"its node affinity rules out {name}"
    if flavors and (levels := _asked_levels(shape)):
        offered = _offered_levels(cluster, list(flavors.values()))
        if lacking := [level for level in levels if level not in offered]:
            yield f"{' and '.join(flavors)} has no Topology with the level {lacking[0]}"


def _asked_levels(shape: PricedShape) -> tuple[str, ...]:
    request = shape.topology or NO_TOPOLOGY
    return tuple(dict.fromkeys(filter(None, (request.required, request.preferred, request.slice_level))))


def _offered_levels(cluster: Cluster, flavors: Sequence[FlavorSpec]) -> tuple[str, ...]:
    return next((cluster.topologies.get(each.topology_name, ()) for each in flavors if each.topology_name), ())


def _levels(cluster: Cluster, shape: PricedShape, flavors: Sequence[FlavorSpec]) -> tuple[str, ...]:
    """The flavor's Topology, or else one that lists the labels that are asked for, or else those labels."""
    levels = _offered_levels(cluster, flavors) if flavors else ()
    if not shape.topology:
        return levels
    asked = _asked_levels(shape)
    if not set(asked).issubset(levels):
        listing = (each for _, each in sorted(cluster.topologies.items()) if set(asked).issubset(each))
        levels = next(listing, asked)
    exclusive = shape.topology.exclusive
    return (exclusive, *levels) if exclusive and exclusive not in levels else levels
