"""A JobSet's stages and policies, through all the services."""

import pytest

from berth.shared.events.allocation import GangBlocked, GangEvicted
from berth.shared.events.orchestration import GangRequested, WorkloadChanged
from tests.support.objects import GPU, RACK, at, deleted_at, flavor, job, jobset, node, queue, stage
from tests.support.run import run

PER_STAGE = {"berth/admit": "per-stage"}
NO_RETRY = {"backoffLimit": 0}


def pipeline(**arguments):
    download = stage("download", run_for="100s")
    return jobset("js", download, stage("train", gpus=8, run_for="50s", after={"download": "Complete"}), **arguments)


def failing(name="worker", times=1, **arguments):
    return stage(name, **{"run_for": "10s", "fail_first": times, "spec": NO_RETRY} | arguments)


def rules(*rules, max_restarts=0):
    return {"maxRestarts": max_restarts, "rules": list(rules)}


def test_stages_start_when_their_dependencies_are_ready_or_complete():
    result = run(
        node(),
        jobset(
            "js",
            stage("fetch", run_for="30s"),
            stage("launcher", ready_after="5s", run_for="100s", after={"fetch": "Complete"}),
            stage("worker", 2, replicas=2, run_for="20s", after={"launcher": "Ready"}),
        ),
    )
    assert [result.started_at("js", replicatedJob=name) for name in ("fetch", "launcher", "worker")] == [0, 30, 35]
    assert [row["name"] for row in result.pods(startedAt=35)] == [f"js-worker-{j}-{i}" for j in (0, 1) for i in (0, 1)]
    assert (result.state("js"), result.time) == ("Completed", 130)


def test_a_stage_that_waits_for_its_dependency_does_not_make_the_workload_look_stuck():
    result = run(node(gpus=8), pipeline(), until="99s")
    assert [event.state for event in result.events(WorkloadChanged)] == ["Pending", "Running"]
    assert result.reason("js") is None
    assert not result.events(GangBlocked | GangEvicted)


def test_nothing_starts_unless_all_stages_can_run():
    result = run(node(gpus=4), pipeline())
    assert (result.state("js"), result.pods()) == ("Pending", [])


def test_serial_stages_share_their_room():
    stages = stage("a", gpus=8), stage("b", gpus=8, after={"a": "Complete"})
    assert run(node(gpus=8), jobset("js", *stages)).state("js") == "Completed"


@pytest.mark.parametrize(("annotations", "other_starts", "train_starts"), [(None, 150, 100), (PER_STAGE, 10, 130)])
def test_per_stage_admission_leaves_the_gpus_to_others_during_a_download(annotations, other_starts, train_starts):
    result = run(node(gpus=8), pipeline(annotations=annotations), at("10s", job("other", gpus=8, run_for="120s")))
    assert result.started_at("other") == other_starts
    assert result.started_at("js", replicatedJob="train") == train_starts


def test_a_stage_that_is_admitted_on_its_own_says_why_it_waits():
    result = run(node(gpus=8), flavor(), queue(quota={"cpu": 8, GPU: 4}), pipeline(queue="q", annotations=PER_STAGE))
    assert [row["replicatedJob"] for row in result.pods()] == ["download"]
    assert result.state("js") == "Pending"
    assert GPU in result.reason("js")


def test_stages_of_one_topology_group_are_admitted_together_even_per_stage():
    grouped = {"within": RACK, "annotations": {"kueue.x-k8s.io/podset-group-name": "g"}}
    stages = stage("leader", **grouped), stage("worker", 2, **grouped), stage("monitor")
    result = run(node(rack="r1"), jobset("js", *stages, annotations=PER_STAGE))
    gangs = [[each.name for each in request.pod_sets] for request in result.events(GangRequested)]
    assert gangs == [["leader", "worker"], ["monitor"]]


def test_a_restart_holds_the_quota_of_finished_jobs_again_before_they_rerun():
    restarting = jobset(
        "js", stage("quick", cpu=4, run_for="5s"), failing(cpu=4), queue="q", failurePolicy=rules(max_restarts=1)
    )
    result = run(node(cpu=64), flavor(), queue(), restarting, at("6s", job("other", cpu=4, run_for="60s", queue="q")))
    assert [row["startedAt"] for row in result.pods("js", replicatedJob="quick")] == [0, 66]
    assert (result.state("js"), result.workload("js")["restarts"]) == ("Completed", 1)


