"""A simulated Job or JobSet: its Jobs, which orchestration has it create, suspend and delete."""

from collections.abc import Iterable

from msgspec.structs import replace

from berth.services.simulator.job_run import JobRun
from berth.services.simulator.runs import Template
from berth.services.simulator.script import Script
from berth.shared.clock import Duration, Instant
from berth.shared.edge.jobs import (
    JobId,
    completed_stages,
    has_succeeded,
    is_suspended,
    job_restarts,
    progress_of,
    stages_of,
)
from berth.shared.edge.roster import BatchEntry
from berth.shared.events.edge import JobProgressed
from berth.shared.events.orchestration import MAIN
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job, JobSet, JobSetSuccessPolicy, JobStatus

_NO_STATUS = JobStatus()
_ALL_JOBS = JobSetSuccessPolicy()


class BatchRun(BatchEntry):
    def __init__(self, key: Key, workload: Job | JobSet, born: int, run_for: Duration) -> None:
        super().__init__(key, workload.metadata.uid, born)
        self.is_jobset = isinstance(workload, JobSet)
        self.templates: dict[str, Template] = {}  # By stage.
        self.jobs: dict[JobId, JobRun] = {}
        self.failed_jobs: set[JobId] = set()
        self.completed_jobs: dict[str, int] = {}  # By stage.
        self.bound_pods: dict[str, Pod] = {}  # By name.
        self.ended_at: Instant | None = None
        self.attempt = 0
        self.job_attempts: dict[JobId, int] = {}
        self.update(workload, run_for)
        if isinstance(workload, JobSet):
            self.attempt, self.job_attempts = workload.status.restarts, job_restarts(workload)
            for stage in completed_stages(workload):
                for run in self.jobs_of(stage.name):
                    run.given = JobProgressed(key, stage.name, (), outcome="Complete")
        elif workload.status != _NO_STATUS:
            self.adopt((MAIN, 0), workload)

    def update(self, workload: Job | JobSet, run_for: Duration) -> None:
        """A copy that comes in the same batch may lack a stage, which stays known for the Jobs that it has."""
        self.workload, self.stages = workload, self.stages | stages_of(workload)
        default = Script(run_for=run_for)
        for name, stage in self.stages.items():
            pod = stage.spec.template
            script = default.amended(pod.metadata.annotations)
            if name in self.templates:
                self.templates[name].update(script, pod.spec)
            else:
                self.templates[name] = Template(script, pod.spec)
        for (name, _), run in self.jobs.items():
            run.stage = self.stages[name]

    def rescript(self, run_for: Duration) -> None:
        """A new default also holds for the pods that run by the old one."""
        former = {name: template.script for name, template in self.templates.items()}
        self.update(self.workload, run_for)
        for (stage, _), run in self.jobs.items():
            for wave in run.waves:
                if wave.script == former[stage]:
                    wave.follow(run.template.script)

    @property
    def may_start_pods(self) -> bool:
        """Not when orchestration is about to stop them."""
        workload, completed = self.workload, self.completed_jobs
        if (
            completed
            and isinstance(workload, JobSet)
            and has_succeeded(workload.spec, lambda name: completed.get(name, 0))
        ):
            return False
        return not self.failed_jobs and self.ended_at is None and not is_suspended(workload)

    @property
    def may_succeed_early(self) -> bool:
        """While some of its Jobs are unfinished."""
        return isinstance(self.workload, JobSet) and self.workload.spec.success_policy != _ALL_JOBS

    def note_outcome(self, job: JobId, outcome: str) -> None:
        if outcome == "Failed":
            self.failed_jobs.add(job)
        else:
            self.completed_jobs[job[0]] = self.completed_jobs.get(job[0], 0) + 1

    def delete_jobs(self) -> None:
        self.jobs.clear()
        self.failed_jobs.clear()
        self.completed_jobs.clear()

    def job(self, job: JobId) -> JobRun:
        if job not in self.jobs:
            self.jobs[job] = JobRun(self, job)
        return self.jobs[job]

    def jobs_of(self, stage: str) -> Iterable[JobRun]:
        return [self.job((stage, index)) for index in range(self.stages[stage].replicas)]

    def adopt(self, job: JobId, existing: Job) -> JobRun:
        """It goes on from its status, unless it is left over from before a restart."""
        run, progress = self.job(job), replace(progress_of(existing, self.key), stage=job[0])
        if progress.attempt == self.attempt and progress.job_attempt >= run.job_attempt:
            run.resume_from(existing.status, progress)
        return run
