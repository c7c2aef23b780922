"""The Jobs of a workload: their stages, names and labels, their status, and how many slots they need."""

from collections.abc import Callable, Mapping
from hashlib import sha1
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from berth.shared.edge.indexes import IndexSet
from berth.shared.events.edge import JobProgressed
from berth.shared.events.orchestration import MAIN
from berth.shared.kube.meta import Key, Labels, Metadata, Object, key_of, split_key
from berth.shared.kube.pods import Pod
from berth.shared.kube.well_known import COMPLETION_INDEX, QUEUE_LABEL
from berth.shared.kube.workloads import Dependency, Job, JobSet, JobSetSpec, JobSpec, ReplicatedJob

SCHEDULER_NAME = "berth"
CONTROLLER_NAME = "berth/controller"


_JOBSET = "jobset.sigs.k8s.io/"
JOBSET_LABEL = _JOBSET + "jobset-name"
JOBSET_UID_LABEL = _JOBSET + "jobset-uid"
STAGE_LABEL = _JOBSET + "replicatedjob-name"
JOB_INDEX_LABEL = _JOBSET + "job-index"
ATTEMPT_LABEL = _JOBSET + "restart-attempt"
JOB_ATTEMPT_LABEL = _JOBSET + "job-restart-attempt"

POD_DEADLINE = "it ran past its own activeDeadlineSeconds"
"""The reason in `pods.ended` that makes a stopped pod count as failed."""

JobId = tuple[str, int]
"""A stage and a job index. A Pod that is a workload counts as the Job `(MAIN, 0)`."""


class Stage(Struct, frozen=True, gc=False):
    """Like Jobs, with Kubernetes' defaults filled in: a replicated job, or a plain Job as the one Job of `main`."""

    name: str
    replicas: int
    metadata: Metadata
    spec: JobSpec
    parallelism: int
    completions: int | None  # None for a work queue, which is done when its pods have ended and one has succeeded.
    indexed: bool
    depends_on: tuple[Dependency, ...] = ()  # Under `InOrder`, on the readiness of the stage before.

    @property
    def width(self) -> int:
        """How many pods each Job starts with."""
        return self.slots_needed(0, 0)

    def slots_needed(self, succeeded: int, failed_indexes: int) -> int:
        """For an unfinished Job. Pods that run keep their slots, even beyond this."""
        if self.completions is None:
            return 0 if succeeded else self.parallelism
        left = self.completions - succeeded - failed_indexes
        return self.parallelism if left >= self.parallelism else max(0, left)


def stages_of(workload: Job | JobSet) -> dict[str, Stage]:
    if isinstance(workload, Job):
        return {MAIN: _stage(MAIN, 1, workload.metadata, workload.spec, "NonIndexed")}
    stages: dict[str, Stage] = {}
    in_order = workload.spec.startup_policy.startup_policy_order == "InOrder"
    previous: tuple[Dependency, ...] = ()
    for job in workload.spec.replicated_jobs:
        stage = _stage(job.name, job.replicas, job.template.metadata, job.template.spec, "Indexed")
        stages[job.name] = replace(stage, depends_on=previous if in_order else job.depends_on)
        if job.replicas:
            previous = (Dependency(job.name, "Ready"),)
    return stages


def _stage(name: str, replicas: int, metadata: Metadata, spec: JobSpec, default_mode: str) -> Stage:
    indexed = (spec.completion_mode or default_mode) == "Indexed"
    parallelism = 1 if spec.parallelism is None else spec.parallelism
    completions = (
        parallelism if spec.completions is None and (indexed or spec.parallelism is None) else spec.completions
    )
    return Stage(name, replicas, metadata, spec, parallelism, completions, indexed)


def is_suspended(workload: Job | JobSet) -> bool:
    """In a queue, `suspend` only means that it waits for admission."""
    return workload.spec.suspend and not workload.metadata.labels.get(QUEUE_LABEL)


def has_succeeded(spec: JobSetSpec, completed: Callable[[str], int]) -> bool:
    """By its success policy. `completed` counts the Jobs of a stage that have."""
    policy = spec.success_policy
    names = policy.target_replicated_jobs
    targets = [job for job in spec.replicated_jobs if not names or job.name in names]
    needed = 1 if policy.operator == "Any" else sum(job.replicas for job in targets)
    if not needed:  # JobSet looks at the policy only once some Job has succeeded.
        return any(completed(job.name) for job in spec.replicated_jobs)
    return sum(completed(job.name) for job in targets) >= needed


def same_object(uid: str, other_uid: str) -> bool:
    """Of two copies with one name. A copy that was written by hand has no uid, and is an update."""
    return uid == other_uid or not uid or not other_uid


def controller_of(owned: Object) -> tuple[Key, str]:
    """The key and uid of the object that controls this one, or two empty strings."""
    owners = owned.metadata.owner_references
    if not owners:
        return "", ""
    owner = next((each for each in owners if each.controller), owners[0])
    return key_of(owner.kind, owned.metadata.namespace, owner.name), owner.uid


