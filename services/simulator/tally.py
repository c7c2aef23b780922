"""What the Job controller counts of one Job's pods, and what it concludes."""

from collections import Counter
from collections.abc import Collection, Sequence

from berth.services.simulator.script import EXIT_CODE
from berth.shared.edge.indexes import IndexSet
from berth.shared.edge.jobs import POD_DEADLINE, Stage
from berth.shared.edge.slots import NO_INDEX
from berth.shared.events.edge import PodsEnded
from berth.shared.kube.pods import PodSpec
from berth.shared.kube.workloads import JobSpec, JobStatus, JobSuccessRule, PodFailureRule

DEFAULT_BACKOFF_LIMIT = 6
KILLED = 137
"""The exit code of a pod that is stopped."""

POD_PREFIX = "<job>"
"""Stands in a message for the Job's namespace and name."""

Failure = tuple[str, str]
"""A reason and a message as Kubernetes words them, since a JobSet's rules match on both."""

DEADLINE_EXCEEDED: Failure = "DeadlineExceeded", "Job was active longer than specified deadline"
_BACKOFF_EXCEEDED: Failure = "BackoffLimitExceeded", "Job has reached the specified backoff limit"
_TOO_MANY_INDEXES: Failure = (
    "MaxFailedIndexesExceeded",
    "Job has exceeded the specified maximal number of failed indexes",
)
_FAILED_INDEXES: Failure = "FailedIndexes", "Job has failed indexes"


class Tally:
    __slots__ = ("done", "failed", "failed_indexes", "fatal", "retries", "succeeded", "taken")

    def __init__(self) -> None:
        self.succeeded = self.failed = self.failed_indexes = 0
        self.done = IndexSet()
        self.taken = IndexSet()  # Indexes that are done, given up or running.
        self.retries: Counter[int] | None = None  # By index, under `backoffLimitPerIndex`.
        self.fatal = ""  # Why a rule of the pod failure policy fails the Job.

    def resume_from(self, status: JobStatus, stage: Stage) -> None:
        self.failed, self.succeeded = status.failed, status.succeeded
        if stage.indexed:
            completed = status.completed_indexes or (f"0-{status.succeeded - 1}" if status.succeeded else "")
            self.done, self.taken = IndexSet(completed), IndexSet(f"{completed},{status.failed_indexes or ''}")
            self.succeeded = len(self.done)
            self.failed_indexes = len(self.taken) - self.succeeded

    def catch_up(self, stage: Stage, succeeded: int, failed_indexes: int) -> None:
        """Where only counts are known, the lowest indexes stand for those that have ended."""
        if stage.indexed:
            done = self.taken.lowest_missing(max(0, succeeded - self.succeeded))
            self.done.add(done)
            self.taken.add(done)
            self.taken.add(self.taken.lowest_missing(max(0, failed_indexes - self.failed_indexes)))
        self.succeeded, self.failed_indexes = max(self.succeeded, succeeded), max(self.failed_indexes, failed_indexes)

    def next_indexes(self, stage: Stage, count: int) -> Sequence[int]:
        """The lowest come first."""
        if not stage.indexed:
            return [NO_INDEX] * count
        lowest, completions = self.taken.lowest_missing(count), stage.completions or 0
        return lowest if not lowest or lowest[-1] < completions else [each for each in lowest if each < completions]

    def note_end(self, stage: Stage, indexes: Collection[int], event: PodsEnded, disrupted: bool) -> None:
        """A pod that is stopped counts as failed only at its own deadline, or if a rule says so of a disruption."""
        if event.phase == "Succeeded":
            if stage.indexed:
                self.done.add(indexes)
            self.succeeded = len(self.done) if stage.indexed else self.succeeded + len(indexes)
            return
        action, cause = "Ignore", ""
        if event.phase == "Failed" or event.reason == POD_DEADLINE:
            action, cause = _ruling(stage.spec, EXIT_CODE if event.phase == "Failed" else KILLED, default="Count")
        elif disrupted:
            action, cause = _ruling(stage.spec, None, default="Ignore")
        if action != "Ignore":
            self.failed += len(indexes)
        if action == "FailJob" and not self.fatal:
            self.fatal = cause.replace(POD_PREFIX, f"{POD_PREFIX}-{max(0, min(indexes))}")
        if stage.indexed:
            self.taken.discard(self._to_retry(stage.spec, indexes, action))

    def _to_retry(self, spec: JobSpec, indexes: Collection[int], action: str) -> Collection[int]:
        if spec.backoff_limit_per_index is None or action == "Ignore":
            return indexes
        retries = self.retries = self.retries or Counter()
        retries.update(indexes)
        again = [each for each in indexes if action != "FailIndex" and retries[each] <= spec.backoff_limit_per_index]
        self.failed_indexes += len(indexes) - len(again)
        return again

    def exceeds_backoff(self, spec: JobSpec, more: int = 0) -> bool:
        if spec.backoff_limit is not None:
            return self.failed + more > spec.backoff_limit
        return spec.backoff_limit_per_index is None and self.failed + more > DEFAULT_BACKOFF_LIMIT

    def failure(self, stage: Stage) -> Failure | None:
        if not (self.failed or self.failed_indexes):
            return None
        if self.fatal:
            return "PodFailurePolicy", self.fatal
        if self.exceeds_backoff(stage.spec):
            return _BACKOFF_EXCEEDED
        if stage.spec.max_failed_indexes is not None and self.failed_indexes > stage.spec.max_failed_indexes:
            return _TOO_MANY_INDEXES
        if self.failed_indexes and self.failed_indexes + self.succeeded >= (stage.completions or 0):
            return _FAILED_INDEXES
        return None

    def is_complete(self, stage: Stage, has_pods: bool) -> bool:
        if stage.completions is None:
            return self.succeeded > 0 and not has_pods
        policy = stage.spec.success_policy
        return self.succeeded >= stage.completions or (policy is not None and any(map(self._meets, policy.rules)))

    def _meets(self, rule: JobSuccessRule) -> bool:
        if rule.succeeded_indexes is None:
            return rule.succeeded_count is not None and self.succeeded >= rule.succeeded_count
        wanted = IndexSet(rule.succeeded_indexes)
        return 0 < (rule.succeeded_count or len(wanted)) <= wanted.overlap(self.done)


def _ruling(spec: JobSpec, exit_code: int | None, default: str) -> tuple[str, str]:
    """The action of the first rule that matches, and the Job controller's words. No exit code means a disruption."""
    for number, rule in enumerate(spec.pod_failure_policy.rules if spec.pod_failure_policy else ()):
        if cause := _cause(rule, spec.template.spec, exit_code):
            return rule.action, f"{cause} matching {rule.action} rule at index {number}"
    return default, ""


def _cause(rule: PodFailureRule, pod: PodSpec, exit_code: int | None) -> str:
    if exit_code is None:
        matches = any(
            each.type == "DisruptionTarget" and each.status in ("", "True") for each in rule.on_pod_conditions
        )
        return f"Pod {POD_PREFIX} has condition DisruptionTarget" if matches else ""
    codes = rule.on_exit_codes
    if codes and (exit_code in codes.values) == (codes.operator == "In"):
        for container in pod.containers:
            if codes.container_name in ("", container.name):
                return f"Container {container.name} for pod {POD_PREFIX} failed with exit code {exit_code}"
    return ""
