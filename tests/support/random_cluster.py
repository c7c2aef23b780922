"""Seeded random clusters with work on them, as manifests. One seed and one set of features always give the same."""

from random import Random

from tests.support import objects
from tests.support.objects import BLOCK, DRIVER, GPU, HOST, KUEUE, RACK

FEATURES = frozenset(
    {"costs", "node-rules", "affinity", "topology", "devices", "queues", "cohorts", "preemption"}
    | {"stages", "failures", "pod-groups", "bound-pods", "node-loss", "deletion", "edits"}
)

NAMESPACES = ("default", "lab")
MODELS = ("a100", "h100")
MODEL = "example.com/model"
POOL = "cloud.google.com/gke-nodepool"  # The default label filter drops it until something refers to it.
PRIORITIES = {"low": 10, "medium": 100, "high": 1000}
HORIZON = 120  # Seconds within which everything arrives.

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def random_cluster(seed, features=None, *, workloads=12):
    """A flat list of manifests. Every pod that Berth starts ends within a minute, so a run settles.

    Without `features`, the seed also picks which of FEATURES to use: a fault often shows only when others are off.
    """
    dice = Random(seed)
    if features is None:
        features = {feature for feature in sorted(FEATURES) if dice.random() < 0.6}
    assert set(features) <= FEATURES, f"no such features: {set(features) - FEATURES}"
    return objects.flattened(_Maker(dice, features).everything(workloads))


