"""The annotations and labels by which Berth, Kueue and JobSet are told how to schedule."""

from functools import lru_cache
from typing import Any

from berth.shared.clock import parse_duration
from berth.shared.kube.well_known import (
    ADMIT,
    APPLY_AT,
    DELETE_AT,
    EXCLUSIVE_TOPOLOGY,
    FAIL_FIRST,
    KUEUE,
    POD_GROUP_LABEL,
    POD_GROUP_SIZE,
    POD_SET_GROUP,
    PREFERRED_TOPOLOGY,
    PRIORITY_CLASS_LABEL,
    QUEUE_LABEL,
    READY_AFTER,
    REQUIRED_TOPOLOGY,
    RUN_FOR,
    SCRIPT,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED_TOPOLOGY,
)
from berth.shared.manifests.faults import Steps
from berth.shared.manifests.limits import MAX_PODS_AT_ONCE
from berth.shared.manifests.schema.rules import (
    TEXT,
    Document,
    Finding,
    Findings,
    MapOf,
    Parsed,
    Rule,
    Text,
    Unsupported,
    Weight,
    one_of,
    quoted,
    suggestion,
)
from berth.shared.manifests.schema.words import DNS_NAME, LABEL_KEY, LABEL_VALUE, fault_of


def _count(least: int, most: int) -> Parsed:
    def parse(text: str) -> None:
        if not (text.isascii() and text.isdigit() and len(text) <= 10 and least <= int(text) <= most):
            raise ValueError(f"{quoted(text)} must be a whole number from {least} to the limit of {most:,}")

    return Parsed(parse)


def _lacking(feature: str) -> Unsupported:
    return Unsupported(f"ignored: Berth has no {feature}", TEXT)


_DURATION = Parsed(parse_duration)
_OF_PODS: dict[str, Rule] = {
    READY_AFTER: _DURATION,
    RUN_FOR: Parsed(lambda text: text == "forever" or parse_duration(text)),
    FAIL_FIRST: _count(0, 2**31 - 1),
    REQUIRED_TOPOLOGY: LABEL_KEY,
    PREFERRED_TOPOLOGY: LABEL_KEY,
    UNCONSTRAINED_TOPOLOGY: one_of("true", "false", "True", "False", "TRUE", "FALSE", "t", "f", "T", "F", "1", "0"),
    SLICE_LEVEL: LABEL_KEY,
    SLICE_SIZE: _count(1, MAX_PODS_AT_ONCE),
    POD_SET_GROUP: Text(lambda name: "must not be a number" if name.isdigit() else None),
}
_ANNOTATIONS: dict[str, Rule] = _OF_PODS | {
    APPLY_AT: _DURATION,
    DELETE_AT: _DURATION,
    ADMIT: one_of("per-stage"),
    EXCLUSIVE_TOPOLOGY: LABEL_KEY,
    "alpha.jobset.sigs.k8s.io/node-selector": _lacking("node-selector strategy, and chooses the domains itself"),
    POD_GROUP_SIZE: _count(1, MAX_PODS_AT_ONCE),
    KUEUE + "job-min-parallelism": _lacking("partial admission, and admits all of the pods or none"),
    KUEUE + "elastic-job": _lacking("workload slices"),
    KUEUE + "admission-gated-by": _lacking("admission gates"),
    KUEUE + "priority-boost": _lacking("priority boosts"),
    KUEUE + "pod-group-fast-admission": _lacking("fast admission, and waits for all of a group's pods"),
    KUEUE + "workload-allowed-resource-flavors": _lacking("lists of allowed flavors"),
    SLICE_LEVEL + "-constraints": _lacking("slices of several layers"),
    "scheduling.k8s.io/group-name": _lacking("Volcano pod groups"),
}
_LABELS: dict[str, Rule] = {
    QUEUE_LABEL: DNS_NAME,
    PRIORITY_CLASS_LABEL: TEXT,
    POD_GROUP_LABEL: TEXT,
    KUEUE + "max-exec-time-seconds": _lacking("maximum execution time: use activeDeadlineSeconds"),
    KUEUE + "prebuilt-workload-name": _lacking("prebuilt Workloads"),
    "scheduling.x-k8s.io/pod-group": _lacking("coscheduling pod groups"),
}
_KUEUES_OWN = {KUEUE + "pod-group-pod-index-label", KUEUE + "pod-group-serving"}  # Close to ours, but no slips.


