"""A second opinion on a log: the invariants, recomputed from the facts with none of the services' code."""

from collections.abc import Iterable

from berth.engine.verify.auditor import Report, Violation
from berth.engine.verify.placements import Placements
from berth.engine.verify.pods import Pods
from berth.engine.verify.sequence import Sequence
from berth.engine.verify.stages import Stages
from berth.shared.events import Batch
from berth.shared.log.reader import Reader

__all__ = ["Report", "Violation", "verify", "verify_log"]


def verify_log(log: Reader) -> Report:
    """The hash chain first: the decisions of a log that was altered prove nothing."""
    if faults := log.check():
        return Report(violations=[Violation(None, "log", fault) for fault in faults])
    return verify(log.batches())


def verify(batches: Iterable[Batch]) -> Report:
    """Reads a log once, from its first event."""
    report = Report()
    sequence = Sequence(report)
    auditors = Placements(report), Stages(report), Pods(report)
    for batch in batches:
        sequence.hear(batch)
        for auditor in auditors:
            auditor.hear(batch)
        report.events += len(batch.events)
    for auditor in auditors:
        auditor.catch_up(sequence.position)
    report.violations.sort(key=lambda violation: violation.seq or 0)
    return report
