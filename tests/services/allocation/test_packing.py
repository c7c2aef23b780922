"""Where pods go when several nodes would do."""

from tests.services.allocation.devices.rig import ask, device, spec, template
from tests.support import objects as o
from tests.support.run import run


def one_by_one(*pods):
    return [o.at(f"{second}s", pod) for second, pod in enumerate(pods, 1)]


def history(*shapes):
    """Enough pods for Berth to learn from, on a node that they fill and nobody else uses."""
    taint = {"key": "past", "effect": "NoSchedule"}
    there = {"nodeSelector": {o.HOST: "past"}, "tolerations": [{"key": "past", "operator": "Exists"}]}
    pods = [o.pod(f"past-{index}", **shapes[index % len(shapes)], **there) for index in range(16)]
    return [o.node("past", cpu=1000, gpus=100, taints=[taint]), *pods]


def test_without_a_history_a_pod_goes_to_the_best_fit():
    ran = run(o.node("roomy", cpu=16), o.node("snug", cpu=4), o.node("small", cpu=2), o.pod(cpu=3))
    assert ran.nodes("p") == ["snug"]


def test_a_pod_without_gpus_keeps_off_the_cpu_that_gpu_pods_will_need():
    nodes = o.node("tight", cpu=8, gpus=1), o.node("ample", cpu=32, gpus=1)
    late = o.at("1s", o.pod("late", cpu=6))
    assert run(nodes, late).nodes("late") == ["tight"]
    assert run(nodes, history({"cpu": 8, "gpus": 1}, {"cpu": 7, "gpus": 1}), late).nodes("late") == ["ample"]


def test_a_small_pod_spares_the_node_that_a_large_one_could_use():
    nodes = o.node("four", cpu=64, gpus=4), o.node("five", cpu=64, gpus=5)
    late = o.at("1s", o.pod("late", gpus=1))
    assert run(nodes, late).nodes("late") == ["four"]
    assert run(nodes, history({"gpus": 4}, {"gpus": 1}), late).nodes("late") == ["five"]


def test_shares_fill_the_gpus_that_are_in_use_and_leave_the_rest_whole():
    gpus = [device(f"gpu-{index}", memory=100) for index in range(2)]
    cluster = [[o.node(f"n{index}", cpu=64), o.resource_slice(f"n{index}", gpus)] for index in range(10)]
    templates = [template(f"share-{share}", spec(ask(memory=share))) for share in (25, 50)]
    pods = [o.pod(f"p{index}", claim=f"share-{share}") for index, share in enumerate([50, 25] * 8 + [25] * 16)]
    ran = run(o.device_class(), cluster, templates, one_by_one(*pods))
    assert len(ran.pods()) == 32
    assert len({(row["node"], row["devices"][0]["device"]) for row in ran.pods()}) == 10
