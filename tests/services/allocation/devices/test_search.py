"""What claims get, and how hard claims are answered."""

import pytest

from berth.shared.kube.dra import OpaqueConfig
from tests.services.allocation.devices.rig import Rig, ask, device, names, partitioned, spec, where
from tests.support.objects import DRIVER, device_class, resource_slice


def numbered(count):
    return resource_slice(devices=[device(f"gpu-{n}", index=n, side=n % 2, eighth=n % 8) for n in range(count)])


def below(index):
    return f"device.attributes['{DRIVER}'].index < {index}"


@pytest.mark.parametrize(
    ("devices", "wanted"),
    [
        (23, spec(ask(24))),
        (23, spec(*[ask()] * 24)),
        (48, spec(ask(13), ask(13), match="side")),
        (48, spec(*[ask()] * 9, distinct="eighth")),
        (40, spec(*[[ask(1, below(10)), ask(1, below(20))]] * 21)),
        (40, spec(ask(8), *(ask(1, below(20 - index % 3)) for index in range(21)))),
    ],
)
def test_one_device_more_than_there_is_gets_a_no_by_counting(devices, wanted):
    assert Rig(numbered(devices)).place("p", wanted) == "devices"


def test_one_partition_more_than_unlike_counters_cover_gets_a_no_by_counting():
    parts = [device(f"part-{gpu}-{n}", on=f"gpu{gpu}", units=10 + n) for gpu in range(8) for n in range(8)]
    rig = Rig(partitioned(parts, **{f"gpu{gpu}": 33 + gpu for gpu in range(8)}))
    assert rig.place("p", spec(ask(25))) == "devices"
    assert len(rig.place("p", spec(ask(24)))) == 24


def test_an_earlier_request_keeps_off_what_a_later_one_needs():
    chosen = Rig(numbered(28)).place("p", spec(ask(14), ask(14, below(14))))
    assert chosen == [f"gpu-{n}" for n in (*range(14, 28), *range(14))]


def test_a_search_that_reaches_its_bound_says_so_and_the_next_claim_is_served():
    """Even shares cannot fill odd memories, which no count can see."""
    rig = Rig(resource_slice(devices=[device(f"gpu-{n}", memory=201 + 2 * n) for n in range(8)]))
    shares = [20 + 2 * n for n in range(31)]
    shares.append(sum(201 + 2 * n for n in range(8)) - 2 - sum(shares))
    refusal = rig.refusal(spec(*(ask(memory=share) for share in shares)))
    assert refusal.cause == "search"
    assert "may yet fit" in refusal.message
    assert rig.place("next", spec(ask())) == ["gpu-0"]


def test_a_plain_claim_is_served_from_a_pool_of_any_size():
    assert len(Rig(numbered(3000)).place("p", spec(ask(32)))) == 32


def test_a_claim_holds_at_most_32_devices_but_a_pod_can_have_more():
    rig = Rig(numbered(40))
    assert "no more than 32" in rig.refusal(spec(ask("All"))).message
    assert len(rig.place("p", spec(ask(20)), spec(ask(20)))) == 40


def test_all_needs_every_match_to_be_free():
    rig = Rig(numbered(4))
    rig.place("first", spec(ask(1, where("index", 3))))
    assert rig.place("p", spec(ask("All"))) == "devices"
    assert rig.place("p", spec(ask("All", where("side", 0)))) == ["gpu-0", "gpu-2"]


def test_a_node_that_serves_the_first_subrequest_costs_less():
    rig = Rig(numbered(8), resource_slice("n2", 1))
    demand = rig.demand(spec([ask(2), ask(1)]))
    assert rig.devices.offer(demand, "n1", 1).cost < rig.devices.offer(demand, "n2", 1).cost
    assert [each.request for each in rig.devices.choose(demand, "n2")[0].devices] == ["r0/s1"]


def test_a_selector_that_fails_is_not_a_no_and_hurts_no_other_claim():
    rig = Rig(numbered(2))
    assert rig.place("p", spec([ask(1, where("typo", 1)), ask()])) == "selector"
    assert rig.place("p", spec([ask(), ask(1, where("typo", 1))])) == ["gpu-0"]


def test_a_tainted_device_needs_a_toleration():
    rig = Rig(resource_slice(devices=[device("hot", fields={"taints": [{"key": "heat", "effect": "NoSchedule"}]})]))
    assert rig.place("p", spec(ask())) == "devices"
    assert rig.place("p", spec(ask(tolerations=[{"key": "heat", "operator": "Exists"}]))) == ["hot"]


def test_admin_access_ignores_holders_and_takes_nothing():
    rig = Rig(numbered(2))
    rig.place("first", spec(ask()))
    assert rig.place("monitor", spec(ask("All", adminAccess=True))) == ["gpu-0", "gpu-1"]
    assert rig.place("greedy", spec(ask(2, adminAccess=True), ask(adminAccess=True))) == "devices"
    assert rig.place("second", spec(ask())) == ["gpu-1"]


def test_configuration_is_passed_on_for_the_requests_that_are_served():
    def config(text, *requests):
        return {"opaque": {"driver": DRIVER, "parameters": {"mode": text}}, "requests": requests}

    rig = Rig(numbered(1), device_class(config=[config("class")]))
    (grant,) = rig.choose(spec([ask(2), ask()], config=[config("two", "r0/s0"), config("any", "r0")]))
    assert [(each.source, each.opaque, each.requests) for each in grant.config] == [
        ("FromClass", OpaqueConfig(DRIVER, {"mode": "class"}), ("r0/s1",)),
        ("FromClaim", OpaqueConfig(DRIVER, {"mode": "any"}), ("r0",)),
    ]


@pytest.mark.parametrize(
    ("policy", "asked", "copies"),
    [
        (None, 30, 3),
        (None, None, 1),
        ({"default": "20", "validValues": ["20", "50"]}, None, 5),
        ({"default": "20", "validValues": ["20", "50"]}, 21, 2),
        ({"default": "20", "validValues": ["20", "50"]}, 51, 0),
        ({"default": "10", "validRange": {"min": "10", "step": "15", "max": "40"}}, 11, 4),
        ({"default": "10", "validRange": {"min": "10", "step": "15", "max": "40"}}, 41, 0),
    ],
)
def test_a_share_is_rounded_up_by_the_device_s_policy(policy, asked, copies):
    rig = Rig(resource_slice(devices=[device("gpu", memory=100, policy=policy)]))
    assert rig.copies(spec(ask(memory=asked))) == copies


def test_a_share_goes_to_the_fullest_gpu_that_has_room():
    rig = Rig(resource_slice(devices=[device(f"gpu-{n}", memory=100) for n in range(3)]))
    chosen = [rig.place(str(index), spec(ask(memory=share))) for index, share in enumerate((50, 70, 30, 40))]
    assert chosen == [["gpu-0"], ["gpu-1"], ["gpu-1"], ["gpu-0"]]


def test_partitions_fill_one_gpu_before_they_lock_another():
    parts = [device(f"{gpu}-{n}", on=gpu, groups=["mig"], index=n) for gpu in "ab" for n in range(2)]
    rig = Rig(partitioned(parts, a=2, b=2), partitioned(parts, node="n2", a=2, b=2))
    rig.hold("first", rig.choose(spec(ask(2, where("index", 0)))))
    rig.hold("second", rig.choose(spec(ask(1, where("index", 1)))))
    rig.release("first")
    demand = rig.demand(spec(ask()))
    assert names(rig.devices.choose(demand, "n1")) == ["a-0"]
    assert rig.devices.offer(demand, "n1", 1).cost < rig.devices.offer(demand, "n2", 1).cost
