"""Each rule, by an object that breaks only it."""

from typing import get_args, get_type_hints

import pytest
from msgspec import Struct, structs

from berth.shared import manifests
from berth.shared.kube import KINDS
from berth.shared.manifests.schema import SCHEMAS
from tests.support.objects import (
    DRA,
    GPU,
    HOST,
    KUEUE,
    RACK,
    cluster_queue,
    container,
    device_class,
    flavor,
    job,
    jobset,
    manifest,
    node,
    pod,
    priority_class,
    resource_claim,
    resource_slice,
    stage,
    template,
    topology,
)
from tests.support.run import read

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SPREAD = {"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "DoNotSchedule"}
EXACTLY = {"deviceClassName": "gpu"}
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
SLICE_LEVEL = "kueue.x-k8s.io/podset-slice-required-topology"


def with_condition(type, status):
    return node() | {"status": node()["status"] | {"conditions": [{"type": type, "status": status}]}}


def with_container(**fields):
    return pod(containers=[container(**fields)])


def with_divisor(resource, divisor):
    reference = {"resource": resource, "divisor": divisor}
    return with_container(env=[{"name": "A", "valueFrom": {"resourceFieldRef": reference}}])


def with_node_term(**term):
    return pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})


def with_device(**fields):
    return resource_slice(devices=[{"name": "gpu-0", **fields}])


def claim(**devices):
    return manifest(DRA, "ResourceClaim", "c", spec={"devices": devices})


def controller(kind, name="d", selected="a", **spec):
    pods = template(labels={"app": "a"}, **{"restartPolicy": "Always"} | spec.pop("pod", {}))
    return manifest(
        "apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": selected}}, "template": pods} | spec
    )


def limit_range(**limit):
    return manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Container"} | limit]})


def failing_on(**rule):
    return job(spec={"podFailurePolicy": {"rules": [{"action": "FailJob"} | rule]}})


