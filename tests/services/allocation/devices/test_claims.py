"""Claims that are shared, that arrive allocated, or that come back from the cluster."""

import pickle

from berth.shared.events.facts import SelectorRefused
from berth.shared.events.orchestration import PodSet
from berth.shared.kube.pods import PodClaim
from tests.services.allocation.devices.rig import Rig, ask, claim, device, names, partitioned, spec, where
from tests.support.objects import resource_slice

ONE = spec(ask())
QUARTER = spec(ask(memory=25))


def shareable():
    return resource_slice(devices=[device("gpu", memory=100)])


def test_pods_that_name_one_claim_share_its_devices_until_the_last_has_gone():
    rig = Rig(resource_slice(), resource_slice("n2"), claim("common"))
    demand = rig.demand("common")
    assert demand.shared
    assert rig.devices.offer(demand, "n1", 50).copies == 50
    for pod in "ab":
        rig.hold(pod, rig.devices.choose(demand, "n1"))
    assert names(rig.held["a"]) == names(rig.held["b"]) == ["gpu-0"]
    assert rig.copies("common", node="n2") == 0
    rig.release("a")
    assert rig.copies(ONE) == 1
    rig.release("b")
    assert (rig.copies(ONE), rig.copies("common", node="n2")) == (2, 100)


def test_the_share_of_a_claim_counts_once_however_many_pods_name_it():
    rig = Rig(shareable(), claim("common", QUARTER))
    for pod in "abc":
        rig.place(pod, "common", "common")
    assert rig.copies(QUARTER) == 3


def test_a_claim_takes_256_pods():
    rig = Rig(resource_slice(), claim("common"))
    assert [rig.place(str(index), "common") for index in range(257)] == [["gpu-0"]] * 256 + ["devices"]


def test_claims_that_ask_alike_have_one_key_but_keep_their_names():
    rig = Rig(resource_slice(), claim("a"), claim("b"), claim("two", spec(ask(2))))
    assert rig.demand("a").key == rig.demand("b").key != rig.demand("two").key
    assert rig.choose("b")[0].shared == "b"


def test_quota_counts_the_most_that_a_claim_can_take():
    rig = Rig()
    assert rig.demand(spec(ask(2), [ask(1), ask(4)], ask(adminAccess=True)), ONE).by_class == {"gpu": 7}
    assert rig.demand(spec(ask("All"))).by_class == {"gpu": 32}


def test_what_is_missing_is_named():
    rig = Rig()
    assert rig.demand("absent").message == "ResourceClaim absent does not exist in namespace default"
    assert rig.demand(spec([ask(), ask(deviceClassName="tpu")])).message == "DeviceClass tpu does not exist"


def test_a_refused_selector_is_never_run():
    rig = Rig(resource_slice())
    assert rig.copies(spec(ask(1, "true"))) == 2
    rig.devices.apply(SelectorRefused("true", "it took too long"))
    assert rig.place("p", spec(ask(1, "true"))) == "selector"


def test_a_claim_that_arrives_allocated_holds_until_it_is_deallocated():
    rig = Rig(resource_slice(), claim("old", holds=["gpu-1"]))
    assert rig.place("p", "old") == ["gpu-1"]
    rig.release("p")
    assert rig.copies(ONE) == 1
    rig.apply(claim("old"))
    assert rig.copies(ONE) == 2


def test_a_trial_of_its_bound_pod_leaves_a_claim_as_it_was():
    rig = Rig(shareable(), claim("old", holds=["gpu"], memory=50, reserved_for=["p"]))
    rig.hold("p", rig.devices.of_bound_pod("default", (PodClaim("gpu", "old"),)))
    assert rig.copies(QUARTER) == 2
    rig.release("p")
    assert rig.copies(QUARTER) == 2


def test_an_allocation_that_comes_back_from_the_cluster_counts_once_and_a_stranger_s_counts_too():
    rig = Rig(shareable(), claim("named", QUARTER))
    rig.place("a", QUARTER)
    rig.place("b", "named")
    rig.apply(claim("a-x", holds=["gpu"], memory=25, owner="a"), claim("named", QUARTER, holds=["gpu"], memory=25))
    assert rig.copies(QUARTER) == 2
    rig.apply(claim("stranger-x", holds=["gpu"], memory=25, owner="stranger"))
    assert rig.copies(QUARTER) == 1
    rig.release("a")
    rig.release("b")
    assert rig.copies(QUARTER) == 3


def test_a_waiting_pod_keeps_the_devices_of_the_claim_that_was_made_for_it():
    rig = Rig(resource_slice(), claim("p-x", holds=["gpu-1"], owner="p"))
    assert rig.place("p", ONE, pods=("p",)) == ["gpu-1"]
    assert rig.place("other", ONE, pods=("other",)) == ["gpu-0"]


def test_stages_that_take_turns_share_a_device_s_capacity():
    rig = Rig(shareable())
    chosen, first = rig.choose(QUARTER), PodSet("first", "shape", 2)
    for pod_set in first, first, PodSet("second", "shape", 1, after=("first",)):
        rig.devices.hold("JobSet/default/js#1", chosen, pod_set)
    assert rig.copies(QUARTER) == 2


def test_nobody_joins_a_partition_whose_counters_a_later_stage_will_need():
    rig = Rig(partitioned([device(name, on="gpu0", memory=100, kind=name) for name in "ab"], gpu0=1))
    stages = [rig.choose(spec(ask(1, where("kind", name), memory=25))) for name in "ab"]
    rig.devices.hold("JobSet/default/js#1", stages[0])
    assert rig.copies(QUARTER) == 3
    rig.devices.hold("JobSet/default/js#1", stages[1])
    assert rig.copies(QUARTER) == 0


def test_facts_may_overbook_a_device_which_is_free_once_all_have_let_go():
    rig = Rig(resource_slice(devices=1))
    chosen = rig.choose(ONE)
    rig.hold("a", chosen)
    rig.hold("b", chosen)
    rig.release("a")
    assert rig.copies(ONE) == 0
    rig.release("b")
    assert rig.copies(ONE) == 1


def test_an_abandoned_trial_leaves_nothing_behind():
    rig = Rig(shareable(), claim("common", QUARTER))
    rig.place("stays", QUARTER)
    before, snapshot = rig.choose("common", QUARTER), pickle.dumps(rig.devices)
    for pod in "ab":
        rig.place(pod, "common", QUARTER)
    for pod in "ab":
        rig.release(pod)
    assert rig.choose("common", QUARTER) == before
    assert len(pickle.dumps(rig.devices)) == len(snapshot)
