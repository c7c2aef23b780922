"""Kueue's objects, as of v1beta2, as their CRDs and webhooks judge them."""

from collections.abc import Callable
from functools import partial

from berth.shared.kube.well_known import HOSTNAME_LABEL
from berth.shared.manifests.schema.meta import LABEL_SELECTOR, whole_object
from berth.shared.manifests.schema.placement import TOLERATION, taint
from berth.shared.manifests.schema.rules import (
    INT32,
    QUANTITY,
    TEXT,
    Document,
    Finding,
    Findings,
    ListOf,
    MapOf,
    Record,
    Unsupported,
    Weight,
    one_of,
    repeats,
)
from berth.shared.manifests.schema.words import DNS_NAME, LABEL_KEY, LABEL_VALUE
from berth.shared.quantity import parse

_STOP_POLICY = one_of("None", "Hold", "HoldAndDrain")
NO_FAIR_SHARING = Unsupported("ignored: Berth has no fair sharing, and orders work by priority and arrival")


def _host_is_lowest(spec: Document) -> Findings:
    for index, level in enumerate(spec["levels"][:-1]):
        if level["nodeLabel"] == HOSTNAME_LABEL:
            yield Finding(("levels", index, "nodeLabel"), f"{HOSTNAME_LABEL} can only be the last level")


_LEVELS = ListOf(Record({"nodeLabel": LABEL_KEY}, required=("nodeLabel",)), least=1, most=16, unique="nodeLabel")
TOPOLOGY = whole_object({"spec": Record({"levels": _LEVELS}, _host_is_lowest, required=("levels",))})


def _topology_has_nodes(spec: Document) -> Findings:
    if "topologyName" in spec and not spec.get("nodeLabels"):
        yield Finding(("nodeLabels",), "must have at least one label when topologyName is set", Weight.FORMAL)


FLAVOR = whole_object(
    {
        "spec": Record(
            {
                "nodeLabels": MapOf(LABEL_KEY, LABEL_VALUE, most=8),
                "nodeTaints": ListOf(taint(), most=8),
                "tolerations": ListOf(TOLERATION, most=8),
                "topologyName": DNS_NAME,
            },
            _topology_has_nodes,
        )
    }
)


def _lends_own_quota(quota: Document) -> Findings:
    if parse(quota.get("lendingLimit", 0)) > parse(quota.get("nominalQuota", 0)):
        yield Finding(("lendingLimit",), "must be at most the nominalQuota")


def _flavors_cover_resources(group: Document) -> Findings:
    covered = group["coveredResources"]
    for index, flavor in enumerate(group["flavors"]):
        if [quota["name"] for quota in flavor["resources"]] != covered:
            yield Finding(("flavors", index, "resources"), "must have the names of coveredResources, in their order")


_QUOTA = Record(
    {"name": LABEL_KEY, "nominalQuota": QUANTITY, "borrowingLimit": QUANTITY, "lendingLimit": QUANTITY},
    _lends_own_quota,
    required=("name",),
    formally_required=("nominalQuota",),
)
_FLAVOR_QUOTAS = Record(
    {"name": DNS_NAME, "resources": ListOf(_QUOTA, least=1, most=64)}, required=("name", "resources")
)
_GROUP = Record(
    {"coveredResources": ListOf(LABEL_KEY, least=1, most=64), "flavors": ListOf(_FLAVOR_QUOTAS, least=1, most=64)},
    _flavors_cover_resources,
    required=("coveredResources", "flavors"),
)
_GROUPS = ListOf(_GROUP, most=16)


def _resource_groups(spec: Document, parent_field: str) -> Findings:
    def entries(field: str, name_of: Callable[[Document], str] = str) -> Findings:
        return repeats(
            (("resourceGroups", position, field, index), name_of(entry))
            for position, group in enumerate(groups)
            for index, entry in enumerate(group[field])
        )

    groups = spec.get("resourceGroups", ())
    yield from entries("coveredResources")
    yield from entries("flavors", lambda flavor: flavor["name"])
    if parent_field not in spec:
        yield from (
            Finding(("resourceGroups", position, "flavors", number, "resources", index, limit), f"needs {parent_field}")
            for position, group in enumerate(groups)
            for number, flavor in enumerate(group["flavors"])
            for index, quota in enumerate(flavor["resources"])
            for limit in ("borrowingLimit", "lendingLimit")
            if limit in quota
        )


