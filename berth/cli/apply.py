"""`berth apply` and `berth delete`."""

from collections.abc import Iterator, Sequence
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from berth.cli.options import Files, Namespace, Output
from berth.cli.output import print_document
from berth.cli.source import HERE, Running
from berth.cli.terminal import note, one_line, progress, say
from berth.shared.errors import BadInput, NotFound

if TYPE_CHECKING:
    from berth.shared.client.api import Call, Change, Manifest, Receipt

_CONTROLLERS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


def apply(
    *,
    files: Files,
    request_id: Annotated[str, Parameter(help="Running it again with the same id and input does nothing.")] = "",
    output: Output = "table",
    running: Running = HERE,
) -> None:
    """Create or update objects. It returns once they are durable."""
    from berth.cli.inputs import read_objects
    from berth.shared.client import api
    from berth.shared.manifests import as_document

    # Only what bears on scheduling leaves this process: no environment value, no command and no Secret.
    documents = [as_document(each) for each in read_objects(files, salt=request_id or token_hex(8))]
    receipt = _send(running, api.APPLY, documents, request_id)
    _print_changes(receipt.seq, receipt.objects, output)


def delete(
    *targets: Annotated[str, Parameter(help="KIND/NAME..., or KIND NAME...")],
    files: Files | None = None,
    namespace: Namespace = "default",
    ignore_not_found: Annotated[bool, Parameter(help="Succeed even if a named object does not exist.")] = False,
    output: Output = "table",
    running: Running = HERE,
) -> None:
    """Delete objects: those that are named, and those in files."""
    from berth.cli.targets import keys_in_files, keys_of_targets
    from berth.shared.client import api
    from berth.shared.kube.meta import key_of, split_key
    from berth.shared.wording import listed, titled

    if not (targets or files):
        raise BadInput("say what to delete: KIND/NAME, or -f FILE")
    named = keys_of_targets(targets, namespace)
    keys = [*named, *keys_in_files(files or (), namespace)]
    documents = [
        {"kind": kind, "metadata": {"namespace": namespace, "name": name}}
        for kind, namespace, name in map(split_key, keys)
    ]
    receipt = _send(running, api.DELETE, documents)
    _print_changes(receipt.seq, receipt.objects, output)
    absent = (key_of(each.kind, each.namespace, each.name) for each in receipt.objects if each.outcome == "absent")
    if not ignore_not_found and (missing := sorted(set(named).intersection(absent))):
        raise NotFound(f"there is no {listed(map(titled, missing))}")


def _send(
    running: Running, call: "Call[Manifest, Receipt]", documents: list[dict[str, Any]], request_id: str = ""
) -> "Receipt":
    from berth.shared.client.api import Receipt

    seq = 0
    changes: list[Change] = []
    with running.session() as session, progress(f"sending {len(documents):,} objects"):
        for items in _portions(documents, call.max_bytes - 1024):
            if changes:
                note(f"{len(changes):,} objects are in, and the rest follow in another request")
            receipt = session.call(call, {"apiVersion": "v1", "kind": "List", "items": items}, request_id)
            seq = max(seq, receipt.seq)
            changes += receipt.objects
    return Receipt(seq, changes, [])


def _portions(documents: list[dict[str, Any]], max_bytes: int) -> Iterator[Sequence[object]]:
    """All in one, if they fit. If not, the cluster goes before the work that needs it."""
    from msgspec import Raw, json

    encoded = [(_turn(each), Raw(json.encode(each))) for each in documents]
    if sum(len(raw) + 1 for _, raw in encoded) > max_bytes:
        encoded.sort(key=lambda each: each[0])
    portion: list[Raw] = []
    size = 0
    for _, raw in encoded:
        if portion and size + len(raw) >= max_bytes:
            yield portion
            portion, size = [], 0
        portion.append(raw)
        size += len(raw) + 1
    yield portion


def _turn(document: dict[str, Any]) -> int:
    """Bound pods come before their controllers, which would otherwise make pods in their place."""
    if document["kind"] == "Pod":
        return 1 if document.get("spec", {}).get("nodeName") else 2
    return 2 if document["kind"] in ("Job", "JobSet") else 3 if document["kind"] in _CONTROLLERS else 0


def _print_changes(seq: int, changes: "list[Change]", output: Output) -> None:
    if output in ("json", "yaml"):
        print_document({"seq": seq, "objects": changes}, output)
    elif changes:
        say("\n".join(one_line(f"{each.kind.lower()}/{each.name} {each.outcome}") for each in changes))
    else:
        note("warning: the input has no object that bears on scheduling")
