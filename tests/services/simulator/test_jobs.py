"""The model of the Job controller."""

import pytest

from berth.shared.config import Config
from berth.shared.events.base import Service
from berth.shared.events.facts import ConfigChanged, ObjectDeleted
from tests.support.objects import at, deleted_at, job, jobset, node, pod, stage
from tests.support.run import Run, run


def history(result, workload="j"):
    return sorted((row["startedAt"], row["index"], row["phase"]) for row in result.pods(workload))


def on_exit(action, operator="In", code=1):
    return {
        "podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": operator, "values": [code]}}]}
    }


def test_the_last_wave_gives_back_the_room_that_it_does_not_need():
    result = run(node(cpu=2), job(pods=2, run_for="10s", spec={"completions": 3}), job("next"))
    assert history(result) == [(0, 0, "Succeeded"), (0, 1, "Succeeded"), (10, 2, "Succeeded")]
    assert result.started_at("next") == 10


def test_a_failed_index_runs_again_on_its_own_node():
    result = run([node(name, cpu=1) for name in ("n1", "n2", "n3")], job(pods=3, run_for="10s", fail_first=1))
    failed, again = result.pods(index=0)
    assert (failed["phase"], again["phase"], again["node"]) == ("Failed", "Succeeded", failed["node"])


@pytest.mark.parametrize(("failures", "state", "ends"), [(2, "Completed", 30), (3, "Failed", 30)])
def test_on_failure_a_pod_runs_again_in_place_and_that_counts(failures, state, ends):
    result = run(node(), job(run_for="10s", fail_first=failures, restartPolicy="OnFailure", spec={"backoffLimit": 2}))
    assert (result.state("j"), result.pod("j")["finishedAt"]) == (state, ends)


def test_a_bare_pod_runs_again_in_place_too():
    result = run(node(), pod(run_for="10s", fail_first=9, restartPolicy="OnFailure"))
    assert (result.state("p"), result.pod("p")["finishedAt"]) == ("Completed", 100)


def test_each_index_can_have_its_own_limit_and_the_others_still_run():
    result = run(node(), job(run_for="10s", fail_first=2, spec={"completions": 2, "backoffLimitPerIndex": 1}))
    assert history(result) == [(0, 0, "Failed"), (10, 0, "Failed"), (20, 1, "Succeeded")]
    assert "FailedIndexes" in result.reason("j")


def test_too_many_failed_indexes_end_the_job_early():
    spec = {"completions": 9, "backoffLimitPerIndex": 0, "maxFailedIndexes": 1}
    result = run(node(), job(run_for="10s", fail_first=2, spec=spec))
    assert (result.time, "MaxFailedIndexesExceeded" in result.reason("j")) == (20, True)


@pytest.mark.parametrize(
    ("rule", "ends"),
    [
        ({"succeededCount": 3}, 20),
        ({"succeededIndexes": "0,5"}, 30),
        ({"succeededIndexes": "2-7", "succeededCount": 1}, 20),
    ],
)
def test_a_success_policy_completes_the_job_once_its_share_has_succeeded(rule, ends):
    result = run(node(), job(pods=2, run_for="10s", spec={"completions": 8, "successPolicy": {"rules": [rule]}}))
    assert (result.state("j"), result.time) == ("Completed", ends)


def test_a_dependent_goes_on_when_a_share_has_succeeded():
    share = stage(
        "search", 2, run_for="10s", spec={"completions": 100, "successPolicy": {"rules": [{"succeededCount": 4}]}}
    )
    result = run(node(), jobset("js", share, stage("report", after={"search": "Complete"})))
    assert result.started_at("js", replicatedJob="report") == 20


@pytest.mark.parametrize(
    ("spec", "state", "starts"),
    [
        (on_exit("FailJob"), "Failed", 1),
        (on_exit("FailJob", "NotIn", 42), "Failed", 1),
        (on_exit("FailJob", "In", 42), "Completed", 4),
        (on_exit("Ignore") | {"backoffLimit": 0}, "Completed", 4),
        (on_exit("Count") | {"backoffLimit": 1}, "Failed", 2),
        (on_exit("FailIndex") | {"backoffLimitPerIndex": 5}, "Failed", 1),
    ],
)
def test_a_pod_failure_policy_decides_what_a_failure_means(spec, state, starts):
    result = run(node(), job(fail_first=3, spec=spec))
    assert (result.state("j"), len(result.pods())) == (state, starts)


def test_a_jobs_deadline_counts_from_its_start_and_not_from_its_arrival():
    result = run(node(cpu=1), job("first"), job(run_for="forever", spec={"activeDeadlineSeconds": 30}))
    assert (history(result), result.time) == ([(60, 0, "Evicted")], 90)
    assert "DeadlineExceeded" in result.reason("j")


def test_a_pods_own_deadline_counts_as_a_failure():
    result = run(node(), pod(activeDeadlineSeconds=5), job(activeDeadlineSeconds=5, spec={"backoffLimit": 1}))
    assert (result.states, result.time) == ({"p": "Failed", "j": "Failed"}, 10)


def test_parallelism_can_go_up_and_down():
    def wide(parallelism):
        return job(pods=parallelism, run_for="100s", spec={"completions": 3})

    result = run(node(), wide(1), at("10s", wide(3)), at("20s", wide(2)))
    assert history(result) == [(0, 0, "Succeeded"), (10, 1, "Succeeded"), (10, 2, "Evicted"), (100, 2, "Succeeded")]


def test_a_finished_workload_is_deleted_when_its_time_to_live_is_over():
    workloads = job(spec={"ttlSecondsAfterFinished": 30}), jobset("js", ttlSecondsAfterFinished=0)
    assert run(node(), workloads, until="89s").states == {"j": "Completed", "js": "Deleted"}
    result = run(node(), workloads)
    assert (result.time, result.reason("j")) == (90, "it was deleted after it had completed")


def test_an_object_that_is_deleted_as_it_arrives_never_runs():
    result = run(node(), deleted_at("10s", at("10s", job())), deleted_at("0s", pod()))
    assert (result.states, result.pods()) == ({"p": "Deleted", "j": "Deleted"}, [])


def test_a_users_deletion_cancels_what_is_scripted_for_the_object():
    simulation = run(node(), job(), deleted_at("90s", at("30s", job())), at("30s", pod()), until="10s").simulation
    simulation.log(Service.GATEWAY, [ObjectDeleted("Job/default/j"), ObjectDeleted("Pod/default/p")])
    simulation.run()
    assert (Run(simulation).states, Run(simulation).time) == ({"j": "Deleted"}, 10)


def test_a_huge_job_is_a_handful_of_events():
    def events(pods, replicas):
        nodes = [node(f"n{number}", cpu=100) for number in range(100)]
        result = run(nodes, jobset("js", stage(pods=pods, replicas=replicas, ready_after="1s")))
        assert (result.state("js"), len(result.pods())) == ("Completed", pods * replicas)
        return len(result.events())

    assert events(10_000, 1) == events(100, 100) == events(1, 1)


def test_a_fork_can_be_told_how_long_pods_run():
    simulation = run(node(), job("default"), job("scripted", run_for="1h"), pod("told"), until="10s").simulation
    simulation.machines.simulator.assume({("Pod/default/told", "main"): 5 * 10**6})
    simulation.log(Service.GATEWAY, [ConfigChanged(Config(run_for=500 * 10**6))])
    simulation.run()
    ends = {row["workload"]: row["finishedAt"] for row in Run(simulation).pods()}
    assert ends == {"Job/default": 500, "Job/scripted": 3600, "Pod/told": 10}
