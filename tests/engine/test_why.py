import pytest

from berth.engine.moment import moment_of
from berth.engine.why import why
from berth.shared.errors import BadInput, NotFound
from tests.support import objects as o
from tests.support.objects import GPU, RACK
from tests.support.recorded import recorded
from tests.support.run import run


def ask(result, target, at=""):
    kind, name = target.split("/")
    with recorded(result.batches) as log:
        return why(log, f"{kind}/default/{name}", *moment_of(log, at))


@pytest.fixture(scope="module")
def racks():
    nodes = [o.node(name, gpus=4, rack=name[0], block="b") for name in ("a1", "a2", "b1")]
    sweep = o.job("sweep", gpus=4, run_for="5m", nodeSelector={RACK: "a"})
    train, huge = o.job("train", 2, gpus=4, within=RACK), o.job("huge", 3, gpus=4, within=RACK)
    return run(o.topology(), nodes, sweep, o.at("1m", train), o.at("1m", huge))


def test_not_now_names_the_holder_and_the_change(racks):
    answer = ask(racks, "Job/train", at="3m")
    assert (answer.state, answer.time, answer.cause, answer.never) == ("Pending", 180, "topology", False)
    assert answer.holders == answer.remedy.end == ("Job/default/sweep",)
    assert "cannot start yet" in answer.summary
    assert "has waited 2m" in answer.summary


def test_never_is_told_from_not_now(racks):
    answer = ask(racks, "Job/huge", at="3m")
    assert answer.never
    assert "cannot start on this cluster" in answer.summary
    assert "even with nothing else running" in answer.summary


def test_what_to_add_covers_quota_and_room_for_every_stage():
    stages = o.stage("fetch", cpu=10), o.stage("train", 3, gpus=2, after={"fetch": "Complete"})
    quota = o.flavor(), o.queue(quota={"cpu": 16, GPU: 5})
    remedy = ask(run(o.node(gpus=4), *quota, o.jobset("js", *stages, queue="q")), "JobSet/js").remedy
    assert (remedy.quota, remedy.nodes) == ({"default": {GPU: 1}}, {"n1": {"cpu": 2000, GPU: 2}})


def test_what_to_add_reckons_with_those_that_would_take_it_first():
    result = run(o.node(), o.job("a", gpus=1), o.job("b", gpus=1))
    first, second = ask(result, "Job/a").remedy, ask(result, "Job/b").remedy
    assert first.message == "it can start if node n1 gets 1 more nvidia.com/gpu"
    assert (second.nodes, second.end) == ({"n1": {GPU: 1}}, ("Job/default/a",))


def test_finished_work_has_its_story(racks):
    answer = ask(racks, "Job/train")
    assert (answer.state, answer.cause, answer.remedy, answer.nodes) == ("Completed", None, None, ["a1", "a2"])
    assert [(wait.cause, wait.seconds) for wait in answer.waits] == [("topology", 240)]
    assert "waited 4m" in answer.summary
    assert "ran for 1m on a1, a2" in answer.summary
    assert [step.time for step in answer.story] == [60, 60, 300, 300, 360]


def test_both_sides_of_an_eviction():
    urgent = o.at("10s", o.job("urgent", cpu=8, priorityClassName="high"))
    result = run(o.node(), o.priority_class("high", 10), o.job("victim", cpu=8), urgent)
    assert "evicted once" in ask(result, "Job/victim").summary
    assert "urgent" in ask(result, "Job/victim").summary
    assert "evicts Job default/victim" in [step.text for step in ask(result, "Job/urgent").story]


def test_a_place_in_the_queue():
    jobs = o.job("running", 3, queue="q"), o.job("head", 4, queue="q"), o.job("small", queue="q")
    result = run(o.node(), o.flavor(), o.queue(quota={"cpu": 4}, queueingStrategy="StrictFIFO"), *jobs)
    head, small = ask(result, "Job/head", at="1s"), ask(result, "Job/small", at="1s")
    assert (head.cause, head.queue, head.ahead) == ("quota", "q", 0)
    assert (small.cause, small.queue, small.ahead) == ("order", "q", 1)


