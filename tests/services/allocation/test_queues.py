"""Quota, flavors, cohorts and the order of a queue."""

import pytest

from berth.shared.config import Config, DeviceClassMapping, ResourceSettings
from berth.shared.events.allocation import GangBlocked
from berth.shared.kube.workloads import ADMITTED
from tests.support import objects as k
from tests.support.objects import KUEUE, at, cluster_queue, flavor, job, jobset, manifest, node, queue, stage
from tests.support.run import run

BIG = [node(cpu=100, gpus=8), flavor()]


def cohort(name, parent=None, **cpu):
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [{"name": "cpu", **cpu}]}]}]
    spec = ({"parentName": parent} if parent else {}) | ({"resourceGroups": groups} if cpu else {})
    return manifest(KUEUE, "Cohort", name, spec=spec)


def ones(queue_name, count):
    return [job(f"{queue_name}{number}", queue=queue_name) for number in range(count)]


def starts(result, *names):
    return [result.started_at(name) for name in names]


@pytest.mark.parametrize(
    ("borrower", "lender", "at_once"),
    [({}, {}, 10), ({"borrowingLimit": 3}, {}, 7), ({}, {"lendingLimit": 1}, 5)],
)
def test_borrowing_within_limits(borrower, lender, at_once):
    queues = [
        queue("a", {"cpu": {"nominalQuota": 4, **borrower}}, cohortName="c"),
        queue("b", {"cpu": {"nominalQuota": 6, **lender}}, cohortName="c"),
    ]
    assert len(run(BIG, queues, ones("a", 12)).pods(startedAt=0)) == at_once


def test_a_cohort_tree_lends_across_branches_within_each_branchs_limit():
    tree = [
        cohort("root", nominalQuota=2),
        cohort("left", "root", nominalQuota=1, borrowingLimit=4),
        cohort("right", "root"),
    ]
    queues = [queue("a", {"cpu": 1}, cohortName="left"), queue("b", {"cpu": 10}, cohortName="right")]
    assert len(run(BIG, tree, queues, ones("a", 12)).pods(startedAt=0)) == 1 + 1 + 4
    assert len(run(BIG, tree, queues, ones("b", 20)).pods(startedAt=0)) == 10 + 2 + 1 + 1


def test_a_queue_within_its_quota_goes_before_one_that_would_borrow():
    queues = [queue(name, {"cpu": 2}, cohortName="c") for name in "ab"]
    result = run(BIG, queues, job("greedy", cpu=3, queue="a"), job("modest", cpu=2, queue="b"))
    assert starts(result, "modest", "greedy") == [0, 60]


def test_queues_in_a_loop_of_cohorts_say_so_and_recover_when_it_is_mended():
    queues = [queue("a", cohortName="x"), queue("b")]
    result = run(BIG, cohort("x", "y"), cohort("y", "x"), queues, ones("a", 1), ones("b", 1), at("30s", cohort("y")))
    assert starts(result, "a0", "b0") == [30, 0]
    assert "form a loop" in result.events(GangBlocked)[0].obstacle.message


def test_the_cohort_still_counts_a_resource_that_is_edited_out_of_a_queue():
    queues = [queue("a", {"cpu": 8, k.GPU: 0}, cohortName="c"), queue("b", {"cpu": 8, k.GPU: 4}, cohortName="c")]
    edit = at("10s", cluster_queue("a", {"cpu": 8}, cohortName="c"))
    result = run(BIG, queues, edit, job("old", gpus=4, queue="a"), at("20s", job("new", gpus=4, queue="b")))
    assert starts(result, "old", "new") == [0, 60]


def test_a_restart_needs_again_the_quota_that_finished_jobs_gave_back():
    stages = (
        stage("short", cpu=2, run_for="10s"),
        stage("long", cpu=2, run_for="20s", fail_first=1, spec={"backoffLimit": 0}),
    )
    restarting = jobset("js", *stages, queue="q", failurePolicy={"maxRestarts": 1})
    result = run(BIG, queue(quota={"cpu": 4}), restarting, job("filler", cpu=2, queue="q"))
    assert result.started_at("filler") == 10
    assert [pod["startedAt"] for pod in result.pods("js", replicatedJob="short")] == [0, 70]


def test_a_node_in_two_flavors_has_one_capacity():
    queues = queue(quota={"cpu": 6}, flavors=("one", "two"))
    result = run(node(cpu=8), flavor("one"), flavor("two"), queues, ones("q", 12))
    assert len(result.pods(startedAt=0)) == 8


def test_a_gang_with_quota_but_no_room_tries_the_next_flavor_and_otherwise_holds_nothing():
    pools = [
        [flavor(name, nodeLabels={"pool": name}), node(name, cpu=cpu, labels={"pool": name})]
        for name, cpu in (("a", 2), ("b", 4))
    ]
    work = [job("vast", cpu=5, queue="q"), job("wide", cpu=4, queue="q"), job("small", cpu=2, queue="q")]
    result = run(pools, queue(quota={"cpu": 5}, flavors=("a", "b")), work)
    assert {pod["workload"]: pod["node"] for pod in result.pods(startedAt=0)} == {"Job/wide": "b", "Job/small": "a"}


