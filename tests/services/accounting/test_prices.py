"""A pod costs what the kubelet charges."""

import json
import random

import pytest

from berth.engine.simulate import Simulation
from berth.shared.config import Config
from berth.shared.events.allocation import GangPlaced
from berth.shared.events.base import Service
from berth.shared.events.facts import ObjectDeleted
from berth.shared.manifests import as_document
from berth.shared.quantity import amount, parse, spell
from tests.services.orchestration.by_hand import with_metadata
from tests.support.objects import GPU, at, container, job, manifest, node, pod, priority_class
from tests.support.recorded import recorded
from tests.support.run import Run, read, run

ROOMY = node(cpu=999, memory="1Ti", gpus=99, allocatable={"hugepages-2Mi": "4Gi", "ephemeral-storage": "10Gi"})


def sidecar(name, **resources):
    return container(name, restartPolicy="Always", **resources)


def limit_range(**limit):
    return manifest("v1", "LimitRange", "defaults", spec={"limits": [{"type": "Container", **limit}]})


def requests(*objects, **spec):
    return run(ROOMY, objects, pod(**spec)).pod("p")["requests"]


def variable(name, resource, **reference):
    return {"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource, **reference}}}


@pytest.mark.parametrize("seed", range(30))
def test_the_cost_is_the_most_that_runs_at_any_moment(seed):
    dice = random.Random(seed)
    starters = [(dice.randint(0, 5), dice.random() < 0.5) for _ in range(dice.randint(0, 5))]
    mains = [dice.randint(1, 3) for _ in range(dice.randint(1, 3))]
    running, moments = 0, []
    for gpus, stays in starters:
        moments.append(running + gpus)
        running += gpus * stays
    init = [(sidecar if stays else container)(f"i{n}", gpus=gpus) for n, (gpus, stays) in enumerate(starters)]
    charged = requests(initContainers=init, containers=[container(f"c{n}", gpus=gpus) for n, gpus in enumerate(mains)])
    assert charged[GPU] == str(max([*moments, running + sum(mains)]))


def test_a_limit_stands_in_for_a_request_before_a_namespaces_default_does():
    defaults = limit_range(defaultRequest={"cpu": "100m", "memory": "64Mi"})
    only_limits = container(cpu=None, limits={"cpu": 2})
    assert requests(defaults, containers=[only_limits]) == {"cpu": "2", "memory": "64Mi"}


def test_a_pod_that_a_limit_range_forbids_is_rejected_until_the_range_allows_it():
    big = pod(containers=[container(cpu=4, limits={"cpu": 4})])
    refused = run(ROOMY, limit_range(max={"cpu": 2}), big)
    assert refused.state("p") == "Rejected"
    assert "LimitRange defaults" in refused.reason("p")
    assert run(ROOMY, limit_range(max={"cpu": 2}), big, at("9s", limit_range(max={"cpu": 4}))).started_at("p") == 9


def test_a_runtime_class_adds_its_overhead_and_its_nodes():
    fields = {
        "handler": "kata",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"kata": "yes"}},
    }
    kata = manifest("node.k8s.io/v1", "RuntimeClass", "kata", **fields)
    row = run(
        node("plain"), node("able", cpu=64, labels={"kata": "yes"}), at("3s", kata), pod(runtimeClassName="kata")
    ).pod("p")
    assert (row["startedAt"], row["node"], row["requests"]) == (3, "able", {"cpu": "1250m"})


def test_of_two_limit_ranges_the_first_by_name_gives_the_default_in_any_input_order():
    ranges = [limit_range(defaultRequest={"cpu": cpu}) | {"metadata": {"name": f"r{cpu}"}} for cpu in (2, 3)]
    assert requests(ranges, cpu=None) == requests(ranges[::-1], cpu=None) == {"cpu": "2"}


@pytest.mark.parametrize(
    ("overhead", "spec", "reason"),
    [
        ("250m", {"nodeSelector": {"kata": "no"}}, "nodeSelector kata contradicts"),
        ("250m", {"overhead": {"cpu": "100m"}}, "overhead differs"),
        ("1e999", {}, "RuntimeClass kata cannot be judged"),
    ],
)
def test_a_pod_at_odds_with_its_runtime_class_is_rejected(overhead, spec, reason):
    fields = {"overhead": {"podFixed": {"cpu": overhead}}, "scheduling": {"nodeSelector": {"kata": "yes"}}}
    kata = with_metadata(manifest("node.k8s.io/v1", "RuntimeClass", "kata", **fields), uid="u")
    result = run(ROOMY, kata, limit_range(default={"cpu": 9}), pod(runtimeClassName="kata", **spec))
    assert result.state("p") == "Rejected"
    assert reason in result.reason("p")


