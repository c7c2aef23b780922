"""What becomes of pods, and of the slots of later ones, when nodes and devices are tainted."""

import pytest

from berth.engine.verify import verify
from tests.support import objects as o
from tests.support.run import run

BROKEN = {"key": "broken", "effect": "NoExecute"}
TOLERATION = {"key": "broken", "operator": "Exists", "effect": "NoExecute"}
MOVED_AT_10 = [("n1", 0, "Evicted"), ("n2", 10, "Succeeded")]
UNDISTURBED = [("n1", 0, "Succeeded")]


def history(*manifests):
    """Where each pod ran: on which device, or else on which node."""
    result = run(*manifests)
    assert verify(result.batches).violations == []
    places = [row["devices"][0]["device"] if row["devices"] else row["node"] for row in result.pods()]
    return [(place, row["startedAt"], row["phase"]) for place, row in zip(places, result.pods(), strict=True)]


def tainted_at_10(taint=BROKEN):
    return [o.node("n1"), o.at("5s", o.node("n2")), o.at("10s", o.node("n1", taints=[taint]))]


def test_a_no_execute_taint_moves_a_pod_and_that_counts_as_no_failure():
    assert history(tainted_at_10(), o.job(spec={"backoffLimit": 0})) == MOVED_AT_10


def test_a_no_schedule_taint_evicts_nobody():
    assert history(tainted_at_10(BROKEN | {"effect": "NoSchedule"}), o.job()) == UNDISTURBED


def test_only_the_pods_on_the_tainted_node_go():
    nodes = o.node("n1", cpu=1), o.node("n2", cpu=1), o.at("10s", o.node("n1", cpu=1, taints=[BROKEN]))
    rows = history(nodes, o.at("5s", o.node("n3")), o.job(pods=2))
    assert sorted(rows) == [("n1", 0, "Evicted"), ("n2", 0, "Succeeded"), ("n3", 10, "Succeeded")]


@pytest.mark.parametrize(
    "tolerant",
    [
        o.job(tolerations=[TOLERATION]),
        [o.flavor(tolerations=[TOLERATION]), o.queue(), o.job(queue="q")],
        [
            o.manifest("node.k8s.io/v1", "RuntimeClass", "r", handler="r", scheduling={"tolerations": [TOLERATION]}),
            o.job(runtimeClassName="r"),
        ],
    ],
)
def test_a_pod_stays_by_its_own_toleration_its_flavor_s_or_its_runtime_class_s(tolerant):
    assert history(tainted_at_10(), tolerant) == UNDISTURBED


def test_toleration_seconds_put_the_eviction_off_and_lifting_the_taint_cancels_it():
    patient = o.job(tolerations=[TOLERATION | {"tolerationSeconds": 20}])
    assert history(tainted_at_10(), patient)[1][1] == 30
    assert history(tainted_at_10(), o.at("25s", o.node("n1")), patient) == UNDISTURBED


def test_every_pod_bears_an_unreachable_node_for_five_minutes():
    unreachable = BROKEN | {"key": "node.kubernetes.io/unreachable"}
    assert history(tainted_at_10(unreachable), o.job(run_for="1h")) == [("n1", 0, "Evicted"), ("n2", 310, "Succeeded")]


def test_a_pod_that_arrived_bound_fails_unless_the_taint_was_there_first():
    assert run(tainted_at_10(), o.pod(nodeName="n1")).reason("p") == "node n1 has the taint broken:NoExecute"
    assert run(o.node(taints=[BROKEN]), o.pod(nodeName="n1")).state("p") == "Running"


def republished_at_10(*first):
    later = o.resource_slice(devices=[*first, {"name": "gpu-1"}])
    return [o.node(), o.device_class(), o.claim_template(), o.resource_slice(devices=2), o.at("10s", later)]


def test_a_no_execute_taint_on_a_device_moves_its_pod_to_another():
    cluster = republished_at_10({"name": "gpu-0", "taints": [BROKEN]})
    assert history(cluster, o.job(claim="gpu")) == [("gpu-0", 0, "Evicted"), ("gpu-1", 10, "Succeeded")]


def test_a_claim_can_tolerate_that():
    tolerant = o.claim_template("tolerant")
    tolerant["spec"]["spec"]["devices"]["requests"][0]["exactly"]["tolerations"] = [TOLERATION]
    cluster = republished_at_10({"name": "gpu-0", "taints": [BROKEN]})
    assert history(cluster, tolerant, o.job(claim="tolerant")) == [("gpu-0", 0, "Succeeded")]


@pytest.mark.parametrize("first", [[], [{"name": "gpu-0", "taints": [BROKEN | {"effect": "NoSchedule"}]}]])
def test_the_next_pod_does_not_start_on_a_device_that_is_gone_or_tainted(first):
    rows = history(republished_at_10(*first), o.job(claim="gpu", spec={"completions": 2}))
    assert rows == [("gpu-0", 0, "Succeeded"), ("gpu-1", 60, "Succeeded")]