INVALID = [
    (pod("Upper"), "metadata.name"),
    (pod(namespace="a.b"), "metadata.namespace"),
    (pod(labels={"a": "-x"}), "metadata.labels.a"),
    (pod(labels={"a": 1}), "metadata.labels.a"),
    (pod(run_for="soon"), "annotations[berth.sim/run-for]"),
    (pod(labels={"kueue.x-k8s.io/pod-group-name": "g"}), "annotations[kueue.x-k8s.io/pod-group-total-count]"),
    (pod(containers=[]), "spec.containers"),
    (pod(containers=[{"name": "a"}]), "containers[0].image"),
    (pod(initContainers=[container()]), "initContainers[0].name"),
    (pod(initContainers=[container("init", restartPolicy="always")]), "initContainers[0].restartPolicy"),
    (pod(initContainers=[container("init", startupProbe={})]), "initContainers[0].startupProbe"),
    (pod(memory="1GB"), "requests.memory"),
    (pod(cpu="-1m"), "requests.cpu"),
    (pod(cpu="1e101"), "requests.cpu"),
    (pod(gpus=0.5), "limits[nvidia.com/gpu]"),
    (with_container(cpu="1001m", limits={"cpu": 1}), "requests.cpu"),
    (with_container(requests={GPU: 1}), "limits[nvidia.com/gpu]"),
    (with_container(requests={GPU: 1}, gpus=2), "requests[nvidia.com/gpu]"),
    (with_container(limits={"gpu": 1}), "limits.gpu"),
    (with_container(limits={"hugepages-2Mi": "3Mi"}), "limits[hugepages-2Mi]"),
    (with_container(cpu=None, limits={"hugepages-2Mi": "2Mi"}), "containers[0].resources"),
    (pod(cpu=2, resources={"limits": {"cpu": 1}}), "spec.resources.limits.cpu"),
    (pod(resources={"limits": {GPU: 1}}), "spec.resources.limits[nvidia.com/gpu]"),
    (job(resources={"limits": {"hugepages-2Mi": "2Mi"}}), "spec.template.spec.resources"),
    (with_divisor("limits.memory", "1024"), "divisor"),
    (with_divisor("limits.memory", "1e3"), "divisor"),
    (with_divisor("limits.cpu", "100m"), "divisor"),
    (with_divisor("limits.nvidia.com/gpu", 1), "resourceFieldRef.resource"),
    (with_container(volumeMounts=[{"name": "data", "mountPath": "/d"}]), "volumeMounts[0].name"),
    (with_container(ports=[{"containerPort": 80, "hostPort": 80}] * 2), "ports[1].hostPort"),
    (with_container(resources={"claims": [{"name": "gpu"}]}), "claims[0].name"),
    (pod(resourceClaims=[{"name": "gpu"}]), "resourceClaims[0]"),
    (pod(nodeName="n1", schedulingGates=[{"name": "a"}]), "spec.nodeName"),
    (pod(tolerations=[{"effect": "NoSchedule"}]), "tolerations[0].operator"),
    (pod(tolerations=[{"key": "a", "tolerationSeconds": 5}]), "tolerations[0].effect"),
    (with_node_term(matchExpressions=[{"key": "a", "operator": "In"}]), "matchExpressions[0].values"),
    (with_node_term(matchFields=[{"key": "name", "operator": "In", "values": ["a"]}]), "matchFields[0].key"),
    (pod(topologySpreadConstraints=[SPREAD, SPREAD]), "topologySpreadConstraints[1]"),
    (pod(topologySpreadConstraints=[SPREAD | {"matchLabelKeys": ["a"]}]), "matchLabelKeys"),
    (job(restartPolicy="Always"), "spec.template.spec.restartPolicy"),
    (job(spec={"parallelism": "2"}), "spec.parallelism"),
    (job(spec={"completions": None}), "spec.completions"),
    (job(pods=100_001), "spec.parallelism"),
    (job(spec={"maxFailedIndexes": 1}), "spec.backoffLimitPerIndex"),
    (job(pods=4, spec={"successPolicy": {"rules": [{"succeededIndexes": "2-4"}]}}), "succeededIndexes"),
    (failing_on(onExitCodes={"operator": "In", "values": [0]}), "onExitCodes.values"),
    (failing_on(action="FailIndex", onExitCodes={"operator": "In", "values": [1]}), "rules[0].action"),
    (job("j" * 61, pods=11), "metadata.name"),
    (job(pods=2, annotations={SLICE_LEVEL: RACK, SLICE_SIZE: "3"}), f"annotations[{SLICE_SIZE}]"),
    (job(annotations={SLICE_LEVEL: RACK}), f"annotations[{SLICE_SIZE}]"),
    (jobset("js", stage("a", after={"a": "Ready"})), "dependsOn[0].name"),
    (jobset("js", stage("a", after={"b": "Ready"}), stage("b")), "dependsOn[0].name"),
    (jobset("js", stage("a"), stage("a")), "replicatedJobs[1].name"),
    (
        jobset("js", stage("a"), stage("b", after={"a": "Ready"}), startupPolicy={"startupPolicyOrder": "InOrder"}),
        "replicatedJobs[1].dependsOn",
    ),
    (jobset("j" * 52, stage("w")), "replicatedJobs[0].name"),
    (jobset(successPolicy={"operator": "All", "targetReplicatedJobs": ["x"]}), "targetReplicatedJobs[0]"),
    (jobset(coordinator={"replicatedJob": "worker", "podIndex": 1}), "coordinator.podIndex"),
    (jobset(managedBy="berth"), "spec.managedBy"),
    (jobset("js", stage(pods=1001, replicas=1000)), "spec.replicatedJobs"),
    (controller("Deployment", selected="b"), "spec.template.metadata.labels"),
    (controller("Deployment", replicas=1_000_001), "spec.replicas"),
    (controller("DaemonSet", pod={"restartPolicy": "Never"}), "restartPolicy"),
    (controller("StatefulSet", "a.b"), "metadata.name"),
    (node(taints=[{"key": "a", "effect": "NoSchedule"}] * 2), "spec.taints[1]"),
    (node(allocatable={"pods": 1.5}), "status.allocatable.pods"),
    (limit_range(default={"cpu": 1}, defaultRequest={"cpu": 2}), "defaultRequest.cpu"),
    (priority_class("high", 2_000_000_000), "value"),
    (resource_slice(allNodes=True), "spec"),
    (resource_slice(devices=129), "spec.devices"),
    (with_device(attributes={"model": {"string": "a", "int": 1}}), "attributes.model"),
    (with_device(attributes={"driver": {"version": "1.2"}}), "driver.version"),
    (with_device(capacity={"memory": {"value": 8, "requestPolicy": {"default": 1}}}), "requestPolicy"),
    (with_device(nodeName="n1"), "devices[0].nodeName"),
    (device_class(expression="device.driver =="), "cel.expression"),
    (resource_claim(count=-1), "exactly.count"),
    (claim(requests=[{"name": "a", "exactly": EXACTLY | {"allocationMode": "All", "count": 2}}]), "exactly.count"),
    (claim(constraints=[{"matchAttribute": "a.io/b", "requests": ["x"]}]), "constraints[0].requests[0]"),
    (topology(levels=(HOST, RACK)), "levels[0].nodeLabel"),
    (flavor(topologyName="racks"), "spec.nodeLabels"),
    (cluster_queue(quota={"cpu": {"nominalQuota": 1, "borrowingLimit": 1}}), "borrowingLimit"),
    (cluster_queue(quota={"cpu": {"nominalQuota": 1, "lendingLimit": 2}}, cohortName="c"), "lendingLimit"),
    (cluster_queue(flavors=("a", "a")), "flavors[1]"),
    (cluster_queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}), "borrowWithinCohort.policy"),
    (manifest(KUEUE, "WorkloadPriorityClass", "high"), "value"),
    (pod() | {"apiVersion": "batch/v1"}, "apiVersion"),
    (pod() | {"kind": "Pod "}, "kind"),
    (pod() | {"kind": "LIST"}, "kind"),
]

