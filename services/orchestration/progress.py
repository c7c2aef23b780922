"""How far the Jobs of one attempt have come, and the order of stages."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from berth.shared.edge.jobs import Stage
from berth.shared.events.edge import JobProgressed


class FailedJob(NamedTuple):
    job_index: int
    status: JobProgressed

    @property
    def cause(self) -> str:
        return ": ".join(filter(None, (self.status.reason, self.status.message))) or "no reason was given"


class Progress:
    __slots__ = ("attempt", "jobs", "started")

    def __init__(self, attempt: int) -> None:
        self.attempt = attempt
        self.started: dict[str, None] = {}  # Stages, unless they have been stopped since.
        self.jobs: dict[str, dict[int, JobProgressed]] = {}  # By stage and job index.

    def note(self, status: JobProgressed, job_indexes: Iterable[int]) -> None:
        self.jobs.setdefault(status.stage, {}).update(dict.fromkeys(job_indexes, status))

    def stop(self, stage: str) -> None:
        """Its pods are about to go, so their readiness is no longer anything to build on."""
        self.started.pop(stage, None)
        jobs = self.jobs.get(stage, {})
        jobs.update({index: replace(status, ready=0) for index, status in jobs.items() if status.ready})

    def failures(self) -> list[FailedJob]:
        return [FailedJob(*job) for jobs in self.jobs.values() for job in jobs.items() if job[1].outcome == "Failed"]

    def completed(self, stage: str) -> int:
        jobs = self.jobs.get(stage)
        return sum(status.outcome == "Complete" for status in jobs.values()) if jobs else 0

    def is_complete(self, stage: Stage) -> bool:
        return self.completed(stage.name) >= stage.replicas

    def is_ready(self, stage: Stage) -> bool:
        """As for JobSet, pods that have succeeded count as ready."""
        live, width = stage.name in self.started, stage.width
        jobs = self.jobs.get(stage.name, {}).values()
        ready = sum(job.outcome == "Complete" or (live and job.ready + job.succeeded >= width) for job in jobs)
        return ready >= stage.replicas

    def is_due(self, stage: Stage, stages: Mapping[str, Stage]) -> bool:
        """Whether all that it depends on has been reached."""
        for need in stage.depends_on:
            has_reached = self.is_complete if need.status == "Complete" else self.is_ready
            if need.name not in stages or not has_reached(stages[need.name]):
                return False
        return True

    def slots_needed(self, stage: Stage) -> list[int]:
        """By job index."""
        needed = [stage.width] * stage.replicas
        for index, job in self.jobs.get(stage.name, {}).items():
            if index < stage.replicas:
                needed[index] = 0 if job.outcome else stage.slots_needed(job.succeeded, job.failed_indexes)
        return needed


def ended_before(stages: Mapping[str, Stage]) -> dict[str, set[str]]:
    """For each stage, those that are sure to have ended when it starts. A stage without Jobs promises nothing."""
    ended: dict[str, set[str]] = {}
    for stage in stages.values():
        needs = [need for need in stage.depends_on if need.name in ended and stages[need.name].replicas]
        ended[stage.name] = {need.name for need in needs if need.status == "Complete"}
        ended[stage.name].update(*(ended[need.name] for need in needs))
    return ended
