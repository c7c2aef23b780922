"""Each check passes a real log, and fails it once a fact or a decision in it is forged."""

import pytest
from msgspec.structs import replace

from berth.engine.verify import verify
from berth.shared.events import Batch
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.allocation import GangEvicted, GangPlaced, SlotsMoved
from berth.shared.events.base import Service
from berth.shared.events.edge import GangVacated, JobProgressed, PodsEnded, PodsStarted, SlotsVacated
from berth.shared.events.facts import EdgeSynced, InputAcknowledged, ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import GangRequested, StageStarted
from berth.shared.kube.workloads import ADMITTED
from tests.support import objects as o
from tests.support.objects import GPU, HOST, KUEUE, RACK
from tests.support.run import read, run

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def honest(*objects):
    batches = run(*objects).batches
    assert verify(batches).violations == []
    return batches


def forged(batches, kind, forge):
    """`forge` gives what to log in place of each event of that kind. None drops it."""

    def instead(event):
        return (forge(event) or InputAcknowledged()) if isinstance(event, kind) else event

    return [replace(batch, events=list(map(instead, batch.events))) for batch in batches]


def had_it_been(batches, *manifests):
    """The same decisions, as if these objects had been applied instead."""
    others = {each.key: each for each in read(*manifests)}
    return forged(
        batches, ObjectApplied, lambda event: replace(event, object=others.get(event.object.key, event.object))
    )


def with_placements(batches, forge):
    return forged(batches, GangPlaced, lambda event: replace(event, pod_sets=tuple(map(forge, event.pod_sets))))


def all_on(node):
    return lambda placement: replace(placement, nodes=(node,), counts=(sum(placement.counts),))


def assert_caught(batches, rule, words):
    violations = verify(batches).violations
    assert any(each.rule == rule and words in each.message for each in violations), violations


class TestRoom:
    def test_an_overbooked_node(self):
        log = honest(o.node("n1", gpus=4), o.node("n2", gpus=4), o.job(pods=2, gpus=3))
        assert_caught(
            with_placements(log, all_on("n1")), "room", "node n1 is booked for 6 of nvidia.com/gpu, and has 4"
        )

    def test_pod_slots(self):
        log = honest(o.node(), o.job(pods=3))
        assert_caught(had_it_been(log, o.node(allocatable={"pods": 2})), "room", "3 of pods, and has 2")

    def test_room_that_was_never_given_back(self):
        log = honest(o.node(), o.job("first", cpu=8), o.job("second", cpu=8))
        assert_caught(forged(log, SlotsVacated | GangVacated, lambda _: None), "room", "booked for 16 of cpu")

    def test_serial_stages_share_room_and_overlapping_ones_do_not(self):
        log = honest(o.node(), o.jobset("js", o.stage("a", cpu=6), o.stage("b", cpu=6, after={"a": "Complete"})))

        def unordered(event):
            return replace(event, pod_sets=tuple(replace(each, after=()) for each in event.pod_sets))

        assert_caught(forged(log, GangRequested, unordered), "room", "booked for 12 of cpu")

    def test_bound_pods_may_overbook_but_count_against_a_decision(self):
        honest(o.node(), o.pod("a", cpu=6, nodeName="n1"), o.pod("b", cpu=6, nodeName="n1"))
        log = honest(o.node(), o.pod("bound", cpu=6, nodeName="n1"), o.job(cpu=2))
        assert_caught(had_it_been(log, o.node(cpu=7)), "room", "booked for 8 of cpu, and has 7")


class TestRecordedPosition:
    """A node is deleted, and inventory says so, just before a placement on it is logged."""

    def log(self, seen):
        batches = honest(o.node(), o.pod())
        place = next(i for i, batch in enumerate(batches) if isinstance(batch.events[0], GangPlaced))
        placing, seq = batches[place], batches[place].seq
        deletion = Batch(seq, 0, Service.GATEWAY, seq - 1, [ObjectDeleted("Node//n1")])
        answer = Batch(seq + 1, 0, Service.INVENTORY, seq, [InputAcknowledged()])
        decided_at = seq + 1 if seen else placing.decided_at
        return [*batches[:place], deletion, answer, replace(placing, seq=seq + 2, decided_at=decided_at)]

    def test_a_decision_that_went_stale_in_flight_is_no_fault(self):
        assert verify(self.log(seen=False)).violations == []

    def test_the_same_decision_is_one_if_the_news_had_arrived(self):
        assert_caught(self.log(seen=True), "node", "does not exist")


