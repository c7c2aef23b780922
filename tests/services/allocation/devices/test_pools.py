"""Which devices a node can reach."""

import pytest

from berth.shared.events.inventory import NodeRemoved
from tests.services.allocation.devices.rig import Rig, ask, device, names, partitioned, spec
from tests.support.objects import device_class, resource_slice

ONE = spec(ask())
GPU = "example.com/gpu"


def part_of_pool(name, generation, count, devices):
    pool = {"name": "n1", "generation": generation, "resourceSliceCount": count}
    return resource_slice(name=name, devices=[device(each) for each in devices], pool=pool)


def in_rack(rack):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]}]}


def test_an_incomplete_pool_gives_nothing_and_its_older_generation_is_no_fallback():
    rig = Rig(part_of_pool("old", 1, 1, ["old"]), part_of_pool("a", 2, 2, ["a"]))
    assert "has 1 of its 2 slices" in rig.refusal(ONE).message
    rig.apply(part_of_pool("b", 2, 2, ["b"]))
    assert rig.place("p", spec(ask("All"))) == ["a", "b"]


def test_all_waits_while_another_pool_of_the_driver_is_incomplete():
    pool = {"name": "more", "generation": 1, "resourceSliceCount": 2}
    rig = Rig(resource_slice(), resource_slice(name="half", devices=[], pool=pool))
    assert (rig.copies(spec(ask("All"))), rig.copies(ONE)) == (0, 2)


@pytest.mark.parametrize(
    ("slices", "flaw"),
    [
        ([part_of_pool("a", 1, 2, ["same"]), part_of_pool("b", 1, 2, ["same"])], "lists a device twice"),
        (partitioned([device("part", on="absent")], gpu0=1), "lacks counters of absent"),
    ],
)
def test_an_invalid_pool_gives_nothing(slices, flaw):
    assert flaw in Rig(slices).refusal(ONE).message


def test_a_pool_for_a_rack_follows_the_nodes_labels_and_is_given_once():
    rig = Rig(resource_slice("rack", 1, nodeName="", nodeSelector=in_rack("r1")))
    rig.node("n2", rack="r1")
    assert (rig.copies(ONE), rig.copies(ONE, node="n2")) == (0, 1)
    rig.node("n1", rack="r1")
    rig.node("n3", rack="r2")
    rig.devices.changes()
    assert rig.place("p", ONE) == ["gpu-0"]
    assert rig.held["p"][0].nodes.matches("n2", {"rack": "r1"})
    assert rig.devices.changes() == {"n1", "n2"}
    assert rig.copies(ONE, node="n2") == 0
    rig.devices.apply(NodeRemoved("n2"))
    rig.devices.changes()
    rig.release("p")
    assert rig.devices.changes() == {"n1"}


def test_each_device_can_choose_its_nodes():
    reaches = {"local": {"nodeName": "n1"}, "racked": {"nodeSelector": in_rack("r1")}, "anywhere": {"allNodes": True}}
    devices = [device(name, fields=reach) for name, reach in reaches.items()]
    rig = Rig(resource_slice("fabric", devices, nodeName="", perDeviceNodeSelection=True))
    rig.node("n2", rack="r1")
    everything = spec(ask("All"))
    assert names(rig.choose(everything)) == ["local", "anywhere"]
    assert names(rig.choose(everything, node="n2")) == ["racked", "anywhere"]
    assert rig.choose(everything, node="n3")[0].nodes is None


def test_a_device_with_binding_conditions_is_never_granted():
    assert Rig(resource_slice(devices=[device("far", fields={"bindingConditions": ["Attached"]})])).copies(ONE) == 0


def test_changes_are_the_nodes_whose_slices_or_holdings_changed():
    rig = Rig(resource_slice("n1"), resource_slice("n2"))
    assert rig.devices.changes() is None
    assert rig.devices.changes() == set()
    rig.place("p", ONE)
    assert rig.devices.changes() == {"n1"}
    rig.delete(resource_slice("n2"))
    rig.apply(resource_slice("n3"))
    assert rig.devices.changes() == {"n2", "n3"}


def test_devices_stand_in_for_an_extended_resource_only_where_the_node_has_none():
    rig = Rig(device_class(extendedResourceName=GPU), resource_slice("n1", 4), resource_slice("n2", 4))
    rig.node("n2", {GPU: 8})
    demand = rig.demand(requests={"cpu": 1000, GPU: 2})
    assert demand.extended == {GPU}
    assert [rig.devices.offer(demand, node, 9).copies for node in ("n1", "n2")] == [2, 9]
    assert [(each.claim, len(each.devices)) for each in rig.devices.choose(demand, "n1")] == [(GPU, 2)]
    assert rig.devices.choose(demand, "n2") == ()
    assert rig.demand(requests={"cpu": 1000, "example.com/other": 1}) is None
    assert rig.place("p", requests={"deviceclass.resource.kubernetes.io/gpu": 1}) == ["gpu-0"]
