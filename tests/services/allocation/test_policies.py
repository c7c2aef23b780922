"""Each of a queue's policies, against the outcome under its default."""

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangEvicted
from berth.shared.events.base import workload_of
from tests.support.objects import KUEUE, at, flavor, job, local_queue, manifest, node, priority_class, queue
from tests.support.run import run

BIG = [node(cpu=100), flavor()]
RANKS = [manifest(KUEUE, "WorkloadPriorityClass", f"p{value}", value=value) for value in (1, 5, 9)]
MODELS = [[node(name, cpu=100, labels={"model": name}), flavor(name, nodeLabels={"model": name})] for name in "ab"]
LOWER = {"withinClusterQueue": "LowerPriority"}


def ranked(name, priority, queue_name="q", **template):
    return job(name, queue=queue_name, labels={"kueue.x-k8s.io/priority-class": f"p{priority}"}, **template)


def verified(*manifests):
    result = run(RANKS, *manifests)
    assert verify(result.batches).violations == []
    return result


def evicted(result):
    return [workload_of(event.gang).rpartition("/")[2] for event in result.events(GangEvicted)]


def test_a_workload_priority_class_outranks_the_pods_own():
    work = (
        job("pods", queue="q", priorityClassName="seven"),
        ranked("low", 1, priorityClassName="seven"),
        ranked("top", 9),
    )
    result = verified(BIG, priority_class("seven", 7), queue("q", {"cpu": 1}), work)
    assert [result.started_at(name) for name in ("top", "pods", "low")] == [0, 60, 120]


def test_raising_a_waiting_workloads_priority_lets_it_preempt():
    work = ranked("first", 1), ranked("second", 1), at("10s", ranked("second", 9))
    assert verified(BIG, queue("q", {"cpu": 1}, preemption=LOWER), work).started_at("second") == 10


@pytest.mark.parametrize(("policy", "victims"), [("LowerPriority", []), ("LowerOrNewerEqualPriority", ["newer"])])
def test_whether_an_older_workload_evicts_its_equal(policy, victims):
    work = ranked("top", 9, run_for="10s"), ranked("older", 5, cpu=2), at("1s", ranked("newer", 5))
    assert evicted(verified(BIG, queue("q", {"cpu": 2}, preemption={"withinClusterQueue": policy}), work)) == victims


@pytest.mark.parametrize(("policy", "victims"), [("Never", []), ("LowerPriority", []), ("Any", ["borrower"])])
def test_whether_a_queue_reclaims_from_a_higher_priority(policy, victims):
    queues = queue("q", {"cpu": 2}, cohortName="c", preemption={"reclaimWithinCohort": policy})
    work = ranked("borrower", 9, "other", cpu=2), at("1s", ranked("owner", 1, cpu=2))
    assert evicted(verified(BIG, queues, queue("other", {"cpu": 0}, cohortName="c"), work)) == victims


@pytest.mark.parametrize(
    ("rule", "victims"),
    [
        ({"policy": "Never"}, []),
        ({"policy": "LowerPriority"}, ["first"]),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 5}, ["first"]),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 4}, []),
    ],
)
def test_whether_one_borrower_evicts_another(rule, victims):
    preemption = {"reclaimWithinCohort": "Any", "borrowWithinCohort": rule}
    queues = [
        queue(name, {"cpu": cpu}, cohortName="c", preemption=preemption)
        for name, cpu in {"q": 0, "other": 0, "lender": 2}.items()
    ]
    work = ranked("first", 5, "other", cpu=2), at("1s", ranked("second", 9, cpu=2))
    assert evicted(verified(BIG, queues, work)) == victims


@pytest.mark.parametrize(("rule", "model"), [("TryNextFlavor", "b"), ("MayStopSearch", "a")])
def test_whether_to_preempt_or_try_the_next_flavor(rule, model):
    queues = queue("q", {"cpu": 1}, flavors="ab", preemption=LOWER, flavorFungibility={"whenCanPreempt": rule})
    result = verified(MODELS, queues, ranked("low", 1), at("1s", ranked("top", 9)))
    assert (result.nodes("top"), result.started_at("top")) == ([model], 1)


@pytest.mark.parametrize(
    ("preference", "victims"), [("BorrowingOverPreemption", []), ("PreemptionOverBorrowing", ["low"])]
)
def test_whether_to_borrow_one_flavor_or_preempt_in_another(preference, victims):
    rules = {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor", "preference": preference}
    own = queue("q", {"cpu": 1}, flavors="ab", cohortName="c", preemption=LOWER, flavorFungibility=rules)
    lender = queue("lender", {"cpu": 1}, flavors="b", cohortName="c")
    work = ranked("low", 1), at("1s", ranked("peer", 9)), at("2s", ranked("top", 9))
    assert evicted(verified(MODELS, own, lender, work))[:1] == victims


@pytest.mark.parametrize(
    ("of_pods", "of_flavor", "model"),
    [
        ([], [], "b"),
        ([{"key": "spot", "operator": "Exists"}], [], "a"),
        ([], [{"key": "spot", "operator": "Exists"}], "a"),
    ],
)
def test_a_flavors_taint_needs_a_toleration(of_pods, of_flavor, model):
    spot = flavor(
        "a", nodeLabels={"model": "a"}, nodeTaints=[{"key": "spot", "effect": "NoSchedule"}], tolerations=of_flavor
    )
    assert verified(MODELS, spot, queue(flavors="ab"), job(queue="q", tolerations=of_pods)).nodes("j") == [model]


def test_a_namespace_is_admitted_once_it_has_the_label():
    labelled = at("10s", manifest("v1", "Namespace", "default", labels={"team": "red"}))
    queues = queue(namespaceSelector={"matchLabels": {"team": "red"}})
    assert verified(BIG, queues, labelled, job(queue="q")).started_at("j") == 10


@pytest.mark.parametrize(("policy", "starts"), [("Hold", [0]), ("HoldAndDrain", [0, 30])])
def test_a_local_queues_stop_policy(policy, starts):
    stops = at("10s", local_queue(stopPolicy=policy)), at("30s", local_queue())
    result = verified(BIG, queue(), stops, job("early", queue="q"), at("20s", job("late", queue="q")))
    assert ([row["startedAt"] for row in result.pods("early")], result.started_at("late")) == (starts, 30)