class _Maker:
    def __init__(self, dice, features):
        self.dice, self.features = dice, features
        self.nodes, self.queues, self.claims = [], [], []

    def everything(self, workloads):
        yield from self.cluster()
        if "costs" in self.features:
            yield from self.cost_policies()
        if "devices" in self.features:
            yield from self.devices()
        if "preemption" in self.features:
            yield [objects.priority_class(name, value) for name, value in PRIORITIES.items()]
        if "queues" in self.features:
            yield from self.quota()
        for index in range(workloads):
            yield self.workload(f"w{index}")

    def has(self, feature, odds):
        return feature in self.features and self.dice.random() < odds

    def pick(self, *choices):
        return self.dice.choice(choices)

    def moment(self, earliest=5):
        """Coarse, so that much happens at the same instant."""
        return self.dice.randrange(earliest, earliest + HORIZON, 5)

    # Nodes

    def cluster(self):
        yield objects.topology()
        for block in range(self.pick(1, 2)):
            for rack in range(self.pick(1, 2, 3)):
                for host in range(self.pick(1, 2, 3)):
                    yield self.node(f"n{block}{rack}{host}", f"b{block}", f"r{rack}")

    def node(self, name, block, rack):
        labels = {MODEL: self.pick(*MODELS), POOL: self.pick("spot", "steady")}
        room = {"hugepages-2Mi": "2Gi", "pods": self.pick(4, 110, 110)}
        taints = [{"key": "reserved", "effect": "NoSchedule"}] if self.has("node-rules", 0.15) else []
        size = {"cpu": self.pick(4, 8, 16), "gpus": self.pick(0, 4, 4, 8)}
        node = objects.node(name, rack=rack, block=block, labels=labels, allocatable=room, taints=taints, **size)
        self.nodes.append(name)
        if self.has("node-loss", 0.2):
            return self.mishap(node)
        if self.has("bound-pods", 0.2):
            squatter = objects.pod(f"on-{name}", cpu=self.pick(1, 3), nodeName=name, run_for=f"{self.moment()}s")
            return [node, objects.at(f"{self.pick(0, self.moment())}s", squatter)]
        return node

    def mishap(self, node):
        start = self.moment()
        mended = objects.at(f"{self.moment(start + 5)}s", node)
        change = self.pick(
            None,
            None,
            {"spec": {"unschedulable": True}},
            {"spec": {"taints": [{"key": "broken", "effect": "NoExecute"}]}},
            {"status": node["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}},
            {"status": {"allocatable": node["status"]["allocatable"] | {"cpu": "2"}}},
        )
        story = [node, objects.at(f"{start}s", node | change)] if change else [objects.deleted_at(f"{start}s", node)]
        return story + self.pick([], [mended])

    def cost_policies(self):
        overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
        yield objects.manifest("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="kata", overhead=overhead)
        limits = [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]
        yield objects.manifest("v1", "LimitRange", "defaults", namespace="lab", spec={"limits": limits})

    # Devices

    def devices(self):
        yield objects.device_class()
        for node in self.nodes:
            if self.dice.random() < 0.7:
                yield from self.slices(node)
        same_gpu = [{"matchAttribute": f"{DRIVER}/parent"}]
        either = [{"name": kind} | _request(kind)["exactly"] for kind in ("whole", "mig")]
        templates = {kind: {"requests": [_request(kind)]} for kind in ("whole", "mig", "vgpu")} | {
            "mig-pair": {"requests": [_request("mig", count=2)], "constraints": same_gpu},
            "either": {"requests": [{"name": "gpu", "firstAvailable": either}]},
            "fraction": {"requests": [_request("shared", capacity={"requests": {"memory": "30Gi"}})]},
        }
        self.claims = [{"resourceClaimTemplateName": name} for name in templates] + [{"resourceClaimName": "common"}]
        for namespace in NAMESPACES:
            for name, devices in templates.items():
                yield objects.claim_template(name, namespace=namespace) | {"spec": {"spec": {"devices": devices}}}
            yield objects.resource_claim("common", namespace=namespace, expression=_of_kind("whole"))

    def slices(self, node):
        gpus = [f"gpu-{index}" for index in range(self.pick(1, 2))]
        devices = [_device(gpu, "whole", 0, "80Gi") for gpu in gpus]
        devices += [_device(gpu, "mig", index, "20Gi") for gpu in gpus for index in range(4)]
        devices += [_device(gpu, "vgpu", index, "40Gi") for gpu in gpus for index in range(2)]
        shared = {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "80Gi"}}}
        devices.append(_device(gpus[0], "shared", 0, "80Gi") | shared)
        counters = [{"name": gpu, "counters": {"memory": {"value": "80Gi"}}} for gpu in gpus]
        pool = {"name": node, "generation": 1, "resourceSliceCount": 2}
        yield objects.resource_slice(node, [], name=f"{node}-counters", pool=pool, sharedCounters=counters)
        partitions = objects.resource_slice(node, devices, pool=pool)
        yield objects.deleted_at(f"{self.moment()}s", partitions) if self.has("edits", 0.1) else partitions

    # Queues

    def quota(self):
        levels = {"topologyName": "racks"} if "topology" in self.features else {}
        yield [objects.flavor(model, nodeLabels={MODEL: model}, **levels) for model in MODELS]
        if "cohorts" in self.features:
            yield objects.manifest(KUEUE, "Cohort", "all", spec={})
            for name in ("east", "west"):
                groups = self.cluster_queue(name, True)["spec"]["resourceGroups"] if self.pick(True, False) else []
                yield objects.manifest(KUEUE, "Cohort", name, spec={"parentName": "all", "resourceGroups": groups})
        self.queues = [f"q{index}" for index in range(self.pick(1, 2, 3))]
        for name in self.queues:
            cohort = self.pick("east", "east", "west") if self.has("cohorts", 0.9) else ""
            yield self.cluster_queue(name, cohort, cohortName=cohort, **self.policies(cohort))
            if self.has("edits", 0.4):
                policy = self.pick("None", "None", "Hold", "HoldAndDrain")
                edited = self.cluster_queue(name, cohort, cohortName=cohort, stopPolicy=policy, **self.policies(cohort))
                yield objects.at(f"{self.moment()}s", edited)
            yield [objects.local_queue(name, namespace=namespace) for namespace in NAMESPACES]

    def cluster_queue(self, name, can_share, **spec):
        quota = {"cpu": self.pick(4, 8, 16, 32), "memory": "1Ti", "hugepages-2Mi": "64Gi", GPU: self.pick(4, 8, 16)}
        for resource in ("cpu", GPU) if can_share else ():
            limits = self.pick({}, {}, {"borrowingLimit": self.pick(0, 4)}, {"lendingLimit": self.pick(0, 2)})
            quota[resource] = {"nominalQuota": quota[resource]} | limits
        flavors = self.dice.sample(MODELS, self.pick(1, 2, 2))
        return objects.cluster_queue(name, quota, flavors=flavors, **{key: spec[key] for key in spec if spec[key]})

    def policies(self, cohort):
        preemption = {}
        if self.has("preemption", 0.8):
            preemption["withinClusterQueue"] = self.pick("LowerPriority", "LowerOrNewerEqualPriority")
        if cohort and self.has("preemption", 0.8):
            preemption["reclaimWithinCohort"] = self.pick("LowerPriority", "Any")
            preemption["borrowWithinCohort"] = {"policy": self.pick("Never", "LowerPriority")}
        return {
            "preemption": preemption,
            "queueingStrategy": self.pick("BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"),
            "flavorFungibility": self.pick({}, {"whenCanBorrow": "TryNextFlavor"}, {"whenCanPreempt": "MayStopSearch"}),
        }

    # Workloads

    def workload(self, name):
        home = {"namespace": self.pick(*NAMESPACES), "queue": self.pick(*self.queues, *self.queues, None)}
        rank = {"priorityClassName": self.pick(*PRIORITIES)} if self.has("preemption", 0.8) else {}
        if self.has("stages", 0.4):
            made = [self.jobset(name, home, rank)]
        elif self.has("pod-groups", 0.2):
            made = self.pod_group(name, home | {"queue": self.pick(*self.queues or [None])}, rank)
        elif self.dice.random() < 0.2:
            made = [objects.pod(name, **home, **rank, **self.template(name, home))]
        else:
            pods = self.pick(1, 2, 2, 3, 4, 6)
            template = self.template(name, home, pods)
            made = [objects.job(name, pods, spec=self.job_rules(pods), **home, **rank, **template)]
        arrival = self.pick(0, self.moment(), self.moment())
        made = [objects.at(f"{arrival}s", each) for each in made]
        if self.has("deletion", 0.2):
            made[0] = objects.deleted_at(f"{arrival + self.pick(5, 10, 30)}s", made[0])
        elif made[0]["kind"] != "Pod" and self.has("edits", 0.15):
            suspended = made[0] | {"spec": made[0]["spec"] | {"suspend": True}}
            made += [objects.at(f"{arrival + 5}s", suspended), objects.at(f"{arrival + 20}s", made[0])]
        return made

    def jobset(self, name, home, rank):
        stages = []
        for index in range(self.pick(2, 2, 3, 4)):
            earlier = self.dice.sample(range(index), min(index, self.pick(0, 1, 1, 2)))
            after = {f"s{other}": self.pick("Complete", "Complete", "Ready") for other in earlier}
            pods = self.pick(1, 1, 2)
            template = self.template(name, home, pods)
            shape = {"replicas": self.pick(1, 1, 2), "after": after, "spec": self.job_rules(pods)}
            stages.append(objects.stage(f"s{index}", pods, **shape, **rank, **template))
        annotations = self.pick({}, {}, {"berth/admit": "per-stage"})
        if self.has("topology", 0.1):
            annotations["alpha.jobset.sigs.k8s.io/exclusive-topology"] = self.pick(RACK, HOST)
        policy = {"failurePolicy": {"maxRestarts": self.pick(1, 2)}} if self.has("failures", 0.6) else {}
        return objects.jobset(name, *stages, annotations=annotations, **home, **policy)

    def pod_group(self, name, home, rank):
        size, template = self.pick(2, 3), self.template(name, home)
        template["labels"]["kueue.x-k8s.io/pod-group-name"] = name
        template["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = str(size)
        return [objects.pod(f"{name}-{index}", **home, **rank, **template) for index in range(size)]

    def job_rules(self, pods):
        rules = self.pick({}, {}, {"completions": pods + 2}, {"completionMode": "NonIndexed"})
        if self.has("failures", 0.4):
            rules |= self.pick({"backoffLimit": 0}, {"backoffLimit": 1}, {"activeDeadlineSeconds": 25})
        return rules

    def template(self, name, home, pods=1):
        """Arguments for `objects.template`."""
        made = {"cpu": self.pick("500m", 1, 2, 3), "gpus": self.pick(0, 0, 1, 2, 4)}
        made |= {"run_for": f"{self.pick(10, 20, 30, 60)}s", "ready_after": self.pick(None, None, "5s")}
        made |= {"labels": {"app": name, "team": self.pick("red", "blue")}, "annotations": {}}
        if self.has("failures", 0.25):
            made["fail_first"] = self.pick(1, 2)
        if self.has("costs", 0.4):
            made |= self.extra_costs()
        if self.has("node-rules", 0.4):
            made |= self.node_rule()
        if self.has("affinity", 0.35):
            made |= self.neighbour_rule(name)
        if self.has("topology", 0.5):
            made["annotations"] |= self.topology_request(pods)
        if not home["queue"] and self.has("devices", 0.6):
            made |= {"gpus": 0, "resourceClaims": [{"name": "gpu"} | self.pick(*self.claims)]}
        return made

    def extra_costs(self):
        sidecar = objects.container("sidecar", cpu="250m", restartPolicy="Always")
        setup = objects.container("setup", cpu=self.pick(1, 3), memory="1Gi", limits={"hugepages-2Mi": "1Gi"})
        runtime = self.pick({}, {"runtimeClassName": "sandboxed"})
        return {"initContainers": self.dice.sample([sidecar, setup], self.pick(1, 2))} | runtime

    def node_rule(self):
        not_spot = {"matchExpressions": [{"key": POOL, "operator": "NotIn", "values": ["spot"]}]}
        return self.pick(
            {"nodeSelector": {MODEL: self.pick(*MODELS)}},
            {"tolerations": [{"key": "reserved", "operator": "Exists"}]},
            {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [not_spot]}}}},
            {"containers": [objects.container(ports=[{"containerPort": 80, "hostPort": 8080}])]},
        )

    def neighbour_rule(self, name):
        whom = self.pick({"app": name}, {"team": self.pick("red", "blue")})
        term = {"topologyKey": self.pick(HOST, HOST, RACK), "labelSelector": {"matchLabels": whom}}
        return self.pick(
            {"affinity": {"podAntiAffinity": {_REQUIRED: [term]}}},
            {"affinity": {"podAffinity": {_REQUIRED: [term]}}},
            {"topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
        )

    def topology_request(self, pods):
        slices = {"slice-required-topology": RACK, "slice-size": self.pick("1", str(2 - pods % 2))}
        request = self.pick(
            {"required-topology": self.pick(BLOCK, RACK, RACK, HOST)},
            {"required-topology": RACK},
            {"required-topology": BLOCK} | slices,
            {"preferred-topology": RACK},
            {"unconstrained-topology": "true"},
        )
        return {f"kueue.x-k8s.io/podset-{key}": value for key, value in request.items()}


def _of_kind(kind):
    return f"device.attributes['{DRIVER}'].kind == '{kind}'"


def _request(kind, **fields):
    exactly = {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": _of_kind(kind)}}]}
    return {"name": "gpu", "exactly": exactly | fields}


def _device(gpu, kind, index, memory):
    draw = {"counterSet": gpu, "counters": {"memory": {"value": memory}}}
    groups = {"compatibilityGroups": [kind]} if kind in ("mig", "vgpu") else {}
    attributes = {"kind": {"string": kind}, "parent": {"string": gpu}}
    return {"name": f"{gpu}-{kind}-{index}", "attributes": attributes, "consumesCounters": [draw | groups]}
