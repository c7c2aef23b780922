"""Follows each gang through the log: arriving, waiting, reserved, placed, leaving, gone."""

from collections.abc import Callable, Sequence
from itertools import islice, takewhile

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.cluster.gangs import Gang, Gangs
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.order.backlog import Backlog
from berth.services.allocation.order.parking import Parking
from berth.shared.events.accounting import GangPriced, SlotRepriced
from berth.shared.events.allocation import GangPlaced, GangReserved, Obstacle, SlotsMoved


class Ledger:
    """Only `apply` changes it. It keeps the cluster, the backlog and the parking in step."""

    def __init__(self) -> None:
        self.cluster, self.gangs, self.backlog = Cluster(), Gangs(), Backlog()
        self.parking = Parking(self.cluster, self.gangs, self.backlog)
        self.arriving: dict[Gang, None] = {}  # Held back by the barrier.
        self.bound: dict[Gang, None] = {}  # Past it, with pods that are on nodes already.
        self.draining: dict[Gang, None] = {}

    def let_through(self, horizon: float) -> None:
        through = list(takewhile(lambda gang: gang.asked_at < horizon, self.arriving))
        if through:
            self.arriving = dict.fromkeys(islice(self.arriving, len(through), None))
        for gang in through:
            if gang.request.arrives_bound:
                self.bound[gang] = None
            else:
                self.parking.wake(self.backlog.add(gang))

    def price(self, gang: Gang, standing: GangPriced) -> None:
        if gang.booking:
            gang.standing = replace(gang.standing, hold=standing.hold, drain=standing.drain)
            self._check_drain(gang)
        else:
            self._requeue(gang, standing, gang.heir)

    def block(self, gang: Gang, obstacle: Obstacle) -> None:
        if gang in self.backlog:
            self.backlog.tell(gang, obstacle)
            if gang.heir:  # Its predecessor's room is no longer to be had.
                self._requeue(gang, gang.standing, heir=False)

    def book(self, gang: Gang, event: GangPlaced | GangReserved, position: int) -> Booking:
        booking = booking_of(gang, event, self.cluster.enrol)
        if reserved := gang.booking:
            self.gangs.unseat(gang)
            del self.gangs.reserved[gang.id]
            self.cluster.swap(reserved, booking)
            self.parking.departed(reserved)
        else:
            self._leave_backlog(gang, placed=True)
            self.cluster.hold(booking)
        gang.booking, gang.booked_at, gang.waits_for = booking, position, None
        if isinstance(event, GangReserved):
            gang.waits_for = set(event.waits_for)
            self.gangs.reserved[gang.id] = gang
        self.gangs.seat(gang)
        self.parking.arrived(booking)
        self._check_drain(gang)
        return booking

    def drop_reservation(self, gang: Gang) -> None:
        self._unbook(gang)
        gang.heir = False
        self.parking.wake(self.backlog.add(gang))

    def dismiss(self, gang: Gang) -> None:
        """Its pods are to go. If it has none, that is the end of it."""
        if gang.booking and gang.waits_for is None:
            self.gangs.unseat(gang)
            self.gangs.leaving[gang.id] = gang
            self.draining.pop(gang, None)
        else:
            self.forget(gang)

    def forget(self, gang: Gang) -> None:
        del self.gangs.known[gang.id]
        if gang.booking:
            self._unbook(gang)
        else:
            self._leave_backlog(gang, placed=False)

    def vacate(self, gang: Gang, pod_set: str, ranks: Sequence[int]) -> None:
        assert gang.booking
        vacated, others = gang.booking.split(pod_set, ranks)
        if vacated:
            self._rebook(gang, others, vacated)

    def move(self, gang: Gang, event: SlotsMoved) -> None:
        assert gang.booking
        lost, others = gang.booking.split(event.pod_set, event.ranks)
        node_of = dict(zip(event.ranks, event.nodes, strict=True))
        devices = dict(zip(event.ranks, event.devices, strict=False)) or None
        for slots in lost:
            nodes = np.array([self.cluster.enrol(node_of[rank]) for rank in slots.ranks])
            others.append(replace(slots, nodes=nodes, devices=devices))
        self._rebook(gang, others, lost)

    def resize(self, gang: Gang, event: SlotRepriced) -> None:
        """A Job's slot never shrinks, since its next pod will be of the template's size."""
        assert gang.booking
        resized, others = gang.booking.split(event.pod_set, [event.rank])
        for slots in resized:
            floor = {} if gang.request.of_pods else slots.shape.price.requests
            requests = floor | {key: max(amount, floor.get(key, 0)) for key, amount in event.requests.items()}
            charges = tuple(
                replace(each, amount=requests.get(each.resource, 0)) if each.resource in slots.requests else each
                for each in slots.charges
            )
            others.append(replace(slots, requests=requests, charges=charges))
        self._rebook(gang, others, resized)

    def _rebook(self, gang: Gang, slots: list[Slots], changed: list[Slots]) -> None:
        old = gang.booking
        assert old
        gang.booking = Booking(gang.id, slots, old.queue)
        self.cluster.swap(old, gang.booking)
        self.parking.departed(Booking(gang.id, changed, old.queue))

    def _unbook(self, gang: Gang) -> None:
        assert gang.booking
        self.gangs.unseat(gang)
        self.cluster.release(gang.booking)
        self.parking.departed(gang.booking)
        self.gangs.reserved.pop(gang.id, None)
        self.gangs.leaving.pop(gang.id, None)
        self.draining.pop(gang, None)
        gang.booking = gang.waits_for = None

    def _check_drain(self, gang: Gang) -> None:
        stays = gang.request.admitted or gang.request.protected or gang.id in self.gangs.leaving
        if gang.standing.drain and not stays:
            self.draining[gang] = None
        else:
            self.draining.pop(gang, None)

    def _requeue(self, gang: Gang, standing: GangPriced, heir: bool) -> None:
        reason = self.backlog.reason(gang) if gang in self.backlog else None
        if reason:
            self._leave_backlog(gang, placed=False)
        gang.standing, gang.heir = standing, heir
        if reason:
            self.parking.wake(self.backlog.add(gang, reason))

    def _leave_backlog(self, gang: Gang, placed: bool) -> None:
        if gang not in self.backlog:
            self.arriving.pop(gang, None)
            self.bound.pop(gang, None)
            return
        line, _ = self.backlog.remove(gang)
        if not line.gangs:
            self.parking.drop(line)
        queue = self.cluster.quotas.queues.get(line.queue)
        if not placed and queue and queue.strict:  # It may have been the head.
            for each in [line] if line.gangs else list(self.backlog.by_queue.get(line.queue, {}).values())[:1]:
                self.parking.wake(each)


def booking_of(gang: Gang, event: GangPlaced | GangReserved, index_of: Callable[[str], int]) -> Booking:
    slots = []
    for pod_set, shape, placed in zip(gang.request.pod_sets, gang.shapes, event.pod_sets, strict=True):
        nodes = np.array(list(map(index_of, placed.nodes)))
        if len(nodes) < pod_set.count:
            nodes = nodes.repeat(placed.counts)
        devices = dict(enumerate(placed.devices)) if placed.devices else None
        slots.append(
            Slots(pod_set, shape, range(len(nodes)), nodes, placed.requests, placed.charges, devices, placed.levels)
        )
    return Booking(gang.id, slots, event.queue, is_reservation=type(event) is GangReserved)
