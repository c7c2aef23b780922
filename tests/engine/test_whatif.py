import pytest
from msgspec.structs import replace

from berth.engine.moment import moment_of
from berth.engine.simulate import Simulation
from berth.engine.whatif import Question, whatif
from berth.shared.clock import SECOND, parse_duration
from berth.shared.config import Config
from berth.shared.errors import NotFound
from berth.shared.events.base import Service
from berth.shared.events.facts import ConfigChanged, EdgeSynced, ObjectDeleted
from tests.support import objects as o
from tests.support.objects import GPU
from tests.support.random_cluster import random_cluster
from tests.support.recorded import recorded
from tests.support.run import read, run


def ask(batches, *changes, at="0s", **question):
    with recorded(batches) as log:
        return whatif(log, Question(read(*changes), **question), *moment_of(log, at))


def differences(comparison):
    return {each.name: (each.baseline, each.changed) for each in comparison.workloads}


@pytest.fixture(scope="module")
def one_node():
    return run(
        o.node(gpus=4), o.job("first", gpus=4, run_for="1h"), o.at("10m", o.job("second", gpus=4, run_for="1h"))
    ).batches


def test_another_node_starts_work_sooner(one_node):
    comparison = ask(one_node, o.node("n2", gpus=4), at="20m")
    ((before, after),) = differences(comparison).values()
    assert (before.started_at, before.nodes, before.waited) == (3600, ["n1"], 2400)
    assert (after.started_at, after.nodes, after.waited) == (1200, ["n2"], 0)
    assert (comparison.baseline.ends_at, comparison.changed.ends_at) == (7200, 4800)
    assert comparison.baseline.gpu_hours == comparison.changed.gpu_hours == pytest.approx(4 * 100 / 60)
    assert (comparison.baseline.mean_gpus, comparison.changed.mean_gpus) == (4, pytest.approx(4 * 100 / 60))


def test_an_urgent_job_shows_whom_it_evicts(one_node):
    urgent = o.job("urgent", gpus=4, priorityClassName="high")
    comparison = ask(one_node, o.priority_class("high", 10), urgent, at="5m")
    found = differences(comparison)
    assert found["urgent"][0] is None
    assert found["urgent"][1].started_at == 300
    assert "urgent" in found["first"][1].evictions[0]
    assert (comparison.baseline.evicted, comparison.changed.evicted) == (0, 1)


def test_without_a_node(one_node):
    comparison = ask(one_node, without=["Node//n1"], at="5m")
    assert (comparison.baseline.still_waiting, comparison.changed.still_waiting) == (0, 2)
    assert differences(comparison)["first"][1].evictions == ["node n1 was lost"]
    assert (comparison.baseline.evicted, comparison.changed.evicted) == (0, 1)


def test_the_change_itself_comes_first_and_then_those_that_it_hurts_most():
    work = o.job("first", gpus=4, run_for="1h"), o.job("second", gpus=4, run_for="1h")
    batches = run(o.node(gpus=4), o.priority_class("high", 10), *work).batches
    comparison = ask(batches, o.job("urgent", gpus=4, priorityClassName="high"), at="5m")
    assert list(differences(comparison)) == ["urgent", "first", "second"]


def test_without_a_job_that_has_yet_to_arrive(one_node):
    (_, after), *others = differences(ask(one_node, without=["Job/default/second"])).values()
    assert after is None or after.started_at is None
    assert others == []


def test_without_something_unknown(one_node):
    with pytest.raises(NotFound, match="Job default/typo is not in this log"):
        ask(one_node, without=["Job/default/typo"])


def test_a_new_quota():
    jobs = [o.job(name, gpus=4, queue="q") for name in "ab"]
    batches = run(o.node(gpus=8), o.flavor(), o.queue(quota={"cpu": 8, GPU: 4}), jobs).batches
    before, after = differences(ask(batches, o.cluster_queue(quota={"cpu": 8, GPU: 8})))["b"]
    assert (before.started_at, after.started_at) == (60, 0)


def test_until_stops_both_futures(one_node):
    comparison = ask(one_node, o.node("n2", gpus=4), until=parse_duration("30m"))
    before, after = differences(comparison)["second"]
    assert (before.state, after.state) == ("Pending", "Running")
    assert comparison.baseline.ends_at == comparison.changed.ends_at == 1800


def submitted_over_time(run_for):
    """As on a running Berth, where the log knows nothing of a Job until a client applies it."""
    simulation = Simulation()
    simulation.submit(read(o.node(), o.job("first", cpu=8)), Config(run_for=run_for))
    simulation.run(30 * SECOND)
    simulation.submit(read(o.job("second", cpu=8)))
    simulation.run()
    return simulation.batches


def test_later_submissions_arrive_as_recorded():
    comparison = ask(submitted_over_time(60 * SECOND), o.node("n2"), at="10s")
    before, after = differences(comparison)["second"]
    assert (before.started_at, after.started_at) == (60, 30)
    assert any("1 later change" in each for each in comparison.assumptions)


def test_tidying_up_finished_work_does_not_cancel_it_where_it_runs_later():
    simulation = run(o.node(), o.job(cpu=8)).simulation
    simulation.log(Service.GATEWAY, [ObjectDeleted("Job/default/j")])
    simulation.run()
    urgent = o.job("urgent", cpu=8, priorityClassName="high")
    _, after = differences(ask(simulation.batches, o.priority_class("high", 10), urgent, at="10s"))["j"]
    assert (after.state, after.finished_at) == ("Completed", 130)


def test_run_for_covers_jobs_that_are_there_already():
    batches = run(o.node(), o.job("first", cpu=8), o.job("second", cpu=8), until="0s").batches
    before, _ = differences(ask(batches, o.node("n2"), run_for=parse_duration("4h")))["second"]
    assert (before.started_at, before.finished_at) == (4 * 3600, 8 * 3600)


def as_from_a_real_cluster(batches):
    """The same log from the bridge, with nothing in it that says how long pods were going to run."""

    def real(event):
        return {EdgeSynced: EdgeSynced(Service.BRIDGE), ConfigChanged: ConfigChanged(Config())}.get(type(event), event)

    edges = Service.SIMULATOR, Service.GATEWAY
    return [
        replace(each, service=Service.BRIDGE, events=list(map(real, each.events))) if each.service in edges else each
        for each in batches
    ]


def test_a_real_clusters_pods_run_as_long_as_they_did():
    comparison = ask(as_from_a_real_cluster(submitted_over_time(500 * SECOND)), o.node("n2"), at="10s")
    before, after = differences(comparison)["second"]
    assert (before.started_at, before.finished_at) == (500, 1000)
    assert (after.started_at, after.finished_at) == (30, 530)
    assert any("median" in each for each in comparison.assumptions)


@pytest.mark.parametrize("seed", range(10))
def test_with_no_change_a_fork_ends_as_the_recorded_run_did(seed):
    result = run(random_cluster(seed))
    comparison = ask(result.batches, at="42s")
    assert comparison.workloads == []
    assert comparison.baseline == comparison.changed
    assert comparison.baseline.ends_at == result.time
    assert comparison.baseline.started == sum((row["startedAt"] or 0) > 42 for row in result.document["workloads"])
