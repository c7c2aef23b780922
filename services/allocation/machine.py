"""The allocation service."""

from collections.abc import Iterator
from typing import Any

from berth.services.allocation import upkeep, world
from berth.services.allocation.cluster.gangs import Gang
from berth.services.allocation.cluster.nodes import NOWHERE
from berth.services.allocation.cluster.shapes import PricedShape
from berth.services.allocation.devices import Demand
from berth.services.allocation.explain import explain, restated
from berth.services.allocation.ledger import Ledger, booking_of
from berth.services.allocation.order.barrier import Barrier
from berth.services.allocation.order.round import Round
from berth.shared.clock import Instant
from berth.shared.events import Batch, Event
from berth.shared.events.accounting import GangPriced, ShapePriced, SlotRepriced
from berth.shared.events.allocation import (
    GangBlocked,
    GangEvicted,
    GangPlaced,
    GangReserved,
    NodeOverbooked,
    ReservationDropped,
    SlotsMoved,
)
from berth.shared.events.base import GangId, Service, ShapeId
from berth.shared.events.edge import GangVacated, SlotsLost, SlotsVacated
from berth.shared.events.facts import EdgeLost, EdgeSynced
from berth.shared.events.inventory import NodeCached
from berth.shared.events.orchestration import GangRequested, GangWithdrawn, ShapeDefined, ShapeForgotten
from berth.shared.explanation import Explanation
from berth.shared.kube.meta import Key
from berth.shared.machine import Agenda, Machine

_OF_A_KNOWN_GANG = frozenset(
    {GangPriced, GangPlaced, GangVacated, GangWithdrawn, GangBlocked, GangReserved}
    | {ReservationDropped, GangEvicted, SlotsVacated, SlotsLost, SlotsMoved, SlotRepriced}
)


