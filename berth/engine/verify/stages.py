"""Judges orchestration: no stage of a JobSet starts before its dependencies."""

from collections import defaultdict
from collections.abc import Iterator

from berth.engine.verify.auditor import Auditor, Report
from berth.engine.verify.facts import Objects
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.events.edge import JobProgressed
from berth.shared.events.facts import ObjectApplied
from berth.shared.events.orchestration import StageStarted
from berth.shared.kube.meta import Key, split_key
from berth.shared.kube.workloads import Dependency, JobSet, ReplicatedJob


class Stages(Auditor):
    services = frozenset({Service.ORCHESTRATION})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self._objects = Objects(JobSet)
        # By JobSet, then by stage, status and attempt: the Jobs that have reached it.
        self._reached: dict[Key, defaultdict[tuple[str, str, int], set[int]]] = {}

    def observe(self, event: Event) -> None:
        if type(event) is JobProgressed:
            self._note_progress(event)
        elif changed := self._objects.observe(event):
            if type(event) is ObjectApplied:
                self._reached.setdefault(changed.key, defaultdict(set))
            else:
                del self._reached[changed.key]

    def judge(self, event: Event) -> None:
        if type(event) is not StageStarted:
            return
        stages = self._stages(event.workload)
        for need in self._dependencies(event.workload, event.stage):
            reached = self._reached[event.workload][need.name, need.status, event.attempt]
            if need.name in stages and len(reached) < stages[need.name].replicas:
                self.report("stage", f"{event.workload}: {event.stage} starts before {need.name} is {need.status}")

    def _note_progress(self, event: JobProgressed) -> None:
        if stage := self._stages(event.workload).get(event.stage):
            job = stage.template.spec
            parallelism = 1 if job.parallelism is None else job.parallelism
            width = parallelism if job.completions is None else min(parallelism, job.completions)
            reached = self._reached[event.workload]
            # As for JobSet's controller, a Job that has ended, even in failure, is past Ready.
            if event.outcome or event.ready + event.succeeded >= width:
                reached[event.stage, "Ready", event.attempt].update(event.job_indexes)
            if event.outcome == "Complete":
                reached[event.stage, "Complete", event.attempt].update(event.job_indexes)

    def _jobset(self, workload: Key) -> JobSet:
        kind, namespace, name = split_key(workload)
        return (self._objects.get(JobSet, name, namespace) if kind == "JobSet" else None) or JobSet()

    def _stages(self, workload: Key) -> dict[str, ReplicatedJob]:
        return {stage.name: stage for stage in self._jobset(workload).spec.replicated_jobs}

    def _dependencies(self, workload: Key, name: str) -> Iterator[Dependency]:
        spec = self._jobset(workload).spec
        for stage in spec.replicated_jobs:
            if stage.name == name:
                yield from stage.depends_on
                return
            if spec.startup_policy.startup_policy_order == "InOrder":
                yield Dependency(stage.name, "Ready")
