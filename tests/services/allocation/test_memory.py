"""Caches and parking change how fast allocation decides, and never what."""

import pickle

import pytest

from berth.engine.simulate import Simulation
from berth.services.allocation import Allocation
from berth.shared.config import Config
from berth.shared.events.allocation import GangBlocked
from berth.shared.events.base import Service
from tests.support.objects import job, node
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.run import read, run


def decisions(events):
    return [event for event in events if not isinstance(event, GangBlocked)]


@pytest.mark.parametrize("seed", range(16))
def test_one_that_was_just_restored_decides_as_one_that_has_run_all_along(seed):
    follower, batches = Allocation(), run(random_cluster(seed, FEATURES, workloads=20)).batches
    for batch, following in zip(batches, [*batches[1:], None], strict=True):
        follower.fold(batch)
        if following is None or following.service is Service.ALLOCATION:
            expected = following.events if following else []
            restored = pickle.loads(pickle.dumps(follower))
            assert decisions(restored.decide((following or batch).time)) == decisions(expected)


def test_finished_work_leaves_nothing_behind():
    def size_after(jobs):
        simulation = Simulation()
        simulation.submit(read(node(), [job(f"j{number}") for number in range(jobs)]), Config())
        simulation.run()
        return len(pickle.dumps(simulation.machines.allocation))

    assert size_after(300) - size_after(10) < 20
