"""Judges orchestration: no stage of a JobSet starts before its dependencies."""

from collections import defaultdict
from collections.abc import Iterator

from berth.engine.verify.auditor import Auditor, Report
from berth.engine.verify.facts import Objects
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.events.edge import JobProgressed
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import StageStarted
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.kube.workloads import Dependency, Job, JobSet, ReplicatedJob

_LABEL = "jobset.sigs.k8s.io/"


class Progress:
    """The furthest that each Job of one stage has come, in one attempt."""

    def __init__(self) -> None:
        self.pods_up: dict[str, int] = {}  # Ready or succeeded, by job index.
        self.outcomes: dict[str, str] = {}
        self.existed = False  # Its Jobs are facts, so whoever made them has started it.

    def note(self, job: str, pods_up: int, outcome: str) -> None:
        self.pods_up[job] = max(pods_up, self.pods_up.get(job, 0))
        if outcome:
            self.outcomes[job] = outcome

    def jobs_at(self, status: str, stage: ReplicatedJob) -> int:
        if status == "Complete":
            return sum(outcome == "Complete" for outcome in self.outcomes.values())
        spec = stage.template.spec
        parallelism = 1 if spec.parallelism is None else spec.parallelism
        width = parallelism if spec.completions is None else min(parallelism, spec.completions)
        # As for JobSet's controller, a Job that has ended, even in failure, is past Ready.
        return sum(up >= width or job in self.outcomes for job, up in self.pods_up.items())


class Stages(Auditor):
    services = frozenset({Service.ORCHESTRATION})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self._objects = Objects(JobSet)
        # By JobSet, then by stage and attempt.
        self._progress: defaultdict[Key, defaultdict[tuple[str, str], Progress]]
        self._progress = defaultdict(lambda: defaultdict(Progress))

    def observe(self, event: Event) -> None:
        if type(event) is JobProgressed and event.workload.startswith("JobSet/"):
            progress = self._progress[event.workload][event.stage, str(event.attempt)]
            for job in event.job_indexes:
                progress.note(str(job), event.ready + event.succeeded, event.outcome)
        elif type(event) is ObjectApplied and isinstance(event.object, Job):
            self._note_job(event.object)
        elif (changed := self._objects.observe(event)) and type(event) is ObjectDeleted:
            self._progress.pop(changed.key, None)

    def judge(self, event: Event) -> None:
        if type(event) is not StageStarted or not event.workload.startswith("JobSet/"):
            return
        _, namespace, name = split_key(event.workload)
        jobset = self._objects.get(JobSet, name, namespace) or JobSet()
        progress, attempt = self._progress[event.workload], str(event.attempt)
        if progress[event.stage, attempt].existed:
            return
        stages = {stage.name: stage for stage in jobset.spec.replicated_jobs}
        status = jobset.status.replicated_jobs_status if jobset.status.restarts == event.attempt else ()
        succeeded = {each.name: each.succeeded for each in status}
        for need in _dependencies(jobset, event.stage):
            if stage := stages.get(need.name):
                reached = max(progress[need.name, attempt].jobs_at(need.status, stage), succeeded.get(need.name, 0))
                if reached < stage.replicas:
                    self.report("stage", f"{event.workload}: {event.stage} starts before {need.name} is {need.status}")

    def _note_job(self, job: Job) -> None:
        labels = job.metadata.labels
        if jobset := labels.get(_LABEL + "jobset-name"):
            stage = labels.get(_LABEL + "replicatedjob-name", ""), labels.get(_LABEL + "restart-attempt", "0")
            progress = self._progress[key_of("JobSet", job.metadata.namespace, jobset)][stage]
            true = (each.type for each in job.status.conditions if each.status == "True")
            outcome = next((each for each in true if each in ("Complete", "Failed")), "")
            progress.note(labels.get(_LABEL + "job-index", "0"), job.status.ready + job.status.succeeded, outcome)
            progress.existed = True


def _dependencies(jobset: JobSet, name: str) -> Iterator[Dependency]:
    for stage in jobset.spec.replicated_jobs:
        if stage.name == name:
            yield from stage.depends_on
            return
        if jobset.spec.startup_policy.startup_policy_order == "InOrder":
            yield Dependency(stage.name, "Ready")