VALID = [
    pod(cpu="1e3", memory="400m", gpus="2000m"),
    with_container(cpu=1.0009, limits={"cpu": 1.0001}),  # Both round up to 1001m.
    with_divisor("limits.memory", "1024Ki"),
    with_divisor("requests.hugepages-2Mi", "1000"),
    with_container(ports=[{"containerPort": 80, "hostPort": 80, "protocol": each} for each in ("TCP", "UDP")]),
    with_node_term(),
    pod(initContainers=[container("log", restartPolicy="Always", startupProbe={})]),
    pod(nodeName=None, restartPolicy="", tolerations=None),
    pod(resources={"limits": {"hugepages-2Mi": "2Mi"}}),
    job("j" * 61, pods=10),
    jobset("js", stage(replicas=0)),
    controller(
        "StatefulSet",
        volumeClaimTemplates=[{"metadata": {"name": "data"}}],
        pod={"containers": [container(volumeMounts=[{"name": "data", "mountPath": "/d"}])]},
    ),
    with_device(attributes={"model": {"string": ""}, "healthy": {"bool": False}, "index": {"int": 0}}),
]


@pytest.mark.parametrize(("document", "field"), INVALID, ids=[f"{each['kind']} {field}" for each, field in INVALID])
def test_an_invalid_object_gets_one_error_at_its_field(document, field):
    reading = manifests.check([document])
    (error,) = reading.errors
    assert error.field.endswith(field)
    assert (error.kind, error.name) == (document["kind"], document["metadata"]["name"])
    assert not reading.objects


@pytest.mark.parametrize("document", VALID)
def test_an_odd_but_valid_object_is_accepted(document):
    assert len(read(document)) == 1


@pytest.mark.parametrize(
    ("document", "hint"),
    [
        (pod(nodeSelecter={}), "did you mean nodeSelector?"),
        (with_container(resources={"request": {}}), "did you mean requests?"),
        (with_container(requests={"memroy": 1}), "did you mean memory?"),
        (pod(nodeAffinity={}), "belongs under affinity"),
        (pod(annotations={"berth.sim/runfor": "1s"}), "did you mean berth.sim/run-for?"),
        (job(labels={"kueue.x-k8s.io/queue_name": "q"}), "did you mean kueue.x-k8s.io/queue-name?"),
        (jobset("js", stage("a"), stage("b", after={"a": "Succeeded"})), "did you mean Complete?"),
        (jobset(executionPolicy={}), "dependsOn"),
        (jobset() | {"kind": "Jobset"}, "did you mean JobSet?"),
        (cluster_queue(cohort="c"), "cohortName"),
        (with_condition("ready", "False"), "did you mean Ready?"),
        (with_condition("Ready", "true"), 'must be "True"'),
    ],
)
def test_a_slip_is_an_error_with_a_suggestion(document, hint):
    (error,) = manifests.check([document]).errors
    assert hint in error.message


