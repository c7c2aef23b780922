"""The cache holds only the labels that matter, and dropping one never changes a decision silently."""

import gc
import json
import tracemalloc

from berth.engine.simulate import Simulation
from berth.services.inventory import Inventory
from berth.shared.config import Config, ResourceSettings
from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.facts import InputAcknowledged, ObjectApplied
from berth.shared.events.inventory import LabelsFiltered, NodeCached
from tests.support.objects import HOST, RACK, annotated, at, job, node, pod, topology
from tests.support.run import Run, read, run

SPOT = "cloud.google.com/gke-spot"


def settings(**fields):
    return Config(ResourceSettings(**fields))


def kept(result):
    return set(result.events(NodeCached)[-1].labels)


def avoiding(key):
    term = {"matchExpressions": [{"key": key, "operator": "NotIn", "values": ["true"]}]}
    return pod(
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    )


def test_the_default_list_drops_what_nothing_refers_to():
    assert kept(run(node(labels={SPOT: "true", "team": "a"}))) == {HOST, "team"}


def test_a_dropped_label_comes_back_before_a_pod_that_refers_to_it_is_judged():
    result = run(node(labels={SPOT: "true"}), at("5s", avoiding(SPOT)))
    assert (result.state("p"), SPOT in kept(result)) == ("Pending", True)


def test_a_label_that_the_operator_drops_rejects_the_workload_by_name():
    result = run(node(labels={"spot": "true"}), avoiding("spot"), config=settings(exclude_node_labels=("spot",)))
    assert result.state("p") == "Rejected"
    assert "spot, which resources.excludeNodeLabels drops" in result.reason("p")


def test_a_topology_level_is_kept_with_a_warning():
    narrow = settings(include_node_label_prefixes=("team",))
    result = run(topology(levels=(RACK,)), node(rack="a", labels={"team": "a"}), job(within=RACK), config=narrow)
    assert (kept(result), result.state("j")) == ({RACK, "team"}, "Completed")
    assert RACK in result.events(LabelsFiltered)[-1].warnings[0]


def test_a_changed_filter_needs_no_reloading_of_the_nodes():
    simulation = Simulation()
    simulation.submit(read(node(labels={"spot": "no"}), avoiding("spot")), settings(exclude_node_labels=("spot",)))
    simulation.run()
    simulation.submit([], Config())
    simulation.run()
    assert (Run(simulation).state("p"), "spot" in kept(Run(simulation))) == ("Running", True)


def test_a_heartbeat_is_not_passed_on():
    assert len(run(node(), at("5s", annotated(node(), {"heartbeat": "1"}))).events(NodeCached)) == 1


def cloud_node(number):
    """80 labels and 20 annotations, of which ten each are the node's own."""
    own = {
        f"example.com/id-{key}": f"{(number + 1) * 0x9E3779B97F4A7C15 * (key + 1) % 16**12:012x}" for key in range(9)
    }
    common = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{key}": "true" for key in range(50)}
    cloud = {f"eks.amazonaws.com/setting-{key}": f"value-{number % 7}" for key in range(20)}
    notes = {f"example.com/note-{key}": f"note {key} of node {number if key < 10 else 0}" for key in range(20)}
    return annotated(node(f"node-{number:05}", labels=own | common | cloud), notes)


def weight(make):
    gc.collect()
    tracemalloc.start()
    kept_alive = make()
    gc.collect()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept_alive
    return size


def test_the_whole_state_takes_a_tenth_of_the_memory_of_the_decoded_nodes():
    text = json.dumps([cloud_node(number) for number in range(5000)])
    events = [ObjectApplied(each) for each in read(json.loads(text))]

    def inventory():
        machine = Inventory()
        machine.fold(Batch(1, 0, Service.GATEWAY, 0, events))
        machine.fold(Batch(5001, 0, Service.INVENTORY, 5000, [InputAcknowledged()]))
        return machine

    decoded, state = weight(lambda: json.loads(text)), weight(inventory)
    print(f"decoded {decoded / 1e6:.1f} MB, inventory {state / 1e6:.1f} MB")
    assert state * 10 <= decoded
