"""Bare Pods and pod groups, through all the services."""

from berth.services.orchestration.pods import Pods
from berth.shared.events.orchestration import GangRequested
from berth.shared.kube.well_known import POD_GROUP_LABEL, POD_GROUP_SIZE
from tests.support.objects import (
    RACK,
    at,
    deleted_at,
    device_class,
    flavor,
    job,
    node,
    pod,
    priority_class,
    queue,
    resource_claim,
    resource_slice,
)
from tests.support.run import run

GATED = {"schedulingGates": [{"name": "example.com/approval"}]}


def member(name, total=3, labels=None, **arguments):
    labels = {"kueue.x-k8s.io/pod-group-name": "g"} | (labels or {})
    return pod(name, labels=labels, annotations={"kueue.x-k8s.io/pod-group-total-count": str(total)}, **arguments)


def test_a_bare_pod_runs_for_ever_unless_it_is_scripted():
    result = run(node(), pod("server"), pod("task", run_for="5s"), pod("broken", run_for="5s", fail_first=1))
    assert result.states == {"server": "Running", "task": "Completed", "broken": "Failed"}


def test_a_scheduling_gate_holds_a_pod_until_it_is_removed():
    assert "example.com/approval" in run(node(), pod(**GATED)).reason("p")
    assert "example.com/approval" in run(node(), job(**GATED)).reason("j")
    assert run(node(), pod(**GATED), at("20s", pod())).started_at("p") == 20


def test_kueues_own_gate_stands_for_admission():
    gated = pod(queue="q", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    assert run(node(), flavor(), queue(), gated).state("p") == "Running"


def test_a_bound_pod_takes_its_room_first_even_where_it_overbooks():
    result = run(node(cpu=2), pod("waiting"), pod("bound", cpu=4, nodeName="n1", run_for="30s"))
    assert (result.started_at("bound"), result.started_at("waiting")) == (0, 30)


def test_a_templates_node_name_is_where_its_pods_wait_for_room():
    result = run(node("n1"), node("n2", cpu=1), job("a", nodeName="n2"), job("b", nodeName="n2"))
    assert [(row["node"], row["startedAt"]) for row in result.pods()] == [("n2", 0), ("n2", 60)]


def test_a_preempted_pod_waits_and_runs_again():
    urgent = at("10s", pod("urgent", priorityClassName="high", run_for="20s"))
    cluster = node(cpu=1), priority_class("high", 100), pod("victim", nodeName="n1", schedulerName="berth"), urgent
    assert run(*cluster, until="15s").state("victim") == "Pending"
    assert [(row["startedAt"], row["phase"]) for row in run(*cluster).pods("victim")] == [
        (0, "Evicted"),
        (30, "Running"),
    ]


def test_another_schedulers_pod_is_never_a_victim():
    urgent = at("10s", pod("urgent", priorityClassName="high"))
    result = run(node(cpu=1), priority_class("high", 100), pod("theirs", nodeName="n1"), urgent)
    assert result.states == {"theirs": "Running", "urgent": "Pending"}


def test_a_group_waits_for_its_last_pod():
    group = member("head", cpu=2), member("w0"), at("30s", member("w1"))
    assert "until all of its 3 pods" in run(node(), group, until="10s").reason("head")
    assert [row["startedAt"] for row in run(node(), group).pods()] == [30, 30, 30]


def test_a_group_starts_whole_or_not_at_all():
    result = run(node(cpu=2), member("a"), member("b"), member("c"))
    assert (set(result.states.values()), result.pods()) == ({"Pending"}, [])


def test_a_group_is_preempted_whole_and_its_finished_pods_do_not_rerun():
    group = member("a", run_for="5s"), member("b", run_for="50s"), member("c", run_for="50s")
    urgent = at("10s", pod("urgent", cpu=2, priorityClassName="high", run_for="20s"))
    result = run(node(cpu=3), priority_class("high", 100), group, urgent)
    assert {name: [row["startedAt"] for row in result.pods(name)] for name in "abc"} == {
        "a": [0],
        "b": [0, 30],
        "c": [0, 30],
    }


def test_a_failed_members_replacement_joins_its_group():
    group = member("a", 2), member("b", 2, run_for="5s", fail_first=1), at("20s", member("b2", 2))
    result = run(node(), group)
    first, second = result.events(GangRequested)
    assert result.states == {"a": "Running", "b": "Failed", "b2": "Running"}
    assert second.joins == first.gang


def test_a_deleted_member_gives_back_its_own_room_only():
    result = run(node(cpu=2), member("a", 2), deleted_at("10s", member("b", 2)), pod("other"))
    assert result.states == {"a": "Running", "b": "Deleted", "other": "Running"}
    assert result.started_at("other") == 10


def test_a_pod_too_many_waits_and_says_why():
    result = run(node(), member("a", 2), member("b", 2), member("c", 2))
    assert result.states == {"a": "Running", "b": "Running", "c": "Pending"}
    assert "all of its 2 pods" in result.reason("c")


def test_a_group_whose_pods_disagree_on_its_size_is_held():
    assert "pod-group-total-count" in run(node(), member("a", 2), member("b", 3)).reason("a")


def test_a_groups_ranks_follow_its_index_label():
    group = [member(name, labels={"kueue.x-k8s.io/pod-group-pod-index": index}) for name, index in ("c2", "a0", "b1")]
    (request,) = run(node(), group).events(GangRequested)
    assert request.pod_sets[0].pods == ("a", "b", "c")


def test_members_with_claims_of_their_own_still_share_a_rack():
    def claiming(name):
        return member(name, 2, within=RACK, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])

    nodes = node("n1", cpu=1, rack="r1"), node("n2", cpu=1, rack="r2"), node("n3", cpu=1, rack="r2")
    devices = (
        device_class(),
        [resource_slice(name) for name in ("n1", "n2", "n3")],
        resource_claim("a"),
        resource_claim("b"),
    )
    assert {row["node"] for row in run(nodes, devices, claiming("a"), claiming("b")).pods()} == {"n2", "n3"}


def test_a_group_that_comes_and_goes_pod_by_pod_has_each_status_worked_out_a_few_times(monkeypatch):
    statuses, status_of = [], Pods._status
    monkeypatch.setattr(Pods, "_status", lambda *arguments: statuses.append(None) or status_of(*arguments))
    group = {"labels": {POD_GROUP_LABEL: "g"}, "annotations": {POD_GROUP_SIZE: "100"}}
    result = run(node(cpu=100), [at(f"{n}s", pod(f"p{n}", run_for=f"{n + 1}s", **group)) for n in range(100)])
    assert set(result.states.values()) == {"Completed"}
    assert len(statuses) < 100 * 15
