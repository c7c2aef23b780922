"""Everything that a decision looks at, and the one door through which bookings change it."""

from collections.abc import Hashable
from types import TracebackType

import numpy as np

from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.asks import Need
from berth.services.allocation.cluster.bookings import Booking
from berth.services.allocation.cluster.eligibility import Eligibility, Whereabouts
from berth.services.allocation.cluster.fits import Fits
from berth.services.allocation.cluster.neighbours import Neighbours
from berth.services.allocation.cluster.nodes import NOWHERE, Nodes
from berth.services.allocation.cluster.packing import Packing
from berth.services.allocation.cluster.quota import Quotas
from berth.services.allocation.cluster.room import Room
from berth.services.allocation.cluster.tree import Tree
from berth.services.allocation.cluster.volumes import Volumes
from berth.services.allocation.devices import Devices
from berth.shared.config import ResourceSettings
from berth.shared.events.inventory import NodeCached
from berth.shared.kube.meta import Key, Object
from berth.shared.kube.policies import PodDisruptionBudget
from berth.shared.quantity import Amounts


class Cluster:
    def __init__(self) -> None:
        self.nodes, self.room, self.devices = Nodes(), Room(), Devices()
        self.eligibility, self.neighbours = Eligibility(self.nodes), Neighbours()
        self.objects: dict[Key, Object] = {}
        self.quotas, self.volumes = Quotas(), Volumes(self.objects)
        self.packing = Packing(self.nodes, self.devices)
        self.fits = Fits(self.nodes, self.room, self.devices, self.packing)
        self.is_simulated = True
        self.settings = ResourceSettings()
        self.topologies: dict[str, tuple[str, ...]] = {}
        self.excluded_labels: dict[str, str] = {}
        self.budgets: dict[str, PodDisruptionBudget] = {}
        self.era = 0  # Needs and their masks are good for one era.
        self._trees: Cache[tuple[str, ...], Tree] = Cache(32)
        self._needs: Cache[Hashable, Need] = Cache(4096)
        self._trials: list[dict[Booking, int]] = []

    def enrol(self, name: str) -> int:
        """Only `apply` may call this: indexes break ties, so they must be a function of the log."""
        nodes = self.nodes
        if name not in nodes.index:
            gone = next((each for each in nodes.absent if self.room.is_vacant(nodes.index[each])), None)
            if gone is not None:
                nodes.strike_off(gone)
            nodes.enrol(name)
            self.room.grow(len(nodes))
            self.forget()
        return nodes.index[name]

    def put_node(self, name: str, node: NodeCached | None) -> None:
        index = self.enrol(name)
        before = self.nodes.facts[index]
        self.room.resize(index, before.allocatable if before else {}, node.allocatable if node else {})
        self.nodes.put(name, node)
        self.forget()

    def shrinks(self, node: NodeCached) -> bool:
        before = self.nodes.facts[self.nodes.index.get(node.node, NOWHERE)]
        return bool(before and any(node.allocatable.get(key, 0) < was for key, was in before.allocatable.items()))

    def forget(self) -> None:
        """Drops all that was derived from the nodes as they were."""
        self.era += 1
        self._trees.clear()
        self._needs.clear()
        self.eligibility.forget()
        self.fits.forget()

    def tree(self, levels: tuple[str, ...]) -> Tree:
        return self._trees.fetch(levels, lambda _: Tree(self.nodes, levels))

    def need(self, where: Whereabouts, footprint: Amounts, optional: frozenset[str]) -> Need:
        key = where, optional, tuple(footprint.items())
        return self._needs.fetch(key, lambda _: Need(where, self.eligibility.of(where), footprint, optional))

    def hold(self, booking: Booking) -> None:
        self._book(booking, 1)

    def release(self, booking: Booking) -> None:
        self._book(booking, -1)

    def swap(self, old: Booking, new: Booking) -> None:
        """In this order, so that a claim that both have is never without a holder."""
        self._book(new, 1)
        self._book(old, -1)

    def overbooked(self, booking: Booking) -> list[int]:
        """Those of its nodes that have less than nothing left of a resource that it takes."""
        nodes = []
        for on, amounts in booking.pieces:
            for resource in amounts:
                row = self.room.row(resource)
                nodes += on[np.less(row.free[on], 0) & np.greater(row.allocatable[on], 0)].tolist()
        return nodes

    def is_overbooked(self, name: str) -> bool:
        """A resource that a node does not list at all may be one that devices stand in for."""
        node = self.nodes.index.get(name, NOWHERE)
        facts = self.nodes.facts[node]
        return bool(facts and any(self.room.row(resource).free[node] < 0 for resource in facts.allocatable))

    def trial(self) -> "Cluster":
        """Whatever is held or released inside `with cluster.trial()` is undone at its end."""
        return self

    def __enter__(self) -> None:
        self._trials.append({})

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        changes = self._trials.pop()
        if not self._trials:
            self.neighbours.rest()
        for booking, sign in reversed(changes.items()):
            if sign:
                self._change(booking, -sign)

    def _book(self, booking: Booking, sign: int) -> None:
        self._change(booking, sign)
        if self._trials:
            self._trials[-1][booking] = self._trials[-1].get(booking, 0) + sign

    def _change(self, booking: Booking, sign: int) -> None:
        for nodes, amounts in booking.pieces:
            self.room.take(nodes, amounts, sign)
        if booking.usage:
            self.quotas.charge(booking.queue, booking.usage, sign)
        for slots in booking.slots:
            self.neighbours.count(slots, sign, booking.is_reservation)
            for devices in slots.each_devices() if slots.devices else ():
                (self.devices.hold if sign > 0 else self.devices.release)(booking.gang, devices, slots.pod_set)
