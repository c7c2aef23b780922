"""Deployments, ReplicaSets, StatefulSets and DaemonSets."""

from msgspec import convert

from berth.shared.kube.meta import LabelSelector
from berth.shared.manifests.schema.annotations import misplaced_pod_annotations
from berth.shared.manifests.schema.jobs import within_limits
from berth.shared.manifests.schema.meta import LABEL_SELECTOR, whole_object
from berth.shared.manifests.schema.pods import POD_TEMPLATE
from berth.shared.manifests.schema.rules import (
    COUNT,
    Document,
    Finding,
    Findings,
    Record,
    Rule,
    Text,
    Weight,
    under,
)
from berth.shared.manifests.schema.volumes import CLAIM_TEMPLATES, claim_names, mounts_exist
from berth.shared.manifests.schema.words import DNS_LABEL, DNS_NAME


def _selects_own_pods(spec: Document) -> Findings:
    selector = convert(spec.get("selector", {}), LabelSelector)
    if selector == LabelSelector():
        yield Finding(("selector",), "is required, and must not be empty", Weight.FORMAL)
    elif not selector.matches(spec["template"].get("metadata", {}).get("labels", {})):
        yield Finding(("template", "metadata", "labels"), "must match the selector", Weight.FORMAL)


def _lasting_pods(spec: Document) -> Findings:
    at, pod = ("template", "spec"), spec["template"].get("spec", {})
    if pod.get("restartPolicy", "Always") != "Always":
        yield Finding((*at, "restartPolicy"), "must be Always: for pods that end, use a Job")
    if "activeDeadlineSeconds" in pod:
        yield Finding((*at, "activeDeadlineSeconds"), "cannot be set: for pods that end, use a Job")
    yield from under(at, mounts_exist(pod, claim_names(spec.get("volumeClaimTemplates", ()))))
    yield from within_limits(spec.get("replicas", 1), 0, "replicas")


def _controller(unchecked: str, name: Text = DNS_NAME, **fields: Rule) -> Record:
    spec = Record(
        {"selector": LABEL_SELECTOR, "template": POD_TEMPLATE, **fields},
        _selects_own_pods,
        _lasting_pods,
        unchecked=f"minReadySeconds {unchecked}",
        required=("template",),
    )
    return whole_object({"spec": spec}, misplaced_pod_annotations, name=name)


DEPLOYMENT = _controller("strategy revisionHistoryLimit paused progressDeadlineSeconds", replicas=COUNT)
REPLICA_SET = _controller("", replicas=COUNT)
STATEFUL_SET = _controller(
    "serviceName podManagementPolicy updateStrategy revisionHistoryLimit persistentVolumeClaimRetentionPolicy",
    name=DNS_LABEL,
    replicas=COUNT,
    ordinals=Record({"start": COUNT}),
    volumeClaimTemplates=CLAIM_TEMPLATES,
)
DAEMON_SET = _controller("updateStrategy revisionHistoryLimit")
