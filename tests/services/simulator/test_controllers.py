"""Deployments, ReplicaSets, StatefulSets and DaemonSets."""

import pytest

from tests.services.orchestration.by_hand import owned_by, with_metadata
from tests.support.objects import at, deleted_at, flavor, manifest, node, pod, priority_class, queue, template
from tests.support.run import run


def controller(kind, replicas=None, name="web", own_labels=None, **arguments):
    pods = template(labels={"app": name}, restartPolicy="Always", **arguments)
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pods}
    return manifest(
        "apps/v1", kind, name, labels=own_labels, spec=spec | ({} if replicas is None else {"replicas": replicas})
    )


def running(result):
    return {row["name"]: row["node"] for row in result.pods(phase="Running")}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_each_replica_is_a_pod_of_its_own(kind):
    result = run(node(cpu=2), controller(kind, 3))
    assert result.states == {"web-0": "Running", "web-1": "Running", "web-2": "Pending"}


def test_replicas_take_their_controllers_turn():
    result = run(node(cpu=2), pod("before"), controller("Deployment", 1), pod("after"))
    assert set(running(result)) == {"before", "web-0"}


def test_a_controllers_queue_label_is_its_pods():
    queued = controller("Deployment", 2, own_labels={"kueue.x-k8s.io/queue-name": "q"})
    assert set(running(run(node(), flavor(), queue(quota={"cpu": 1}), queued))) == {"web-0"}


@pytest.mark.parametrize("with_replica_set", [True, False])
@pytest.mark.parametrize(("replicas", "made"), [(3, {"web-0"}), (2, set()), (1, set())])
def test_in_a_dump_a_deployment_stands_only_for_the_replicas_that_are_missing(with_replica_set, replicas, made):
    deployment = with_metadata(controller("Deployment", replicas), uid="d")
    replica_set = owned_by(deployment, controller("ReplicaSet", replicas, "web-5d9c"))
    pods = [owned_by(replica_set, pod(f"web-5d9c-{suffix}", nodeName="n1")) for suffix in "ab"]
    result = run(node(), pods, [replica_set] * with_replica_set, deployment)
    assert set(running(result)) == set(result.states) == {"web-5d9c-a", "web-5d9c-b"} | made


def test_a_stateful_set_fills_the_gap_in_its_ordinals():
    owner = with_metadata(controller("StatefulSet", 3), uid="s")
    result = run(node(), owner, [owned_by(owner, pod(name, nodeName="n1")) for name in ("web-0", "web-2")])
    assert sorted(row["name"] for row in result.pods()) == ["web-0", "web-1", "web-2"]


def test_later_copies_scale_it_and_roll_it_and_its_deletion_takes_its_pods():
    history = (
        deleted_at("40s", controller("Deployment", 3)),
        at("10s", controller("Deployment", 1)),
        at("20s", controller("Deployment", 1, cpu=2)),
    )
    assert [(row["name"], row["startedAt"], row["finishedAt"]) for row in run(node(), history).pods()] == [
        ("web-0", 0, 20),
        ("web-1", 0, 10),
        ("web-2", 0, 10),
        ("web-0", 20, 40),
    ]


def test_a_bound_replica_on_a_lost_node_is_replaced():
    owner = with_metadata(controller("ReplicaSet", 1), uid="r")
    result = run(deleted_at("10s", node("n1")), node("n2"), owner, owned_by(owner, pod("web-a", nodeName="n1")))
    assert running(result) == {"web-0": "n2"}


def test_a_daemon_set_takes_room_on_each_matching_node_that_lacks_its_pod():
    gpu = {"labels": {"gpu": "yes"}}
    agent = with_metadata(controller("DaemonSet", name="agent", nodeSelector={"gpu": "yes"}), uid="a")
    nodes = [
        node("plain"),
        node("served", **gpu),
        node("cordoned", unschedulable=True, **gpu),
        node("tainted", taints=[{"key": "reserved", "effect": "NoSchedule"}], **gpu),
        deleted_at("10s", node("lost", **gpu)),
        at("20s", node("late", **gpu)),
    ]
    result = run(nodes, agent, owned_by(agent, pod("agent-x", nodeName="served")))
    assert running(result) == {"agent-x": "served", "agent-cordoned": "cordoned", "agent-late": "late"}
    assert result.state("agent-lost") == "Deleted"


def test_a_daemons_room_is_taken_before_anything_is_placed_and_is_never_preempted():
    urgent = pod("urgent", cpu=8, priorityClassName="high")
    result = run(urgent, priority_class("high", 9), node(), controller("DaemonSet", schedulerName="berth"))
    assert result.states == {"urgent": "Pending", "web-n1": "Running"}


def test_deleting_a_dumped_deployment_takes_its_replica_sets_and_their_pods():
    deployment = with_metadata(controller("Deployment", 1), uid="d")
    replica_set = owned_by(deployment, controller("ReplicaSet", 1, "web-5d9c"))
    bound = owned_by(replica_set, pod("web-5d9c-a", nodeName="n1"))
    assert run(node(), deleted_at("10s", deployment), replica_set, bound).states == {"web-5d9c-a": "Deleted"}
