"""Devices in the same decision as nodes and topology, through all of the services."""

from collections import Counter

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangBlocked
from tests.services.allocation.devices.rig import ask, claim, device, spec, template
from tests.support import objects as o
from tests.support.run import run


def gpu_nodes(blocks, racks, per_rack):
    for block in range(blocks):
        for rack in range(racks):
            for index in range(per_rack):
                name = f"b{block}-r{rack}-n{index}"
                yield [o.node(name, cpu=64, block=f"b{block}", rack=f"r{rack}"), o.resource_slice(name, 8)]


def holder_on(node):
    return o.pod(f"on-{node}", claim="gpu", nodeSelector={o.HOST: node})


def devices_of(rows):
    return Counter((each["pool"], each["device"]) for row in rows for each in row["devices"])


def causes(ran):
    return [event.obstacle.cause for event in ran.events(GangBlocked)]


BASICS = [o.device_class(), o.claim_template(), o.topology()]


def test_a_gang_of_512_with_a_claim_each_goes_whole_to_the_block_that_has_512_devices():
    ran = run(BASICS, gpu_nodes(2, 4, 16), holder_on("b0-r2-n5"), o.job("train", 512, claim="gpu", within=o.BLOCK))
    assert {node[:2] for node in ran.nodes("train")} == {"b1"}
    assert list(devices_of(ran.pods("train")).values()) == [1] * 512
    assert all(row["devices"][0]["pool"] == row["node"] for row in ran.pods("train"))


def test_a_gang_of_512_takes_nothing_while_each_rack_is_one_device_short():
    holders = [holder_on("b0-r0-n5"), o.deleted_at("30s", holder_on("b0-r1-n5"))]
    train = o.job("train", 512, claim="gpu", within=o.RACK)
    passing = o.at("1s", o.job("passing", 1022, claim="gpu", run_for="10s"))
    ran = run(BASICS, gpu_nodes(1, 2, 64), holders, train, passing)
    assert ran.started_at("passing") == 1
    assert {(row["startedAt"], row["node"][:5]) for row in ran.pods("train")} == {(30, "b0-r1")}
    assert len(devices_of(ran.pods("train"))) == 512


def test_no_device_is_given_twice_when_many_claims_are_decided_at_once():
    ran = run(BASICS, gpu_nodes(1, 1, 3), [o.pod(f"p{index}", claim="gpu") for index in range(30)])
    assert list(devices_of(ran.pods()).values()) == [1] * 24


def test_a_claim_for_one_device_too_many_is_refused_and_holds_up_nobody():
    cluster = [o.node(), o.resource_slice(devices=23), o.claim_template("greedy", count=24)]
    ran = run(BASICS, cluster, o.pod("greedy", claim="greedy"), o.pod("modest", claim="gpu"))
    assert ran.states == {"greedy": "Pending", "modest": "Running"}
    assert set(causes(ran)) == {"devices"}


def test_an_abandoned_gang_leaves_its_devices_to_the_next():
    stages = o.stage("fits", 6, claim="gpu"), o.stage("does-not", 3, claim="gpu")
    ran = run(BASICS, gpu_nodes(1, 1, 1), o.jobset("big", *stages), o.job("next", 8, claim="gpu"))
    assert (ran.started_at("big"), ran.started_at("next")) == (None, 0)


def test_a_selector_that_eats_memory_hurts_only_its_own_workload():
    expression = "size(v) > 0"
    for _ in range(26):
        expression = f"cel.bind(v, v + v, {expression})"
    hungry = o.claim_template("hungry", expression=f"cel.bind(v, device.driver, {expression})")
    ran = run(BASICS, gpu_nodes(1, 1, 1), hungry, o.pod("hungry", claim="hungry"), o.pod("fine", claim="gpu"))
    assert ran.state("fine") == "Running"
    assert causes(ran) == ["selector"]


def test_pods_that_name_one_claim_run_together_on_its_device():
    named = [{"name": "gpu", "resourceClaimName": "shared"}]
    ran = run(BASICS, gpu_nodes(1, 1, 2), o.resource_claim(), o.job("j", 3, claim="gpu", resourceClaims=named))
    assert list(devices_of(ran.pods("j")).values()) == [3]


