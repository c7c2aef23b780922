"""JobSet's failure policy."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.services.orchestration.progress import FailedJob
from berth.shared.events.edge import JobProgressed
from berth.shared.kube.workloads import JobSetFailurePolicy, JobSetFailureRule

_UNCOUNTED = "AndIgnoreMaxRestarts"


class Remedy(NamedTuple):
    """What is to be done about some failed Jobs."""

    action: str  # FailJobSet, RestartJobSet or RestartJob.
    jobs: Sequence[FailedJob]
    counted: bool = True  # Towards `maxRestarts`.
    note: str = ""


def remedy(policy: JobSetFailurePolicy | None, failures: Sequence[FailedJob], counted_restarts: int) -> Remedy:
    """The first rule that matches any of the failures decides."""
    final = [each for each in failures if each.status.final]
    if policy is None or final:
        return Remedy("FailJobSet", final or failures)
    action, matched = _first_match(policy.rules, failures)
    if action.endswith(_UNCOUNTED):
        return Remedy(action.removesuffix(_UNCOUNTED), matched, counted=False)
    if action == "FailJobSet":
        return Remedy(action, matched, note=", and a rule of the failure policy fails the JobSet for that")
    if counted_restarts >= policy.max_restarts:
        return Remedy("FailJobSet", matched, note=f", and maxRestarts ({policy.max_restarts}) is used up")
    return Remedy(action, matched[: policy.max_restarts - counted_restarts])


def _first_match(rules: Sequence[JobSetFailureRule], failures: Sequence[FailedJob]) -> tuple[str, Sequence[FailedJob]]:
    for rule in rules:
        if matched := [each for each in failures if _matches(rule, each.status)]:
            return rule.action, matched
    return "RestartJobSet", failures


def _matches(rule: JobSetFailureRule, failure: JobProgressed) -> bool:
    reasons, patterns, targets = (
        rule.on_job_failure_reasons,
        rule.on_job_failure_message_patterns,
        rule.target_replicated_jobs,
    )
    return (
        (not reasons or failure.reason in reasons)
        and (not targets or failure.stage in targets)
        and (not patterns or any(_is_found(pattern, failure.message) for pattern in patterns))
    )


def _is_found(pattern: str, message: str) -> bool:
    """As for JobSet, the syntax is Go's, and a pattern that does not compile matches nothing."""
    from berth.shared.cel.dialect import find_all  # Slow to load, and seldom needed.

    try:
        return bool(find_all(message, pattern))
    except ValueError:
        return False
