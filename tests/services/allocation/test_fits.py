"""A few changed nodes are looked at one by one, and more as vectors. Both ways must decide alike."""

import pytest

from berth.services.allocation.cluster import room
from tests.support.objects import at, container, job, node, pod
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.run import run


def assert_same_with_vectors_alone(monkeypatch, objects):
    usual = run(objects)
    monkeypatch.setattr(room, "_FEW_NODES", 0)
    assert run(objects).batches == usual.batches
    return usual


@pytest.mark.parametrize("seed", range(8))
def test_random_clusters(monkeypatch, seed):
    assert_same_with_vectors_alone(monkeypatch, random_cluster(seed, FEATURES, workloads=30))


def test_equal_nodes_tie_at_amounts_that_a_float_cannot_hold():
    nodes = [node(f"n{number}", memory="1152921504606848302") for number in range(3)]
    large = container(memory="288230376151711745")
    pods = [at(f"{10 * number}s", pod(f"p{number}", containers=[large], run_for="5s")) for number in range(3)]
    assert [row["node"] for row in run(nodes, pods).pods()] == ["n0"] * 3


def test_amounts_beyond_64_bits(monkeypatch):
    nodes = [node(f"n{number}", cpu=64, memory=f"{5 + number}Ei") for number in range(3)]
    jobs = [job(f"j{number}", memory=f"{1 + number % 3}Ei") for number in range(12)]
    result = assert_same_with_vectors_alone(monkeypatch, nodes + jobs)
    assert set(result.states.values()) == {"Completed"}
    assert result.time > 60