def number_in(labels: Mapping[str, str], key: str) -> int:
    """0 where the label is missing or is no count."""
    text = labels.get(key, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 10 else 0


def completion_index(pod: Pod) -> int:
    return number_in(pod.metadata.labels | pod.metadata.annotations, COMPLETION_INDEX)


def has_ended(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def job_name(workload: Job | JobSet, stage: str, job_index: int) -> str:
    name = workload.metadata.name
    return name if isinstance(workload, Job) else f"{name}-{stage}-{job_index}"


def job_id_of(owned: Job | Pod, workload: Key, stages: Mapping[str, Stage]) -> JobId | None:
    """Which of a workload's Jobs this is, or this pod is of. None if the workload has no such Job."""
    kind, _, workload_name = split_key(workload)
    if kind == "Job":
        return MAIN, 0
    labels = owned.metadata.labels
    if STAGE_LABEL not in labels:
        name = owned.metadata.name if isinstance(owned, Job) else split_key(controller_of(owned)[0]).name
        stage, _, index = name.removeprefix(f"{workload_name}-").rpartition("-")
        labels = {STAGE_LABEL: stage, JOB_INDEX_LABEL: index}
    stage, job_index = labels[STAGE_LABEL], number_in(labels, JOB_INDEX_LABEL)
    return (stage, job_index) if stage in stages and job_index < stages[stage].replicas else None


def completed_stages(jobset: JobSet) -> list[ReplicatedJob]:
    """Those that its status shows complete, whether or not their Jobs are still there."""
    succeeded = {status.name: status.succeeded for status in jobset.status.replicated_jobs_status}
    return [job for job in jobset.spec.replicated_jobs if 0 < job.replicas <= succeeded.get(job.name, 0)]


def job_restarts(jobset: JobSet) -> dict[JobId, int]:
    """How often each Job has been restarted on its own, by its status."""
    statuses = jobset.status.replicated_jobs_status
    return {(each.name, index): count for each in statuses for index, count in enumerate(each.job_restarts) if count}


def stage_labels(jobset: JobSet, stage: str, attempt: int) -> Labels:
    """JobSet's labels that are the same on all of a stage's Jobs and pods."""
    jobs = jobset.spec.replicated_jobs
    job = next(each for each in jobs if each.name == stage)
    return {
        JOBSET_LABEL: jobset.metadata.name,
        JOBSET_UID_LABEL: jobset.metadata.uid,
        STAGE_LABEL: stage,
        ATTEMPT_LABEL: str(attempt),
        _JOBSET + "replicatedjob-replicas": str(job.replicas),
        _JOBSET + "global-replicas": str(sum(each.replicas for each in jobs)),
        _JOBSET + "group-name": job.group_name,
        _JOBSET + "group-replicas": str(sum(each.replicas for each in jobs if each.group_name == job.group_name)),
    }


def job_labels(jobset: JobSet, stage: str, job_index: int, attempt: int, job_attempt: int = 0) -> Labels:
    """All that JobSet puts on one Job and its pods, as labels and again as annotations, but the coordinator."""
    jobs = jobset.spec.replicated_jobs
    place = next(place for place, each in enumerate(jobs) if each.name == stage)
    before_in_group = sum(each.replicas for each in jobs[:place] if each.group_name == jobs[place].group_name)
    full_name = f"{jobset.metadata.namespace}/{job_name(jobset, stage, job_index)}"
    return stage_labels(jobset, stage, attempt) | {
        JOB_INDEX_LABEL: str(job_index),
        JOB_ATTEMPT_LABEL: str(job_attempt),
        _JOBSET + "job-key": sha1(full_name.encode(), usedforsecurity=False).hexdigest(),
        _JOBSET + "job-global-index": str(sum(each.replicas for each in jobs[:place]) + job_index),
        _JOBSET + "job-group-index": str(before_in_group + job_index),
    }


def progress_of(job: Job, workload: Key) -> JobProgressed:
    """The status of a Job, which is `workload` itself or one of that JobSet's Jobs."""
    labels = {} if workload == job.key else job.metadata.labels
    outcome: Literal["", "Complete", "Failed"] = ""
    reason = message = ""
    for condition in job.status.conditions:
        if condition.status == "True" and condition.type == "Complete":
            outcome = "Complete"
        elif condition.status == "True" and condition.type == "Failed":
            outcome, reason, message = "Failed", condition.reason, condition.message
    return JobProgressed(
        workload,
        labels.get(STAGE_LABEL, MAIN),
        (number_in(labels, JOB_INDEX_LABEL),),
        attempt=number_in(labels, ATTEMPT_LABEL),
        job_attempt=number_in(labels, JOB_ATTEMPT_LABEL),
        ready=job.status.ready,
        succeeded=job.status.succeeded or len(IndexSet(job.status.completed_indexes)),
        failed_indexes=len(IndexSet(job.status.failed_indexes or "")),
        outcome=outcome,
        reason=reason,
        message=message,
    )
