"""What a gang holds. Bookings never change, so giving one back is the exact inverse of taking it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from berth.services.allocation.arrays import Indexes
from berth.services.allocation.cluster.shapes import PricedShape
from berth.shared.events.allocation import Charge, SetPlacement
from berth.shared.events.base import GangId
from berth.shared.events.devices import SlotDevices
from berth.shared.events.orchestration import PodSet
from berth.shared.kube.meta import Key, key_of
from berth.shared.peak import peak
from berth.shared.quantity import Amounts

Stake = tuple[str, str]
"""A flavor and a resource: what a quota is set for."""

Usage = dict[Stake, int]


class Slots(Struct, eq=False):
    """Like slots of one pod set. `ranks` and `nodes` run in parallel."""

    pod_set: PodSet
    shape: PricedShape
    ranks: Sequence[int]
    nodes: Indexes
    requests: Amounts
    charges: tuple[Charge, ...] = ()
    devices: Mapping[int, SlotDevices] | None = None  # By rank.
    levels: tuple[str, ...] = ()

    def split(self, ranks: Collection[int]) -> tuple["Slots", "Slots"]:
        """Those with these ranks, and the rest."""
        mine = np.asarray(self.ranks, np.int64)
        chosen = np.isin(mine, list(ranks))
        these, rest = (replace(self, ranks=mine[part].tolist(), nodes=self.nodes[part]) for part in (chosen, ~chosen))
        return these, rest

    def each_devices(self) -> Iterator[SlotDevices]:
        return map(self.devices.__getitem__, self.ranks) if self.devices else iter(())

    def placement(self, names: Sequence[str]) -> SetPlacement:
        nodes, counts = [], []
        for node, run in groupby(self.nodes.tolist()):
            nodes.append(names[node])
            counts.append(len(list(run)))
        devices = tuple(self.each_devices()) if self.devices else ()
        return SetPlacement(
            self.pod_set.name, tuple(nodes), tuple(counts), self.requests, self.charges, devices, self.levels
        )


class Booking:
    __slots__ = "gang", "is_reservation", "pieces", "queue", "slots", "usage"

    def __init__(self, gang: GangId, slots: Sequence[Slots], queue: str = "", *, is_reservation: bool = False) -> None:
        self.gang, self.slots, self.queue, self.is_reservation = gang, slots, queue, is_reservation
        self.pieces: list[tuple[Indexes, Amounts]] = (
            _peak_by_node(slots)
            if len(slots) > 1 and any(each.pod_set.after for each in slots)
            else [(each.nodes, each.shape.footprint(each.requests)) for each in slots]
        )
        self.usage = usage_of([(each.pod_set, len(each.nodes), each.charges) for each in slots]) if queue else {}

    def nodes(self) -> Indexes:
        if len(self.slots) == 1:
            return self.slots[0].nodes
        return np.concatenate([np.zeros(0, np.int64), *(each.nodes for each in self.slots)])

    def shared_claims(self) -> set[Key]:
        """The ResourceClaims that it holds and that other pods can name too."""
        grants = ((slots.shape, grant) for slots in self.slots for each in slots.each_devices() for grant in each)
        return {key_of("ResourceClaim", shape.namespace, grant.shared) for shape, grant in grants if grant.shared}

    def split(self, pod_set: str, ranks: Collection[int]) -> tuple[list[Slots], list[Slots]]:
        """The slots with these ranks, and all the others."""
        chosen, others = [], []
        for slots in self.slots:
            if slots.pod_set.name != pod_set:
                others.append(slots)
                continue
            these, rest = slots.split(ranks)
            chosen += [these] if these.ranks else []
            others += [rest] if rest.ranks else []
        return chosen, others


def usage_of(charged: Sequence[tuple[PodSet, int, tuple[Charge, ...]]]) -> Usage:
    """The quota that so many slots of each pod set take, at their peak."""
    after = {pod_set.name: pod_set.after for pod_set, _, _ in charged if pod_set.after}
    uses: defaultdict[str, Usage] = defaultdict(dict)
    for pod_set, count, charges in charged:
        use = uses[pod_set.name if after else ""]
        for charge in charges:
            stake = charge.flavor, charge.resource
            use[stake] = use.get(stake, 0) + charge.amount * count
    return peak(uses, after) if after else uses[""]


def _peak_by_node(slots: Sequence[Slots]) -> list[tuple[Indexes, Amounts]]:
    """Nodes that have the same mix of slots have the same peak."""
    nodes, place = np.unique(np.concatenate([each.nodes for each in slots]), return_inverse=True)
    counts = np.zeros((len(nodes), len(slots)), np.int64)
    np.add.at(counts, (place, np.repeat(range(len(slots)), [len(each.nodes) for each in slots])), 1)
    mixes, mix_of_node = np.unique(counts, axis=0, return_inverse=True)
    after = {each.pod_set.name: each.pod_set.after for each in slots}
    pieces = []
    for number, mix in enumerate(mixes.tolist()):
        uses: defaultdict[str, Amounts] = defaultdict(dict)
        for each, count in zip(slots, mix, strict=True):
            use = uses[each.pod_set.name]
            for resource, amount in each.shape.footprint(each.requests).items() if count else ():
                use[resource] = use.get(resource, 0) + amount * count
        pieces.append((nodes[mix_of_node.ravel() == number], peak(uses, after)))
    return pieces
