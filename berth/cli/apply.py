"""`berth apply` and `berth delete`."""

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


def apply(
    *,
    files: Files,
    namespace: Namespace = "",
    request_id: Annotated[str, Parameter(help="Running it again with the same id and input does nothing.")] = "",
    output: Output = "table",
    running: Running = HERE,
) -> None:
    """Create or update objects. It returns once they are durable."""
    from berth.cli.inputs import read_objects
    from berth.shared.client import api
    from berth.shared.manifests import as_document

    # Only what bears on scheduling leaves this process: no environment value, no command and no Secret.
    documents = [as_document(each) for each in read_objects(files, request_id or token_hex(8), namespace)]
    receipt = _send(running, api.APPLY, documents, request_id)
    _print_changes(receipt.seq, receipt.objects, output)


def delete(
    *targets: Annotated[str, Parameter(help="KIND/NAME..., or KIND NAME...")],
    files: Files | None = None,
    namespace: Namespace = "",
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
    """In one request, so that all of it takes effect or none."""
    with running.session() as session, progress(f"sending {len(documents):,} objects"):
        return session.call(call, {"apiVersion": "v1", "kind": "List", "items": documents}, request_id)


def _print_changes(seq: int, changes: "list[Change]", output: Output) -> None:
    if output in ("json", "yaml"):
        print_document({"seq": seq, "objects": changes}, output)
    elif changes:
        say("\n".join(one_line(f"{each.kind.lower()}/{each.name} {each.outcome}") for each in changes))
    else:
        note("warning: the input has no object that bears on scheduling")