def test_serial_stages_use_the_same_devices():
    stages = o.stage("first", 8, claim="gpu"), o.stage("second", 8, claim="gpu", after={"first": "Complete"})
    assert run(BASICS, gpu_nodes(1, 1, 1), o.jobset("js", *stages)).state("js") == "Completed"


def test_serial_stages_leave_the_rest_of_a_shared_gpu_to_others():
    cluster = [o.node(), o.resource_slice(devices=[device("gpu", memory=100)]), template("half", spec(ask(memory=50)))]
    stages = o.stage("first", claim="half"), o.stage("second", claim="half", after={"first": "Complete"})
    ran = run(BASICS, cluster, o.jobset("js", *stages), o.pod("beside", claim="half"))
    assert (ran.state("js"), ran.started_at("beside")) == ("Completed", 0)


@pytest.mark.parametrize("bound", [{"nodeName": "n1"}, {}])
def test_a_claim_that_arrives_reserved_for_a_pod_is_free_when_that_pod_ends(bound):
    held = claim("held", holds=["gpu-0"], reserved_for=["old"])
    held["status"]["reservedFor"][0]["uid"] = "1"
    old = o.pod(
        "old", claim="gpu", run_for="30s", resourceClaims=[{"name": "gpu", "resourceClaimName": "held"}], **bound
    )
    ran = run(BASICS, o.node(), o.resource_slice(devices=1), held, old, o.pod("new", claim="gpu"))
    assert (ran.started_at("old"), ran.started_at("new")) == (0, 30)


def test_a_refusal_names_a_node_that_has_such_devices_or_says_that_none_has():
    cluster = o.node("bare"), o.node("equipped"), o.resource_slice("equipped", 4)
    claims = o.claim_template("eight", count=8), o.claim_template("odd", expression="false")
    ran = run(BASICS, cluster, claims, o.pod("eight", claim="eight"), o.pod("odd", claim="odd"))
    assert (
        ran.reason("eight")
        == "on equipped, claim gpu: request gpu needs 8 of gpu, and the node has 4 that match, 4 free"
    )
    assert ran.reason("odd") == "no node that has room for it has a device that matches claim gpu (DeviceClass gpu)"


@pytest.mark.parametrize("order", [("gpu", "common"), ("common", "gpu")])
def test_nobody_joins_a_claim_whose_device_another_stage_uses_in_its_turn(order):
    def claiming(name):
        return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]} if name == "common" else {"claim": name}

    first = o.stage("first", run_for="20s", **claiming(order[0]))
    second = o.stage("second", run_for="20s", after={"first": "Complete"}, **claiming(order[1]))
    guest = o.at("1s", o.job("guest", run_for="60s", **claiming("common")))
    ran = run(
        BASICS,
        o.node("n1"),
        o.resource_slice("n1", 1),
        claim("common", spec(ask())),
        o.jobset("set", first, second),
        guest,
    )
    assert ran.states == {"set": "Completed", "guest": "Completed"}
    assert (
        ran.pod("guest")["startedAt"]
        >= ran.pod("set", replicatedJob=("first", "second")[order.index("gpu")])["finishedAt"]
    )


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_stage_joins_no_claim_whose_device_a_stage_beside_it_has(gpus):
    common = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "common"}]}
    stages = (
        o.stage("beside", **common),
        o.stage("first", 4, **common),
        o.stage("second", cpu=2, claim="gpu", after={"first": "Complete"}),
    )
    ran = run(
        BASICS, o.node("n1"), o.resource_slice("n1", gpus), claim("common", spec(ask())), o.jobset("set", *stages)
    )
    assert not verify(ran.batches).violations
    assert ran.state("set") == ("Completed" if gpus == 2 else "Pending")


def test_a_pod_gets_the_claim_that_was_made_for_it_though_a_like_pod_came_just_before():
    made = claim("b-c0", holds=["gpu-0"], pool="n2", owner="b")
    pods = [o.pod(name, resourceClaims=[{"name": "c0", "resourceClaimTemplateName": "gpu"}]) for name in "ab"]
    ran = run(BASICS, [[o.node(name), o.resource_slice(name)] for name in ("n1", "n2")], made, pods)
    assert devices_of(ran.pods("b")) == {("n2", "gpu-0"): 1}