@pytest.mark.parametrize(
    ("action", "max_restarts", "state", "restarts"),
    [
        ("RestartJob", 2, "Completed", 2),
        ("RestartJob", 1, "Failed", 1),
        ("RestartJobAndIgnoreMaxRestarts", 0, "Completed", 2),
    ],
)
def test_one_job_can_restart_while_the_others_run_on(action, max_restarts, state, restarts):
    policy = rules({"action": action}, max_restarts=max_restarts)
    result = run(node(), jobset("js", stage("steady", run_for="100s"), failing(times=2), failurePolicy=policy))
    assert (result.state("js"), result.workload("js")["restarts"]) == (state, restarts)
    assert len(result.pods(replicatedJob="steady")) == 1
    assert len(result.events(GangRequested)) == 1


def test_jobs_that_fail_together_are_restarted_together_as_far_as_max_restarts_allows():
    policy = rules({"action": "RestartJob"}, max_restarts=3)
    result = run(node(), jobset("js", failing(times=3, replicas=3), failurePolicy=policy))
    assert (result.state("js"), result.workload("js")["restarts"], result.time) == ("Completed", 3, 20)
    result = run(node(), jobset("js", failing(times=4, replicas=4), failurePolicy=policy))
    assert (result.state("js"), result.workload("js")["restarts"], len(result.pods())) == ("Failed", 3, 4)


@pytest.mark.parametrize(
    ("pattern", "state"), [(r"backoff\s+limit$", "Failed"), ("deadline", "Completed"), ("(", "Completed")]
)
def test_a_rule_can_match_the_failure_message(pattern, state):
    policy = rules({"action": "FailJobSet", "onJobFailureMessagePatterns": [pattern]}, max_restarts=1)
    assert run(node(), jobset("js", failing(), failurePolicy=policy)).state("js") == state


def test_a_failed_jobset_names_the_job_and_the_limit():
    result = run(node(), jobset("js", failing(times=5), failurePolicy=rules(max_restarts=1)))
    assert "js-worker-0" in result.reason("js")
    assert "maxRestarts (1)" in result.reason("js")


def test_a_success_policy_stops_what_still_runs():
    policy = {"operator": "All", "targetReplicatedJobs": ["driver"]}
    result = run(node(), jobset("js", stage("server", run_for="forever"), stage("driver"), successPolicy=policy))
    assert (result.state("js"), result.pod("js", replicatedJob="server")["phase"]) == ("Completed", "Evicted")


def test_suspension_frees_the_room_and_a_resume_reruns_only_the_unfinished_stage():
    result = run(
        node(gpus=8),
        pipeline(),
        at("110s", pipeline(suspend=True)),
        at("120s", job("other", gpus=8, run_for="10s")),
        at("200s", pipeline()),
    )
    assert [(row["replicatedJob"], row["startedAt"], row["phase"]) for row in result.pods("js")] == [
        ("download", 0, "Succeeded"),
        ("train", 100, "Evicted"),
        ("train", 200, "Succeeded"),
    ]
    assert result.started_at("other") == 120


def test_in_a_queue_suspend_means_waiting_for_admission():
    assert run(node(), flavor(), queue(), job(queue="q", spec={"suspend": True})).state("j") == "Completed"


def test_a_name_can_be_used_again_at_the_instant_of_its_deletion():
    result = run(node(cpu=1), at("30s", job(run_for="5s")), deleted_at("30s", job(run_for="forever")))
    assert [(row["startedAt"], row["phase"]) for row in result.pods()] == [(0, "Evicted"), (30, "Succeeded")]
    assert result.state("j") == "Completed"


def test_a_jobset_without_jobs_says_so():
    assert "replicas" in run(node(), jobset("js", stage(replicas=0))).reason("js")


@pytest.mark.parametrize(("targets", "retries"), [(["racer"], 0), (["slow"], 1)])
def test_no_pod_starts_at_the_instant_at_which_a_success_ends_the_jobset(targets, retries):
    racer = stage("racer", replicas=2, run_for="10s", fail_first=1, restartPolicy="Never")
    policy = {"operator": "Any", "targetReplicatedJobs": targets}
    result = run(node(), jobset("js", racer, stage("slow"), successPolicy=policy))
    assert (result.state("js"), len(result.pods(startedAt=10))) == ("Completed", retries)