def test_stages_that_wait_for_others():
    stages = o.stage("a", ready_after="10s"), o.stage("b", after={"a": "Ready"}), o.stage("c", after={"b": "Complete"})
    result = run(o.node(), o.jobset("js", *stages))
    for_a, for_b = "b waits for a to be Ready (0 of 1 Job)", "c waits for b to be Complete (0 of 1 Job)"
    assert ask(result, "JobSet/js", at="5s").dependencies == [for_a, for_b]
    assert ask(result, "JobSet/js", at="15s").dependencies == [for_b]


def test_a_pod_answers_with_its_group():
    group = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "ray"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }
    pods = [o.pod(name, cpu=8, queue="q", **group) for name in ("head", "worker")]
    result = run(o.node("n1"), o.at("1m", o.node("n2")), o.flavor(), o.queue(quota={"cpu": 16}), pods)
    assert ask(result, "Pod/worker", at="30s").cause == "room"
    assert ask(result, "Pod/worker").nodes == result.nodes("worker")


def test_a_name_that_is_used_again_has_a_new_story():
    result = run(o.node(), o.deleted_at("10s", o.job()), o.at("20s", o.job(run_for="5s")))
    assert ask(result, "Job/j", at="15s").state == "Deleted"
    assert "ran for 5s" in ask(result, "Job/j").summary


def test_a_long_story_keeps_its_start_and_its_end():
    story = ask(run(o.node(), o.job(fail_first=500, spec={"backoffLimit": 500})), "Job/j").story
    assert len(story) == 101
    assert (story[0].text, story[-1].text) == ("arrives", "Completed")


def test_what_is_not_a_workload(racks):
    with pytest.raises(NotFound, match="Job default/train is not there yet: it arrives at 1m"):
        ask(racks, "Job/train", at="30s")
    with pytest.raises(BadInput, match="name a JobSet, a Job or a Pod"):
        ask(racks, "LocalQueue/q")


def test_a_name_of_another_kind_or_namespace_is_pointed_out():
    with pytest.raises(NotFound, match="which has JobSet vision/train"):
        ask(run(o.node(), o.jobset("train", namespace="vision")), "Job/train")


def test_a_simulated_pod_or_job_is_answered_by_its_owner_and_not_by_a_namesake():
    result = run(o.node(), o.jobset("a", o.stage("b", replicas=2)), o.job("a-b"))
    owners = {target: ask(result, target).name for target in ("Job/a-b-1", "Pod/a-b-1-0", "Pod/a-b-0")}
    assert owners == {"Job/a-b-1": "a", "Pod/a-b-1-0": "a", "Pod/a-b-0": "a-b"}
    with pytest.raises(NotFound):
        ask(result, "Job/a-b-2")


def test_the_story_has_readiness_and_the_summary_has_restarts():
    worker = o.stage(fail_first=2, ready_after="10s", spec={"backoffLimit": 0})
    answer = ask(run(o.node(), o.jobset("js", worker, failurePolicy={"maxRestarts": 3})), "JobSet/js")
    assert "It restarted 2 times, most recently: Job js-worker-0 failed" in answer.summary
    assert [step.time for step in answer.story if step.text == "worker: 1 pod ready"] == [10, 70, 130]


def test_a_pod_that_arrived_bound_was_found_running_and_its_lost_node_is_named():
    answer = ask(run(o.deleted_at("10s", o.node()), o.pod(nodeName="n1")), "Pod/p")
    assert "found it running" in answer.summary
    assert [step.text for step in answer.story][1:3] == ["1 pod found running on n1", "1 pod stopped: node n1 was lost"]


@pytest.mark.parametrize(
    ("job", "advice"),
    [
        (o.job(queue="absent"), "queue"),
        (o.job(claim="absent"), "create that object"),
        (o.job(nodeSelector={"pool": "other"}), "selectors"),
        (o.job(spec={"suspend": True}), "spec.suspend"),
    ],
)
def test_without_a_remedy_there_is_advice(job, advice):
    answer = ask(run(o.node(), job), "Job/j")
    assert answer.remedy is None
    assert advice in answer.advice
