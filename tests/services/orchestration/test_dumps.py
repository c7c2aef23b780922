"""A dump is taken as it stands."""

from itertools import permutations

from berth.shared.events.orchestration import GangRequested
from tests.services.orchestration.by_hand import owned_by, with_metadata
from tests.support.objects import deleted_at, flavor, job, jobset, node, pod, queue, stage
from tests.support.run import run

JOBSET = "jobset.sigs.k8s.io/"
COMPLETE = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}


def dumped(manifest, status=None):
    return with_metadata(manifest, uid=f"uid-{manifest['metadata']['name']}") | {"status": status or {}}


def pod_of(owner, index, node_name="n1", phase="Running", **arguments):
    annotations = {"batch.kubernetes.io/job-completion-index": str(index)}
    made = pod(f"{owner['metadata']['name']}-{index}-x7k", nodeName=node_name, annotations=annotations, **arguments)
    return owned_by(owner, made) | {"status": {"phase": phase}}


def job_of(owner, stage_name, index=0, status=None, attempt=0):
    labels = {"replicatedjob-name": stage_name, "job-index": str(index), "restart-attempt": str(attempt)}
    made = job(f"js-{stage_name}-{index}", labels={JOBSET + key: value for key, value in labels.items()})
    return owned_by(owner, made) | {"status": status or {}}


def test_a_jobs_bound_pods_are_its_own_in_any_input_order():
    owner = dumped(job(pods=2))
    for objects in permutations([owner, pod_of(owner, 0), pod_of(owner, 1, "n2")]):
        result = run(node("n1"), node("n2"), objects)
        assert result.states == {"j": "Completed"}
        assert {(row["name"], row["workload"], row["index"], row["node"]) for row in result.pods()} == {
            ("j-0-x7k", "Job/j", 0, "n1"),
            ("j-1-x7k", "Job/j", 1, "n2"),
        }


def test_only_the_indexes_that_are_neither_done_nor_running_start():
    owner = dumped(job(pods=2, spec={"completions": 5}), {"succeeded": 2, "completedIndexes": "0,3"})
    pods = pod_of(owner, 0, phase="Succeeded"), pod_of(owner, 1), pod_of(owner, 2, node_name="", phase="Pending")
    result = run(node(), owner, pods)
    assert [(row["index"], row["startedAt"]) for row in result.pods() if row["finishedAt"]] == [(1, 0), (2, 0), (4, 60)]
    assert result.states == {"j": "Completed"}


def test_finished_work_stays_finished_and_takes_no_quota():
    failed = {"conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]}
    finished = [
        dumped(job("done", cpu=8, queue="q"), COMPLETE),
        dumped(job("failed", cpu=8, queue="q"), failed),
        dumped(jobset("js", queue="q"), {"terminalState": "Completed", "restarts": 2}),
        dumped(pod("exited", cpu=8, nodeName="n1"), {"phase": "Succeeded"}),
    ]
    result = run(node(), flavor(), queue(), finished, job("new", cpu=8, queue="q"))
    assert [request.gang.partition("#")[0] for request in result.events(GangRequested)] == ["Job/default/new"]
    assert (result.state("done"), result.state("exited"), result.state("js")) == ("Completed",) * 3
    assert "DeadlineExceeded" in result.reason("failed")
    assert result.workload("js")["restarts"] == 2


def test_running_work_counts_against_its_queue():
    owner = dumped(job("old", cpu=8, queue="q"))
    result = run(node(cpu=64), flavor(), queue(), job("new", queue="q"), owner, pod_of(owner, 0, cpu=8))
    assert result.started_at("new") == 60


def test_a_jobset_goes_on_from_the_stage_that_it_had_reached():
    stages = (
        stage("fetch"),
        stage("train", replicas=2, after={"fetch": "Complete"}),
        stage("export", after={"train": "Complete"}),
    )
    owner = dumped(jobset("js", *stages), {"restarts": 1})
    train = [job_of(owner, "train", index, attempt=1) for index in (0, 1)]
    pods = [pod_of(each, 0) for each in train]
    result = run(node(), pods, train, job_of(owner, "fetch", status=COMPLETE, attempt=1), owner)
    assert [(row["name"], row["replicatedJob"], row["jobIndex"], row["startedAt"]) for row in result.pods()] == [
        ("js-train-0-0-x7k", "train", 0, 0),
        ("js-train-1-0-x7k", "train", 1, 0),
        ("js-export-0-0", "export", 0, 60),
    ]
    assert (result.states, result.workload("js")["restarts"]) == ({"js": "Completed"}, 1)


def test_a_jobsets_status_and_its_pods_are_enough_without_its_jobs():
    status = {"replicatedJobsStatus": [{"name": "fetch", "succeeded": 1}]}
    owner = dumped(jobset("js", stage("fetch"), stage("train", after={"fetch": "Complete"})), status)
    bound = pod_of(job_of(owner, "train"), 0, labels={JOBSET + "jobset-name": "js"})
    result = run(node(), owner, bound)
    assert (result.states, [row["name"] for row in result.pods()]) == ({"js": "Completed"}, ["js-train-0-0-x7k"])


def test_a_pod_whose_owner_is_missing_or_only_a_namesake_is_a_workload_itself():
    orphan = pod_of(dumped(job()), 0)
    assert run(node(), orphan).states == {"j-0-x7k": "Running"}
    assert run(node(), orphan, with_metadata(job(), uid="other")).states == {"j": "Completed", "j-0-x7k": "Running"}


def test_a_deleted_pod_of_a_job_is_replaced():
    owner = dumped(job())
    result = run(node(), owner, deleted_at("10s", pod_of(owner, 0)))
    assert [(row["startedAt"], row["phase"]) for row in result.pods()] == [(0, "Evicted"), (10, "Succeeded")]


def test_a_job_that_cannot_be_judged_is_rejected_alone_and_its_bound_pods_take_room():
    owner = dumped(job("odd", pods=2, spec={"completionMode": "Sideways"}))
    result = run(node(cpu=1), owner, pod_of(owner, 0), job("fine"))
    assert result.states == {"odd": "Rejected", "fine": "Completed"}
    assert result.started_at("fine") == 60
    assert len(result.pods("odd")) == 1


def test_a_job_whose_bound_pods_are_all_lost_is_pending():
    owner = dumped(job(), {})
    result = run(deleted_at("10s", node()), owner, pod_of(owner, 0))
    assert (result.state("j"), result.pod("j")["finishedAt"]) == ("Pending", 10)


def test_the_last_copy_of_a_pod_counts_when_an_earlier_one_has_an_owner():
    result = run(node(cpu=8), owned_by(dumped(job("absent")), pod("p", cpu=100)), pod("p", cpu=1))
    assert result.states == {"p": "Running"}
