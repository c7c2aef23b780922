"""`berth get` and `berth replay`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from berth.cli.options import AllNamespaces, At, Namespace, Output, Selector
from berth.cli.output import print_document
from berth.cli.source import HERE, Source
from berth.cli.terminal import note, progress
from berth.shared.errors import BadInput, NotFound

if TYPE_CHECKING:
    from berth.cli.session import Session

_LISTINGS = ("workloads", "pods", "nodes", "queues", "devices", "claims")
_BY_NAME = {name: listing for listing in _LISTINGS for name in (listing, listing[:-1])} | {"wl": "workloads"}
_BY_KIND = {"Pod": "pods", "Node": "nodes", "ClusterQueue": "queues", "ResourceClaim": "claims"}


def get(
    what: Annotated[str, Parameter(help="workloads, jobs, jobsets, pods, nodes, queues, devices or claims.")],
    name: Annotated[str, Parameter(help="Only this one. For pods it may be a workload, such as job/train.")] = "",
    /,
    *,
    namespace: Namespace = "default",
    all_namespaces: AllNamespaces = False,
    selector: Selector = "",
    at: At = "",
    watch: Annotated[bool, Parameter(name=["--watch", "-w"], help="Go on to print the rows that change.")] = False,
    output: Output = "table",
    source: Source = HERE,
) -> None:
    """List pods, workloads, nodes, queues, devices or claims. Times count from the log's start."""
    from berth.cli.tables import COLUMNS, print_rows
    from berth.shared.client import api

    if watch and at:
        raise BadInput("a past moment does not change, so --watch cannot go with --at")
    if "/" in what and not name:
        what, _, name = what.partition("/")
    listing, kind = _listing(what)
    query = api.ListQuery(at, "" if all_namespaces else namespace, _with_kind(name, namespace), selector)
    where = f" in the namespace {namespace}" if query.namespace and "NAMESPACE" in COLUMNS[listing] else ""
    known: set[bytes] | None = None
    with source.session() as session:
        for answer in session.answers(api.CALLS[listing], query):
            rows = [row for row in getattr(answer, listing) if not kind or row.kind == kind]
            if not rows and name and not watch:
                raise NotFound(f"there is nothing named {name} among the {listing}{where}")
            is_first, (rows, known) = known is None, _changed(rows, known or set()) if watch else (rows, set())
            if output in ("json", "yaml") and (rows or is_first):
                print_document({listing: rows}, output, separated=watch)
            elif rows or (watch and is_first):
                print_rows(listing, rows, wide=output == "wide", namespaces=all_namespaces, header=is_first)
            elif is_first:
                note(f"There are no {listing}{where}.")
            if not watch:
                break
            sys.stdout.flush()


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

    log = session.log()
    with progress("reading the log"):
        view = view_as_of(log, at, whole=True)
    print_run(view, log.batches(until=view.position), whole)


def _listing(word: str) -> tuple[str, str]:
    """What to list and, if it is only some of the workloads, their kind."""
    from berth.cli.targets import kind_named

    kind = kind_named(word) or ""
    if kind in ("Job", "JobSet"):
        return "workloads", kind
    if listing := _BY_NAME.get(word.lower()) or _BY_KIND.get(kind):
        return listing, ""
    raise BadInput(f"cannot list {word!r}: the choices are jobs, jobsets, {', '.join(_LISTINGS)}")


def _with_kind(name: str, namespace: str) -> str:
    from berth.cli.targets import key_of_target

    return f"{key_of_target(name, namespace).partition('/')[0]}/{name.partition('/')[2]}" if "/" in name else name


def _changed(rows: list[Any], known: set[bytes]) -> tuple[list[Any], set[bytes]]:
    """The rows that are new, and what is known from now on."""
    from msgspec import json

    spelt = {json.encode(row): row for row in rows}
    return [row for text, row in spelt.items() if text not in known], set(spelt)