@lru_cache(maxsize=4096)
def _slip(key: str, is_label: bool) -> tuple[str, Weight] | None:
    """What is wrong with a key that is not known in this place, and seems to be meant as one that is."""
    here, elsewhere = (_LABELS, _ANNOTATIONS) if is_label else (_ANNOTATIONS, _LABELS)
    if key in elsewhere and not isinstance(elsewhere[key], Unsupported):
        return f"ignored: this must be {'an annotation' if is_label else 'a label'}", Weight.WARNING
    if key in _KUEUES_OWN or not key.startswith(("berth", "kueue")):
        return None
    hint = suggestion(key, here, cutoff=0.93)
    if hint or key.startswith(SCRIPT):
        return f"unknown {'label' if is_label else 'annotation'}{hint or suggestion(key, here)}", Weight.UNKNOWN
    return None


class _Instructions(MapOf):
    """Labels or annotations, some of which have rules of their own."""

    def __init__(self, key: Text, value: Text, known: dict[str, Rule]) -> None:
        super().__init__(key, value)
        self._known = known

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        entries = super().read(value, at, found)
        for key, text in tuple(entries.items()) if entries else ():
            if rule := self._known.get(key):
                if (text or self._known is _ANNOTATIONS) and rule.read(text, (*at, key), found) is None:
                    del entries[key]
            elif slip := _slip(key, self._known is _LABELS):
                found.append(Finding((*at, key), *slip))
        return entries


OBJECT_LABELS = _Instructions(LABEL_KEY, LABEL_VALUE, _LABELS)
ANNOTATIONS = _Instructions(Text(lambda key: fault_of(LABEL_KEY, key.lower())), TEXT, _ANNOTATIONS)


def _annotations(owner: Document) -> Document:
    annotations: Document = owner.get("metadata", {}).get("annotations", {})
    return annotations


def _at(key: str) -> Steps:
    return "metadata", "annotations", key


def topology_request(pod: Document) -> Findings:
    """Of a Pod or a pod template."""
    if not (given := _annotations(pod)):
        return
    modes = [key for key in (REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY) if key in given]
    if len(modes) > 1:
        yield Finding(_at(modes[1]), f"cannot be combined with {modes[0]}")
    for one, other in (SLICE_LEVEL, SLICE_SIZE), (SLICE_SIZE, SLICE_LEVEL):
        if one in given and other not in given:
            yield Finding(_at(other), f"is required with {one}")
    if POD_SET_GROUP in given and SLICE_LEVEL in given:
        yield Finding(_at(POD_SET_GROUP), f"cannot be combined with {SLICE_LEVEL}")
    elif POD_SET_GROUP in given and REQUIRED_TOPOLOGY not in given and PREFERRED_TOPOLOGY not in given:
        yield Finding(_at(POD_SET_GROUP), f"needs {REQUIRED_TOPOLOGY} or {PREFERRED_TOPOLOGY}")


def slices_fit(template: Document, pods: int) -> Findings:
    if 0 < pods < int(_annotations(template).get(SLICE_SIZE, 0)):
        yield Finding(_at(SLICE_SIZE), f"must be at most the number of pods, {pods}", Weight.FORMAL)


def pod_group(pod: Document) -> Findings:
    named, sized = POD_GROUP_LABEL in pod["metadata"].get("labels", ()), POD_GROUP_SIZE in _annotations(pod)
    if named and not sized:
        yield Finding(_at(POD_GROUP_SIZE), f"is required with the label {POD_GROUP_LABEL}")
    elif sized and not named:
        yield Finding(("metadata", "labels", POD_GROUP_LABEL), f"is required with the annotation {POD_GROUP_SIZE}")


def misplaced_pod_annotations(owner: Document) -> Findings:
    """Of an object that makes pods."""
    for key in _annotations(owner):
        if key in _OF_PODS:
            yield Finding(_at(key), "ignored here: it belongs on the pod template", Weight.WARNING)
