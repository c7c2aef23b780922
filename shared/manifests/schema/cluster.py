"""Nodes, and the objects that change what a pod costs, how it ranks or where it may go."""

from functools import lru_cache
from itertools import combinations
from unicodedata import normalize

from berth.shared.manifests.schema.meta import LABEL_SELECTOR, whole_object
from berth.shared.manifests.schema.placement import TOLERATION, node_selector, taint
from berth.shared.manifests.schema.pods import PREEMPTION_POLICY
from berth.shared.manifests.schema.resources import QUANTITIES, is_exact, whole_units
from berth.shared.manifests.schema.rules import (
    BOOLEAN,
    INT32,
    QUANTITY,
    TEXT,
    Document,
    Finding,
    Findings,
    ListOf,
    MapOf,
    Record,
    Weight,
    one_of,
    repeats,
    suggestion,
)
from berth.shared.manifests.schema.volumes import CLAIM_SPEC
from berth.shared.manifests.schema.words import DNS_LABEL, LABEL_KEY, LABELS
from berth.shared.quantity import parse

_STANDARD_ROOM = ("cpu", "memory", "ephemeral-storage", "pods")
_ZONE_LABELS = {
    f"{api}.kubernetes.io/{level}" for api in ("topology", "failure-domain.beta") for level in ("zone", "region")
}
_HIGHEST_USER_PRIORITY = 1_000_000_000


def _distinct_taints(spec: Document) -> Findings:
    taints = enumerate(spec.get("taints", ()))
    return repeats((("taints", index), f"{each['key']}:{each['effect']}") for index, each in taints)


def _spelt_as_pods_do(room: Document) -> Findings:
    """An API server takes any name here, and the node would then seem to lack the resource."""
    for resource in room:
        if resource not in _STANDARD_ROOM and "/" not in resource and (hint := _close_to_standard(resource)):
            yield Finding((resource,), f"no pod can ask for this resource{hint}", Weight.WARNING)


@lru_cache(maxsize=256)
def _close_to_standard(resource: str) -> str:
    return suggestion(resource, _STANDARD_ROOM, cutoff=0.8)


def _readiness(condition: Document) -> Findings:
    """Any type may be reported, but a slip here would have a broken node taken for a ready one."""
    kind = condition.get("type", "")
    if kind == "Ready" and condition.get("status") not in ("True", "False", "Unknown"):
        yield Finding(("status",), 'must be "True", "False" or "Unknown"', Weight.FORMAL)
    elif kind != "Ready" and normalize("NFKC", kind).strip(" .").lower() == "ready":
        yield Finding(("type",), "unknown condition: did you mean Ready?", Weight.UNKNOWN)


def _has_pod_slots(node: Document) -> Findings:
    status = node.get("status", {})
    if "pods" not in (status.get("allocatable") or status.get("capacity", {})):
        yield Finding(("status", "allocatable", "pods"), "is not set, so this node takes no pod", Weight.WARNING)


_ROOM = MapOf(TEXT, QUANTITY, whole_units, _spelt_as_pods_do)
_CONDITION = Record({"type": TEXT, "status": TEXT}, _readiness, unchecked=None)
NODE = whole_object(
    {
        "spec": Record(
            {"unschedulable": BOOLEAN, "taints": ListOf(taint())},
            _distinct_taints,
            unchecked="podCIDR podCIDRs providerID configSource externalID",
        ),
        "status": Record(
            {"capacity": _ROOM, "allocatable": _ROOM, "conditions": ListOf(_CONDITION)},
            unchecked="""phase addresses daemonEndpoints nodeInfo images volumesInUse volumesAttached config
                runtimeHandlers features declaredFeatures""",
        ),
    },
    _has_pod_slots,
)

NAMESPACE = whole_object({}, name=DNS_LABEL, unchecked="spec status")

_ASCENDING = ("min", "defaultRequest", "default", "max")


