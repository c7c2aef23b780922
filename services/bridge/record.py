"""What the log says, as far as the bridge needs it: what has been reported, and what has been decided."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from berth.shared.cost import pod_requests
from berth.shared.digest import digest
from berth.shared.edge.jobs import JobId, Stage, completed_stages
from berth.shared.edge.slots import Pool, Share
from berth.shared.events import Batch, Event, accounting, allocation, edge, facts, orchestration
from berth.shared.events.base import GangId, Service, ShapeId
from berth.shared.kube import KINDS, AnyObject
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import Pod, PodSpec
from berth.shared.kube.workloads import FOLLOWED, Job, JobSet
from berth.shared.machine import Fold
from berth.shared.quantity import Amounts

UNSCHEDULABLE = "Unschedulable"
"""The reason that makes a cluster autoscaler add nodes."""

NO_QUOTA = "WaitingForQuota"
PREEMPTING = "WaitingForPreemption"

_REASONS = {
    **dict.fromkeys(("nodes", "room", "affinity", "topology", "devices", "compatibility"), UNSCHEDULABLE),
    **dict.fromkeys(("quota", "queue", "order"), NO_QUOTA),
    "rejected": "Rejected",
}


class Wait(NamedTuple):
    """Why a gang is not placed, as `kubectl describe` shows it."""

    reason: str
    message: str


def fingerprint(whole: AnyObject) -> object:
    """Differs if an object is worth logging again. A workload's status has events of its own."""
    match whole:
        case Pod():
            return whole
        case JobSet() if FOLLOWED in whole.metadata.annotations:
            return digest((whole.metadata, whole.spec, whole.status.restarts, whole.status.terminal_state))
        case Job() | JobSet():
            return digest((whole.metadata, whole.spec, whole.fault))
    return digest(whole)


class Logged:
    """An object that the log has."""

    __slots__ = ("born", "fingerprint", "settled", "status", "uid")

    def __init__(self, uid: str, born: int) -> None:
        self.uid, self.born = uid, born
        self.fingerprint: object = None
        self.settled = False  # A pod that the log knows to be bound: all further news of it is about its slot.
        self.status: orchestration.WorkloadChanged | None = None


class Run(Logged):
    """A Job or a JobSet."""

    def __init__(self, uid: str, born: int = 0) -> None:
        super().__init__(uid, born)
        self.attempt = self.counted_restarts = 0
        self.stages: dict[str, bool] = {}  # Whether each runs or was stopped. One that never started is missing.
        self.progress: dict[JobId, edge.JobProgressed] = {}
        self.job_restarts: dict[JobId, tuple[int, int]] = {}  # All of them, and those that count.
        self.observed: dict[str, PodSpec] = {}
        self.completed_before: set[str] = set()  # Stages that were complete before the log began.

    def resume(self, jobset: JobSet) -> None:
        """From what it had done before the log began."""
        status = jobset.status
        self.attempt, self.counted_restarts = status.restarts, status.restarts_count_towards_max
        self.completed_before = {job.name for job in completed_stages(jobset)}
        for stage in status.replicated_jobs_status:
            counted = dict(enumerate(stage.job_restarts_count_towards_max))
            for index, restarts in enumerate(stage.job_restarts):
                self.job_restarts[stage.name, index] = restarts, counted.get(index, 0)

    def job_attempt(self, job: JobId) -> int:
        return self.job_restarts.get(job, (0, 0))[0]

    @property
    def has_ended(self) -> bool:
        return self.status is not None and self.status.state in ("Completed", "Failed")

    def is_over(self, job: JobId) -> bool:
        return job[0] in self.completed_before or (job in self.progress and bool(self.progress[job].outcome))

    def is_due(self, stage: Stage, stages: Mapping[str, Stage]) -> bool:
        """Whether all that it depends on is complete."""
        needs = (stages[each.name] for each in stage.depends_on)
        return all(self._is_complete((each.name, index)) for each in needs for index in range(each.replicas))

    def _is_complete(self, job: JobId) -> bool:
        return job[0] in self.completed_before or (job in self.progress and self.progress[job].outcome == "Complete")


class Seat:
    """A pod that has started in a slot."""

    __slots__ = ("pod", "ready", "share", "uid")

    def __init__(self, share: Share, pod: Key, uid: str | None, ready: bool) -> None:
        self.share, self.pod, self.ready = share, pod, ready
        self.uid = uid  # None for the pod of a Job, whose name is never used again.