class TestCosts:
    def test_a_price_that_forgets_a_sidecar(self):
        sidecar = o.container("sidecar", cpu="250m", restartPolicy="Always")
        log = honest(o.node(), o.pod(initContainers=[sidecar, o.container("setup", cpu=2)]))

        def cheap(event):
            return replace(event, requests={"cpu": 2000})

        words = "charged 2 of cpu, where the kubelet charges 2250m"
        assert_caught(forged(log, ShapePriced, cheap), "cost", words)
        assert_caught(with_placements(log, cheap), "cost", words)

    def test_overhead(self):
        def runtime(cpu):
            return o.manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": cpu}})

        log = honest(o.node(), runtime("100m"), o.pod(runtimeClassName="vm"))
        assert_caught(had_it_been(log, runtime("200m")), "cost", "the kubelet charges 1200m")


class TestNodeRules:
    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "has the taint gpu:NoSchedule"),
            ({"unschedulable": True}, "node.kubernetes.io/unschedulable"),
            ({"labels": {"disk": "hdd"}}, "lacks the label disk=ssd"),
            ({"labels": {"disk": "ssd", "cloud.google.com/spot": "true"}}, "outside its node affinity"),
        ],
    )
    def test_a_node_that_the_pod_may_not_use(self, change, words):
        term = {"matchExpressions": [{"key": "cloud.google.com/spot", "operator": "DoesNotExist"}]}
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        log = honest(o.node(labels={"disk": "ssd"}), o.pod(nodeSelector={"disk": "ssd"}, affinity=affinity))
        assert_caught(had_it_been(log, o.node(**{"labels": {"disk": "ssd"}} | change)), "node", words)

    TERM = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "x"}}}
    SPREAD = TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}

    @pytest.mark.parametrize(
        ("rule", "words"),
        [
            ({"containers": [o.container(ports=[{"containerPort": 80, "hostPort": 80}])]}, "shares host port 80"),
            ({"affinity": {"podAntiAffinity": {REQUIRED: [TERM]}}}, "against a required anti-affinity"),
            ({"topologySpreadConstraints": [SPREAD]}, "has a skew of 2"),
        ],
    )
    def test_pods_that_must_keep_apart(self, rule, words):
        pods = (o.pod(name, labels={"app": "x"}, **rule) for name in "ab")
        assert_caught(with_placements(honest(o.node("n1"), o.node("n2"), *pods), all_on("n1")), "affinity", words)

    def test_a_pod_away_from_the_one_that_it_needs(self):
        follower = o.pod("follower", affinity={"podAffinity": {REQUIRED: [self.TERM]}})
        log = honest(o.node("n1"), o.node("n2"), o.pod("x", labels={"app": "x"}, nodeName="n1"), follower)

        def moved(event):
            return replace(event, pod_sets=(all_on("n2")(event.pod_sets[0]),))

        log = forged(log, GangPlaced, lambda event: moved(event) if "follower" in event.gang else event)
        assert_caught(log, "affinity", "has no pod of its required affinity")


class TestTopology:
    def test_racks_of_one_name_in_two_blocks_are_two_racks(self):
        nodes = [o.node(name, block="b1", rack="r1") for name in ("n1", "n2")]
        log = honest(o.topology(), nodes, o.job(pods=2, cpu=8, within=RACK))
        assert_caught(had_it_been(log, o.node("n2", block="b2", rack="r1")), "topology", "spans 2 domains")

    def test_two_jobsets_in_a_rack_that_each_wants_alone(self):
        alone = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
        log = honest(o.node("n1", rack="r1"), o.node("n2", rack="r2"), [o.jobset(n, annotations=alone) for n in "ab"])
        assert_caught(with_placements(log, all_on("n1")), "affinity", "to itself")

    def test_a_replacement_outside_the_gangs_rack(self):
        nodes = [o.node("n1", rack="r1"), o.deleted_at("10s", o.node("n2", rack="r1"))]
        spares = [o.at("5s", o.node("n3", rack="r1")), o.at("5s", o.node("far", rack="r2"))]
        log = honest(nodes, spares, o.job(pods=2, cpu=8, within=RACK))

        def far(event):
            return replace(event, nodes=("far",))

        assert_caught(forged(log, SlotsMoved, far), "topology", "outside the domain")


def partitioned(memory="80Gi", groups=("mig", "mig"), second_kind="half"):
    def half(index, group, kind):
        draw = {"counterSet": "gpu", "counters": {"memory": {"value": "40Gi"}}, "compatibilityGroups": [group]}
        return {"name": f"half-{index}", "attributes": {"kind": {"string": kind}}, "consumesCounters": [draw]}

    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 2}
    counters = [{"name": "gpu", "counters": {"memory": {"value": memory}}}]
    return [
        o.resource_slice(devices=[], name="counters", pool=pool, sharedCounters=counters),
        o.resource_slice(devices=[half(0, groups[0], "half"), half(1, groups[1], second_kind)], pool=pool),
    ]


