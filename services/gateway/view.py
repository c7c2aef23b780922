"""The read model: all that `get`, `replay` and the dashboard show. Rows are built from it on demand."""

from collections import Counter, OrderedDict

from berth.services.gateway.bygones import Bygones
from berth.services.gateway.records import ENDED_STATES, Ending, Gang, PodGroup, Slots, Workload, by_workload
from berth.shared.clock import SECOND, Instant
from berth.shared.edge.jobs import has_ended
from berth.shared.events import Batch, accounting, allocation, edge, facts, inventory, orchestration
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId, Service, ShapeId, workload_of
from berth.shared.kube.dra import ResourceClaim, ResourceSlice
from berth.shared.kube.kueue import ClusterQueue
from berth.shared.kube.meta import Key, Labels
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job, JobSet
from berth.shared.machine import Fold
from berth.shared.quantity import Amounts

KEPT_DELETED_WORKLOADS = 1000
KEPT_ENDED_GROUPS = 1000  # Of each workload.


class View(Fold):
    """Remembers the whole run."""

    def __init__(self) -> None:
        super().__init__()
        self.start: Instant = 0  # Of the log.
        self.workloads: dict[Key, Workload] = {}
        self.labels: dict[Key, Labels] = {}
        self.pods: dict[Key, list[PodGroup]] = {}  # By workload, in the order of starting.
        self.gangs: dict[GangId, Gang] = {}  # Those that wait or hold slots.
        self.obstacles: dict[Key, dict[GangId, Obstacle]] = {}  # Of each workload's waiting gangs.
        self.prices: dict[ShapeId, accounting.ShapePriced] = {}
        self.nodes: dict[str, inventory.NodeCached] = {}
        self.topologies: dict[str, tuple[str, ...]] = {}
        self.label_filter = inventory.LabelsFiltered()
        self.queues: dict[str, accounting.QueueChecked] = {}
        self.stop_policies: dict[str, str] = {}  # By ClusterQueue.
        self.slices: dict[Key, ResourceSlice] = {}
        self.claims: dict[Key, ResourceClaim] = {}
        self._lateness: Counter[str] = Counter()  # By resource, the sum of each change in capacity times its moment.
        self._bygones = Bygones()

    def seconds(self, instant: Instant | None) -> float | None:
        """From the log's start."""
        return None if instant is None else (instant - self.start) / SECOND

    def capacity(self) -> Amounts:
        total: Counter[str] = Counter()
        for node in self.nodes.values():
            total.update(node.allocatable)
        return dict(+total)

    def capacity_time(self) -> Amounts:
        """By resource, the integral of capacity over the whole log."""
        capacity = self.capacity()
        return {name: capacity.get(name, 0) * self.time - late for name, late in self._lateness.items()}

    def fold(self, batch: Batch) -> None:
        if self.position == 0:
            self.start = batch.time
        super().fold(batch)
        if self._bygones.arrived:
            for group in self._bygones.groups(self.pods, self.position, self.time):
                self._keep(group.workload, group)

    def _object_applied(self, event: facts.ObjectApplied) -> None:
        match event.object:
            case Pod() as pod:
                if has_ended(pod) and pod.spec.node_name and pod.key not in self.labels:
                    self._bygones.arrived[pod.key] = pod
                self._workload_applied(pod.key, pod.metadata.labels)
            case Job() | JobSet() as workload:
                self._bygones.note(workload)
                self._workload_applied(workload.key, workload.metadata.labels)
            case ResourceSlice() as resource_slice:
                self.slices[resource_slice.key] = resource_slice
            case ResourceClaim() as claim:
                self.claims[claim.key] = claim
            case ClusterQueue() as queue:
                self.stop_policies[queue.metadata.name] = queue.spec.stop_policy

    def _object_deleted(self, event: facts.ObjectDeleted) -> None:
        self._bygones.forget(event.key)
        known = self.slices.get(event.key) or self.claims.get(event.key)
        if known and event.uid in ("", known.metadata.uid):
            self.slices.pop(event.key, None)
            self.claims.pop(event.key, None)
        elif event.key in self.workloads:
            self._workload_deleted(event.key)
        else:
            self.labels.pop(event.key, None)

    def _workload_applied(self, key: Key, labels: Labels) -> None:
        self.labels[key] = labels

    def _workload_deleted(self, key: Key) -> None:
        """It stays in view."""

    def _workload_changed(self, event: orchestration.WorkloadChanged) -> None:
        workload = self.workloads.get(event.workload)
        ended = event.state in ENDED_STATES
        if workload is None or (workload.finished_at is not None and not ended):
            workload = self.workloads[event.workload] = Workload(event, self.time)
        workload.status = event
        if ended and workload.finished_at is None:
            workload.finished_at = self.time
        if event.state == "Running" and workload.started_at is None:
            workload.started_at = self.time
        if event.state == "Deleted":
            self._workload_deleted(event.workload)

    def _gang_requested(self, event: orchestration.GangRequested) -> None:
        self.gangs[event.gang] = Gang(event)

    def _gang_priced(self, event: accounting.GangPriced) -> None:
        if (gang := self.gangs.get(event.gang)) and gang.slots is None:
            gang.queue, gang.priority = event.queue, event.priority
            for key in gang.workloads if event.queue else ():
                if workload := self.workloads.get(key):
                    workload.queue = event.queue

    def _gang_blocked(self, event: allocation.GangBlocked) -> None:
        self._set_obstacle(event.gang, event.obstacle)

    def _gang_reserved(self, event: allocation.GangReserved) -> None:
        names = dict.fromkeys(map(workload_of, event.waits_for))
        self._set_obstacle(event.gang, Obstacle("room", f"its room is reserved until it is left by {', '.join(names)}"))

    def _reservation_dropped(self, event: allocation.ReservationDropped) -> None:
        self._set_obstacle(event.gang, Obstacle("room", event.reason))

    def _set_obstacle(self, gang: GangId, obstacle: Obstacle) -> None:
        for key in self.gangs[gang].workloads if gang in self.gangs else ():
            self.obstacles.setdefault(key, {})[gang] = obstacle

    def _clear_obstacle(self, gang: GangId) -> None:
        for key in self.gangs[gang].workloads if self.obstacles and gang in self.gangs else ():
            if (obstacles := self.obstacles.get(key)) and obstacles.pop(gang, None) and not obstacles:
                del self.obstacles[key]

    def _gang_placed(self, event: allocation.GangPlaced) -> None:
        gang = self.gangs.get(event.gang)
        if gang is None:
            return
        self._clear_obstacle(event.gang)
        placements = {placement.name: placement for placement in event.pod_sets}
        gang.queue = event.queue
        gang.slots = {
            each.name: Slots(each, placements[each.name], self.prices[each.shape])
            for each in gang.request.pod_sets
            if each.name in placements
        }

    def _gang_withdrawn(self, event: orchestration.GangWithdrawn) -> None:
        self._clear_obstacle(event.gang)
        if (gang := self.gangs.get(event.gang)) and gang.slots is None:
            del self.gangs[event.gang]

    def _gang_vacated(self, event: edge.GangVacated) -> None:
        self.gangs.pop(event.gang, None)

    def _slots(self, gang_id: GangId, pod_set: str) -> Slots | None:
        gang = self.gangs.get(gang_id)
        return gang.slots.get(pod_set) if gang and gang.slots else None

    def _slots_moved(self, event: allocation.SlotsMoved) -> None:
        if slots := self._slots(event.gang, event.pod_set):
            slots.move(event)

    def _slots_vacated(self, event: edge.SlotsVacated) -> None:
        if slots := self._slots(event.gang, event.pod_set):
            slots.vacated.update(event.ranks)

    def _slot_repriced(self, event: accounting.SlotRepriced) -> None:
        if slots := self._slots(event.gang, event.pod_set):
            slots.resized[event.rank] = event.requests
            if group := slots.running.get(event.rank):
                group.resized[event.rank] = event.requests

    def _pods_started(self, event: edge.PodsStarted) -> None:
        slots = self._slots(event.gang, event.pod_set)
        if slots is None:
            return
        allocatable = {}
        if slots.price.downward:
            allocatable = {name: self.nodes[name].allocatable for name in event.nodes if name in self.nodes}
        for key, started in by_workload(event):
            group = PodGroup(
                key, self.position, self.time, started, slots.pod_set, slots.price, slots.placement.devices, allocatable
            )
            for rank in started.ranks:
                slots.running[rank] = group
            self._keep(key, group)

    def _keep(self, key: Key, group: PodGroup) -> None:
        self.pods.setdefault(key, []).append(group)

    def _pods_ready(self, event: edge.PodsReady) -> None:
        if slots := self._slots(event.gang, event.pod_set):
            for rank in event.ranks:
                if group := slots.running.get(rank):
                    group.ready_at.setdefault(rank, self.time)

    def _pods_ended(self, event: edge.PodsEnded) -> None:
        if slots := self._slots(event.gang, event.pod_set):
            ending = Ending(self.time, event.phase, event.reason)
            for rank in event.ranks:
                if (group := slots.running.pop(rank, None)) is not None:
                    group.endings[rank] = ending

    def _shape_priced(self, event: accounting.ShapePriced) -> None:
        self.prices[event.id] = event

    def _shape_forgotten(self, event: orchestration.ShapeForgotten) -> None:
        self.prices.pop(event.id, None)

    def _node_cached(self, event: inventory.NodeCached) -> None:
        self._note_capacity(self.nodes.get(event.node), -1)
        self._note_capacity(event, 1)
        self.nodes[event.node] = event

    def _node_removed(self, event: inventory.NodeRemoved) -> None:
        self._note_capacity(self.nodes.pop(event.node, None), -1)

    def _note_capacity(self, node: inventory.NodeCached | None, sign: int) -> None:
        for resource, amount in node.allocatable.items() if node else ():
            self._lateness[resource] += sign * amount * self.time

    def _topologies_cached(self, event: inventory.TopologiesCached) -> None:
        self.topologies = event.levels

    def _labels_filtered(self, event: inventory.LabelsFiltered) -> None:
        self.label_filter = event

    def _queue_checked(self, event: accounting.QueueChecked) -> None:
        self.queues[event.queue] = event

    def _queue_removed(self, event: accounting.QueueRemoved) -> None:
        self.queues.pop(event.queue, None)

    handlers = {
        facts.ObjectApplied: _object_applied,
        facts.ObjectDeleted: _object_deleted,
        inventory.NodeCached: _node_cached,
        inventory.NodeRemoved: _node_removed,
        inventory.TopologiesCached: _topologies_cached,
        inventory.LabelsFiltered: _labels_filtered,
        orchestration.WorkloadChanged: _workload_changed,
        orchestration.GangRequested: _gang_requested,
        orchestration.GangWithdrawn: _gang_withdrawn,
        orchestration.ShapeForgotten: _shape_forgotten,
        accounting.ShapePriced: _shape_priced,
        accounting.GangPriced: _gang_priced,
        accounting.SlotRepriced: _slot_repriced,
        accounting.QueueChecked: _queue_checked,
        accounting.QueueRemoved: _queue_removed,
        allocation.GangBlocked: _gang_blocked,
        allocation.GangReserved: _gang_reserved,
        allocation.ReservationDropped: _reservation_dropped,
        allocation.GangPlaced: _gang_placed,
        allocation.SlotsMoved: _slots_moved,
        edge.PodsStarted: _pods_started,
        edge.PodsReady: _pods_ready,
        edge.PodsEnded: _pods_ended,
        edge.SlotsVacated: _slots_vacated,
        edge.GangVacated: _gang_vacated,
    }


