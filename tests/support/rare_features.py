"""Adds to a random cluster the features that it lacks, without changing what its own seed gives."""

from copy import deepcopy
from random import Random

from berth.shared.config import Config, DeviceClassMapping, ResourceSettings
from berth.shared.kube.well_known import QUEUE_LABEL
from berth.shared.kube.workloads import ADMITTED
from tests.support import objects
from tests.support.objects import KUEUE, RACK

CONFIG = Config(ResourceSettings(device_class_mappings=(DeviceClassMapping("devices", ("gpu",)),)))

_PODSET = "kueue.x-k8s.io/podset-"
_ACTIONS = ("FailJobSet", "RestartJob", "RestartJobAndIgnoreMaxRestarts", "RestartJobSetAndIgnoreMaxRestarts")
_CLAIMS = [{"resourceClaimTemplateName": name} for name in ("whole", "mig", "vgpu", "mig-pair", "either", "fraction")]


def with_rare_features(seed, manifests):
    """To be run with CONFIG."""
    made = [objects.manifest(KUEUE, "WorkloadPriorityClass", f"p{value}", value=value) for value in (5, 500)]
    for manifest in map(deepcopy, manifests):
        # By name, so that all the copies of an object are changed alike.
        dice = Random(f"{seed} {manifest['kind']} {manifest['metadata']['name']}")
        made += [manifest, *_CHANGES.get(manifest["kind"], lambda *_: ())(dice, manifest)]
    return made


def partly_admitted(seed, manifests):
    """As if a running Kueue had admitted half of the queued workloads, and a twin of each to any queue."""
    queues = [each["metadata"]["name"] for each in manifests if each["kind"] == "LocalQueue"]
    made = []
    for manifest in manifests:
        metadata = manifest["metadata"]
        dice = Random(f"{seed} {metadata['name']}")
        if QUEUE_LABEL in (metadata.get("labels") or {}) and dice.random() < 0.5:
            admitted = objects.annotated(manifest, {ADMITTED: "true"})
            twin = {
                "name": f"{metadata['name']}-twin",
                "labels": metadata["labels"] | {QUEUE_LABEL: dice.choice(queues)},
            }
            made += [admitted, admitted | {"metadata": admitted["metadata"] | twin}]
        else:
            made.append(manifest)
    return made


def _quota(dice, queue):
    for group in queue["spec"].get("resourceGroups", ()):
        group["coveredResources"].append("devices")
        for flavor in group["flavors"]:
            flavor["resources"] = [*flavor["resources"], {"name": "devices", "nominalQuota": dice.choice((2, 8))}]
    return ()


def _devices(dice, published):
    if dice.random() < 0.3 and published["spec"]["devices"] and not published["metadata"].get("annotations"):
        later = deepcopy(published)
        for device in dice.sample(later["spec"]["devices"], 4):
            device["taints"] = [{"key": "broken", "effect": dice.choice(("NoSchedule", "NoExecute"))}]
        yield objects.at(f"{dice.randrange(5, 120, 5)}s", later)


def _job(dice, job):
    _workload(dice, job)
    _job_spec(dice, job["spec"])
    return ()


def _jobset(dice, jobset):
    _workload(dice, jobset)
    spec = jobset["spec"]
    stages = spec["replicatedJobs"]
    for stage in stages:
        _job_spec(dice, stage["template"]["spec"])
    if "failurePolicy" in spec and dice.random() < 0.7:
        rule = {"name": "r", "action": dice.choice(_ACTIONS), "onJobFailureReasons": ["BackoffLimitExceeded"]}
        spec["failurePolicy"]["rules"] = [rule]
    if dice.random() < 0.3:
        spec["successPolicy"] = {"operator": dice.choice(("Any", "All")), "targetReplicatedJobs": [stages[-1]["name"]]}
    if dice.random() < 0.2:
        spec["startupPolicy"] = {"startupPolicyOrder": "InOrder"}
        for stage in stages:
            stage.pop("dependsOn", None)
    if dice.random() < 0.2:
        _group(stages[:2], dice.choice(("required", "preferred")))
    return ()


def _group(stages, strength):
    """Kueue wants one of the two to be a single pod."""
    stages[0]["replicas"] = 1
    stages[0]["template"]["spec"] |= {"parallelism": 1, "completions": 1}
    for stage in stages:
        metadata = stage["template"]["spec"]["template"]["metadata"]
        others = {key: value for key, value in metadata.get("annotations", {}).items() if not key.startswith(_PODSET)}
        metadata["annotations"] = others | {f"{_PODSET}group-name": "g", f"{_PODSET}{strength}-topology": RACK}


def _workload(dice, workload):
    if dice.random() < 0.4 and workload["metadata"].get("labels"):
        workload["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = dice.choice(("p5", "p500"))
    if dice.random() < 0.2:
        workload["spec"]["ttlSecondsAfterFinished"] = dice.choice((0, 10))


def _job_spec(dice, spec):
    pod = spec["template"]["spec"]
    if dice.random() < 0.3:
        pod["resourceClaims"] = [{"name": "gpu"} | dice.choice([*_CLAIMS, {"resourceClaimName": "common"}])]
    if dice.random() < 0.2:
        pod["tolerations"] = [{"key": "broken", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10}]
    disrupted = {"action": dice.choice(("Count", "FailJob")), "onPodConditions": [{"type": "DisruptionTarget"}]}
    rules = [{}, {}, {"podFailurePolicy": {"rules": [disrupted]}}]
    if spec["completionMode"] == "Indexed":
        rules += [{"backoffLimitPerIndex": 0}, {"successPolicy": {"rules": [{"succeededCount": 1}]}}]
    spec |= dice.choice(rules)


_CHANGES = {"ClusterQueue": _quota, "Cohort": _quota, "ResourceSlice": _devices, "Job": _job, "JobSet": _jobset}
