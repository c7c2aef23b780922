import pytest

from berth.engine.usage import usage
from berth.shared.clock import parse_duration
from berth.shared.errors import BadInput
from tests.support import objects as o
from tests.support.objects import GPU
from tests.support.random_cluster import random_cluster
from tests.support.recorded import recorded
from tests.support.run import run


def hours(result, since=None, until=None):
    with recorded(result.batches) as log:
        rows = usage(log, *(when and parse_duration(when) for when in (since, until))).usage
    return {(row.queue, row.namespace): (row.gpu_hours, row.cpu_hours) for row in rows}


@pytest.fixture(scope="module")
def two_teams():
    queued = o.job("train", 2, namespace="lab", queue="q", gpus=2, cpu="500m", run_for="3h")
    quota = o.flavor(), o.queue(quota={"cpu": 8, GPU: 8}, namespace="lab")
    return run(o.node(gpus=8), *quota, queued, o.at("2h", o.job("etl", cpu=4, run_for="30m")))


def test_hours_go_to_the_queue_and_namespace(two_teams):
    assert hours(two_teams) == {("q", "lab"): (12, 3), (None, "default"): (0, 2)}


def test_a_period_takes_only_its_part_of_a_run(two_teams):
    assert hours(two_teams, "1h", "2h15m") == {("q", "lab"): (5, 1.25), (None, "default"): (0, 1)}
    assert hours(two_teams, until="1h") == {("q", "lab"): (4, 1)}
    assert hours(two_teams, "9h") == {}


def test_a_period_that_runs_backwards_is_refused(two_teams):
    with pytest.raises(BadInput, match="ends before it begins"):
        hours(two_teams, "2h", "1h")


def test_what_still_runs_counts_until_the_logs_end():
    assert hours(run(o.node(gpus=1), o.job(gpus=1, run_for="9h"), until="2h"), until="5h") == {
        (None, "default"): (2, 2)
    }


def test_a_later_stage_counts_only_while_it_runs():
    stages = o.stage("fetch", run_for="1h"), o.stage("train", gpus=4, run_for="2h", after={"fetch": "Complete"})
    assert hours(run(o.node(gpus=4), o.jobset("js", *stages))) == {(None, "default"): (8, 3)}


def test_a_partition_counts_as_its_share_of_the_gpu():
    quarter = {"name": "mig", "consumesCounters": [{"counterSet": "gpu", "counters": {"memory": {"value": "20Gi"}}}]}
    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 2}
    counters = [{"name": "gpu", "counters": {"memory": {"value": "80Gi"}}}]
    slices = (
        o.resource_slice(devices=[quarter], pool=pool),
        o.resource_slice(devices=[], name="c", pool=pool, sharedCounters=counters),
    )
    result = run(o.node(), o.device_class(), *slices, o.claim_template(), o.job(claim="gpu", run_for="2h"))
    assert hours(result) == {(None, "default"): (0.5, 2)}


def test_a_shared_claim_counts_once():
    claims = [{"name": "gpu", "resourceClaimName": "shared"}]
    jobs = o.job("a", run_for="1h", resourceClaims=claims), o.job("b", run_for="3h", resourceClaims=claims)
    result = run(o.node(), o.device_class(), o.resource_slice(), o.resource_claim(), *jobs)
    assert hours(result) == {(None, "default"): (3, 4)}


@pytest.mark.parametrize("seed", range(8))
def test_gpu_hours_equal_those_of_the_pod_rows(seed):
    result = run(random_cluster(seed, {"queues", "preemption", "stages", "failures", "node-loss", "deletion"}))
    seconds = sum(int(pod["requests"].get(GPU, 0)) * (pod["finishedAt"] - pod["startedAt"]) for pod in result.pods())
    assert sum(gpus for gpus, _ in hours(result).values()) == pytest.approx(seconds / 3600, abs=1e-5)