def _borrows_only_if_it_reclaims(preemption: Document) -> Findings:
    borrows = preemption.get("borrowWithinCohort", {}).get("policy", "Never") != "Never"
    if borrows and preemption.get("reclaimWithinCohort", "Never") == "Never":
        yield Finding(("borrowWithinCohort", "policy"), "must be Never while reclaimWithinCohort is Never")


def _preference_has_a_choice(fungibility: Document) -> Findings:
    searches = {fungibility.get("whenCanBorrow"), fungibility.get("whenCanPreempt", "TryNextFlavor")}
    if "preference" in fungibility and searches != {"TryNextFlavor"}:
        yield Finding(("preference",), "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor")


def _admission_scope(scope: Document) -> Findings:
    if scope["admissionMode"] == "UsageBasedAdmissionFairSharing":
        yield Finding(("admissionMode",), "ignored: Berth has no admission fair sharing", Weight.WARNING)


_PREEMPTION = Record(
    {
        "withinClusterQueue": one_of("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
        "reclaimWithinCohort": one_of("Never", "LowerPriority", "Any"),
        "borrowWithinCohort": Record({"policy": one_of("Never", "LowerPriority"), "maxPriorityThreshold": INT32}),
    },
    _borrows_only_if_it_reclaims,
)
_SEARCH = one_of("MayStopSearch", "TryNextFlavor", instead=dict.fromkeys(("Borrow", "Preempt"), "MayStopSearch"))
_FUNGIBILITY = Record(
    {
        "whenCanBorrow": _SEARCH,
        "whenCanPreempt": _SEARCH,
        "preference": one_of("BorrowingOverPreemption", "PreemptionOverBorrowing"),
    },
    _preference_has_a_choice,
)
_ADMISSION_CHECKS = Unsupported(
    "Berth has no admission checks, so this queue admits nothing",
    ListOf(Record({"name": TEXT}, unchecked="onFlavors", required=("name",)), most=64, unique="name"),
)
_ADMISSION_MODE = one_of("UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing")
CLUSTER_QUEUE = whole_object(
    {
        "spec": Record(
            {
                "resourceGroups": _GROUPS,
                "cohortName": DNS_NAME,
                "queueingStrategy": one_of("BestEffortFIFO", "StrictFIFO"),
                "namespaceSelector": LABEL_SELECTOR,
                "flavorFungibility": _FUNGIBILITY,
                "preemption": _PREEMPTION,
                "stopPolicy": _STOP_POLICY,
                "admissionChecksStrategy": Record({"admissionChecks": _ADMISSION_CHECKS}),
                "admissionScope": Record(
                    {"admissionMode": _ADMISSION_MODE}, _admission_scope, required=("admissionMode",)
                ),
                "fairSharing": NO_FAIR_SHARING,
                "concurrentAdmissionPolicy": Unsupported("ignored: Berth has no concurrent admission"),
            },
            partial(_resource_groups, parent_field="cohortName"),
            hints={"cohort": "since v1beta2, it is cohortName"},
        )
    }
)
COHORT = whole_object(
    {
        "spec": Record(
            {"parentName": DNS_NAME, "resourceGroups": _GROUPS, "fairSharing": NO_FAIR_SHARING},
            partial(_resource_groups, parent_field="parentName"),
        )
    }
)
LOCAL_QUEUE = whole_object(
    {"spec": Record({"clusterQueue": DNS_NAME, "stopPolicy": _STOP_POLICY, "fairSharing": NO_FAIR_SHARING})}
)
WORKLOAD_PRIORITY_CLASS = whole_object({"value": INT32}, unchecked="description", formally_required=("value",))
