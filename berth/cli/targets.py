"""Reads KIND/NAME, with the plurals and short names that kubectl knows."""

from collections.abc import Sequence

from berth.shared.errors import BadInput
from berth.shared.kube import KINDS
from berth.shared.kube.meta import Key, key_of

_SHORT_NAMES = {
    "no": "Node",
    "ns": "Namespace",
    "po": "Pod",
    "js": "JobSet",
    "deploy": "Deployment",
    "rs": "ReplicaSet",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "pv": "PersistentVolume",
    "pvc": "PersistentVolumeClaim",
    "sc": "StorageClass",
    "pc": "PriorityClass",
    "pdb": "PodDisruptionBudget",
    "limits": "LimitRange",
    "cq": "ClusterQueue",
    "lq": "LocalQueue",
    "rf": "ResourceFlavor",
    "flavor": "ResourceFlavor",
    "claim": "ResourceClaim",
    "topologies": "Topology",
}
_KINDS = {kind.lower() + plural: kind for kind in KINDS for plural in ("", "s", "es")} | _SHORT_NAMES


def kind_named(word: str) -> str | None:
    """An API group after the word, as in `jobs.batch`, is passed over."""
    return _KINDS.get(word.partition(".")[0].lower())


def key_of_target(target: str, namespace: str) -> Key:
    word, _, name = target.partition("/")
    if not name or "/" in name:
        raise BadInput(f"{target!r} is not KIND/NAME, such as job/train")
    kind = kind_named(word)
    if kind is None:
        raise BadInput(f"{word!r} is not a kind that Berth knows, such as jobset, job, pod or node")
    return key_of(kind, (namespace or "default") if KINDS[kind].namespaced else "", name)


def keys_in_files(files: Sequence[str], namespace: str) -> list[Key]:
    from berth.cli.inputs import read_objects

    return [each.key for each in read_objects(files, namespace=namespace)]


def keys_of_targets(words: Sequence[str], namespace: str) -> list[Key]:
    """`KIND/NAME…`, or `KIND NAME…`."""
    if len(words) > 1 and "/" not in words[0]:
        words = [f"{words[0]}/{name}" for name in words[1:]]
    return [key_of_target(word, namespace) for word in words]


def key_of_one(words: Sequence[str], namespace: str) -> Key:
    keys = keys_of_targets(words, namespace)
    if len(keys) != 1:
        raise BadInput("name one object as KIND/NAME, such as job/train")
    return keys[0]