class Record(Fold):
    def __init__(self) -> None:
        super().__init__()
        self.synced = False
        self.touched: list[Key] = []  # The workloads that the last batch bears on.
        self.objects: dict[Key, Logged] = {}
        self.shapes: dict[ShapeId, orchestration.Shape] = {}
        self.prices: dict[ShapeId, accounting.ShapePriced] = {}
        self.pool = Pool()
        self.shares: dict[Key, dict[Share, None]] = {}  # By workload, with those that are dismissed.
        self.seats: dict[Share, dict[int, Seat]] = {}
        self.seat_of: dict[Key, Seat] = {}  # By pod.
        self.resized: dict[Share, dict[int, Amounts]] = {}
        self.waits: dict[Key, dict[GangId, Wait]] = {}
        self._decided_at = 0

    def run_of(self, key: Key, uid: str) -> Run | None:
        logged = self.objects.get(key)
        return logged if isinstance(logged, Run) and logged.uid == uid else None

    def wait_of(self, key: Key) -> Wait | None:
        if waits := self.waits.get(key):
            return next(reversed(waits.values()))
        status = self.objects[key].status if key in self.objects else None
        if status and status.reason and status.state in ("Pending", "Rejected"):
            return Wait(status.state, status.reason)
        return None

    def fold(self, batch: Batch) -> None:
        self.touched, self._decided_at = [], batch.decided_at
        super().fold(batch)

    def _object_applied(self, event: facts.ObjectApplied) -> None:
        whole = event.object
        key, uid = whole.key, whole.metadata.uid
        logged = self.objects.get(key)
        if logged is None or logged.uid != uid:
            self._forget(key)
            logged = self.objects[key] = (Run if isinstance(whole, Job | JobSet) else Logged)(uid, self.position)
            if isinstance(logged, Run) and isinstance(whole, JobSet):
                logged.resume(whole)
        logged.fingerprint = fingerprint(whole)
        if isinstance(whole, Pod):
            logged.settled |= bool(whole.spec.node_name)
        elif isinstance(logged, Run):
            self.touched.append(key)

    def _object_deleted(self, event: facts.ObjectDeleted) -> None:
        self._forget(event.key)

    def _forget(self, key: Key) -> None:
        if self.objects.pop(key, None) and key in self.shares:
            for share in self.shares[key]:
                self.pool.dismiss(share, "its workload was deleted")
            self.touched.append(key)

    def _edge_changed(self, event: facts.EdgeSynced | facts.EdgeLost) -> None:
        self.synced = isinstance(event, facts.EdgeSynced) and event.edge is Service.BRIDGE

    def _shape_defined(self, event: orchestration.ShapeDefined) -> None:
        self.shapes[event.id] = event.shape

    def _shape_priced(self, event: accounting.ShapePriced) -> None:
        if event.id in self.shapes:
            self.prices[event.id] = event

    def _shape_forgotten(self, event: orchestration.ShapeForgotten) -> None:
        self.shapes.pop(event.id, None)
        self.prices.pop(event.id, None)

    def _meant(self, key: Key, decided_at: int) -> Logged | None:
        """What was decided before an object arrived is about a namesake."""
        logged = self.objects.get(key)
        return logged if logged and logged.born <= decided_at else None

    def _run_meant(self, key: Key) -> Run | None:
        logged = self._meant(key, self._decided_at)
        self.touched.append(key)
        return logged if isinstance(logged, Run) else None

    def _workload_changed(self, event: orchestration.WorkloadChanged) -> None:
        if logged := self._meant(event.workload, self._decided_at):
            logged.status = event
            if event.reason or isinstance(logged, Run):
                self.touched.append(event.workload)

    def _stage_started(self, event: orchestration.StageStarted) -> None:
        if run := self._run_meant(event.workload):
            run.stages[event.stage], run.attempt = True, event.attempt

    def _stage_stopped(self, event: orchestration.StageStopped) -> None:
        if run := self._run_meant(event.workload):
            run.stages[event.stage] = False
            run.progress |= {job: replace(each, ready=0) for job, each in run.progress.items() if job[0] == event.stage}

    def _jobset_restarted(self, event: orchestration.JobSetRestarted) -> None:
        if run := self._run_meant(event.workload):
            run.attempt, run.stages, run.progress, run.completed_before = event.attempt, {}, {}, set()
            run.counted_restarts += event.counted

    def _job_restarted(self, event: orchestration.JobRestarted) -> None:
        if run := self._run_meant(event.workload):
            job = event.stage, event.job_index
            run.job_restarts[job] = event.job_attempt, run.job_restarts.get(job, (0, 0))[1] + event.counted
            run.progress.pop(job, None)

    def _job_progressed(self, event: edge.JobProgressed) -> None:
        if isinstance(run := self.objects.get(event.workload), Run) and event.attempt >= run.attempt:
            run.progress |= {(event.stage, index): event for index in event.job_indexes}
            self.touched.append(event.workload)

    def _template_observed(self, event: edge.TemplateObserved) -> None:
        if isinstance(run := self.objects.get(event.workload), Run):
            run.observed[event.stage] = event.spec

    def _gang_blocked(self, event: allocation.GangBlocked) -> None:
        self._set_wait(event.gang, Wait(_REASONS.get(event.obstacle.cause, "Pending"), event.obstacle.message))

    def _gang_reserved(self, event: allocation.GangReserved) -> None:
        self._set_wait(event.gang, Wait(PREEMPTING, "its room is reserved, and others have yet to leave it"))

    def _set_wait(self, gang: GangId, wait: Wait | None) -> None:
        grant = self.pool.grants.get(gang)
        if grant is None or grant.placed or not (wait or self.waits):
            return
        for key in {key for pod_set in grant.request.pod_sets for key in grant.request.workloads_in(pod_set)}:
            if wait:
                self.waits.setdefault(key, {})[gang] = wait
            elif (waits := self.waits.get(key)) and waits.pop(gang, None) and not waits:
                del self.waits[key]
            self.touched.append(key)

    def _gang_placed(self, event: allocation.GangPlaced) -> None:
        self._set_wait(event.gang, None)
        for share in self._slots_changed(event):
            self.shares.setdefault(share.workload, {})[share] = None
            if not self._meant(share.workload, self.pool.grants[event.gang].decided_at):
                self.pool.dismiss(share, "its workload was deleted")

    def _gang_withdrawn(self, event: orchestration.GangWithdrawn) -> None:
        self._set_wait(event.gang, None)
        self._slots_changed(event)

    def _slots_changed(self, event: Event) -> Iterable[Share]:
        shares = self.pool.apply(event, self._decided_at)
        self.touched += [share.workload for share in shares]
        return shares

    def _pods_started(self, event: edge.PodsStarted) -> None:
        self.pool.apply(event, self._decided_at)
        names = dict(zip(event.ranks, event.names, strict=True))
        for share, ranks in self.pool.split(event.gang, event.pod_set, event.ranks):
            seats, namespace, uid = self.seats.setdefault(share, {}), share.workload.split("/")[1], None
            if not share.workload.startswith("Pod/"):
                self.touched.append(share.workload)
            elif logged := self._meant(share.workload, self.pool.grants[share.gang].decided_at):
                logged.settled, uid = True, logged.uid
            else:
                uid = ""
            for rank in ranks:
                pod = key_of("Pod", namespace, names[rank])
                seats[rank] = Seat(share, pod, uid, event.ready)
                if uid != "":
                    self.seat_of[pod] = seats[rank]

    def _pods_ready(self, event: edge.PodsReady) -> None:
        for share, ranks in self.pool.split(event.gang, event.pod_set, event.ranks):
            for rank in ranks:
                self.seats[share][rank].ready = True

    def _pod_resized(self, event: edge.PodResized) -> None:
        for share, _ in self.pool.split(event.gang, event.pod_set, (event.rank,)):
            self.resized.setdefault(share, {})[event.rank] = pod_requests(event.spec)

    def _pods_ended(self, event: edge.PodsEnded) -> None:
        self._slots_changed(event)
        for share, ranks in self.pool.split(event.gang, event.pod_set, event.ranks):
            self._unseat(share, ranks)

    def _unseat(self, share: Share, ranks: Iterable[int]) -> None:
        seats = self.seats.get(share, {})
        for seat in [seats.pop(rank) for rank in tuple(ranks) if rank in seats]:
            if self.seat_of.get(seat.pod) is seat:
                del self.seat_of[seat.pod]

    def _vacated(self, event: edge.SlotsVacated | edge.GangVacated) -> None:
        for share in self._slots_changed(event):
            if share in self.shares.get(share.workload, ()) and (isinstance(event, edge.GangVacated) or not len(share)):
                self._unseat(share, self.seats.get(share, ()))
                for table in self.seats, self.resized:
                    table.pop(share, None)
                del self.shares[share.workload][share]
                if not self.shares[share.workload]:
                    del self.shares[share.workload]

    handlers = {
        facts.ObjectApplied: _object_applied,
        facts.ObjectDeleted: _object_deleted,
        facts.EdgeSynced: _edge_changed,
        facts.EdgeLost: _edge_changed,
        orchestration.ShapeDefined: _shape_defined,
        orchestration.ShapeForgotten: _shape_forgotten,
        orchestration.GangRequested: _slots_changed,
        orchestration.GangWithdrawn: _gang_withdrawn,
        orchestration.StageStarted: _stage_started,
        orchestration.StageStopped: _stage_stopped,
        orchestration.JobSetRestarted: _jobset_restarted,
        orchestration.JobRestarted: _job_restarted,
        orchestration.WorkloadChanged: _workload_changed,
        accounting.ShapePriced: _shape_priced,
        allocation.GangPlaced: _gang_placed,
        allocation.GangBlocked: _gang_blocked,
        allocation.GangReserved: _gang_reserved,
        allocation.SlotsMoved: _slots_changed,
        allocation.NodeOverbooked: _slots_changed,
        edge.PodsStarted: _pods_started,
        edge.PodsReady: _pods_ready,
        edge.PodsEnded: _pods_ended,
        edge.PodResized: _pod_resized,
        edge.TemplateObserved: _template_observed,
        edge.JobProgressed: _job_progressed,
        edge.SlotsLost: _slots_changed,
        edge.NodeRefused: _slots_changed,
        edge.SlotsVacated: _vacated,
        edge.GangVacated: _vacated,
    }
    hears = frozenset((*handlers, *KINDS.values()))