@pytest.mark.parametrize(("asked", "enacted"), [(1, 3), (3, 1)])
def test_a_dumped_pod_that_is_being_resized_costs_the_larger_size(asked, enacted):
    resized = with_metadata(pod(containers=[container(cpu=asked, limits={"cpu": asked})], nodeName="n1"), uid="u")
    statuses = [{"name": "main", "resources": {"requests": {"cpu": str(enacted)}}}]
    objects = read(resized | {"status": {"phase": "Running", "containerStatuses": statuses}})
    as_applied = json.loads(json.dumps([*map(as_document, objects)]))
    result = run(ROOMY, as_applied)
    assert (result.state("p"), result.pod("p")["requests"]) == ("Running", {"cpu": "3"})


def test_room_stays_taken_until_the_pods_of_an_ended_workload_have_stopped():
    simulation = Simulation()
    simulation.submit(read(node(cpu=1), job("old", run_for="forever"), pod("new")), Config())
    simulation.run()
    simulation.log(Service.GATEWAY, [ObjectDeleted("Job/default/old")])
    all_but_the_edge = [each for each in simulation.machines if each.service is not Service.SIMULATOR]
    for machine in all_but_the_edge * 10:
        simulation.log(machine.service, machine.step(simulation.now))
    assert Run(simulation).state("old") == "Deleted"
    assert len(Run(simulation).events(GangPlaced)) == 1

    simulation.run()
    assert Run(simulation).state("new") == "Running"


def test_amounts_beyond_64_bits_are_recorded_and_read_back():
    giants = [pod(f"bound{number}", memory="7Ei", cpu="9e30", nodeName="n1") for number in range(3)]
    batches = run(node(), node("n2"), giants, job("huge", 3, memory="7Ei"), pod("small")).batches
    with recorded(batches) as log:
        assert [batch.events for batch in log.batches()] == [batch.events for batch in batches]


def test_a_dumped_node_that_cannot_be_judged_takes_no_new_pod():
    odd = with_metadata(node(taints=[{"key": "k", "effect": "NoWay"}]), uid="u")
    assert run(odd, pod("old", nodeName="n1"), pod("new")).states == {"old": "Running", "new": "Pending"}


def test_pod_level_requests_replace_the_containers():
    assert requests(resources={"requests": {"cpu": 3}}, containers=[container(memory="1Gi")]) == {
        "cpu": "3",
        "memory": "1Gi",
    }


def test_quantities_round_up_to_thousandths_before_they_are_summed():
    assert requests(containers=[container(name, cpu="100100u") for name in "ab"]) == {"cpu": "202m"}


def test_hugepages_are_never_overcommitted():
    def paged(name):
        return pod(name, containers=[container(limits={"hugepages-2Mi": "3Gi"})])

    assert run(ROOMY, paged("a"), paged("b")).states == {"a": "Running", "b": "Pending"}


def test_downward_values_in_variables_and_files():
    file = {
        "path": "pages",
        "resourceFieldRef": {"containerName": "main", "resource": "limits.hugepages-2Mi", "divisor": "1Mi"},
    }
    env = [
        variable("PAGES", "requests.hugepages-2Mi"),
        variable("NONE", "limits.hugepages-1Gi"),
        variable("CPU", "limits.cpu"),
    ]
    main = container(limits={"hugepages-2Mi": "1Gi"}, env=env, volumeMounts=[{"name": "info", "mountPath": "/info"}])
    row = run(ROOMY, pod(containers=[main], volumes=[{"name": "info", "downwardAPI": {"items": [file]}}])).pod("p")
    assert row["downward"] == {
        "main": {"env": {"PAGES": str(2**30), "NONE": "0", "CPU": "999"}, "files": {"info/pages": "1024"}}
    }


def test_a_pod_waits_for_its_priority_class():
    assert run(ROOMY, pod(priorityClassName="late")).reason("p").endswith("PriorityClass late does not exist")
    assert run(ROOMY, pod(priorityClassName="late"), at("4s", priority_class("late", 1))).started_at("p") == 4


@pytest.mark.parametrize(
    ("spelling", "thousandths"),
    [
        ("1", 1000),
        (0.1, 100),
        ("1e3", 10**6),
        ("1Ki", 1_024_000),
        ("+.5", 500),
        ("1500u", 2),
        ("1n", 1),
        ("2E", 2 * 10**21),
    ],
)
def test_every_spelling_of_a_quantity_is_exact(spelling, thousandths):
    assert amount("cpu", spelling) == thousandths


@pytest.mark.parametrize("spelling", ["", "1 Gi", "1gi", "1K", "1e", "1e101", "0x10", "٣", "1Mi1"])
def test_what_is_no_quantity_is_refused(spelling):
    with pytest.raises(ValueError, match=r"quantity|exponent"):
        parse(spelling)


@pytest.mark.parametrize("resource", ["cpu", "memory", GPU])
def test_an_amount_is_spelt_so_that_it_reads_back(resource):
    dice = random.Random(0)
    for value in (dice.randrange(4096) << dice.randrange(45) for _ in range(300)):
        assert amount(resource, spell(resource, value)) == value
