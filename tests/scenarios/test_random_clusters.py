"""Whatever the cluster and the work, a run settles and verifies. BERTH_SEEDS=2000 searches further."""

import os

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangBlocked, GangEvicted, GangReserved, SlotsMoved
from berth.shared.events.orchestration import JobSetRestarted
from tests.support.laggy import run_laggy
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.rare_features import CONFIG, partly_admitted, with_rare_features
from tests.support.run import run

SEEDS = range(int(os.environ.get("BERTH_SEEDS", 32)))


def assert_sound(result):
    assert verify(result.batches).violations == []
    assert [pod["name"] for pod in result.pods(phase="Running")] == []
    assert [gang for gang, known in result.view.gangs.items() if known.slots is not None] == []
    # Nothing sleeps through a change that would let it start.
    allocation = result.machines.allocation
    for workload in result.view.workloads:
        for gang in allocation.waiting_gangs(workload):
            assert allocation.explain(gang, result.simulation.now).obstacle, f"{gang} could start"


@pytest.mark.parametrize("seed", SEEDS)
def test_some_features(seed):
    assert_sound(run(random_cluster(seed)))


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_all_features_on_a_crowded_cluster(seed):
    assert_sound(run(random_cluster(seed, FEATURES, workloads=30)))


@pytest.mark.parametrize("seed", SEEDS[1::2])
def test_services_that_lag_behind_each_other(seed):
    assert_sound(run_laggy(seed, random_cluster(seed)))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_rarer_policies_and_quota_on_devices(seed):
    assert_sound(run(with_rare_features(seed, random_cluster(seed, FEATURES)), config=CONFIG))


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_work_that_kueue_has_admitted_among_the_rest(seed):
    assert_sound(run(partly_admitted(seed, random_cluster(seed, FEATURES))))


def test_the_clusters_reach_what_is_hard():
    events = [event for seed in range(6) for event in run(random_cluster(seed, FEATURES, workloads=30)).events()]
    assert {GangEvicted, GangReserved, SlotsMoved, JobSetRestarted} <= set(map(type, events))
    causes = {event.obstacle.cause for event in events if isinstance(event, GangBlocked)}
    assert {"order", "quota", "room", "affinity", "topology", "devices"} <= causes


def test_a_seed_gives_one_run():
    first, second = (run(random_cluster(7, FEATURES)) for _ in range(2))
    assert first.batches == second.batches


def test_a_reservation_is_no_company_for_a_pod_with_affinity():
    seed = 1093  # Places such a pod while the one that it must be near waits for its victims.
    assert_sound(run_laggy(seed, with_rare_features(seed, random_cluster(seed, FEATURES - {"queues"}))))
