"""Nobody is evicted unless the preemptor then fits, and the freed room is the preemptor's."""

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangEvicted
from berth.shared.events.base import workload_of
from tests.support import objects as k
from tests.support.laggy import run_laggy
from tests.support.objects import RACK, at, flavor, job, manifest, node, pod, priority_class, queue
from tests.support.run import run

CLASSES = [priority_class("mid", 5), priority_class("high", 10)]


def urgent(name="urgent", pods=1, time="10s", **template):
    return at(time, job(name, pods, priorityClassName="high", **template))


def evicted(result):
    return [workload_of(event.gang).rpartition("/")[2] for event in result.events(GangEvicted)]


def test_the_lowest_priority_and_then_the_newest_goes_and_the_event_says_for_whom():
    work = [job("old", cpu=2), at("1s", job("new", cpu=2)), at("2s", job("newest", cpu=4, priorityClassName="mid"))]
    result = run(CLASSES, node(), work, urgent(cpu=2))
    (event,) = result.events(GangEvicted)
    assert (workload_of(event.gang), workload_of(event.preemptor)) == ("Job/default/new", "Job/default/urgent")
    assert event.reason == "preempted by Job default/urgent, whose priority is 10 against 0"


def test_victims_that_turn_out_to_be_needless_are_spared():
    result = run(CLASSES, node(), job("large", cpu=6), at("1s", job("small", cpu=2)), urgent(cpu=5))
    assert evicted(result) == ["large"]


def test_gpus_that_would_be_freed_scattered_evict_nobody():
    nodes = [node(name, gpus=4) for name in "ab"]
    kept = [job(f"kept-{name}", gpus=2, priorityClassName="high", nodeSelector={k.HOST: name}) for name in "ab"]
    result = run(CLASSES, nodes, kept, job("low", 2, gpus=2), urgent(gpus=4))
    assert (evicted(result), result.started_at("urgent")) == ([], 60)


def test_an_idle_node_and_one_to_be_cleared_are_planned_together():
    nodes = [node(name, rack=name[0]) for name in ("a0", "a1", "b0")]
    work = [job(f"low-{name}", cpu=8, nodeSelector={k.HOST: name}) for name in ("a1", "b0")]
    result = run(CLASSES, nodes, work, urgent(pods=2, cpu=8, within=RACK))
    assert (evicted(result), sorted(result.nodes("urgent"))) == (["low-a1"], ["a0", "a1"])


def test_a_gang_goes_whole():
    result = run(CLASSES, node("a"), node("b"), job("low", 4, cpu=4), urgent(cpu=1))
    assert len(result.pods("low", phase="Evicted")) == 4


def test_another_schedulers_pod_is_never_a_victim():
    result = run(CLASSES, node(), pod("theirs", cpu=8, nodeName="n1", schedulerName="default-scheduler"), urgent())
    assert (evicted(result), result.state("urgent")) == ([], "Pending")


def test_a_class_that_never_preempts_only_goes_first():
    polite = priority_class("polite", 10, preemptionPolicy="Never")
    work = [job("running", cpu=8), job("waiting", cpu=8), at("10s", job("vip", cpu=8, priorityClassName="polite"))]
    result = run(polite, node(), work)
    assert (evicted(result), result.started_at("vip")) == ([], 60)


def test_a_preemptor_is_woken_when_what_it_cannot_evict_has_left():
    work = [job("peer", cpu=4, priorityClassName="high", run_for="30s"), at("20s", job("low", cpu=4))]
    result = run(CLASSES, node(), work, urgent(cpu=8))
    assert (evicted(result), result.started_at("urgent")) == (["low"], 30)


def test_devices_are_taken_from_a_lower_priority_too():
    devices = [k.device_class(), k.resource_slice(devices=2), k.claim_template()]
    result = run(
        CLASSES, node(), devices, job("a", claim="gpu"), job("b", claim="gpu"), job("plain"), urgent(claim="gpu")
    )
    assert (evicted(result), result.started_at("urgent")) == (["b"], 10)


def test_a_disruption_budget_turns_the_choice_to_another_victim():
    guarded = {"app": "guarded"}
    budget = manifest(
        "policy/v1", "PodDisruptionBudget", "b", spec={"minAvailable": 1, "selector": {"matchLabels": guarded}}
    )
    work = [job("older", cpu=4), at("1s", pod("guarded", cpu=4, labels=guarded))]
    assert evicted(run(CLASSES, node(), budget, work, urgent(cpu=4))) == ["older"]


def test_many_preemptors_share_what_one_large_victim_frees():
    result = run(
        CLASSES,
        node("a"),
        node("b"),
        job("small", cpu=8),
        at("1s", job("large", 4, cpu=2)),
        [urgent(f"u{n}", cpu=2) for n in range(4)],
    )
    assert (evicted(result), len(result.pods(startedAt=10))) == (["large"], 4)


@pytest.mark.parametrize(("policy", "victims"), [("Never", []), ("LowerPriority", []), ("Any", ["second"])])
def test_a_queue_reclaims_only_what_was_borrowed(policy, victims):
    queues = [
        queue("lender", {"cpu": 4}, cohortName="c", preemption={"reclaimWithinCohort": policy}),
        queue("borrower", {"cpu": 4}, cohortName="c"),
    ]
    work = [job("first", cpu=4, queue="borrower"), at("1s", job("second", cpu=4, queue="borrower"))]
    result = run(node(cpu=99), flavor(), queues, work, at("10s", job("owner", cpu=4, queue="lender")))
    assert evicted(result) == victims


def test_quota_that_would_be_freed_without_room_evicts_nobody():
    mine = queue(quota={"cpu": 8}, preemption={"withinClusterQueue": "LowerPriority"})
    result = run(
        CLASSES,
        node("a", cpu=4),
        node("b", cpu=4),
        flavor(),
        mine,
        job("low", 2, cpu=4, queue="q"),
        urgent(cpu=6, queue="q"),
    )
    assert evicted(result) == []


@pytest.mark.parametrize("seed", range(20))
def test_however_the_services_lag_the_freed_room_is_the_preemptors(seed):
    waiting = [job(f"waiting{number}", cpu=2) for number in range(3)]
    result = run_laggy(seed, CLASSES, node(), job("low", cpu=8, run_for="10m"), waiting, urgent(cpu=8, time="5m"))
    assert evicted(result) == ["low"]
    assert (
        min(result.pods(), key=lambda row: (row["workload"] == "Job/low", row["startedAt"]))["workload"] == "Job/urgent"
    )
    assert verify(result.batches).violations == []


@pytest.mark.parametrize("seed", range(20))
def test_a_gang_that_is_chosen_as_a_victim_just_as_it_is_placed_goes_whole(seed):
    """With services that lag, the urgent Job can be asked for before the other's placement is logged or acted on."""
    result = run_laggy(seed, CLASSES, node("a"), node("b"), job("low", 4, cpu=4), urgent(cpu=1, time="1ms"))
    assert len(result.pods("low", phase="Evicted")) in (0, 4)
    assert result.started_at("urgent") < result.started_at("low", phase="Succeeded")
    assert verify(result.batches).violations == []