@pytest.mark.parametrize(
    ("document", "feature"),
    [
        (cluster_queue(fairSharing={"weight": 2}), "fair sharing"),
        (cluster_queue(admissionChecksStrategy={"admissionChecks": [{"name": "a"}]}), "admits nothing"),
        (job() | {"metadata": {"name": "j", "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}}}, "partial"),
        (jobset(annotations={"berth.sim/run-for": "1s"}), "belongs on the pod template"),
        (pod(annotations={"kueue.x-k8s.io/queue-name": "q"}), "must be a label"),
        (pod(topologySpreadConstraints=[SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]), "ScheduleAnyway"),
        (with_device(bindingConditions=["Attached"]), "binding conditions"),
        (node(allocatable={"memroy": 1}), "did you mean memory?"),
        (node(allocatable={"pods": None}), "takes no pod"),
        (manifest("v1", "PersistentVolumeClaim", "c", spec={"accessModes": ["ReadWriteOncePod"]}), "a second pod"),
        (manifest("v1", "PersistentVolume", "v", labels={"topology.kubernetes.io/zone": "a"}), "only nodeAffinity"),
        (manifest("v1", "PersistentVolume", "v", spec={"nodeAffinity": {}, "claimRef": {"name": "c"}}), "not match"),
        (manifest("batch/v1", "CronJob", "c"), "no schedules"),
        (manifest("batch.volcano.sh/v1alpha1", "Job", "j"), "operator"),
        (with_container(resources={"requests": {"cpu": None}}), "zero"),
        (jobset("js", stage(spec={"completions": None})), "taken to equal parallelism"),
        (manifest("v1", "ConfigMap", "c"), "no bearing"),
    ],
)
def test_what_berth_does_not_act_on_is_named_in_a_warning(document, feature):
    reading = manifests.check([document])
    (warning,) = reading.warnings
    assert feature in warning.message
    assert not reading.errors


def test_soft_pod_rules_are_dropped_with_a_warning_each():
    preferred = [{"weight": 1, "podAffinityTerm": {"topologyKey": RACK}}]
    soft = pod(
        affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        topologySpreadConstraints=[SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}],
    )
    reading = manifests.check([soft])
    assert reading.objects == read(pod())
    assert len(reading.warnings) == 2


def test_one_fault_hides_no_other():
    bad = pod("P", cpu="lots", hostNetwork="yes", nodeSelecter={}, initContainers=[7, container()])
    assert sorted(error.field for error in manifests.check([bad]).errors) == [
        "metadata.name",
        "spec.containers[0].resources.requests.cpu",
        "spec.hostNetwork",
        "spec.initContainers[0]",
        "spec.initContainers[1].name",
        "spec.nodeSelecter",
    ]


def test_copies_of_a_bad_spec_are_each_reported():
    errors = manifests.check([pod("a", cpu="x"), pod("b", cpu="x")]).errors
    assert [error.name for error in errors] == ["a", "b"]


def test_a_jobset_gets_its_webhooks_defaults_before_it_is_checked():
    bare = stage(spec={"completionMode": None, "backoffLimitPerIndex": 1}, restartPolicy=None)
    (made,) = read(jobset("js", bare, failurePolicy={"rules": [{"action": "FailJobSet"}] * 2}))
    spec = made.spec.replicated_jobs[0].template.spec
    assert (spec.completion_mode, spec.template.spec.restart_policy) == ("Indexed", "OnFailure")
    assert [rule.name for rule in made.spec.failure_policy.rules] == ["failurePolicyRule0", "failurePolicyRule1"]


def test_a_device_count_of_zero_is_one():
    assert read(resource_claim(count=0)) == read(resource_claim(count=1))


def _struct_in(hint):
    if isinstance(hint, type) and issubclass(hint, Struct):
        return hint
    return next(filter(None, map(_struct_in, get_args(hint))), None)


@pytest.mark.parametrize("kind", KINDS)
def test_the_schema_knows_the_top_fields_of_each_type(kind):
    spec_type = _struct_in(get_type_hints(KINDS[kind]).get("spec"))
    assert {field.encode_name for field in structs.fields(KINDS[kind])} - {"fault"} <= SCHEMAS[kind].fields.keys()
    if spec_type:
        schema = SCHEMAS[kind].fields["spec"].rule
        lacking = {field.encode_name for field in structs.fields(spec_type)} - schema.fields.keys()
        assert lacking == ({"replicas"} if kind == "DaemonSet" else set())
