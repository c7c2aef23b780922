"""Says why a pod set found no place: the first of nodes, room, devices, topology and other pods that is in its way."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, Mask
from berth.services.allocation.cluster.asks import Ask, Need
from berth.services.allocation.cluster.eligibility import TAINTED
from berth.services.allocation.cluster.room import HOST_PORT, SLOTS, Room
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.tree import domain_noun
from berth.services.allocation.devices import Demand
from berth.services.allocation.search.set_placer import SetPlacer
from berth.services.allocation.search.topology import Layout
from berth.shared.events.allocation import Obstacle
from berth.shared.kube.nodes import untolerated
from berth.shared.quantity import spell
from berth.shared.wording import counted

_NODES_ASKED = 16
_PLURAL = {"is": "are", "has": "have", "lacks": "lack"}


def misfit(placer: SetPlacer) -> Obstacle:
    cluster, ask, layout = placer.cluster, placer.ask, placer.layout
    need, eligible = ask.need, ask.need.eligible.nodes()
    if not len(eligible):
        return _no_nodes(placer)
    if failed := placer.failed_selector():
        return failed
    by_room = np.zeros(len(cluster.nodes), np.int64)
    by_room[eligible] = cluster.room.copies(need.footprint, eligible, need.optional)
    by_room, by_devices = placer.confined(by_room), placer.confined(placer.fit.copies)
    if (fitting := int(by_room.sum())) < ask.count:
        return Obstacle(
            "room", _in_domains(placer, layout, by_room) if layout and fitting else _no_room(cluster, ask, fitting)
        )
    if layout and layout.fill(by_room) is None:
        return Obstacle("topology", _in_domains(placer, layout, by_room))
    if by_devices.sum() < ask.count or (layout and layout.fill(by_devices) is None):
        return _no_devices(placer, by_room, by_devices)
    if placer.gave_up:
        return Obstacle("search", "the search for a place reached its bound")
    if placer.refusal:
        return Obstacle(placer.refusal.cause, f"its pods cannot all have their devices: {placer.refusal.message}")
    assert placer.company
    if placer.arrange(placer.copies(), placer.fit.scores) is None:
        return Obstacle(
            "affinity", f"of the nodes that have room, {_failing(placer, by_devices > 0, placer.company.tests)}"
        )
    return Obstacle("affinity", f"its rules of affinity and spread leave no place for all its {ask.count} pods")


def full_pool(cluster: Cluster, ask: Ask) -> Obstacle | None:
    """What `misfit` would say if no pod has room, without a vector over all the nodes of a large cluster."""
    need, nodes = ask.need, ask.need.eligible.nodes()
    if ask in cluster.fits:  # Then the usual way is quicker.
        return None
    if not len(nodes) or cluster.room.copies(need.footprint, nodes, need.optional).any():
        return None
    return Obstacle("room", _no_room(cluster, ask, 0))


def _no_nodes(placer: SetPlacer) -> Obstacle:
    present = placer.cluster.nodes.present()
    if not present.any():
        return Obstacle("nodes", "the cluster has no nodes")
    tests = placer.cluster.eligibility.tests(placer.ask.need.where)
    return Obstacle("nodes", f"it may use no node: {_failing(placer, present, tests)}")


def _failing(placer: SetPlacer, nodes: Mask, tests: Iterable[tuple[str, Mask]]) -> str:
    """Each node is counted under the first test that it fails."""
    parts = []
    for fault, passing in tests:
        if len(failed := np.flatnonzero(nodes & ~passing)):
            first, (verb, rest) = placer.cluster.nodes.facts[failed[0]], fault.split(" ", 1)
            assert first
            if fault is TAINTED:
                rest += f" ({untolerated(first.taints, placer.ask.need.where.tolerations)})"
            parts.append(
                f"{first.node} {verb} {rest}" if len(failed) == 1 else f"{len(failed):,} nodes {_PLURAL[verb]} {rest}"
            )
        nodes = nodes & passing
    return ", ".join(parts)


def _scarcest(room: Room, need: Need, nodes: Indexes) -> str:
    def copies(resource: str) -> int:
        return int(room.copies({resource: need.footprint[resource]}, nodes, need.optional).sum())

    return min(need.footprint, key=copies)


def _amount(resource: str, amount: int) -> str:
    if resource.startswith(HOST_PORT):
        return resource
    return counted(amount, "pod slot") if resource == SLOTS else f"{spell(resource, amount)} {resource}"


def _no_room(cluster: Cluster, ask: Ask, fitting: int) -> str:
    """`fitting` of its pods do have room."""
    room, nodes = cluster.room, ask.need.eligible.nodes()
    if ask.within is not None:
        nodes = nodes[ask.within[nodes]]
    if not len(nodes):
        return "it may use no node of the domain that it is tied to"
    resource = _scarcest(room, ask.need, nodes)
    amount, free = ask.need.footprint[resource], room.row(resource).free[nodes]
    each, among = _amount(resource, amount), counted(len(nodes), "node")
    if fitting:
        return f"needs {ask.count:,} pods of {each}; the {among} that it may use can take {fitting:,}"
    if resource.startswith(HOST_PORT):
        return f"needs {each}, which is taken wherever it has room"
    best = int(free.argmax())
    if free[best] >= amount:
        whole = ", ".join(_amount(*pair) for pair in ask.requests.items())
        return f"needs {whole} on one node; of the {among} that it may use, none has all of that free"
    if free[best] <= 0:
        return f"needs {each} on one node; none is free on the {among} that it may use"
    name = cluster.nodes.names[nodes[best]]
    return f"needs {each} on one node; the best, {name}, has {spell(resource, int(free[best]))} free"


def _in_domains(placer: SetPlacer, layout: Layout, copies: Counts) -> str:
    ask, tree, capacities = placer.ask, layout.tree, layout.capacities(copies)
    if layout.required is None:
        if ask.topology.exclusive:
            wanted = f"a {domain_noun(ask.topology.exclusive)} of its own for each of {counted(len(ask.jobs()), 'Job')}"
        elif ask.topology.slice_level:
            wanted = f"each slice of {ask.topology.slice_size} pods in one {domain_noun(ask.topology.slice_level)}"
        else:
            return _no_room(placer.cluster, ask, int(copies.sum()))
        return f"needs {wanted}; that leaves room for {int(capacities[0].sum()):,} of its {ask.count:,} pods"
    depth, noun = layout.required, domain_noun(ask.topology.required)
    best = int(np.lexsort((-tree.sums(depth, copies), -capacities[depth]))[0])
    name, takes = tree.name(depth, best), int(capacities[depth][best])
    nodes = np.flatnonzero(tree.mask(depth, best) & ask.need.eligible.mask)
    resource = _scarcest(placer.cluster.room, ask.need, nodes)
    total = ask.need.footprint[resource] * ask.count
    free = sum(np.maximum(placer.cluster.room.row(resource).free[nodes], 0).tolist())
    if free < total and not resource.startswith(HOST_PORT) and not ask.demand:
        return f"needs {_amount(resource, total)} in one {noun}; the best, {name}, has {spell(resource, free)} free"
    return f"needs {counted(ask.count, 'pod')} in one {noun}; the best, {name}, can take {takes:,}"


def _claims(demand: Demand) -> str:
    """Such as `claim gpu (DeviceClass gpu.example.com)`."""
    classes = {
        each.names[0]: dict.fromkeys(ask.request.device_class_name for ask in each.want.asks())
        for each in demand.entries
    }
    return " or ".join(f"claim {name} (DeviceClass {', '.join(each)})" for name, each in classes.items() if each)


def _no_devices(placer: SetPlacer, by_room: Counts, by_devices: Counts) -> Obstacle:
    """Of the nodes that have room but no devices, one that is refused only for its groups tells the most."""
    ask, names = placer.ask, placer.cluster.nodes.names
    assert ask.demand
    if placer.fit.troubles:
        return placer.fit.troubles[min(placer.fit.troubles)]
    cluster, bare = placer.cluster, np.flatnonzero((by_room > 0) & (by_devices == 0))
    offers = cluster.fits.offers(ask.demand, ask.count)
    offers.fill_in(ask.demand, ask.count, bare)
    telling = next(iter(bare[offers.incompatible[bare]].tolist()), None)
    if by_devices.any() and telling is None:
        if placer.layout:
            return Obstacle("devices", f"with their devices, it {_in_domains(placer, placer.layout, by_devices)}")
        return Obstacle("devices", f"there are devices for {int(by_devices.sum()):,} of its {ask.count:,} pods")
    if telling is None:
        equipped = (node for node in bare.tolist() if cluster.devices.suits(ask.demand, names[node]))
        if not (asked := list(islice(equipped, _NODES_ASKED))) and not ask.demand.pins:
            return Obstacle("devices", f"no node that has room for it has a device that matches {_claims(ask.demand)}")
        asked = asked or [int(bare[0])]
        telling = next((node for node in asked if cluster.devices.holders(ask.demand, names[node])), asked[0])
    refusal = cluster.devices.refusal(ask.demand, names[telling])
    return Obstacle(refusal.cause, f"on {names[telling]}, {refusal.message}")
