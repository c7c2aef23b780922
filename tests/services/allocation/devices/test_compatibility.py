"""Compatibility groups: all the devices that are held on a counter set have a group in common."""

from tests.services.allocation.devices.rig import Rig, ask, claim, device, partitioned, spec, where


def gpu(generation=1, **groups):
    parts = [device(name, on="gpu0", groups=each.split(), kind=name) for name, each in groups.items()]
    return partitioned(parts, generation=generation, gpu0=8)


def one(kind):
    return spec(ask(1, where("kind", kind)))


def test_groups_intersect_over_all_holders_and_widen_again_on_release():
    rig = Rig(gpu(ab="a b", bc="b c", ac="a c"))
    assert [rig.place(kind, one(kind)) for kind in ("ab", "bc", "ac")] == [["ab"], ["bc"], "compatibility"]
    rig.release("bc")
    assert rig.place("ac", one("ac")) == ["ac"]


def test_no_groups_matches_only_no_groups():
    rig = Rig(gpu(plain="", bare="", star="*"))
    assert [rig.place(kind, one(kind)) for kind in ("plain", "star", "bare")] == [["plain"], "compatibility", ["bare"]]


def test_groups_hold_across_a_pod_s_claims_and_take_part_in_backtracking():
    rig = Rig(gpu(vgpu="vgpu", small="mig", large="mig"))
    assert rig.place("p", one("vgpu"), one("small")) == "compatibility"
    assert rig.place("p", spec(ask()), spec(ask())) == ["small", "large"]


def test_a_refusal_names_the_counter_set_both_sides_and_the_holder():
    rig = Rig(gpu(slice="mig", virtual="vgpu"))
    rig.place("first", one("slice"))
    assert rig.refusal(one("virtual")).message == (
        "device virtual has compatibility groups [vgpu], but counter set gpu0 of pool gpu.example.com/n1 "
        "is held with compatibility groups [mig] by Pod default/first"
    )
    assert rig.devices.holders(rig.demand(one("virtual")), "n1") == {"Pod/default/first#1"}


def test_a_held_device_keeps_its_groups_when_its_slice_is_republished():
    rig = Rig(gpu(old="mig", new="vgpu"))
    rig.place("first", one("old"))
    rig.apply(gpu(generation=2, old="vgpu", new="vgpu"))
    assert rig.place("second", one("new")) == "compatibility"
    rig.release("first")
    assert rig.place("second", one("new")) == ["new"]


def test_a_claim_that_arrives_before_its_slices_takes_their_groups_and_keeps_them():
    holder = claim("holder", holds=["old"])
    rig = Rig(holder, gpu(old="mig", new="vgpu"))
    rig.apply(gpu(generation=2, old="vgpu", new="vgpu"))
    assert "ResourceClaim default/holder" in rig.refusal(one("new")).message
    rig.delete(holder)
    assert rig.place("p", one("new")) == ["new"]
