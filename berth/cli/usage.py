"""`berth usage`."""

import csv
import sys
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from berth.cli.options import AllNamespaces
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import one_line, progress, say, table

if TYPE_CHECKING:
    from berth.engine.usage import Usage

Format = Annotated[
    Literal["table", "wide", "json", "yaml", "csv"], Parameter(name=["--output", "-o"], help="The format.")
]


def usage(
    *,
    since: str = "",
    until: str = "",
    namespace: Annotated[str, Parameter(name=["--namespace", "-n"], help="Only this namespace.")] = "",
    all_namespaces: AllNamespaces = False,
    output: Format = "table",
    source: Source = HERE,
) -> None:
    """Add up GPU- and CPU-hours by queue and namespace.

    Parameters
    ----------
    since
        The start of the period: a sequence number, an RFC 3339 time, or a duration from the log's start.
    until
        Its end, written in the same way.
    """
    from berth.engine.usage import usage
    from berth.services.gateway.history import instant_of

    with source.log() as log, progress("reading the log"):
        used = usage(log, *(instant_of(log, when) if when else None for when in (since, until)))
    if namespace and not all_namespaces:
        used.usage[:] = [row for row in used.usage if row.namespace == namespace]
    if output in ("table", "wide"):
        _print_table(used)
    elif output == "csv":
        _print_csv(used)
    elif output in ("json", "yaml"):
        print_document(used, output)


def _print_table(used: "Usage") -> None:
    rows = [(row.queue, row.namespace, row.gpu_hours, row.cpu_hours) for row in used.usage]
    rows.append(("Total", " ", sum(row.gpu_hours for row in used.usage), sum(row.cpu_hours for row in used.usage)))
    say(f"From {used.since[:19]}Z to {used.until[:19]}Z")
    header = ("QUEUE", "NAMESPACE", "GPU-HOURS", "CPU-HOURS")
    table(header, [(queue, namespace, f"{gpus:,.2f}", f"{cpus:,.2f}") for queue, namespace, gpus, cpus in rows])


def _print_csv(used: "Usage") -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("queue", "namespace", "gpu_hours", "cpu_hours"))
    for row in used.usage:
        writer.writerow((_text(row.queue or ""), _text(row.namespace), f"{row.gpu_hours:f}", f"{row.cpu_hours:f}"))


def _text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return one_line(f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name)
