"""What becomes of pods when their nodes change."""

import pytest

from tests.services.orchestration.by_hand import with_metadata
from tests.support.objects import RACK, at, deleted_at, job, jobset, node, pod, stage
from tests.support.run import run


def not_ready(manifest):
    return manifest | {"status": manifest["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}


def small(name, rack="r1", **spec):
    return node(name, cpu=1, rack=rack, **spec)


def history(result, **fields):
    return [(row["node"], row["startedAt"], row["phase"]) for row in result.pods(**fields)]


def test_a_lost_nodes_pod_is_replaced_inside_the_gangs_rack_and_does_not_count_as_failed():
    nodes = deleted_at("10s", small("n1")), small("n2"), at("5s", small("n3")), at("5s", small("elsewhere", "r2"))
    result = run(nodes, job(pods=2, within=RACK, spec={"backoffLimit": 0}))
    assert sorted(history(result)) == [("n1", 0, "Evicted"), ("n2", 0, "Succeeded"), ("n3", 10, "Succeeded")]
    assert result.state("j") == "Completed"


def test_without_room_in_its_rack_the_whole_gang_is_queued_again():
    nodes = deleted_at("10s", small("n1")), small("n2"), at("5s", small("n3", "r2")), at("30s", small("n4", "r2"))
    result = run(nodes, job(pods=2, within=RACK))
    assert sorted(history(result)) == [
        ("n1", 0, "Evicted"),
        ("n2", 0, "Evicted"),
        ("n3", 30, "Succeeded"),
        ("n4", 30, "Succeeded"),
    ]


def test_a_pod_failure_policy_can_fail_a_job_for_a_lost_node():
    rule = {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}
    result = run(
        deleted_at("10s", small("n1")), at("5s", small("n2")), job(spec={"podFailurePolicy": {"rules": [rule]}})
    )
    assert "DisruptionTarget" in result.reason("j")


def test_a_bare_pod_moves_but_a_bound_one_goes_with_its_node():
    result = run(deleted_at("10s", node("n1")), at("5s", node("n2")), pod("ours"), pod("bound", nodeName="n1"))
    assert history(result, workload="ours") == [("n1", 0, "Evicted"), ("n2", 10, "Running")]
    assert (result.state("bound"), result.reason("bound")) == ("Failed", "node n1 was lost")


def test_a_node_with_a_new_uid_is_a_new_node():
    result = run(with_metadata(node(), uid="old"), at("10s", with_metadata(node(), uid="new")), job())
    assert history(result) == [("n1", 0, "Evicted"), ("n1", 10, "Succeeded")]


def test_a_node_that_is_not_ready_for_a_minute_keeps_its_pods_and_their_booking():
    nodes = small("n1"), at("10s", not_ready(small("n1"))), at("70s", small("n1"))
    result = run(nodes, job(run_for="100s"), at("20s", job("next")))
    assert history(result) == [("n1", 0, "Succeeded"), ("n1", 100, "Succeeded")]


@pytest.mark.parametrize(
    ("changes", "later_node"),
    [
        ([at("10s", not_ready(small("n1")))], "n2"),
        ([at("10s", small("n1", unschedulable=True))], "n2"),
        ([at("10s", small("n1", taints=[{"key": "repair", "effect": "NoSchedule"}]))], "n2"),
        ([at("10s", not_ready(small("n1"))), at("20s", small("n1"))], "n1"),
    ],
)
def test_a_later_stage_does_not_start_on_a_node_that_has_stopped_taking_pods(changes, later_node):
    result = run(
        small("n1"), at("5s", small("n2")), changes, jobset("js", stage("a"), stage("b", after={"a": "Complete"}))
    )
    assert history(result) == [("n1", 0, "Succeeded"), (later_node, 60, "Succeeded")]
