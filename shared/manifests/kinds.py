"""Documents that are no object of a known kind: lists, other kinds, and those whose kind or version is wrong."""

from functools import lru_cache

from berth.shared.manifests.schema.rules import Document, Finding, Weight, either, quoted, suggestion
from berth.shared.manifests.versions import VERSIONS

_OPERATORS = "Berth schedules only the pods that its operator makes, which can join as a pod group"
_LACKING = {
    "CronJob": "Berth runs no schedules, only the Jobs that they make",
    "ReplicationController": "Berth makes no pods for it: use a ReplicaSet",
    "HorizontalPodAutoscaler": "Berth scales nothing",
    "ResourceQuota": "Berth does not enforce it: use a ClusterQueue",
    "AdmissionCheck": "Berth has no admission checks, and a queue that names one admits nothing",
    "ProvisioningRequestConfig": "Berth has no admission checks",
    "DeviceTaintRule": "Berth sees only the taints that ResourceSlices have",
    "CSINode": "Berth does not count a node's attached volumes",
    "CSIStorageCapacity": "Berth does not count storage capacity",
    **dict.fromkeys(("MultiKueueConfig", "MultiKueueCluster"), "Berth schedules one cluster"),
    **dict.fromkeys(("Workload", "PodGroup"), "Berth makes its gangs from Jobs, JobSets and Kueue's pod group labels"),
    **dict.fromkeys(("RayJob", "RayCluster", "RayService", "LeaderWorkerSet", "AppWrapper", "Job"), _OPERATORS),
    **dict.fromkeys(("TrainJob", "PyTorchJob", "TFJob", "MPIJob", "JAXJob", "XGBoostJob", "PaddleJob"), _OPERATORS),
    "SparkApplication": _OPERATORS,
}


def _group(version: str) -> str:
    return version.rpartition("/")[0]


_GROUPS = {_group(versions[0]) for versions in VERSIONS.values()}


def stated_by_list(kind: str, version: object) -> Document | None:
    """What the items of a list need not say themselves, as those of a PodList do not. None if this is no list."""
    if kind == "List":
        return {}
    of_items = kind.removesuffix("List")
    return {"kind": of_items, "apiVersion": version} if of_items != kind and of_items in VERSIONS else None


@lru_cache(maxsize=1024)
def why_not_read(kind: str, version: str) -> Finding:
    """Other APIs use some of the same kinds' names, as Volcano does with Job."""
    group = _group(version)
    if not kind:
        return Finding(("kind",), "is required")
    if not (kind.isascii() and kind.isalnum()):
        return Finding(("kind",), f"{quoted(kind)} must be ASCII letters and digits, as Pod is")
    if kind in VERSIONS and ("." not in group or suggestion(group, _GROUPS, cutoff=0.9)):
        wanted = f"must be {either(VERSIONS[kind])}"
        return Finding(("apiVersion",), f"{wanted}, not {quoted(version)}" if version else wanted, Weight.UNKNOWN)
    if not version:
        return Finding(("apiVersion",), "is required", Weight.UNKNOWN)
    if kind in _LACKING:
        return Finding((), f"skipped: {_LACKING[kind]}", Weight.WARNING)
    if kind in VERSIONS:
        return Finding((), f"skipped: Berth reads only the {kind} of {VERSIONS[kind][0]}", Weight.WARNING)
    known = ["List", *(each for each, versions in VERSIONS.items() if version in versions)]
    if hint := suggestion(kind, known, cutoff=0.8):
        return Finding(("kind",), f"unknown kind{hint}", Weight.UNKNOWN)
    return Finding((), "skipped: it has no bearing on scheduling", Weight.WARNING)