def _limit(limit: Document) -> Findings:
    most = limit.get("max", {})
    for lower, higher in combinations(_ASCENDING, 2):
        for resource, value in limit.get(lower, {}).items():
            if parse(value) > parse(bound := limit.get(higher, {}).get(resource, value)):
                yield Finding((lower, resource), f"must be at most the {higher}, {bound}")
    for resource, ratio in limit.get("maxLimitRequestRatio", {}).items():
        if parse(ratio) < 1:
            yield Finding(("maxLimitRequestRatio", resource), "must be at least 1")
        elif resource in most and parse(ratio) * parse(limit.get("min", {}).get(resource, 0)) > parse(most[resource]):
            yield Finding(("maxLimitRequestRatio", resource), "must be at most max divided by min", Weight.FORMAL)
    defaults = most | limit.get("default", {})
    for resource, request in limit.get("defaultRequest", {}).items():
        if is_exact(resource) and parse(request) != parse(defaults.get(resource, request)):
            yield Finding(("defaultRequest", resource), "must equal the default: it cannot be overcommitted")
    for field in "default", "defaultRequest":
        if limit["type"] == "Pod" and limit.get(field):
            yield Finding((field,), "cannot be set for the type Pod")


_LIMIT = Record(
    {"type": one_of("Container", "Pod", "PersistentVolumeClaim")}
    | dict.fromkeys((*_ASCENDING, "maxLimitRequestRatio"), MapOf(LABEL_KEY, QUANTITY)),
    _limit,
    required=("type",),
)
LIMIT_RANGE = whole_object({"spec": Record({"limits": ListOf(_LIMIT, unique="type")})})

RUNTIME_CLASS = whole_object(
    {
        "handler": DNS_LABEL,
        "overhead": Record({"podFixed": QUANTITIES}),
        "scheduling": Record({"nodeSelector": LABELS, "tolerations": ListOf(TOLERATION)}),
    },
    formally_required=("handler",),
)


def _user_priority(priority: Document) -> Findings:
    if priority.get("value", 0) > _HIGHEST_USER_PRIORITY and not priority["metadata"]["name"].startswith("system-"):
        yield Finding(("value",), f"must be at most {_HIGHEST_USER_PRIORITY}", Weight.FORMAL)


PRIORITY_CLASS = whole_object(
    {"value": INT32, "globalDefault": BOOLEAN, "preemptionPolicy": PREEMPTION_POLICY},
    _user_priority,
    unchecked="description",
)


def _one_bound(budget: Document) -> Findings:
    if "minAvailable" in budget and "maxUnavailable" in budget:
        yield Finding(("maxUnavailable",), "cannot be combined with minAvailable")


DISRUPTION_BUDGET = whole_object(
    {
        "spec": Record(
            {"selector": LABEL_SELECTOR}, _one_bound, unchecked="minAvailable maxUnavailable unhealthyPodEvictionPolicy"
        )
    },
    name=TEXT,
)


def _followed(volume: Document) -> Findings:
    spec, phase = volume["spec"], volume.get("status", {}).get("phase")
    if "nodeAffinity" not in spec:
        for key in sorted(volume["metadata"].get("labels", {}).keys() & _ZONE_LABELS):
            yield Finding(("metadata", "labels", key), "ignored: Berth follows only nodeAffinity", Weight.WARNING)
    elif phase in (None, "Available") and ("claimRef" in spec or spec.get("storageClassName")):
        message = "holds only for a claim whose volumeName names this volume: Berth does not match claims to volumes"
        yield Finding(("spec", "nodeAffinity"), message, Weight.WARNING)


VOLUME = whole_object(
    {
        "spec": Record(
            {"nodeAffinity": Record({"required": node_selector()})},
            unchecked="""accessModes capacity claimRef mountOptions persistentVolumeReclaimPolicy storageClassName
                volumeAttributesClassName volumeMode awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc
                flexVolume flocker gcePersistentDisk glusterfs hostPath iscsi local nfs photonPersistentDisk
                portworxVolume quobyte rbd scaleIO storageos vsphereVolume""",
        ),
        "status": Record({"phase": TEXT}, unchecked=None),
    },
    _followed,
)
VOLUME_CLAIM = whole_object({"spec": CLAIM_SPEC})
_TOPOLOGY_LABEL = Record({"key": LABEL_KEY, "values": ListOf(TEXT, least=1)}, required=("key", "values"))
STORAGE_CLASS = whole_object(
    {
        "volumeBindingMode": one_of("Immediate", "WaitForFirstConsumer"),
        "allowedTopologies": ListOf(Record({"matchLabelExpressions": ListOf(_TOPOLOGY_LABEL, unique="key")})),
    },
    unchecked="provisioner parameters reclaimPolicy mountOptions allowVolumeExpansion",
)
