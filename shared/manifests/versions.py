"""The API versions that Berth reads, and how the older ones are respelt as the newest."""

from typing import Any

from berth.shared.kube import KINDS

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


def upgraded(kind: str, document: Document) -> Document:
    """Goes by shape, since the items of an API server's list do not state their version."""
    spec = document.get("spec")
    if kind not in _UPGRADES or not spec:
        return document
    return document | {"spec": _UPGRADES[kind](spec)}


def _without(document: Document, *keys: str) -> Document:
    return {key: value for key, value in document.items() if key not in keys}


def _slice(spec: Document) -> Document:
    return spec | {"devices": [_without(each, "basic") | each.get("basic", {}) for each in spec.get("devices", ())]}


def _claim(spec: Document) -> Document:
    devices = spec.get("devices", {})
    return spec | {"devices": devices | {"requests": [_request(each) for each in devices.get("requests", ())]}}


def _request(request: Document) -> Document:
    if "deviceClassName" not in request or "firstAvailable" in request:
        return request
    return {"name": request.get("name", ""), "exactly": _without(request, "name")}


def _cluster_queue(spec: Document) -> Document:
    upgrade = _without(spec, "cohort", "admissionChecks")
    if "cohort" in spec:
        upgrade["cohortName"] = spec["cohort"]
    if spec.get("admissionChecks"):
        upgrade["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in spec["admissionChecks"]]}
    if fungibility := spec.get("flavorFungibility"):
        upgrade["flavorFungibility"] = {
            when: "MayStopSearch" if what in ("Borrow", "Preempt") else what for when, what in fungibility.items()
        }
    return upgrade


_UPGRADES = {
    "ResourceSlice": _slice,
    "ResourceClaim": _claim,
    "ResourceClaimTemplate": lambda spec: spec | {"spec": _claim(spec.get("spec", {}))},
    "ClusterQueue": _cluster_queue,
    "Cohort": lambda spec: _without(spec, "parent") | ({"parentName": spec["parent"]} if "parent" in spec else {}),
}
