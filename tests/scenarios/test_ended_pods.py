"""A dump's pods that had ended have rows, and take nothing."""

from itertools import permutations

from tests.services.orchestration.test_dumps import COMPLETE, dumped, job_of, pod_of
from tests.support.objects import at, job, jobset, node, pod, stage
from tests.support.run import run


def test_a_bare_pod_that_had_ended_has_one_row_and_takes_no_room():
    ended = dumped(pod("old", cpu=8, nodeName="n1"), {"phase": "Failed"})
    never_bound = dumped(pod("lost"), {"phase": "Failed"})
    result = run(node(cpu=8), ended, at("5s", ended), never_bound, pod("new", cpu=8))
    assert [(row["name"], row["phase"], row["requests"], row["finishedAt"]) for row in result.pods()] == [
        ("old", "Failed", {"cpu": "8"}, 0),
        ("new", "Running", {"cpu": "8"}, None),
    ]


def test_a_pod_that_is_seen_to_end_gets_no_second_row():
    running = dumped(pod(nodeName="n1"), {"phase": "Running"})
    result = run(node(), running, at("5s", running | {"status": {"phase": "Succeeded"}}))
    assert [(row["phase"], row["finishedAt"]) for row in result.pods()] == [("Succeeded", 5)]


def test_it_belongs_to_its_job():
    owner = dumped(job(pods=2), {"succeeded": 1, "completedIndexes": "1"})
    rows = run(node(), pod_of(owner, 1, phase="Succeeded"), owner).pods("j")
    assert [(row["index"], row["phase"], row["finishedAt"]) for row in rows] == [
        (1, "Succeeded", 0),
        (0, "Succeeded", 60),
    ]


def test_it_belongs_to_its_jobset_in_any_input_order():
    owner = dumped(jobset("js", stage("worker", replicas=2)))
    child = job_of(owner, "worker", 1, COMPLETE)
    for objects in permutations([owner, child, pod_of(child, 0, phase="Succeeded")]):
        row = run(node(), objects).pod("js", finishedAt=0)
        assert (row["replicatedJob"], row["jobIndex"], row["index"], row["node"]) == ("worker", 1, 0, "n1")
