"""Seeded runs of all the services in which batches overtake each other, as they do on the wall clock."""

import gc
import pickle
from random import Random

import pytest

from berth.engine.simulate import Machines, Simulation
from berth.engine.verify import verify
from berth.shared.config import Config
from berth.shared.events import Batch
from berth.shared.events.allocation import GangPlaced
from berth.shared.events.edge import GangVacated, PodsEnded, PodsStarted
from berth.shared.events.orchestration import GangRequested, GangWithdrawn
from berth.shared.log.snapshots import collector_paused
from tests.support.objects import at, deleted_at, flattened, job, jobset, node, pod
from tests.support.random_cluster import random_cluster
from tests.support.run import Run, read, run

FEATURES = {"topology", "queues", "preemption", "stages", "failures", "pod-groups", "bound-pods"}
FEATURES |= {"node-loss", "deletion", "edits"}


class Racing(Simulation):
    """Each service has one batch in flight, and the log takes them in any order."""

    def __init__(self, seed):
        super().__init__()
        self._dice, self._in_flight = Random(seed), {}

    def _take_turn(self):
        for machine in self.machines:
            if machine.service not in self._in_flight and (events := machine.step(self.now)):
                self._in_flight[machine.service] = machine.position, events
        if not self._in_flight:
            return False
        service = self._dice.choice(list(self._in_flight))
        decided_at, events = self._in_flight.pop(service)
        self.batches.append(Batch(self.view.position + 1, self.now, service, decided_at, events))
        for fold in self.view, *self.machines:
            fold.fold(self.batches[-1])
        return True


def slots_in_use(result):
    """Fails if a pod starts outside a placed gang or in a slot that is in use, or outlives its gang."""
    waiting, pods = set(), {}
    for event in result.events():
        match event:
            case GangRequested():
                waiting.add(event.gang)
            case GangWithdrawn():
                waiting.discard(event.gang)
            case GangPlaced() if event.gang in waiting:
                pods[event.gang] = set()
            case PodsStarted():
                slots = {(event.pod_set, rank) for rank in event.ranks}
                assert not pods[event.gang] & slots, event
                pods[event.gang] |= slots
            case PodsEnded():
                for rank in event.ranks:
                    pods[event.gang].remove((event.pod_set, rank))
            case GangVacated():
                assert not pods.pop(event.gang), event
    return pods


@pytest.mark.parametrize("seed", [*range(40), 45, 480, 656, 666])
def test_whatever_the_order_of_batches_work_settles_and_no_slot_is_kept_for_nothing(seed):
    simulation = Racing(seed)
    simulation.submit(read(random_cluster(seed, FEATURES)), Config())
    simulation.run()
    result = Run(simulation)
    assert not verify(simulation.batches).violations
    in_use = slots_in_use(result)
    assert all(in_use.values()), "a gang holds room and runs nothing"
    assert {row["workload"].partition("/")[2] for row in result.pods(phase="Running")} == {
        name for name, state in result.states.items() if state == "Running"
    }
    done = [(row["name"], row["workload"]) for row in result.pods(phase="Succeeded") if "JobSet" not in row["workload"]]
    assert len(done) == len(set(done)), "a pod succeeded twice"


@pytest.mark.parametrize("seed", range(10))
def test_after_a_restart_from_the_log_or_a_snapshot_the_same_things_happen(seed):
    objects = random_cluster(seed, FEATURES)
    whole, half = run(objects), run(objects, until="45s")
    replayed = Machines.fresh()
    for batch in half.batches:
        for machine in replayed:
            machine.fold(batch)
    for machines in replayed, pickle.loads(pickle.dumps(half.machines)):
        future = Simulation(machines, pickle.loads(pickle.dumps(half.view)))
        future.run()
        assert Run(future).document["pods"] == whole.document["pods"]
        assert Run(future).states == whole.states


def test_memory_follows_live_work():
    def size_after(rounds):
        work = ([job(f"j{each}"), pod(f"p{each}"), jobset(f"s{each}")] for each in range(rounds))
        scripted = [deleted_at(f"{each + 70}s", at(f"{each}s", made)) for each, made in enumerate(flattened(work))]
        machines = run(node(cpu=64), scripted).machines
        return len(pickle.dumps((machines.simulator, machines.orchestration)))

    assert size_after(300) < size_after(30) + 200


def test_deleted_work_is_freed_without_the_collector_which_seldom_runs():
    def garbage_after(rounds):
        work = ([job(f"j{each}", run_for="1h"), pod(f"p{each}"), jobset(f"s{each}")] for each in range(rounds))
        objects = read(node(cpu=64), [deleted_at("70s", made) for made in flattened(work)])
        gc.collect()
        with collector_paused():
            simulation = Simulation()
            simulation.submit(objects, Config())
            simulation.run()
            return gc.collect()

    assert garbage_after(100) < 100
