"""Memory follows live work: what has come and gone leaves nothing behind in any service."""

import pickle

from berth.engine.simulate import Simulation
from berth.services.gateway.catalog import Catalog
from berth.services.gateway.metrics import Metrics
from berth.services.gateway.view import LiveView
from tests.support import objects as k
from tests.support.objects import HOST, at, deleted_at, job, jobset, node, pod, stage
from tests.support.run import read

BOUNDS = (  # Of the caches, which would otherwise take thousands of waves to fill.
    "gateway.view.KEPT_DELETED_WORKLOADS",
    "orchestration.shapes.KEPT_IDLE_SHAPES",
    "allocation.devices.catalogue.RECENT_CHANGES",
    "allocation.cluster.packing.SHAPES_COUNTED",
)
CLUSTER = (
    [node(name, cpu=8, rack="a", block="x") for name in ("n1", "n2")],
    [k.topology(), k.flavor(), k.queue(quota={"cpu": 12}), k.priority_class("high", 10)],
    [k.device_class(), k.resource_slice("n1"), k.claim_template()],
)


def wave(number):
    """Work with names and shapes of its own, which completes, fails, waits, is preempted and loses its node."""

    def named(what):
        return f"{what}-{number:04}"

    cpu, here = f"{1000 + number}m", {HOST: named("spot")}
    prepare, train = stage("prepare", cpu=cpu, run_for="1s"), stage("train", 2, cpu=cpu, after={"prepare": "Complete"})
    work = [
        jobset(named("staged"), prepare, train),
        job(named("failing"), cpu=cpu, run_for="1s", fail_first=9, spec={"backoffLimit": 1}, claim="gpu", queue="q"),
        job(named("waiting"), 99, cpu=cpu, within=k.RACK),
        pod(named("stranded"), cpu=cpu, nodeSelector=here, labels={"wave": str(number)}),
        at("30s", job(named("urgent"), 2, cpu=8, run_for="1s", priorityClassName="high")),
    ]
    return [deleted_at("60s", node(named("spot"), cpu=2)), *(deleted_at("10m", each) for each in work)]


def test_state_does_not_grow_with_history(monkeypatch):
    for bound in BOUNDS:
        monkeypatch.setattr(f"berth.services.{bound}", 1)
    simulation, gateway = Simulation(), (LiveView(), Catalog(), Metrics())
    simulation.submit(read(*CLUSTER))

    def sizes_after(numbers):
        for number in numbers:
            simulation.submit(read(wave(number)))
            simulation.run()
        while simulation.batches:
            batch = simulation.batches.pop(0)
            for state in gateway:
                state.fold(batch)
        return {type(state).__name__: len(pickle.dumps(state)) for state in (*simulation.machines, *gateway)}

    before, after = sizes_after(range(40)), sizes_after(range(40, 140))

    assert gateway[-1].preemptions > 100
    growth = {name: after[name] - size for name, size in before.items()}
    assert {name: size for name, size in growth.items() if size > 300} == {}, "three bytes a wave is a leak"
