"""The API versions that Berth reads, and how the older ones are respelt as the newest."""

from collections.abc import Callable
from typing import Any

from berth.shared.kube import KINDS
from berth.shared.manifests.faults import Steps

Document = dict[str, Any]

_VERSIONS_BY_KINDS = {
    ("Job",): ("batch/v1",),
    ("JobSet",): ("jobset.x-k8s.io/v1alpha2",),
    ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"): ("apps/v1",),
    ("RuntimeClass",): ("node.k8s.io/v1",),
    ("PriorityClass",): ("scheduling.k8s.io/v1",),
    ("PodDisruptionBudget",): ("policy/v1",),
    ("StorageClass",): ("storage.k8s.io/v1",),
    ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"): (
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1beta1",
    ),
    ("ResourceFlavor", "ClusterQueue", "LocalQueue", "WorkloadPriorityClass"): (
        "kueue.x-k8s.io/v1beta2",
        "kueue.x-k8s.io/v1beta1",
    ),
    ("Topology", "Cohort"): ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"),
}
VERSIONS: dict[str, tuple[str, ...]] = dict.fromkeys(KINDS, ("v1",)) | {
    kind: versions for kinds, versions in _VERSIONS_BY_KINDS.items() for kind in kinds
}
"""By kind, the newest first."""

_RENAMED = {"cohortName": "cohort", "parentName": "parent", "admissionChecksStrategy": "admissionChecks"}


def is_respelt(kind: str, document: Document) -> bool:
    """The items of an API server's list do not state their version, so they may be of an old one."""
    version = document.get("apiVersion")
    return kind in _UPGRADES and (version is None or version.endswith(("/v1beta1", "/v1alpha1")))


def upgraded(kind: str, spec: Any) -> Any:
    """Leaves alone what is new already, and what is malformed, which the schema then reports."""
    return _UPGRADES[kind](spec) if isinstance(spec, dict) else spec


def as_written(steps: Steps, document: Document) -> Steps:
    """Where a field of the upgraded document is in the original."""
    written: list[str | int] = []
    here: Any = document
    for step in steps:
        if isinstance(here, dict) and step not in here:
            if step == "exactly":
                continue
            if isinstance(here.get("basic"), dict) and step != "name":
                written.append("basic")
                here = here["basic"]
            elif _RENAMED.get(str(step)) in here:
                return *written, _RENAMED[str(step)]
        written.append(step)
        here = here.get(step) if isinstance(here, dict) else _item(here, step)
    return tuple(written)


def _item(items: Any, index: str | int) -> Any:
    return items[index] if isinstance(items, list) and isinstance(index, int) and index < len(items) else None


def _without(document: Document, *keys: str) -> Document:
    return {key: value for key, value in document.items() if key not in keys}


def _within(document: Document, key: str, upgrade: Callable[[Document], Document]) -> Document:
    """Upgrades the map under a key, or each of the maps in the list there."""
    match document.get(key):
        case dict(part):
            return document | {key: upgrade(part)}
        case list(parts):
            return document | {key: [upgrade(each) if isinstance(each, dict) else each for each in parts]}
    return document


def _device(device: Document) -> Document:
    basic = device.get("basic") or {}
    return _without(device, "basic") | basic if isinstance(basic, dict) else device


def _claim(spec: Document) -> Document:
    return _within(spec, "devices", lambda devices: _within(devices, "requests", _request))


def _request(request: Document) -> Document:
    if "exactly" in request:
        return request
    if request.get("firstAvailable") and not request.get("deviceClassName"):
        return _without(request, "deviceClassName")  # v1beta1 prints it even when it is empty.
    outer = {key: request[key] for key in ("name", "firstAvailable") if key in request}
    return outer | {"exactly": _without(request, *outer)}


def _fungibility(fungibility: Document) -> Document:
    stops = (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt"))
    return {when: "MayStopSearch" if (when, what) in stops else what for when, what in fungibility.items()}


def _renamed(spec: Document, new: str) -> Document:
    old = _RENAMED[new]
    return _without(spec, old) | {new: spec[old]} if old in spec else spec


def _cluster_queue(spec: Document) -> Document:
    if isinstance(names := spec.get("admissionChecks"), list):
        strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": name} for name in names]}}
        spec = _without(spec, "admissionChecks") | (strategy if names else {})
    return _within(_renamed(spec, "cohortName"), "flavorFungibility", _fungibility)


_UPGRADES: dict[str, Callable[[Document], Document]] = {
    "ResourceSlice": lambda spec: _within(spec, "devices", _device),
    "ResourceClaim": _claim,
    "ResourceClaimTemplate": lambda spec: _within(spec, "spec", _claim),
    "ClusterQueue": _cluster_queue,
    "Cohort": lambda spec: _renamed(spec, "parentName"),
}
