"""Where a pod may go, and what it takes there."""

import pytest

from berth.shared.clock import SECOND
from berth.shared.events.allocation import GangBlocked, GangPlaced, NodeOverbooked
from berth.shared.events.base import Service
from berth.shared.events.edge import NodeRefused
from tests.support.laggy import run_laggy
from tests.support.objects import GPU, at, container, deleted_at, job, jobset, manifest, node, pod, stage, template
from tests.support.run import Run, read, run

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def not_ready(made):
    return made | {"status": made["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}


def with_port(name, number, address=""):
    return pod(name, containers=[container(ports=[{"containerPort": 80, "hostPort": number, "hostIP": address}])])


@pytest.mark.parametrize(
    ("requirement", "chosen"),
    [
        (("size", "In", "4"), {"small"}),
        (("size", "NotIn", "4"), {"large", "bare"}),
        (("size", "Exists"), {"small", "large"}),
        (("size", "DoesNotExist"), {"bare"}),
        (("size", "Gt", "4"), {"large"}),
        (("size", "Lt", "16"), {"small"}),
    ],
)
def test_node_affinity(requirement, chosen):
    nodes = [
        node("small", cpu=1, labels={"size": "4"}),
        node("large", cpu=1, labels={"size": "16"}),
        node("bare", cpu=1),
    ]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term(*requirement)]}}}
    result = run(nodes, [pod(f"p{number}", affinity=affinity) for number in range(3)])
    assert {row["node"] for row in result.pods()} == chosen


def test_a_pod_that_may_use_no_node_is_told_what_is_wrong_with_each():
    pool = {"pool": "a"}
    result = run(
        node("other"),
        node("tainted", labels=pool, taints=[{"key": "k", "effect": "NoSchedule"}]),
        node("cordoned", labels=pool, unschedulable=True),
        not_ready(node("down", labels=pool)),
        pod(nodeSelector=pool),
    )
    for part in "lacks the label pool=a", "is not ready", "is cordoned", "has a taint that it does not tolerate (":
        assert part in result.reason("p")


def test_preferences_outweigh_packing_but_never_block():
    soft = [{"key": "spot", "effect": "PreferNoSchedule"}]
    liking = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term("disk", "In", "ssd")}]}}
    nodes = [node("tight", cpu=2), node("liked", cpu=3, labels={"disk": "ssd"}), node("spot", cpu=2, taints=soft)]
    result = run(nodes, [pod(f"p{number}", cpu=2, affinity=liking) for number in range(3)])
    assert [result.pod(f"p{number}")["node"] for number in range(3)] == ["liked", "tight", "spot"]


def test_two_roles_cannot_both_have_the_last_pod_slot():
    roles = jobset("js", stage("leader"), stage("worker"))
    assert run(node(allocatable={"pods": 1}), roles).pods() == []
    assert run(node(allocatable={"pods": 2}), roles).state("js") == "Completed"


def test_a_host_port_on_one_address_leaves_the_others_free():
    pods = [with_port("a", 80, "10.0.0.1"), with_port("b", 80, "10.0.0.2"), with_port("again", 80, "10.0.0.1")]
    result = run(node(), pods, with_port("everywhere", 80), with_port("other", 81))
    assert {row["name"] for row in result.pods()} == {"a", "b", "other"}
    assert "host port 80/TCP" in result.reason("everywhere")


def test_sums_beyond_64_bits_neither_wrap_nor_disturb_the_neighbours():
    giants = [pod(f"bound{number}", memory="7Ei", nodeName="n1", run_for="10s") for number in range(3)]
    result = run(node(), giants, job("huge", 3, memory="7Ei"), pod("vast", cpu="9e30"), pod("small", memory="1Gi"))
    assert (result.state("huge"), result.state("vast")) == ("Pending", "Pending")
    assert result.started_at("small") == 10


def test_room_that_another_schedulers_pod_frees_is_used_at_once():
    result = run(node(), pod("theirs", cpu=8, nodeName="n1", run_for="42s"), job("ours"))
    assert result.started_at("ours") == 42


def test_pods_on_a_node_that_is_not_ready_for_a_minute_keep_their_room():
    outage = [at("10s", not_ready(node())), at("70s", node())]
    result = run(node(), outage, job("first", cpu=8, run_for="100s"), job("second", cpu=8))
    assert (len(result.pods("first")), result.started_at("second")) == (1, 100)


def test_a_pod_bound_before_its_node_is_known_takes_room_there():
    result = run(pod("early", cpu=6, nodeName="n1"), at("5s", node()), at("6s", pod("late", cpu=4)))
    assert result.state("late") == "Pending"


