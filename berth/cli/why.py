"""`berth why`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from berth.cli.completion import workload_names
from berth.cli.options import At, Namespace, Output
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import one_line, progress, say, table
from berth.shared.wording import counted, listed, titled

if TYPE_CHECKING:
    from berth.cli.times import Clock
    from berth.engine.why import Answer


def why(
    *target: Annotated[str, Parameter(help="KIND/NAME, such as jobset/train.", completer=workload_names)],
    namespace: Namespace = "default",
    at: At = "",
    output: Output = "table",
    source: Source = HERE,
) -> None:
    """Say why a workload waits, or what happened to it."""
    from berth.cli.targets import key_of_one
    from berth.cli.times import clock_of
    from berth.engine.moment import moment_of
    from berth.engine.why import why

    key = key_of_one(target, namespace)
    with source.log() as log, progress("reading the log"):
        answer = why(log, key, *moment_of(log, at))
        clock = clock_of(log.start_time())
    if output in ("json", "yaml"):
        print_document(answer, output)
    else:
        _print_answer(answer, clock)


def _print_answer(answer: "Answer", clock: "Clock") -> None:
    say(one_line(f"As of {clock(answer.time)}, {answer.kind} {answer.namespace}/{answer.name} is {answer.state}."))
    say(one_line(answer.summary))
    position = f", behind {counted(answer.ahead, 'other')}" if answer.ahead else ""
    details = [
        *(("Stage:", dependency) for dependency in answer.dependencies),
        ("Queue:", answer.queue and f"{answer.queue}{position}"),
        ("Held by:", listed(map(titled, answer.holders), most=8)),
        ("To start it:", answer.remedy and answer.remedy.message),
        ("Try:", answer.advice),
    ]
    if details := [detail for detail in details if detail[1]]:
        say()
        table((), details, indent="  ")
    say()
    table((), [(clock(step.time), step.text) for step in answer.story], indent="  ")
