"""The flags that commands share."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from berth.shared.clock import Duration, parse_duration
from berth.shared.errors import BadInput

Files = Annotated[
    list[str],
    Parameter(name=["--filename", "-f"], allow_leading_hyphen=True, help="A file, a folder or -. May be repeated."),
]
ConfigFile = Annotated[Path | None, Parameter(name="--config", help="Settings, as YAML or JSON.")]
Output = Annotated[Literal["table", "wide", "json", "yaml"], Parameter(name=["--output", "-o"], help="The format.")]
Namespace = Annotated[str, Parameter(name=["--namespace", "-n"], help="The namespace.")]
AllNamespaces = Annotated[bool, Parameter(name=["--all-namespaces", "-A"], help="Look in every namespace.")]
Selector = Annotated[str, Parameter(name=["--selector", "-l"], help="A label selector, such as team=a,tier!=dev.")]
At = Annotated[
    str, Parameter(name="--at", help="A sequence number, an RFC 3339 time, or a duration from the log's start.")
]


def duration(flag: str, text: str) -> Duration:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None