def with_grants(batches, forge):
    def of_slot(claims):
        return tuple(replace(claim, devices=tuple(map(forge, claim.devices))) for claim in claims)

    return with_placements(batches, lambda each: replace(each, devices=tuple(map(of_slot, each.devices))))


class TestDevices:
    @pytest.fixture
    def log(self):
        template = o.claim_template(expression=f"device.attributes['{o.DRIVER}'].kind == 'half'")
        pods = o.pod("a", claim="gpu"), o.pod("b", claim="gpu")
        return honest(o.node(), o.device_class(), partitioned(), template, *pods)

    def test_a_device_given_twice(self, log):
        assert_caught(with_grants(log, lambda grant: replace(grant, device="half-0")), "device", "given to 2 claims")

    def test_a_device_that_is_not_published(self, log):
        assert_caught(with_grants(log, lambda grant: replace(grant, device="x")), "device", "not in a complete pool")

    def test_an_overdrawn_counter(self, log):
        assert_caught(had_it_been(log, partitioned(memory="60Gi")), "device", "of memory is taken from")

    def test_a_grant_that_hides_what_it_consumes(self, log):
        assert_caught(with_grants(log, lambda grant: replace(grant, draws=())), "device", "other counters or groups")

    def test_mig_and_vgpu_on_one_gpu(self, log):
        def regrouped(grant):
            return replace(grant, draws=(replace(grant.draws[0], groups=("vgpu",)),)) if "1" in grant.device else grant

        log = with_grants(had_it_been(log, partitioned(groups=("mig", "vgpu"))), regrouped)
        assert [each.message.partition(": ")[2] for each in verify(log).violations] == [
            f"the devices on {o.DRIVER}/n1/gpu have no compatibility group in common"
        ]

    def test_a_device_that_the_selector_refuses(self, log):
        assert_caught(had_it_been(log, partitioned(second_kind="other")), "device", "is given half-1, which")

    def test_too_few_devices(self, log):
        assert_caught(had_it_been(log, o.claim_template(count=2)), "device", "is given 1 of 2 devices")

    def test_a_claim_that_arrives_allocated_holds_its_device_unless_it_goes_with_its_pod(self):
        result = {"request": "gpu", "driver": o.DRIVER, "pool": "n1", "device": "gpu-0"}
        held = {"allocation": {"devices": {"results": [result]}}}
        for_old = held | {"reservedFor": [{"resource": "pods", "name": "old", "uid": "1"}]}
        old = o.pod("old", nodeName="n1", run_for="9s", resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}])
        cluster = o.node(), o.device_class(), o.resource_slice(devices=1), o.claim_template()
        log = honest(cluster, o.resource_claim() | {"status": for_old}, old, o.pod("new", claim="gpu"))
        assert_caught(had_it_been(log, o.resource_claim() | {"status": held}), "device", "given to 2 claims")

    def test_a_broken_constraint(self):
        template = o.claim_template(count=2)
        template["spec"]["spec"]["devices"]["constraints"] = [{"matchAttribute": f"{o.DRIVER}/kind"}]
        log = honest(o.node(), o.device_class(), partitioned(), template, o.pod(claim="gpu"))
        assert_caught(had_it_been(log, partitioned(second_kind="other")), "device", "break its constraint")


