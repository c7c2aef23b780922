"""Pods of one gang that vie for the same devices, where the best choice for one can leave none for the next."""

import random

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangBlocked
from tests.services.allocation.devices.rig import ask, device, partitioned, spec, template, where
from tests.support import objects as o
from tests.support.run import run


def either(*kinds):
    return " || ".join(where("kind", kind) for kind in kinds)


def verified(*manifests):
    result = run(o.device_class(), *manifests)
    assert verify(result.batches).violations == []
    return result


def devices_of(result):
    return sorted(sorted(each["device"] for each in row["devices"]) for row in result.pods())


def test_like_pods_share_out_the_devices_that_their_constraint_needs():
    cluster = o.node(), o.resource_slice(devices=[device(name, side=name[0]) for name in ("a", "b", "c1", "c2")])
    result = verified(cluster, template("apart", spec(ask(2), distinct="side")), o.job("j", 2, claim="apart"))
    assert [pair[1][0] for pair in devices_of(result)] == ["c", "c"]


def test_like_pods_choose_the_partitioning_that_has_room_for_all():
    smalls = [device(f"small-{index}", on="gpu", units=1, groups=["few"]) for index in range(2)]
    larger = [device(f"larger-{index}", on="gpu", units=2, groups=["many"]) for index in range(3)]
    wide = [device(f"wide-{index}", on="gpu", units=5, groups=["few"]) for index in range(4)]
    cluster = o.node(), partitioned(smalls + larger + wide, gpu=6)
    result = verified(cluster, o.claim_template(), o.job("j", 3, claim="gpu"))
    assert devices_of(result) == [["larger-0"], ["larger-1"], ["larger-2"]]


def test_two_stages_each_leave_the_other_what_only_it_can_use():
    published = [device(name, kind=name[0]) for name in ("y1", "y2", "x", "z")]
    claims = template("xy", spec(ask(1, either(*"xy")))), template("yz", spec(ask(1, either(*"yz"))))
    stages = o.stage("a", 2, claim="xy"), o.stage("b", 2, claim="yz")
    assert len(verified(o.node(), o.resource_slice(devices=published), claims, o.jobset("js", *stages)).pods()) == 4


@pytest.mark.parametrize(("first", "count"), [(1, 1), (161, 1), (81, 4)])
def test_stages_that_need_one_device_too_many_get_a_no_by_counting(first, count):
    nodes = [[o.node(f"n{index}", cpu=64), o.resource_slice(f"n{index}", 8)] for index in range(40)]
    stages = o.stage("first", first, claim="gpu"), o.stage("second", (321 - first) // count, claim="some")
    result = verified(nodes, o.claim_template(), o.claim_template("some", count=count), o.jobset("js", *stages))
    assert {event.obstacle.cause for event in result.events(GangBlocked)} == {"devices"}


def planted(dice):
    """A gang, and nodes that have just the devices which one placement of it takes."""
    racks = {rack: [f"{rack}{number}" for number in range(dice.randint(1, 2))] for rack in "ab"}
    traits, stages = {name: [] for names in racks.values() for name in names}, []
    for name in "pqr"[: dice.randint(1, 3)]:
        pods, count, kinds = dice.randint(1, 3), dice.choice([1, 1, 2]), dice.sample("xyz", dice.randint(2, 3))
        rule, level = dice.choice([None, "distinct", "match"]), dice.choice([o.RACK, o.HOST, None])
        domain = {o.RACK: racks[dice.choice("ab")], o.HOST: [dice.choice(list(traits))], None: list(traits)}[level]
        for _ in range(pods):
            sides = [dice.randrange(3)] * count if rule == "match" else dice.sample(range(3), count)
            traits[dice.choice(domain)] += [{"kind": dice.choice(kinds), "side": side} for side in sides]
        yield template(name, spec(ask(count, either(*kinds)), **{rule: "side"} if rule else {}))
        stages.append(o.stage(name, pods, claim=name, within=level))
    for name, here in traits.items():
        published = [device(f"d{index}", **each) for index, each in enumerate(dice.sample(here, len(here)))]
        yield o.node(name, cpu=64, rack=name[0]), o.resource_slice(name, published)
    yield o.topology(levels=(o.RACK, o.HOST)), o.jobset("js", *stages)


@pytest.mark.parametrize("first_seed", [0, 100])
def test_a_gang_that_has_just_enough_devices_is_placed(first_seed):
    results = {seed: verified(planted(random.Random(seed))) for seed in range(first_seed, first_seed + 100)}
    assert {seed: result.reason("js") for seed, result in results.items() if not result.pods()} == {}


NAMED = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}


def test_stages_that_name_one_claim_go_to_the_node_that_has_room_for_both():
    nodes = [[o.node(name, cpu=cpu), o.resource_slice(name, 1)] for name, cpu in {"a": 2, "b": 2, "c": 3}.items()]
    stages = o.stage("head", cpu=1, **NAMED), o.stage("worker", cpu=2, **NAMED)
    assert verified(nodes, o.resource_claim(), o.jobset("js", *stages)).nodes("js") == ["c", "c"]


@pytest.mark.parametrize(("pods", "racks"), [(3, {"b"}), (4, set())])
def test_a_claim_on_a_rack_s_device_is_allocated_in_a_rack_that_has_room_for_all(pods, racks):
    def pool(rack):
        term = {"matchExpressions": [{"key": o.RACK, "operator": "In", "values": [rack]}]}
        return o.resource_slice(rack, 1, nodeName=None, nodeSelector={"nodeSelectorTerms": [term]})

    nodes = [o.node(name, cpu=1, rack=name[0]) for name in ("a0", "a1", "b0", "b1", "b2")]
    result = verified(nodes, pool("a"), pool("b"), o.resource_claim(), o.job("j", pods, **NAMED))
    assert {node[0] for node in result.nodes("j")} == racks
    assert racks or "they share a claim" in result.reason("j")


def test_a_gang_spreads_to_the_nodes_that_serve_its_first_subrequest():
    nodes = [
        [o.node(name), o.resource_slice(name, [device("big", big=True), device("small", big=False)])] for name in "ab"
    ]
    fallback = template("fallback", spec([ask(1, where("big", True)), ask(1)]))
    assert devices_of(verified(nodes, fallback, o.job("j", 2, claim="fallback"))) == [["big"], ["big"]]


@pytest.mark.parametrize(("nodes", "gpus", "pods", "wholes"), [(2, 2, 4, 4), (1, 2, 5, 1), (1, 2, 8, 0), (1, 8, 32, 0)])
def test_pods_pass_over_a_whole_gpu_only_so_that_their_gang_fits(nodes, gpus, pods, wholes):
    sizes = {"whole": 4} | {f"slice{index}": 1 for index in range(4)}
    parts = [
        device(f"{n}-{gpu}", on=f"g{gpu}", units=size, whole=size > 1)
        for gpu in range(gpus)
        for n, size in sizes.items()
    ]
    counters = {f"g{gpu}": 4 for gpu in range(gpus)}
    cluster = [[o.node(f"n{n}", cpu=64), partitioned(parts, node=f"n{n}", **counters)] for n in range(nodes)]
    fallback = template("fallback", spec([ask(1, where("whole", True)), ask(1, where("whole", False))]))
    taken = [
        each.partition("-")[0]
        for (each,) in devices_of(verified(cluster, fallback, o.job("j", pods, claim="fallback")))
    ]
    assert (len(taken), taken.count("whole")) == (pods, wholes)
