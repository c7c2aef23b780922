"""Where a pod may go: affinity, spread, taints and tolerations."""

from collections.abc import Iterator

from berth.shared.manifests.faults import Steps
from berth.shared.manifests.schema.meta import LABEL_SELECTOR, requirements
from berth.shared.manifests.schema.rules import (
    INT64,
    TEXT,
    Document,
    Finding,
    Findings,
    Integer,
    ListOf,
    Record,
    Text,
    Unsupported,
    Weight,
    one_of,
    quoted,
    repeats,
)
from berth.shared.manifests.schema.words import DNS_LABEL, DNS_NAME, LABEL_KEY, LABEL_VALUE

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_WEIGHT = Integer(1, 100)
_EFFECT = one_of("NoSchedule", "PreferNoSchedule", "NoExecute")


def taint(effect: Text = _EFFECT) -> Record:
    fields = {"key": LABEL_KEY, "value": LABEL_VALUE, "effect": effect}
    return Record(fields, unchecked="timeAdded", required=("key", "effect"))


def _valueless_if_exists(toleration: Document) -> Findings:
    if toleration.get("operator") == "Exists" and "value" in toleration:
        yield Finding(("value",), "must be empty with the operator Exists")


def _node_toleration(toleration: Document) -> Findings:
    if "key" not in toleration and toleration.get("operator") != "Exists":
        yield Finding(("operator",), "must be Exists when there is no key")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield Finding(("effect",), "must be NoExecute when tolerationSeconds is set")


_TOLERATION = {
    "key": LABEL_KEY,
    "operator": one_of("Equal", "Exists"),
    "value": LABEL_VALUE,
    "effect": _EFFECT,
    "tolerationSeconds": INT64,
}
TOLERATION = Record(_TOLERATION, _valueless_if_exists, _node_toleration)
DEVICE_EFFECT = one_of("NoSchedule", "NoExecute", "None")
DEVICE_TOLERATION = Record(_TOLERATION | {"effect": DEVICE_EFFECT}, _valueless_if_exists)

_NODE_FIELD = Record(
    {"key": one_of("metadata.name"), "operator": one_of("In", "NotIn"), "values": ListOf(DNS_NAME, least=1, most=1)},
    required=("key", "operator", "values"),
)


def _node_term(value: Text) -> Record:
    return Record({"matchExpressions": requirements("Gt", "Lt", value=value), "matchFields": ListOf(_NODE_FIELD)})


def node_selector(most_terms: int | None = None) -> Record:
    terms = ListOf(_node_term(LABEL_VALUE), least=1, most=most_terms)
    return Record({"nodeSelectorTerms": terms}, required=("nodeSelectorTerms",))


def _label_keys(term: Document) -> Findings:
    for field in "matchLabelKeys", "mismatchLabelKeys":
        if term.get(field) and "labelSelector" not in term:
            yield Finding((field,), "needs a labelSelector")
    mismatched = set(term.get("mismatchLabelKeys", ()))
    for index, key in enumerate(term.get("matchLabelKeys", ())):
        if key in mismatched:
            yield Finding(("matchLabelKeys", index), f"{quoted(key)} is also in mismatchLabelKeys")


_POD_TERM = Record(
    {
        "topologyKey": LABEL_KEY,
        "labelSelector": LABEL_SELECTOR,
        "namespaces": ListOf(DNS_LABEL),
        "namespaceSelector": LABEL_SELECTOR,
        "matchLabelKeys": ListOf(LABEL_KEY),
        "mismatchLabelKeys": ListOf(LABEL_KEY),
    },
    _label_keys,
    required=("topologyKey",),
)
_PREFERRED_PODS = Record({"weight": _WEIGHT, "podAffinityTerm": _POD_TERM}, required=("weight", "podAffinityTerm"))
_PREFERRED_NODES = Record({"weight": _WEIGHT, "preference": _node_term(TEXT)}, required=("weight",))
_POD_AFFINITY = Record(
    {
        _REQUIRED: ListOf(_POD_TERM),
        _PREFERRED: Unsupported(
            "ignored: Berth has no preferred pod affinity or anti-affinity", ListOf(_PREFERRED_PODS)
        ),
    }
)
AFFINITY = Record(
    {
        "nodeAffinity": Record({_REQUIRED: node_selector(), _PREFERRED: ListOf(_PREFERRED_NODES)}),
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    }
)


def _only_hard_spread(constraint: Document) -> Findings:
    if constraint["whenUnsatisfiable"] == "ScheduleAnyway":
        yield Finding(("whenUnsatisfiable",), "ignored: Berth has no ScheduleAnyway spread", Weight.WARNING)
        if "minDomains" in constraint:
            yield Finding(("minDomains",), "needs whenUnsatisfiable: DoNotSchedule")


_POLICY = one_of("Honor", "Ignore").even_if_blank()
SPREAD_CONSTRAINT = Record(
    {
        "topologyKey": TEXT,
        "maxSkew": Integer(1),
        "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
        "labelSelector": LABEL_SELECTOR,
        "minDomains": Integer(1),
        "matchLabelKeys": ListOf(LABEL_KEY),
        "nodeAffinityPolicy": _POLICY,
        "nodeTaintsPolicy": _POLICY,
    },
    _label_keys,
    _only_hard_spread,
    required=("topologyKey", "maxSkew", "whenUnsatisfiable"),
)


def label_keys_are_new(pod: Document) -> Findings:
    """Of a Pod or a template. The API server adds to the selector each of `matchLabelKeys` that labels the pod."""
    for steps, term in _label_key_users(pod["spec"]):
        selector, labels = term.get("labelSelector", {}), pod.get("metadata", {}).get("labels", {})
        selected = {*selector.get("matchLabels", ()), *(each["key"] for each in selector.get("matchExpressions", ()))}
        for index, key in enumerate(term.get("matchLabelKeys", ())):
            if key in selected and key in labels:
                at = ("spec", *steps, "matchLabelKeys", index)
                yield Finding(at, f"{quoted(key)} is also in the labelSelector", Weight.FORMAL)


def _label_key_users(spec: Document) -> Iterator[tuple[Steps, Document]]:
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        yield ("topologySpreadConstraints", index), constraint
    for side in ("podAffinity", "podAntiAffinity") if "affinity" in spec else ():
        for index, term in enumerate(spec["affinity"].get(side, {}).get(_REQUIRED, ())):
            yield ("affinity", side, _REQUIRED, index), term


def distinct_spread(spec: Document) -> Findings:
    return repeats(
        (("topologySpreadConstraints", index), f"{each['topologyKey']}, {each['whenUnsatisfiable']}")
        for index, each in enumerate(spec.get("topologySpreadConstraints", ()))
    )