class TestQuota:
    @staticmethod
    def team(name, **cpu):
        return o.queue(name, {"cpu": {"nominalQuota": 4} | cpu, GPU: 0}, cohortName="east")

    @pytest.fixture
    def log(self):
        """Queue a borrows 2 CPUs."""
        return honest(o.node(), o.flavor(), self.team("a"), self.team("b"), o.job(pods=6, queue="a"))

    def test_a_borrowing_limit(self, log):
        assert_caught(
            had_it_been(log, self.team("a", borrowingLimit=1)), "quota", "queue a uses 6 cpu of default, of 5"
        )

    def test_a_lending_limit(self, log):
        assert_caught(had_it_been(log, self.team("b", lendingLimit=1)), "quota", "cohort east uses 6 cpu")

    def test_a_parent_cohorts_quota(self):
        def parent(cpu):
            groups = o.cluster_queue(quota={"cpu": cpu})["spec"]["resourceGroups"]
            return o.manifest(KUEUE, "Cohort", "all", spec={"resourceGroups": groups})

        east = o.manifest(KUEUE, "Cohort", "east", spec={"parentName": "all"})
        log = honest(o.node(), o.flavor(), parent(2), east, self.team("a"), o.job(pods=6, queue="a"))
        assert_caught(had_it_been(log, parent(1)), "quota", "cohort all uses 6 cpu of default, of 5")

    def test_a_gang_that_is_not_charged(self, log):
        assert_caught(with_placements(log, lambda each: replace(each, charges=())), "quota", "not charged for all")

    @pytest.mark.parametrize("annotations", [{}, {ADMITTED: "true"}])
    def test_a_flavor_that_the_queue_does_not_offer(self, annotations):
        log = honest(o.node(), o.flavor(), o.queue("a"), o.annotated(o.job(queue="a"), annotations))
        assert_caught(had_it_been(log, o.queue("a", flavors=("spot",))), "quota", "from the flavors ['default']")

    @pytest.mark.parametrize(
        "closed",
        [
            {"stopPolicy": "Hold"},
            {"namespaceSelector": None},
            {"admissionChecksStrategy": {"admissionChecks": [{"name": "c"}]}},
        ],
    )
    def test_a_closed_queue_admits_nothing_new_but_lets_a_jobset_restart(self, closed):
        failing = o.stage(fail_first=1, run_for="10s", spec={"backoffLimit": 0})
        work = o.jobset("js", failing, queue="q", failurePolicy={"maxRestarts": 1})
        log = honest(o.node(), o.flavor(), o.queue("q"), work, o.at("5s", o.cluster_queue("q", **closed)))
        assert sum(isinstance(event, GangPlaced) for batch in log for event in batch.events) == 2
        assert_caught(had_it_been(log, o.cluster_queue("q", **closed)), "quota", "queue")

    def test_a_held_queue(self, log):
        assert_caught(had_it_been(log, o.local_queue("a", stopPolicy="Hold")), "quota", "its queue is stopped")


class TestPreemption:
    @pytest.fixture
    def log(self):
        urgent = o.at("10s", o.job("urgent", cpu=8, priorityClassName="high"))
        return honest(o.node(), o.priority_class("high", 10), o.job("victim", cpu=8), urgent)

    def test_a_protected_victim(self, log):
        protected = forged(log, GangRequested, lambda event: replace(event, protected=True))
        assert_caught(protected, "preemption", "it is protected")

    def test_a_reservation_on_room_that_nobody_was_asked_to_leave(self, log):
        assert_caught(forged(log, GangEvicted, lambda _: None), "preemption", "neither evicted nor withdrawn")


class TestStagesAndSlots:
    @pytest.fixture
    def log(self):
        stages = o.stage("a", 2, ready_after="5s"), o.stage("b", after={"a": "Ready"}, run_for="90s")
        return honest(o.node("n1"), o.jobset("js", *stages, o.stage("c", after={"b": "Complete"})))

    def test_a_stage_before_its_dependency_is_ready(self, log):

        def half_ready(event):
            return replace(event, ready=min(event.ready, 1))

        assert_caught(forged(log, JobProgressed, half_ready), "stage", "b starts before a is Ready")

    def test_a_stage_before_its_dependency_is_complete(self, log):

        def unfinished(event):
            return replace(event, outcome="")

        assert_caught(forged(log, JobProgressed, unfinished), "stage", "c starts before b is Complete")

    def test_pods_before_their_stage(self, log):
        assert_caught(forged(log, StageStarted, lambda _: None), "slot", "start before their stage")

    def test_a_pod_away_from_its_slot(self, log):

        def astray(event):
            return replace(event, nodes=("n2",) * len(event.nodes))

        assert_caught(forged(log, PodsStarted, astray), "slot", "where it has no slot")

    def test_shared_room_that_is_still_in_use(self, log):
        assert_caught(forged(log, PodsEnded, lambda _: None), "slot", "with its pod still in it")

    def test_part_of_a_gang(self, log):
        assert_caught(with_placements(log, lambda each: replace(each, counts=(1,))), "gang", "a has 1 of its 2 slots")

    def test_a_placement_before_the_edge_is_in_sync(self, log):
        assert_caught(forged(log, EdgeSynced, lambda _: None), "gang", "not in step with the cluster")

    def test_a_gap(self, log):
        assert_caught(log[:3] + log[4:], "log", f"event {log[4].seq} follows event {log[2].last_seq}")

    def test_a_decision_from_the_wrong_service(self, log):
        usurped = [replace(each, service=Service.GATEWAY) for each in log]
        assert_caught(usurped, "log", "gang.placed is not for gateway to say")
