"""`berth whatif`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from berth.cli.options import At, Files, Namespace, Output, duration
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import one_line, progress, say, table
from berth.shared.errors import BadInput
from berth.shared.wording import counted, listed, seconds

if TYPE_CHECKING:
    from berth.cli.times import Clock
    from berth.engine.whatif import Comparison, Outcome, Totals

_MOST_ROWS = 30

Without = Annotated[list[str], Parameter(help="KIND/NAME of an object to take away. May be repeated.")]


def whatif(
    *,
    files: Files = [],  # noqa: B006
    without: Without = [],  # noqa: B006
    namespace: Namespace = "",
    at: At = "",
    until: str | None = None,
    run_for: str | None = None,
    output: Output = "table",
    source: Source = HERE,
) -> None:
    """Compare the futures with and without a change. Nothing is written to the log.

    Parameters
    ----------
    until
        Look only this far past the moment of the change.
    run_for
        How long a Job's pods run, where neither the log nor an annotation says.
    """
    from berth.cli.inputs import read_objects
    from berth.cli.targets import key_of_target
    from berth.cli.times import clock_of
    from berth.engine.moment import moment_of
    from berth.engine.whatif import Question, whatif

    if not files and not without:
        raise BadInput("there is no change to try: give -f or --without")
    question = Question(
        changes=read_objects(files, namespace=namespace) if files else [],
        without=[key_of_target(target, namespace) for target in without],
        until=None if until is None else duration("--until", until),
        run_for=None if run_for is None else duration("--run-for", run_for),
    )
    with source.log() as log, progress("running both futures"):
        comparison = whatif(log, question, *moment_of(log, at))
        clock = clock_of(log.start_time())
    if output in ("json", "yaml"):
        print_document(comparison, output)
    else:
        _print_comparison(comparison, clock, None if output == "wide" else _MOST_ROWS)


def _print_comparison(comparison: "Comparison", clock: "Clock", most: int | None) -> None:
    differences = comparison.workloads
    say(f"From {clock(comparison.time)} on, the change affects {counted(len(differences), 'workload')}.")
    for each in differences[:most]:
        say()
        say(one_line(f"{each.kind} {each.namespace}/{each.name}"))
        table((), [("as it is:", _fate(each.baseline, clock)), ("changed:", _fate(each.changed, clock))], indent="  ")
    if most and len(differences) > most:
        say(f"... and {len(differences) - most:,} more, which -o wide lists.")
    say()
    baseline, changed = _figures(comparison.baseline, clock), _figures(comparison.changed, clock)
    table((" ", "AS IT IS", "CHANGED"), [(name, baseline[name], changed[name]) for name in baseline])
    say()
    say("Assumed:")
    for assumption in comparison.assumptions:
        say(one_line(f"  {assumption}"))


def _fate(outcome: "Outcome | None", clock: "Clock") -> str:
    if outcome is None:
        return "is not there"
    parts = []
    if outcome.started_at is not None:
        where = f" on {listed(outcome.nodes)}" if outcome.nodes else ""
        parts.append(f"runs from {clock(outcome.started_at)}{where}")
    if outcome.evictions:
        times = f" {len(outcome.evictions):,} times" if len(outcome.evictions) > 1 else ""
        parts.append(f"is evicted{times} ({listed(outcome.evictions, most=2)})")
    if outcome.waited and outcome.state != "Pending":
        parts.insert(len(parts) if outcome.evictions else 0, f"waits {seconds(outcome.waited)}")
    if outcome.finished_at is not None:
        parts.append(f"{outcome.state} at {clock(outcome.finished_at)}")
    else:
        parts.append(f"stays {outcome.state}{f': {outcome.reason}' if outcome.reason else ''}")
    return ", ".join(parts)


def _figures(totals: "Totals", clock: "Clock") -> dict[str, object]:
    return {
        "Workloads that start": totals.started,
        "Evicted": totals.evicted,
        "Left waiting": totals.still_waiting,
        "Waits in all": seconds(totals.waited),
        "GPU-hours": f"{totals.gpu_hours:,.2f}",
        "Mean GPUs in use": f"{totals.mean_gpus:,.2f}",
        "Ends at": clock(totals.ends_at),
    }
