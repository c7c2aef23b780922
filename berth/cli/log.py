"""`berth log`."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from berth.cli.completion import workload_names
from berth.cli.options import AllNamespaces, Output
from berth.cli.output import print_document, print_json
from berth.cli.source import HERE, Source
from berth.cli.terminal import note, one_line

if TYPE_CHECKING:
    from berth.shared.client.api import EventsQuery
    from berth.shared.log.reader import Reader

_STAMP = ("seq", "time", "service", "type")
_WIDEST_DETAILS = 140


def log(
    *target: Annotated[str, Parameter(help="Only the events of this object, as KIND/NAME.", completer=workload_names)],
    namespace: Annotated[str, Parameter(name=["--namespace", "-n"], help="Only those of this namespace.")] = "",
    all_namespaces: AllNamespaces = False,
    node: Annotated[str, Parameter(help="Only those that name this node.")] = "",
    device: Annotated[str, Parameter(help="Only those that name this device.")] = "",
    types: Annotated[
        list[str] | None,
        Parameter(name="--type", help="Such as gang.placed, or gang for all of them. May be repeated."),
    ] = None,
    since: Annotated[str, Parameter(help="From this sequence number, RFC 3339 time or duration from the start.")] = "",
    until: Annotated[str, Parameter(help="Up to this one.")] = "",
    tail: Annotated[int | None, Parameter(help="Only the last so many.", validator=validators.Number(gte=0))] = None,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"], help="Go on to print events as they happen.")] = False,
    output: Output = "table",
    source: Source = HERE,
) -> None:
    """Print events, one a line."""
    from msgspec import structs

    from berth.cli.targets import key_of_one
    from berth.shared.client.api import EventsQuery

    query = EventsQuery(
        key=key_of_one(target, namespace) if target else "",
        namespace="" if target or all_namespaces else namespace,
        node=node,
        device=device,
        types=tuple(name for names in types or () for name in names.split(",")),
        since=since,
        until=until,
    )
    with source.session() as session:
        reader = session.log()
        head = reader.head().seq
        query = structs.replace(query, key=query.key and _logged_under(reader, query.key, head))
        past, is_empty = _past(reader, query, head, tail), True
        while page := list(islice(past, 1000)):
            _print_events(page, output)
            is_empty = False
        if is_empty and not follow:
            note("No events match.")
        for news in session.pages(structs.replace(query, after=head)) if follow else ():
            _print_events(list(map(bytes, news)), output)


def _logged_under(reader: "Reader", key: str, head: int) -> str:
    """The events of a Job's pod, and of a JobSet's Job, are their owner's."""
    from berth.engine.names import entries_about, owner_of
    from berth.shared.wording import titled

    if any(entries_about(reader, key, head)) or not (owner := owner_of(reader, key, head)):
        return key
    note(f"{titled(key)} has no events of its own. These are of {titled(owner)}.")
    return owner


def _past(reader: "Reader", query: "EventsQuery", head: int, tail: int | None) -> Iterator[bytes]:
    from berth.services.gateway.feed import spelt_events
    from berth.shared.client.api import EventsQuery

    if tail is not None and query == EventsQuery():  # With no filter, only the end of the log is read.
        query = EventsQuery(after=max(0, head - tail))
    events = (spelt for _, spelt in spelt_events(reader, query, head))
    return events if tail is None else iter(deque(events, min(tail, head)))


def _print_events(events: list[bytes], output: Output) -> None:
    from msgspec import json

    if output == "json" and events:
        print_json(b"\n".join(events))
    elif output == "yaml":
        for event in events:
            print_document(json.decode(event), output, separated=True)
    else:
        sys.stdout.writelines(_line(json.decode(event), wide=output == "wide") for event in events)
    sys.stdout.flush()


def _line(event: dict[str, Any], wide: bool) -> str:
    seq, time, service, kind = map(event.pop, _STAMP)
    if event["by"] == service:
        del event["by"]
    if not wide and "object" in event:
        metadata = event["object"]["metadata"]
        event["object"] = "/".join(filter(None, (event["object"]["kind"], metadata.get("namespace"), metadata["name"])))
    details = " ".join(_pairs(event))
    if not wide and len(details) > _WIDEST_DETAILS:
        details = details[: _WIDEST_DETAILS - 3] + "..."
    return one_line(f"{seq:>6}  {time[:23]}Z  {service:<13}  {kind:<19}  {details}").rstrip() + "\n"


def _pairs(fields: dict[str, Any]) -> Iterable[str]:
    from msgspec import json

    for name, value in fields.items():
        yield f"{name}={value if isinstance(value, str) and ' ' not in value else json.encode(value).decode()}"