def test_nodes_that_come_and_go_leave_nothing_behind():
    nodes = [deleted_at(f"{10 * number + 9}s", at(f"{10 * number}s", node(f"n{number}"))) for number in range(40)]
    jobs = [at(f"{10 * number}s", job(f"j{number}", cpu=8, run_for="5s")) for number in range(40)]
    result = run(nodes, jobs)
    assert [result.nodes(f"j{number}") for number in range(40)] == [[f"n{number}"] for number in range(40)]
    assert len(result.machines.allocation._ledger.cluster.nodes) < 16


def test_a_node_that_shrinks_under_its_pods_is_reported_as_overbooked():
    result = run(node(gpus=4), pod(gpus=4), at("5s", node(gpus=2)), at("6s", node(gpus=2, cpu=9)))
    assert result.events(NodeOverbooked) == [NodeOverbooked("n1")]


def test_a_node_whose_kubelet_refuses_a_pod_is_avoided_for_longer_each_time():
    simulation = run(node()).simulation
    for name in "first", "second":
        simulation.log(Service.SIMULATOR, [NodeRefused("n1", "OutOfcpu")] * 3)
        simulation.submit(read(pod(name)))
        simulation.run()
    result = Run(simulation)
    assert (result.started_at("first"), result.started_at("second")) == (30, 90)
    assert "the kubelet refused a pod" in result.events(GangBlocked)[0].obstacle.message
    assert simulation.now == 90 * SECOND


def test_a_bound_volume_pins_its_pod_and_a_missing_claim_holds_it():
    affinity = {"required": {"nodeSelectorTerms": [term("zone", "In", "b")]}}
    size = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    volume = manifest("v1", "PersistentVolume", "pv", spec={"nodeAffinity": affinity, "local": {"path": "/d"}} | size)
    claim = manifest("v1", "PersistentVolumeClaim", "data", spec={"volumeName": "pv"})
    user = pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    result = run(node("a", labels={"zone": "a"}), node("b", labels={"zone": "b"}), volume, at("9s", claim), user)
    assert (result.started_at("p"), result.nodes("p")) == (9, ["b"])
    assert result.events(GangBlocked)[0].obstacle.message == "PersistentVolumeClaim default/data does not exist"


def test_pods_that_share_a_volume_yet_to_be_made_stay_in_one_zone():
    storage = manifest(
        "storage.k8s.io/v1", "StorageClass", "late", provisioner="p", volumeBindingMode="WaitForFirstConsumer"
    )
    claim = manifest("v1", "PersistentVolumeClaim", "data", spec={"storageClassName": "late"})
    nodes = [node(name, cpu=1, labels={"topology.kubernetes.io/zone": name[0]}) for name in ("a1", "b1", "b2")]
    user = job("j", 2, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert sorted(run(nodes, storage, claim, user).nodes("j")) == ["b1", "b2"]


def test_a_huge_gang_is_one_small_event():
    result = run([node(f"n{number}", cpu=100, gpus=100) for number in range(100)], job("j", 10_000, gpus=1))
    (placed,) = result.events(GangPlaced)
    assert (placed.pod_sets[0].counts, placed.pod_sets[0].requests[GPU]) == ((100,) * 100, 1)


@pytest.mark.parametrize("seed", range(12))
def test_a_new_nodes_daemon_comes_before_the_work_that_waits_however_the_services_lag(seed):
    labels = {"app": "agent"}
    spec = {"selector": {"matchLabels": labels}, "template": template(labels=labels, restartPolicy="Always")}
    result = run_laggy(seed, manifest("apps/v1", "DaemonSet", "agent", spec=spec), pod(cpu=8), at("1h", node()))
    assert result.states == {"p": "Pending", "agent-n1": "Running"}


def test_what_is_left_waiting_ends_with_the_figures_of_the_end():
    result = run(node(gpus=8), job("holder", gpus=6), at("1s", job("many", 9, gpus=1)))
    assert result.reason("many").endswith("can take 8")


def test_a_full_pool_of_a_large_cluster_is_told_of_as_a_full_cluster_is():
    special = {"nodeSelector": {"pool": "special"}}
    pool = [node(name, cpu=cpu, labels={"pool": "special"}) for name, cpu in (("s1", 2), ("s2", 3))]
    work = [job("wide", cpu=4, **special), job("first", cpu=3, run_for="5s", **special), job("next", cpu=3, **special)]
    alone, among_many = (run(pool, [node(f"n{number}") for number in range(others)], work) for others in (0, 30))
    assert among_many.events(GangBlocked) == alone.events(GangBlocked)
    assert among_many.reason("wide") == "needs 4 cpu on one node; the best, s2, has 3 free"
    assert (among_many.started_at("next"), among_many.nodes("next")) == (5, ["s2"])
