"""`berth verify`."""

from berth.cli.options import Output
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import progress, say, table
from berth.shared.errors import Failure
from berth.shared.wording import counted

_MOST_ROWS = 50


def verify(*, output: Output = "table", source: Source = HERE) -> None:
    """Check that the log is whole and that no decision broke an invariant."""
    from berth.engine.verify import verify_log

    with source.log() as log, progress("verifying"):
        report = verify_log(log)
    if output in ("json", "yaml"):
        print_document(report, output)
    elif report.violations:
        shown = report.violations if output == "wide" else report.violations[:_MOST_ROWS]
        table(("SEQ", "RULE", "VIOLATION"), [(each.seq, each.rule, each.message) for each in shown])
        if len(shown) < len(report.violations):
            say("... and more, which -o wide lists.")
    else:
        say(f"The log is whole, and no decision in its {counted(report.events, 'event')} broke an invariant.")
    if report.violations:
        raise Failure(f"the log has {counted(len(report.violations), 'violation')}")
