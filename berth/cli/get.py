"""`berth get` and `berth replay`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from berth.cli.completion import LISTINGS, listings
from berth.cli.options import AllNamespaces, At, Namespace, Output, Selector
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import note, progress, table
from berth.shared.errors import BadInput, NotFound

if TYPE_CHECKING:
    from berth.cli.session import Session

_BY_NAME = {name: listing for listing in LISTINGS for name in (listing, listing[:-1])} | {"wl": "workloads"}
_BY_KIND = {"Pod": "pods", "Node": "nodes", "ClusterQueue": "queues", "ResourceClaim": "claims"}
_KIND_OF = {listing: kind for kind, listing in _BY_KIND.items()} | {"devices": "device"}

Format = Annotated[
    Literal["table", "wide", "json", "yaml", "name"], Parameter(name=["--output", "-o"], help="The format.")
]
What = Annotated[
    str,
    Parameter(
        help="workloads, jobs, jobsets, pods, nodes, queues, devices or claims; or KIND/NAME.", completer=listings
    ),
]


def get(
    what: What,
    /,
    *names: Annotated[str, Parameter(help="Only these. For pods, one may be a workload, such as job/train.")],
    namespace: Namespace = "default",
    all_namespaces: AllNamespaces = False,
    selector: Selector = "",
    node: Annotated[str, Parameter(help="Only the pods or devices on this node.")] = "",
    at: At = "",
    watch: Annotated[bool, Parameter(name=["--watch", "-w"], help="Go on to print the rows that change.")] = False,
    output: Format = "table",
    no_headers: Annotated[bool, Parameter(help="Leave out a table's first line.")] = False,
    source: Source = HERE,
) -> None:
    """List pods, workloads, nodes, queues, devices or claims."""
    from berth.cli.tables import COLUMNS, Table
    from berth.shared.client import api

    listing, wanted = _wanted(what, names)
    if watch and at:
        raise BadInput("a past moment does not change, so --watch cannot go with --at")
    if watch and len(wanted) > 1:
        raise BadInput("--watch takes one name at most: select several with -l")
    if node and listing not in ("pods", "devices"):
        raise BadInput("--node is for pods and devices")
    where = f" in the namespace {namespace}" if not all_namespaces and "NAMESPACE" in COLUMNS[listing] else ""

    def listings_of(kind: str, name: str) -> Iterator[list[Any]]:
        query = api.ListQuery(at, "" if all_namespaces else namespace, name, selector)
        for answer in session.answers(api.CALLS[listing], query):
            rows = getattr(answer, listing)
            rows = [row for row in rows if (not kind or row.kind == kind) and (not node or row.node == node)]
            if name and not (rows or watch):
                raise NotFound(f"there is nothing named {name} among the {listing}{where}")
            yield rows

    def show(rows: list[Any]) -> None:
        if output in ("json", "yaml"):
            print_document({listing: rows}, output, separated=watch)
        elif output == "name":
            table((), [[f"{(_KIND_OF.get(listing) or row.kind).lower()}/{_name(row)}"] for row in rows])
        elif rows:
            shown.print(rows)
        else:
            note(f"There are no {listing}{where}.")
        sys.stdout.flush()

    with source.session() as session:
        shown = Table(listing, session.start_time, output == "wide", all_namespaces, header=not no_headers)
        if watch:
            for rows in _changes(listings_of(*wanted[0])):
                show(rows)
        else:
            with progress("reading the log"):
                rows = [row for each in wanted for row in next(listings_of(*each))]
            show(rows)


def replay(*, at: At = "", output: Output = "table", source: Source = HERE) -> None:
    """Print the whole run as `berth simulate` does, as of any moment."""
    from berth.shared.client import api

    with source.session() as session:
        if output in ("json", "yaml"):
            with progress("reading the log"):
                document = session.call(api.REPLAY, api.Moment(at))
            print_document(document, output)
        else:
            _retell(session, at, whole=output == "wide")


def _retell(session: "Session", at: str, whole: bool) -> None:
    from berth.cli.summary import print_run
    from berth.services.gateway.history import view_as_of
    from berth.shared.clock import spell_time
    from berth.shared.events.base import Service

    log = session.log()
    with progress("reading the log"):
        view = view_as_of(log, at or spell_time(log.now()), whole=True)
    records = log.records(until=view.position)
    print_run(view, (record.batch for record in records if record.service is not Service.GATEWAY), whole)


def _listing(word: str) -> tuple[str, str]:
    """What to list and, if it is only some of the workloads, their kind."""
    from berth.cli.targets import kind_named

    kind = kind_named(word) or ""
    if kind in ("Job", "JobSet"):
        return "workloads", kind
    if listing := _BY_NAME.get(word.lower()) or _BY_KIND.get(kind):
        return listing, ""
    raise BadInput(f"cannot list {word!r}: the choices are jobs, jobsets, {', '.join(LISTINGS)}")


def _wanted(what: str, names: Sequence[str]) -> tuple[str, list[tuple[str, str]]]:
    """The listing, and the kinds and names to ask it for. Either may be empty."""
    if "/" not in what:
        listing, kind = _listing(what)
        return listing, [(kind, _with_kind(name)) for name in names or [""]]
    targets = [(*_listing(word), name) for word, _, name in (each.partition("/") for each in (what, *names))]
    if len({listing for listing, _, _ in targets}) > 1:
        raise BadInput("one table has one kind of row: ask for workloads, pods and nodes apart")
    return targets[0][0], [(kind, name) for _, kind, name in targets]


def _with_kind(name: str) -> str:
    from berth.cli.targets import key_of_target

    return f"{key_of_target(name, '').partition('/')[0]}/{name.partition('/')[2]}" if "/" in name else name


def _name(row: Any) -> str:
    return getattr(row, "name", "") or f"{row.pool}/{row.device}"


def _changes(listings: Iterable[list[Any]]) -> Iterator[list[Any]]:
    """The first listing whole, and then the rows that differ from the last time."""
    from msgspec import json

    known = None
    for rows in listings:
        spelt = {json.encode(row): row for row in rows}
        changed = [row for text, row in spelt.items() if text not in (known or ())]
        if changed or known is None:
            yield changed
        known = spelt.keys()
