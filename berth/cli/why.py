"""`berth why`."""

from typing import TYPE_CHECKING

from berth.cli.options import At, Namespace, Output
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import one_line, progress, say, table
from berth.shared.wording import counted, listed, seconds, titled

if TYPE_CHECKING:
    from berth.engine.why import Answer


def why(
    target: str, /, *, namespace: Namespace = "default", at: At = "", output: Output = "table", source: Source = HERE
) -> None:
    """Say why a workload waits, or what happened to it.

    Parameters
    ----------
    target
        KIND/NAME, such as jobset/train.
    """
    from berth.cli.targets import key_of_target
    from berth.engine.moment import moment_of
    from berth.engine.why import why

    key = key_of_target(target, namespace)
    with source.log() as log, progress("reading the log"):
        answer = why(log, key, *moment_of(log, at))
    if output in ("json", "yaml"):
        print_document(answer, output)
    else:
        _print_answer(answer)


def _print_answer(answer: "Answer") -> None:
    say(one_line(f"{answer.kind} {answer.namespace}/{answer.name} is {answer.state} at {seconds(answer.time)}."))
    say(one_line(answer.summary))
    position = f", behind {counted(answer.ahead, 'other')}" if answer.ahead else ""
    details = [
        *(("Stage:", dependency) for dependency in answer.dependencies),
        ("Queue:", answer.queue and f"{answer.queue}{position}"),
        ("Held by:", listed(map(titled, answer.holders), most=8)),
        ("To start it:", answer.remedy and answer.remedy.message),
    ]
    if details := [detail for detail in details if detail[1]]:
        say()
        table((), details, indent="  ")
    say()
    table((), [(seconds(step.time), step.text) for step in answer.story], indent="  ")
