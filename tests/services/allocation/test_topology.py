"""Gangs in racks and blocks."""

import random
from collections import Counter
from itertools import combinations_with_replacement, groupby, product

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangEvicted
from tests.support.objects import BLOCK, HOST, RACK, at, deleted_at, flavor, job, jobset, node, queue, stage, topology
from tests.support.run import run

PREFIX = "kueue.x-k8s.io/podset-"


def asking(**request):
    return {PREFIX + key.replace("_", "-"): str(value) for key, value in request.items()}


def cluster(**racks):
    """`Xa=[2, 1]` is rack a of block X, with nodes of two and one GPUs."""
    nodes = [
        node(f"{path}{number}".lower(), cpu=64, gpus=gpus, block=path[0], rack=path[1])
        for path, sizes in racks.items()
        for number, gpus in enumerate(sizes)
    ]
    return [topology(), *nodes]


def racks_of(result, name, **fields):
    pods = sorted(result.pods(name, **fields), key=lambda pod: (pod["jobIndex"] or 0, pod["index"]))
    return [pod["node"][:2] for pod in pods]


def test_a_required_rack_is_the_tightest_that_fits():
    result = run(cluster(Xa=[4, 4], Xb=[2, 3], Ya=[4]), job("j", 5, gpus=1, within=RACK))
    assert set(racks_of(result, "j")) == {"xb"}


def test_racks_of_one_name_in_two_blocks_are_two_racks():
    result = run(cluster(Xa=[3], Ya=[2]), job("j", 4, gpus=1, within=RACK))
    assert result.reason("j").endswith("needs 4 nvidia.com/gpu in one rack; the best, X/a, has 3 free")


def test_a_preferred_rack_gives_way_to_the_block_with_the_fewest_racks():
    nodes = cluster(Xa=[2], Xb=[2], Xc=[2], Ya=[4], Yb=[4])
    result = run(nodes, job("j", 6, gpus=1, annotations=asking(preferred_topology=RACK)))
    assert [rack for rack, _ in groupby(racks_of(result, "j"))] == ["ya", "yb"]


def test_slices_stay_whole():
    request = asking(required_topology=BLOCK, slice_required_topology=RACK, slice_size=2)
    result = run(cluster(Xa=[3], Xb=[3], Ya=[2], Yb=[1, 1], Yc=[3]), job("j", 6, gpus=1, annotations=request))
    assert racks_of(result, "j") == ["ya", "ya", "yb", "yb", "yc", "yc"]


def test_the_pod_sets_of_a_group_share_a_domain():
    request = asking(required_topology=RACK, group_name="g")
    roles = stage("leader", gpus=1, annotations=request), stage("worker", 3, gpus=1, annotations=request)
    assert set(racks_of(run(cluster(Xa=[1], Xb=[3], Xc=[2, 2]), jobset("js", *roles)), "js")) == {"xc"}


def test_exclusive_jobs_have_a_rack_each_and_keep_other_jobsets_out():
    alone = jobset(
        "alone", stage(pods=2, replicas=2, gpus=1), annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
    )
    result = run(cluster(Xa=[8], Xb=[8]), alone, jobset("other", stage(gpus=1)))
    assert (racks_of(result, "alone"), result.started_at("other")) == (["xa", "xa", "xb", "xb"], 60)


def test_without_a_topology_object_the_label_itself_is_the_level():
    nodes = [node(name, gpus=1, rack=name[0]) for name in ("a0", "b0", "b1")]
    assert sorted(run(nodes, job("j", 2, gpus=1, within=RACK)).nodes("j")) == ["b0", "b1"]


def test_a_flavor_without_the_level_is_passed_over():
    flavors = [flavor("flat", nodeLabels={BLOCK: "X"}), flavor("racked", nodeLabels={BLOCK: "Y"}, topologyName="racks")]
    queues = queue(quota={"cpu": 9}, flavors=("flat", "racked"))
    result = run(cluster(Xa=[0], Ya=[0]), flavors, queues, job("j", 2, queue="q", within=RACK))
    assert set(racks_of(result, "j")) == {"ya"}


def test_a_lost_nodes_pods_are_replaced_inside_the_gangs_rack():
    _, lost, *rest = cluster(Xa=[2, 2, 2], Xb=[8])
    result = run(topology(), deleted_at("10s", lost), rest, job("j", 4, gpus=1, within=RACK))
    assert Counter(result.nodes("j", startedAt=10)) == {"xa2": 2}
    assert (result.state("j"), result.events(GangEvicted)) == ("Completed", [])


def test_a_gang_whose_rack_cannot_make_up_for_a_lost_node_starts_again_elsewhere():
    _, lost, *rest = cluster(Xa=[2, 2], Xb=[8])
    result = run(topology(), deleted_at("10s", lost), rest, job("j", 4, gpus=1, within=RACK))
    assert Counter(result.nodes("j", startedAt=10)) == {"xb0": 4}


@pytest.mark.parametrize("seed", range(150))
def test_several_pod_sets_are_placed_whenever_brute_force_can(seed):
    dice = random.Random(seed)
    room = {(rack, number): dice.randint(2, 7) for rack in "ab" for number in range(dice.randint(1, 2))}
    sets = [(dice.randint(1, 3), dice.randint(1, 3), dice.choice([RACK, RACK, HOST, None])) for _ in range(3)]

    def ways(count, level):
        depth = {RACK: 1, HOST: 2, None: 0}[level]
        return [way for way in combinations_with_replacement(room, count) if len({each[:depth] for each in way}) == 1]

    def fits(choice):
        used = Counter(each for way, (_, gpus, _) in zip(choice, sets, strict=True) for each in way * gpus)
        return all(used[each] <= room[each] for each in used)

    nodes = [node(f"{rack}{number}", cpu=64, gpus=gpus, rack=rack) for (rack, number), gpus in room.items()]
    stages = [stage(f"s{n}", count, gpus=gpus, within=level) for n, (count, gpus, level) in enumerate(sets)]
    result = run(topology(levels=(RACK, HOST)), nodes, jobset("js", *stages))
    assert bool(result.pods()) == any(map(fits, product(*(ways(count, level) for count, _, level in sets))))
    assert verify(result.batches).violations == []


def test_a_lost_nodes_pods_go_back_to_the_preferred_rack_though_another_is_tighter():
    _, lost, kept, *later = cluster(Xa=[2, 2, 4], Xb=[2])
    nodes = deleted_at("10s", lost), kept, [at("5s", each) for each in later]
    result = run(topology(), nodes, job("j", 4, gpus=1, annotations=asking(preferred_topology=RACK)))
    assert Counter(result.nodes("j", startedAt=10)) == {"xa2": 2}