class Allocation(Machine):
    service = Service.ALLOCATION
    hears = world.TOPICS | {
        *_OF_A_KNOWN_GANG,
        GangRequested,
        ShapeDefined,
        ShapePriced,
        ShapeForgotten,
        EdgeSynced,
        EdgeLost,
    }

    def __init__(self) -> None:
        super().__init__()
        self._ledger = Ledger()
        self._barrier = Barrier()
        self._shapes: dict[ShapeId, PricedShape] = {}
        self._synced_at: int | None = None
        self._is_open = False  # The cluster is known whole.
        self._asked_at = 0
        self._forfeited: set[GangId] = set()  # Withdrawn in the batch at hand, with no room to bequeath.
        self._lost: list[tuple[int, SlotsLost]] = []
        self._suspects: Agenda[str] = Agenda()  # Nodes that a fact may have overbooked.

    def fold(self, batch: Batch) -> None:
        self._asked_at = batch.decided_at
        self._barrier.note(batch)
        super().fold(batch)
        self._forfeited.clear()
        if self._ledger.arriving or not self._is_open:
            horizon = self._barrier.horizon()
            self._is_open = self._is_open or (self._synced_at is not None and horizon > self._synced_at)
            self._ledger.let_through(horizon)

    def apply(self, event: Any) -> None:
        ledger = self._ledger
        if type(event) in _OF_A_KNOWN_GANG:
            if gang := ledger.gangs.known.get(event.gang):
                self._apply_to(gang, event)
            elif isinstance(event, GangPlaced | GangReserved):  # It is void, and others were blocked on its account.
                ledger.parking.wake_all()
            return
        match event:
            case GangRequested():
                shapes = [self._shapes[pod_set.shape] for pod_set in event.pod_sets]
                heir = not self._forfeited.issuperset(event.succeeds)
                gang = Gang(event.gang, event, shapes, self._asked_at, GangPriced(event.gang), heir)
                ledger.gangs.known[gang.id], ledger.arriving[gang] = gang, None
            case ShapeDefined():
                self._shapes.setdefault(event.id, PricedShape(event.id, event.shape))
            case ShapePriced() if shape := self._shapes.get(event.id):
                if shape.is_priced:
                    ledger.parking.wake_all()
                shape.price, shape.is_priced = event, True
            case ShapeForgotten():
                self._shapes.pop(event.id, None)
            case EdgeSynced():
                self._synced_at, self._is_open = self.position, False
                self._barrier.set_edge(event.edge)
                ledger.cluster.is_simulated = event.edge is Service.SIMULATOR
            case EdgeLost():
                self._synced_at, self._is_open = None, False
            case ShapePriced():
                pass
            case _:
                if isinstance(event, NodeCached):
                    self._note_node(event)
                world.apply(ledger, event, self.time)

    def settle(self, decided_at: int) -> None:
        self._lost = [(position, lost) for position, lost in self._lost if position > decided_at]
        self._suspects.settle(decided_at)

    def decide(self, now: Instant) -> list[Event]:
        ledger, cluster = self._ledger, self._ledger.cluster
        self._end_back_offs(now)
        has_upkeep = ledger.bound or ledger.draining or ledger.gangs.reserved or self._lost or self._suspects
        if not self._is_open or not (has_upkeep or ledger.parking):
            return []
        with cluster.trial():
            events = list(self._place_bound())
            if has_upkeep and (changes := [*self._check_room(), *self._repair(), *self._drain()]):
                return events + changes  # These are not yet on the gangs' records, which a round goes by.
            if ledger.parking and not any(gang.heir for gang in ledger.arriving):
                events += Round(cluster, ledger.gangs, ledger.backlog, ledger.parking).run()
            return events

    def next_deadline(self) -> Instant | None:
        avoided = self._ledger.cluster.eligibility.avoided
        return min(avoided.values()) if avoided else None

    def waiting_gangs(self, workload: Key) -> list[GangId]:
        waiting = (gang for gang in self._ledger.gangs.known.values() if not gang.booking or gang.waits_for is not None)
        return [gang.id for gang in waiting if _is_for(gang, workload)]

    def explain(self, gang: GangId, now: Instant) -> Explanation:
        self._end_back_offs(now)
        return explain(self._ledger, self._ledger.gangs.known[gang])

    def current_reasons(self) -> list[GangBlocked]:
        """The log is told when the cause of a wait changes, and not each time that its figures do."""
        return restated(self._ledger) if self._is_open else []

    def _apply_to(self, gang: Gang, event: Event) -> None:
        ledger, runs = self._ledger, gang.booking is not None and gang.waits_for is None
        match event:
            case GangPriced():
                ledger.price(gang, event)
            case GangVacated():
                ledger.forget(gang)
            case GangPlaced() if not runs:
                self._learn(gang)
                booking = ledger.book(gang, event, self.position)
                ledger.cluster.devices.placed(event)
                if gang.request.arrives_bound:
                    self._suspect(ledger.cluster.overbooked(booking))
            case GangReserved() if not runs:
                ledger.book(gang, event, self.position)
            case GangWithdrawn():
                if gang.evicted or not (runs or gang.heir):
                    self._forfeited.add(gang.id)
                ledger.dismiss(gang)
            case GangBlocked():
                ledger.block(gang, event.obstacle)
            case GangEvicted() if runs:
                gang.evicted = True
                ledger.dismiss(gang)
            case ReservationDropped() if gang.waits_for is not None:
                ledger.drop_reservation(gang)
            case SlotsVacated() if runs:
                ledger.vacate(gang, event.pod_set, event.ranks)
            case SlotsLost() if runs:
                self._lost.append((self.position, event))
            case SlotsMoved() if runs:
                ledger.move(gang, event)
            case SlotRepriced() if runs:
                ledger.resize(gang, event)
                self._suspect(ledger.cluster.overbooked(gang.booking) if gang.booking else [])

    def _note_node(self, node: NodeCached) -> None:
        cluster = self._ledger.cluster
        if cluster.shrinks(node):
            self._suspects.add(node.node, self.position)
        if cluster.is_simulated and self._synced_at is not None:  # Its DaemonSets' pods come first.
            self._synced_at, self._is_open = max(self._synced_at, self._asked_at), False

    def _learn(self, gang: Gang) -> None:
        cluster = self._ledger.cluster
        for pod_set, shape in zip(gang.request.pod_sets, gang.shapes, strict=True):
            demand = cluster.devices.demand(shape.namespace, pod_set.claims, shape.price.requests, pod_set.pods)
            cluster.packing.learn(shape.price.requests, demand if isinstance(demand, Demand) else None, pod_set.count)

    def _suspect(self, nodes: list[int]) -> None:
        for node in nodes:
            self._suspects.add(self._ledger.cluster.nodes.names[node], self.position)

    def _end_back_offs(self, now: Instant) -> None:
        cluster = self._ledger.cluster
        if cluster.eligibility.avoided and cluster.eligibility.expire(now):
            cluster.forget()
            self._ledger.parking.wake_all()

    def _place_bound(self) -> Iterator[Event]:
        cluster = self._ledger.cluster
        for gang in self._ledger.bound:
            placed = upkeep.place_bound(cluster, gang)
            cluster.hold(booking_of(gang, placed, lambda name: cluster.nodes.index.get(name, NOWHERE)))
            yield placed

    def _drain(self) -> Iterator[Event]:
        """A reservation of such a gang is dropped when it comes due."""
        return (GangEvicted(gang.id, gang.standing.hold) for gang in self._ledger.draining if gang.waits_for is None)

    def _check_room(self) -> Iterator[Event]:
        """Reservations overlap the gangs that they wait for, so they are lifted meanwhile, and put back in order."""
        cluster, gangs = self._ledger.cluster, self._ledger.gangs
        due = {gang for gang in gangs.reserved.values() if gangs.leaving.keys().isdisjoint(gang.waits_for or ())}
        if not (due or self._suspects):
            return
        reservations = [(gang, gang.booking) for gang in gangs.reserved.values() if gang.booking]
        for _, booking in reservations:
            cluster.release(booking)
        yield from (NodeOverbooked(name) for name in self._suspects if cluster.is_overbooked(name))
        for gang, booking in reservations:
            if gang in due:
                yield upkeep.confirm(cluster, gang)
            else:
                cluster.hold(booking)

    def _repair(self) -> Iterator[Event]:
        gangs, by_gang = self._ledger.gangs, dict[Gang, list[SlotsLost]]()
        for _, lost in self._lost:
            if lost.gang in gangs.known and lost.gang not in gangs.leaving:
                by_gang.setdefault(gangs.known[lost.gang], []).append(lost)
        for gang, losses in by_gang.items():
            ranks: dict[str, set[int]] = {}
            for lost in losses:
                ranks.setdefault(lost.pod_set, set()).update(lost.ranks)
            yield from upkeep.repair(self._ledger.cluster, gang, ranks, losses[0].reason)


def _is_for(gang: Gang, workload: Key) -> bool:
    return any(workload in gang.request.workloads_in(pod_set) for pod_set in gang.request.pod_sets)
