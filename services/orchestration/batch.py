"""The life cycle of a Job or a JobSet. A plain Job is one stage of one Job."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from berth.services.orchestration.demand import Demand, Lack
from berth.services.orchestration.draft import Draft
from berth.services.orchestration.gangs import Applicant, Gang, Order, terms_of
from berth.services.orchestration.pod_sets import bound_pod_sets
from berth.services.orchestration.policies import Remedy, remedy
from berth.services.orchestration.progress import FailedJob, Progress
from berth.shared.edge.jobs import (
    SCHEDULER_NAME,
    JobId,
    Stage,
    completed_stages,
    completion_index,
    has_ended,
    has_succeeded,
    is_suspended,
    job_name,
    job_restarts,
    progress_of,
    stages_of,
)
from berth.shared.edge.roster import BatchEntry
from berth.shared.events.base import GangId
from berth.shared.events.edge import JobProgressed, PodsEnded, PodsStarted
from berth.shared.events.orchestration import (
    MAIN,
    JobRestarted,
    JobSetRestarted,
    PodSet,
    StageStarted,
    StageStopped,
    WorkloadChanged,
    WorkloadState,
)
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod, PodSpec
from berth.shared.kube.workloads import FOLLOWED, Job, JobSet, JobStatus

_NO_STATUS = JobStatus()


class BatchWorkload(Applicant, BatchEntry):
    """It asks for whatever slots its unfinished Jobs need and do not have."""

    def __init__(self, key: Key, workload: Job | JobSet, born: int, order: Order, real: bool) -> None:
        BatchEntry.__init__(self, key, workload.metadata.uid, born)
        Applicant.__init__(self, key, born)
        self.order, self.real = order, real
        self.workload, self.stages = workload, stages_of(workload)
        self.status: WorkloadChanged | None = None
        self.has_ended = False
        self.progress = Progress(0)
        self.observed: dict[str, PodSpec] = {}  # By stage, what its real pods are like.
        self.demand = Demand(workload, self.stages, self.observed)
        self._job_attempts: dict[JobId, int] = {}
        self._counted_restarts = 0
        self._gangs_attempt = 0  # The attempt that its gangs were requested for.
        self._strays: dict[str, tuple[JobId, Pod]] = {}  # By name, its bound pods that have no slot yet.
        self._adopted: dict[str, str] = {}  # By name, the uids of those that were given one.
        self._read_status(workload)

    def announced(self, status: WorkloadChanged) -> None:
        self.status, self.has_ended = status, status.state in ("Completed", "Failed")
        if self.has_ended:
            self.progress.jobs.clear()

    def update(self, workload: Job | JobSet) -> None:
        if not self.has_ended:
            self.workload, self.stages = workload, stages_of(workload)
            self.demand = Demand(workload, self.stages, self.observed)
            if self.real and (isinstance(workload, Job) or self._is_followed):
                self._read_status(workload)

    def note_dependent(self, job: JobId, dependent: Job | Pod, is_new: bool) -> None:
        name = dependent.metadata.name
        if isinstance(dependent, Job):
            if is_new or self.real:
                self.note_progress(replace(progress_of(dependent, self.key), stage=job[0], job_indexes=job[1:]))
        elif not dependent.spec.node_name or has_ended(dependent):
            self._strays.pop(name, None)
        elif self._adopted.get(name) != dependent.metadata.uid:
            self._strays[name] = job, dependent

    def forget_pod(self, name: str) -> None:
        self._strays.pop(name, None)
        self._adopted.pop(name, None)

    def note_progress(self, status: JobProgressed) -> None:
        if status.attempt > self.progress.attempt and self._is_followed:
            self.progress = Progress(status.attempt)
        if status.attempt != self.progress.attempt or self.has_ended:
            return
        indexes: Iterable[int] = status.job_indexes
        if attempts := self._job_attempts:
            indexes = [index for index in indexes if status.job_attempt >= attempts.get((status.stage, index), 0)]
        self.progress.note(status, indexes)

    def restarted(self, event: JobSetRestarted | JobRestarted) -> None:
        self._counted_restarts += event.counted
        if isinstance(event, JobSetRestarted):
            self.progress, self.setback = Progress(event.attempt), f"it restarts, because {event.reason}"
        else:
            self._job_attempts[event.stage, event.job_index] = event.job_attempt
            self.progress.jobs.get(event.stage, {}).pop(event.job_index, None)

    def requested(self, gang: Gang, decided_at: int) -> None:
        if not self.gangs:
            self._gangs_attempt = self.progress.attempt
        self.gangs[gang.id] = gang
        for pod_set in gang.request.pod_sets if gang.bound else ():
            for name in pod_set.pods:
                if stray := self._strays.pop(name, None):
                    self._adopted[name] = stray[1].metadata.uid

    def pods_changed(self, gang: Gang, event: PodsStarted | PodsEnded) -> bool:
        gang.running += len(event.ranks) if isinstance(event, PodsStarted) else -len(event.ranks)
        return False

    def _read_status(self, workload: Job | JobSet) -> None:
        """What it had done before Berth heard of it, or under another controller."""
        if isinstance(workload, Job):
            if workload.status != _NO_STATUS:
                self.note_progress(progress_of(workload, self.key))
            return
        status = workload.status
        if status.restarts > self.progress.attempt:
            self.progress = Progress(status.restarts)
        self._job_attempts = job_restarts(workload)
        self._counted_restarts = status.restarts_count_towards_max + sum(
            sum(each.job_restarts_count_towards_max) for each in status.replicated_jobs_status
        )
        for job in completed_stages(workload) if self.status is None else ():
            self.progress.note(JobProgressed(self.key, job.name, (), outcome="Complete"), range(job.replicas))

    @property
    def _is_followed(self) -> bool:
        return self.real and FOLLOWED in self.workload.metadata.annotations

    def review(self, draft: Draft) -> None:
        if self._strays:
            self._adopt(draft)
            return
        if self.has_ended:
            self._give_up(draft, "its workload has ended")
            return
        workload, failures = self.workload, self.progress.failures()
        stays_rejected = workload.fault and self.status and not self.progress.started  # Whatever its bound pods do.
        if not stays_rejected and (ending := self._ending(failures)):
            self._end(draft, *ending)
        elif workload.fault:
            draft.withdraw([gang for gang in self.gangs.values() if gang.waits], "it was rejected")
            self._announce(draft, "Rejected", workload.fault)
        elif failures and isinstance(workload, JobSet) and not self._is_followed:
            self._remedy(draft, remedy(workload.spec.failure_policy, failures, self._counted_restarts))
        elif is_suspended(workload):
            self._stop(draft, "it was suspended")
            self._give_up(draft, "it was suspended")
            self._announce(draft, "Suspended", "spec.suspend is true")
        elif self.gangs and (doomed := self.gangs_to_give_up()):
            if not any(gang.request.protected for gang in self.gangs.values()):
                self._stop(draft, self.setback)
            draft.withdraw(doomed, self.setback)
        else:
            self._carry_on(draft)

    def _announce(self, draft: Draft, state: WorkloadState, reason: str = "") -> None:
        restarts = self.progress.attempt + sum(self._job_attempts.values())
        draft.announce(WorkloadChanged(self.key, state, reason, restarts), self.status)

    def _adopt(self, draft: Draft) -> None:
        strays = sorted(self._strays.values(), key=lambda stray: (stray[0], completion_index(stray[1])))
        topologies = {name: self.demand.topology(name) for name in self.stages}
        pod_sets = bound_pod_sets(draft, strays, lambda stage, _: topologies.get(stage))
        foreign = any(pod.spec.scheduler_name != SCHEDULER_NAME for _, pod in strays)
        draft.request(self.key, pod_sets, self.order, terms_of(self.workload.metadata), protected=foreign)

    def _ending(self, failures: list[FailedJob]) -> tuple[WorkloadState, str] | None:
        workload = self.workload
        if isinstance(workload, Job):
            if failures:
                return "Failed", failures[0].cause
            return ("Completed", "") if self.progress.completed(MAIN) else None
        if workload.status.terminal_state == "Failed":
            return "Failed", "its status says that it has failed"
        judged = not (failures or self._is_followed) and has_succeeded(workload.spec, self.progress.completed)
        return ("Completed", "") if judged or workload.status.terminal_state == "Completed" else None

    def _end(self, draft: Draft, state: WorkloadState, reason: str) -> None:
        self._give_up(draft, f"its workload {state.lower()}")
        self._announce(draft, state, reason)

    def _give_up(self, draft: Draft, reason: str) -> None:
        """Bound pods are placed first, since they hold their room until they are really gone."""
        if self.gangs:
            draft.withdraw([gang for gang in self.gangs.values() if gang.placed or not gang.bound], reason)

    def _stop(self, draft: Draft, reason: str) -> None:
        draft.events += [StageStopped(self.key, stage, reason) for stage in self.progress.started]

    def _remedy(self, draft: Draft, remedy: Remedy) -> None:
        if remedy.action == "RestartJob":
            for job in remedy.jobs:
                stage, index = job.status.stage, job.job_index
                attempt = self._job_attempts.get((stage, index), 0) + 1
                draft.events.append(JobRestarted(self.key, stage, index, attempt, self._blame(job), remedy.counted))
        elif remedy.action == "RestartJobSet":
            attempt = self.progress.attempt + 1
            draft.events.append(JobSetRestarted(self.key, attempt, self._blame(remedy.jobs[0]), remedy.counted))
            self._ask_afresh(draft, Progress(attempt), self.gangs.values(), "its JobSet restarts")
        else:
            self._end(draft, "Failed", self._blame(remedy.jobs[0]) + remedy.note)

    def _blame(self, job: FailedJob) -> str:
        return f"Job {job_name(self.workload, job.status.stage, job.job_index)} failed ({job.cause})"

    def _ask_afresh(self, draft: Draft, progress: Progress, outdated: Collection[Gang], reason: str) -> None:
        """In one batch, so that nobody else takes the room in between."""
        draft.withdraw(outdated, reason)
        kept = [gang for gang in self.gangs.values() if gang not in outdated]
        if not is_suspended(self.workload):
            self._ask(draft, progress, kept, tuple(gang.id for gang in outdated if gang.placed))

    def _carry_on(self, draft: Draft) -> None:
        gangs = self.gangs.values()
        if gangs and self._gangs_attempt != self.progress.attempt:
            self._ask_afresh(draft, self.progress, gangs, "its JobSet restarts")
        elif self.observed and (outdated := self._outdated_gangs(draft)):
            self._ask_afresh(draft, self.progress, outdated, "its real pods differ from their template")
        else:
            lack, hold = self._ask(draft, self.progress, gangs)
            self._announce(draft, *self._standing(self._start_stages(draft, lack), lack, hold))

    def _outdated_gangs(self, draft: Draft) -> list[Gang]:
        """Where pods of a gang run, the edge gives back the slots that are too small, and they are asked for again."""
        idle = (gang for gang in self.gangs.values() if gang.placed and not (gang.bound or gang.running))
        return [gang for gang in idle if self.demand.is_outdated(draft, gang)]

    def _start_stages(self, draft: Draft, lack: Lack) -> list[Stage]:
        """Returns those that are then under way."""
        progress, active = self.progress, []
        for name, stage in self.stages.items():
            if progress.is_complete(stage):
                continue
            if name in progress.started:
                active.append(stage)
            elif progress.is_due(stage, self.stages) and self._has_room(stage, lack):
                draft.events.append(StageStarted(self.key, name, progress.attempt))
                active.append(stage)
        return active

    def _has_room(self, stage: Stage, lack: Lack) -> bool:
        """A stage whose pods arrived bound runs already. Any other waits until no stage lacks room, or not itself."""
        gangs = self.gangs.values()
        if not lack:
            return all(gang.placed for gang in gangs)
        adopted = (each.stage for gang in gangs if gang.bound for each in gang.request.pod_sets)
        return stage.name in adopted or (self.demand.is_per_stage and stage.name not in lack)

    def _standing(self, active: list[Stage], lack: Lack, hold: str) -> tuple[WorkloadState, str]:
        if lack and all(gang.waits for gang in self.gangs.values()):
            return "Pending", hold or self.setback
        for stage in active:
            if stage.parallelism or stage.completions == 0:
                return "Running", ""
        if any(gang.bound for gang in self.gangs.values()):
            return "Running", ""
        if lack:
            return "Pending", hold or self.setback
        if active or not self.progress.jobs:
            return "Pending", "it has no pod to run, since replicas or parallelism is 0"
        return "Running", ""

    def _ask(
        self, draft: Draft, progress: Progress, gangs: Collection[Gang], succeeds: tuple[GangId, ...] = ()
    ) -> tuple[Lack, str]:
        """Brings the waiting gangs in line with what is lacking. Returns that, and why it may not ask, if so."""
        lack = self.demand.lack(progress, gangs)
        waiting = [gang for gang in gangs if gang.waits]
        if not lack and not waiting:
            return lack, ""
        hold = self._hold(draft, lack)
        wanted = [] if hold else self.demand.gangs(draft, lack, progress.attempt)
        terms = terms_of(self.workload.metadata)
        for gang in waiting:
            if same := [pod_sets for pod_sets in wanted if gang.asks(pod_sets, terms)]:
                wanted.remove(same[0])
            else:
                draft.withdraw([gang], "what it needs has changed")
                succeeds += gang.request.succeeds
        for pod_sets in wanted:
            draft.request(self.key, pod_sets, self.order, terms, succeeds=succeeds, joins=_kin(gangs, pod_sets))
        return lack, hold

    def _hold(self, draft: Draft, lack: Lack) -> str:
        if self.workload.metadata.deletion_timestamp:
            return "it is being deleted"
        return self.setback if self.backs_off(draft.now) else self.demand.gate(lack, self.real)


def _kin(gangs: Iterable[Gang], pod_sets: tuple[PodSet, ...]) -> GangId:
    """The oldest gang that holds slots for one of the same stages."""
    for gang in gangs:
        if not gang.waits and {each.stage for each in gang.request.pod_sets} & {each.stage for each in pod_sets}:
            return gang.id
    return ""
