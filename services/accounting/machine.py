"""The accounting service."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from berth.services.accounting.catalog import Catalog
from berth.services.accounting.prices import price
from berth.services.accounting.quota_tree import checked_cohorts, checked_queue
from berth.services.accounting.standing import Standing, Terms, standing
from berth.shared.clock import Instant
from berth.shared.cost import pod_requests
from berth.shared.events import Event
from berth.shared.events.accounting import (
    CohortChecked,
    CohortsChecked,
    GangPriced,
    QueueChecked,
    QueueRemoved,
    ShapePriced,
    SlotRepriced,
)
from berth.shared.events.base import GangId, Service, ShapeId
from berth.shared.events.edge import GangVacated, PodResized
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.flow import INPUTS, topic
from berth.shared.events.orchestration import GangRequested, GangWithdrawn, Shape, ShapeDefined, ShapeForgotten
from berth.shared.kube.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass
from berth.shared.kube.policies import LimitRange, Namespace, PriorityClass, RuntimeClass
from berth.shared.machine import Agenda, Machine

_BEHIND_PRICES = (LimitRange, RuntimeClass)
_BEHIND_STANDINGS = (PriorityClass, WorkloadPriorityClass, Namespace, LocalQueue, ClusterQueue)
_BEHIND_QUOTAS = (ClusterQueue, Cohort, ResourceFlavor, Topology)


@dataclass
class _Peers:
    """The gangs that have the same terms, and so the same standing."""

    gangs: dict[GangId, None] = field(default_factory=dict)
    logged: Standing | None = None


class Accounting(Machine):
    service = Service.ACCOUNTING
    hears = INPUTS[service] | {
        *(ShapeForgotten, GangWithdrawn, GangVacated),
        *(ShapePriced, GangPriced, SlotRepriced, QueueChecked, QueueRemoved, CohortsChecked),
    }

    def __init__(self) -> None:
        super().__init__()
        self._catalog = Catalog()
        self._shapes: dict[ShapeId, Shape] = {}
        self._prices: dict[ShapeId, ShapePriced] = {}
        self._terms: dict[GangId, Terms] = {}
        self._peers: defaultdict[Terms, _Peers] = defaultdict(_Peers)
        self._queues: dict[str, QueueChecked] = {}
        self._cohorts: dict[str, CohortChecked] = {}
        self._resized: dict[tuple[GangId, str, int], tuple[int, PodResized]] = {}
        self._new_shapes: Agenda[ShapeId] = Agenda()
        self._new_gangs: Agenda[GangId] = Agenda()
        self._changed_kinds: Agenda[type] = Agenda()

    def apply(self, event: Event) -> None:
        match event:
            case GangRequested():
                self._terms[event.gang] = terms = self._terms_of(event)
                self._peers[terms].gangs[event.gang] = None
                self._new_gangs.add(event.gang, self.position)
            case GangPriced() if event.gang in self._terms:
                logged = Standing(event.queue, event.priority, event.never_preempts, event.hold, event.drain)
                self._peers[self._terms[event.gang]].logged = logged
            case GangWithdrawn() | GangVacated():
                self._forget(event.gang)
            case ShapeDefined():
                self._shapes[event.id] = event.shape
                self._new_shapes.add(event.id, self.position)
            case ShapePriced() if event.id in self._shapes:
                self._prices[event.id] = event
            case ShapeForgotten():
                self._shapes.pop(event.id, None)
                self._prices.pop(event.id, None)
            case PodResized():
                self._resized[event.gang, event.pod_set, event.rank] = self.position, event
            case ObjectApplied():
                self._catalog.put(event.object)
                self._changed_kinds.add(topic(event), self.position)
            case ObjectDeleted():
                self._catalog.remove(event.key, event.uid)
                self._changed_kinds.add(topic(event), self.position)
            case QueueChecked():
                self._queues[event.queue] = event
            case QueueRemoved():
                del self._queues[event.queue]
            case CohortsChecked():
                self._cohorts = event.cohorts

    def settle(self, decided_at: int) -> None:
        for agenda in self._new_shapes, self._new_gangs, self._changed_kinds:
            agenda.settle(decided_at)
        self._resized = {slot: entry for slot, entry in self._resized.items() if entry[0] > decided_at}

    def decide(self, now: Instant) -> list[Event]:
        if not (self._new_gangs or self._new_shapes or self._changed_kinds or self._resized):
            return []
        return [*self._check_quotas(), *self._price_shapes(), *self._price_gangs(), *self._price_resized()]

    def _terms_of(self, request: GangRequested) -> Terms:
        """As in Kueue, a gang has the priority of its first pod set that names a class."""
        for pod_set in request.pod_sets:
            if (shape := self._shapes[pod_set.shape]).spec.priority_class_name:
                break
        else:
            shape = self._shapes[request.pod_sets[0].shape]
        spec = shape.spec
        return Terms(
            shape.namespace,
            request.local_queue,
            request.priority_class,
            spec.priority_class_name,
            spec.priority,
            spec.preemption_policy,
        )

    def _forget(self, gang: GangId) -> None:
        if terms := self._terms.pop(gang, None):
            del self._peers[terms].gangs[gang]
            if not self._peers[terms].gangs:
                del self._peers[terms]

    def _changed(self, kinds: tuple[type, ...]) -> bool:
        return any(kind in kinds for kind in self._changed_kinds)

    def _check_quotas(self) -> Iterator[Event]:
        if not self._changed(_BEHIND_QUOTAS):
            return
        if (cohorts := checked_cohorts(self._catalog)) != self._cohorts:
            yield CohortsChecked(cohorts)
        queues = self._catalog.all(ClusterQueue)
        for name, queue in queues.items():
            if (checked := checked_queue(queue, self._catalog)) != self._queues.get(name):
                yield checked
        yield from (QueueRemoved(name) for name in self._queues if name not in queues)

    def _price_shapes(self) -> Iterator[Event]:
        for id in self._shapes if self._changed(_BEHIND_PRICES) else self._new_shapes:
            if shape := self._shapes.get(id):
                limit_ranges = list(self._catalog.all(LimitRange, shape.namespace).values())
                runtime = self._catalog.all(RuntimeClass).get(shape.spec.runtime_class_name)
                if (priced := price(id, shape, limit_ranges, runtime)) != self._prices.get(id):
                    yield priced

    def _price_gangs(self) -> Iterator[Event]:
        due = {gang: self._terms[gang] for gang in self._new_gangs if gang in self._terms}
        doubtful = self._peers if self._changed(_BEHIND_STANDINGS) else dict.fromkeys(due.values())
        standings = {terms: standing(terms, self._catalog) for terms in doubtful}
        for terms, current in standings.items():
            if current != self._peers[terms].logged:
                due |= dict.fromkeys(self._peers[terms].gangs, terms)
        return (GangPriced(gang, *standings[terms]) for gang, terms in due.items())

    def _price_resized(self) -> Iterator[Event]:
        for slot, (_, resized) in self._resized.items():
            yield SlotRepriced(*slot, pod_requests(resized.spec))