@pytest.mark.parametrize(("policy", "pool"), [("MayStopSearch", "a"), ("TryNextFlavor", "b")])
def test_whether_to_borrow_or_try_the_next_flavor(policy, pool):
    pools = [[flavor(name, nodeLabels={"pool": name}), node(name, labels={"pool": name})] for name in "ab"]
    mine = queue("q", {"cpu": 2}, flavors=("a", "b"), cohortName="c", flavorFungibility={"whenCanBorrow": policy})
    lender = queue("lender", {"cpu": 2}, flavors=("a",), cohortName="c")
    assert run(pools, mine, lender, job("first", cpu=2, queue="q"), job("next", cpu=2, queue="q")).nodes("next") == [
        pool
    ]


@pytest.mark.parametrize(("strategy", "small_starts"), [("BestEffortFIFO", 0), ("StrictFIFO", 120)])
def test_a_head_without_room_holds_up_only_a_strict_queue(strategy, small_starts):
    work = [job("first", cpu=6, queue="q"), job("head", cpu=8, queue="q"), job("small", cpu=2, queue="q")]
    result = run(node(), flavor(), queue(quota={"cpu": 99}, queueingStrategy=strategy), work)
    assert starts(result, "head", "small") == [60, small_starts]


def test_a_strict_queue_moves_on_when_its_head_is_deleted():
    work = [k.deleted_at("15s", job("head", cpu=9, queue="q")), job("next", queue="q")]
    result = run(BIG, queue(queueingStrategy="StrictFIFO"), work)
    assert result.started_at("next") == 15
    assert "behind Job default/head" in result.events(GangBlocked)[1].obstacle.message


def test_hold_and_drain_stops_running_work_until_it_is_lifted():
    edits = [at("10s", cluster_queue(stopPolicy="HoldAndDrain")), at("25s", cluster_queue())]
    result = run(BIG, queue(), edits, ones("q", 1))
    assert [(pod["startedAt"], pod["phase"]) for pod in result.pods()] == [(0, "Evicted"), (25, "Succeeded")]


def test_a_queue_with_admission_checks_admits_nothing():
    checked = queue(admissionChecksStrategy={"admissionChecks": [{"name": "provision"}]})
    assert "admission checks (provision)" in run(BIG, checked, ones("q", 1)).reason("q0")


def test_a_resource_without_quota_is_refused_unless_it_is_excluded():
    objects = BIG, queue(), job("j", gpus=1, queue="q")
    assert "no quota for nvidia.com/gpu" in run(*objects).reason("j")
    lenient = Config(ResourceSettings(exclude_resource_prefixes=("nvidia.com",)))
    assert run(*objects, config=lenient).state("j") == "Completed"


def test_devices_count_against_the_quota_that_their_class_is_mapped_to():
    mapped = Config(ResourceSettings(device_class_mappings=(DeviceClassMapping("gpus", ("gpu",)),)))
    devices = [k.device_class(), k.resource_slice(devices=8), k.claim_template(count=2)]
    work = [job(f"j{number}", queue="q", claim="gpu") for number in range(4)]
    assert len(run(BIG, devices, queue(quota={"cpu": 8, "gpus": 5}), work, config=mapped).pods(startedAt=0)) == 2


def test_a_deep_backlog_costs_each_workload_few_events():
    def events_each(cpu):
        return (
            len(
                run(
                    node(cpu=cpu, allocatable={"pods": 300}), [job(f"j{n}", run_for=f"{60 + n}s") for n in range(200)]
                ).events()
            )
            / 200
        )

    assert events_each(cpu=2) < 2 * events_each(cpu=200)


def test_an_extended_resource_counts_against_the_quota_that_its_class_is_mapped_to():
    mapped = Config(ResourceSettings(device_class_mappings=(DeviceClassMapping("gpus", ("gpu",)),)))
    cluster = node(), k.device_class(extendedResourceName=k.GPU), k.resource_slice(devices=4), k.claim_template()
    work = job("claims", 2, claim="gpu", queue="q"), job("requests", gpus=1, queue="q")
    result = run(cluster, flavor(), queue("q", {"cpu": 8, "gpus": 2}), work, config=mapped)
    assert (result.started_at("claims"), result.started_at("requests")) == (0, 60)


def test_a_job_that_grows_stays_in_its_flavor():
    nodes = node("a", cpu=2, labels={"model": "a"}), node("b", labels={"model": "b"})
    flavors = [flavor(model, nodeLabels={"model": model}) for model in "ab"]
    growing = job("j", 2, queue="q", spec={"completions": 4}), at("5s", job("j", 4, queue="q"))
    assert run(nodes, flavors, queue(flavors="ab"), growing).nodes("j") == ["a"] * 4


def test_like_work_that_kueue_has_admitted_takes_the_flavors_of_its_own_queue():
    cluster = [[node(m, labels={"model": m}), flavor(m, nodeLabels={"model": m}), queue(m, flavors=(m,))] for m in "ab"]
    result = run(cluster, [k.annotated(job(m, queue=m), {ADMITTED: "true"}) for m in "ab"])
    assert (result.nodes("a"), result.nodes("b")) == (["a"], ["b"])


def test_admitted_work_does_not_wait_behind_like_work_of_a_queue_whose_nodes_are_full():
    def pool(model, cpu):
        tolerations = [{"key": model, "operator": "Exists"}]
        nodes = node(model, cpu=cpu, labels={"model": model}, taints=[{"key": model, "effect": "NoSchedule"}])
        return [
            nodes,
            flavor(model, nodeLabels={"model": model}, tolerations=tolerations),
            queue(model, flavors=(model,)),
        ]

    result = run(pool("a", 1), pool("b", 2), [k.annotated(job(m, cpu=2, queue=m), {ADMITTED: "true"}) for m in "ab"])
    assert starts(result, "a", "b") == [None, 0]
