"""`berth wait`."""

import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from berth.cli.options import AllNamespaces, Files, Namespace, Selector, duration
from berth.cli.source import HERE, Source
from berth.cli.terminal import one_line, progress, say
from berth.shared.clock import SECOND
from berth.shared.errors import BadInput, Failure, NotFound

if TYPE_CHECKING:
    from berth.shared.client.rows import WorkloadRow

_STATES = ("Pending", "Running", "Suspended", "Completed", "Failed", "Deleted", "Rejected")
_KUBECTL_WORDS = {"complete": "Completed", "succeeded": "Completed", "delete": "Deleted"}
_WORKLOADS = ("JobSet/", "Job/", "Pod/")


def wait(
    *targets: Annotated[str, Parameter(help="KIND/NAME..., or KIND NAME...")],
    state: Annotated[str, Parameter(name="--for", help=f"{', '.join(_STATES)}.")] = "Completed",
    files: Files | None = None,
    every: Annotated[bool, Parameter(name="--all", help="Wait for every workload in the namespace.")] = False,
    selector: Selector = "",
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    timeout: Annotated[str, Parameter(help="How long to wait. 0 looks once.")] = "30s",
    source: Source = HERE,
) -> None:
    """Wait for workloads to reach a state. It fails as soon as one of them no longer can."""
    from berth.cli.targets import keys_in_files, keys_of_targets
    from berth.shared.client import api
    from berth.shared.kube.meta import key_of, split_key
    from berth.shared.wording import titled

    wanted, deadline = _state(state), time.monotonic() + duration("--timeout", timeout) / SECOND
    if bool(targets or files) == bool(every or selector):
        raise BadInput("say what to wait for: either KIND/NAME and -f, or -l and --all")
    keys = keys_of_targets(targets, namespace)
    if others := [key for key in keys if not key.startswith(_WORKLOADS)]:
        raise BadInput(f"{titled(others[0])} is not a workload: only a JobSet, a Job or a Pod can be waited for")
    keys += (key for key in keys_in_files(files or (), namespace) if key.startswith(_WORKLOADS))
    query = api.ListQuery(namespace="" if all_namespaces or keys else namespace or "default", selector=selector)
    if len(keys) == 1:
        query = api.ListQuery(namespace=split_key(keys[0]).namespace, name=split_key(keys[0]).name)
    with source.session() as session, progress("waiting"):
        for answer in session.answers(api.WORKLOADS, query, deadline):
            rows = {key_of(row.kind, row.namespace, row.name): row for row in answer.workloads}
            if not (keys := keys or ([] if files else list(rows))):
                raise NotFound("there is no workload to wait for")
            if not (behind := [key for key in keys if not _has_reached(titled(key), rows.get(key), wanted)]):
                break
    if behind:
        others_too = f" (and {len(behind) - 1:,} more)" if len(behind) > 1 else ""
        raise Failure(f"gave up waiting: {_standing(titled(behind[0]), rows[behind[0]])}{others_too}")
    say("\n".join(one_line(f"{kind.lower()}/{name} {wanted}") for kind, _, name in map(split_key, keys)))


def _state(text: str) -> str:
    word = text.lower().removeprefix("condition=").removeprefix("state=")
    if state := _KUBECTL_WORDS.get(word) or (word.title() in _STATES and word.title()):
        return state
    raise BadInput(f"--for: {text!r} is not one of {', '.join(_STATES)}")


def _has_reached(title: str, row: "WorkloadRow | None", wanted: str) -> bool:
    """Raises if it never will."""
    if row is None:
        if wanted == "Deleted":
            return True
        raise NotFound(f"there is no workload {title}")
    if row.state == wanted or (wanted == "Running" and row.state == "Completed"):  # It may run between two looks.
        return True
    if row.finished_at is not None and wanted != "Deleted":
        raise Failure(_standing(title, row))
    return False


def _standing(title: str, row: "WorkloadRow") -> str:
    return f"{title} is {row.state}" + (f": {row.reason}" if row.reason else "")
