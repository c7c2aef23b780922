"""The batch that orchestration is writing."""

from collections.abc import Iterable

from berth.services.orchestration.gangs import Gang, Order, Terms
from berth.services.orchestration.shapes import Shapes
from berth.shared.clock import Instant
from berth.shared.digest import lasting_digest
from berth.shared.events import Event
from berth.shared.events.base import GangId, ShapeId
from berth.shared.events.orchestration import (
    GangRequested,
    GangWithdrawn,
    PodSet,
    Shape,
    ShapeDefined,
    ShapeForgotten,
    WorkloadChanged,
)
from berth.shared.kube.meta import Key


class Draft:
    def __init__(self, now: Instant, shapes: Shapes, gangs_so_far: int) -> None:
        self.now = now
        self.events: list[Event] = []
        self._shapes = shapes
        self._gang_count = gangs_so_far
        self._named: dict[ShapeId, Shape] = {}
        self._used: set[ShapeId] = set()

    def name(self, shape: Shape) -> ShapeId:
        """It is defined when a request first uses it."""
        id = lasting_digest(shape)
        self._named[id] = shape
        return id

    def request(
        self,
        applicant: Key,
        pod_sets: tuple[PodSet, ...],
        order: Order,
        terms: Terms,
        *,
        protected: bool = False,
        succeeds: tuple[GangId, ...] = (),
        joins: GangId = "",
    ) -> GangId:
        for pod_set in pod_sets:
            if pod_set.shape not in self._used:
                self._used.add(pod_set.shape)
                if pod_set.shape not in self._shapes:
                    self.events.append(ShapeDefined(pod_set.shape, self._named[pod_set.shape]))
        self._gang_count += 1
        gang = f"{applicant}#{self._gang_count}"
        queue, priority_class, admitted = terms
        self.events.append(
            GangRequested(gang, pod_sets, order, queue, priority_class, protected, admitted, succeeds, joins)
        )
        return gang

    def withdraw(self, gangs: Iterable[Gang], reason: str) -> None:
        for gang in gangs:
            self.events.append(GangWithdrawn(gang.id, reason))

    def announce(self, status: WorkloadChanged, logged: WorkloadChanged | None) -> None:
        if status != logged:
            self.events.append(status)

    def finish(self) -> list[Event]:
        self.events += map(ShapeForgotten, self._shapes.stale(self._used))
        return self.events