class LiveView(View):
    """Forgets all but the latest of what is over, so that its memory follows live work."""

    def __init__(self) -> None:
        super().__init__()
        self.is_whole = True  # It has forgotten nothing yet.
        self._deleted: OrderedDict[Key, None] = OrderedDict()
        self.last_submitted = 0  # The last position that orchestration must answer,
        self.last_answered = 0  # and the last that it has. Workloads show up with its answer.

    def fold(self, batch: Batch) -> None:
        super().fold(batch)
        if batch.service is Service.ORCHESTRATION:
            self.last_answered = batch.decided_at
        elif batch.service is Service.GATEWAY and Service.ORCHESTRATION in batch.gist.addressees:
            self.last_submitted = batch.last_seq

    def _workload_applied(self, key: Key, labels: Labels) -> None:
        super()._workload_applied(key, labels)
        self._deleted.pop(key, None)

    def _workload_deleted(self, key: Key) -> None:
        self._deleted[key] = None
        if len(self._deleted) > KEPT_DELETED_WORKLOADS:
            oldest, _ = self._deleted.popitem(last=False)
            workload = self.workloads.get(oldest)
            if workload is None or workload.finished_at is not None:
                self.is_whole = False
                for table in (self.workloads, self.labels, self.pods):
                    table.pop(oldest, None)

    def _keep(self, key: Key, group: PodGroup) -> None:
        super()._keep(key, group)
        groups = self.pods[key]
        if len(groups) % KEPT_ENDED_GROUPS == 0:
            stale = {each.position for each in [each for each in groups if each.has_ended][:-KEPT_ENDED_GROUPS]}
            self.pods[key] = [each for each in groups if each.position not in stale]
            self.is_whole &= not stale
