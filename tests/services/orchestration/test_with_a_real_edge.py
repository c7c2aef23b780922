"""What only a real cluster does, and what can only happen while a batch is in flight."""

from msgspec.structs import replace

from berth.shared.events.allocation import GangEvicted
from berth.shared.events.base import Service
from berth.shared.events.edge import (
    GangAbandoned,
    GangVacated,
    JobProgressed,
    PodsEnded,
    PodsStarted,
    SlotsVacated,
    TemplateObserved,
)
from berth.shared.events.facts import EdgeSynced, ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import (
    GangRequested,
    GangWithdrawn,
    JobSetRestarted,
    ShapeDefined,
    StageStarted,
    StageStopped,
    WorkloadChanged,
)
from berth.shared.kube.workloads import ADMITTED, FOLLOWED, JobSetStatus
from tests.services.orchestration.by_hand import ByHand, kinds, only, with_metadata
from tests.support.objects import job, jobset, pod, stage
from tests.support.run import read

JOB, JOBSET = "Job/default/j", "JobSet/default/js"


def running(manifest):
    hand = ByHand()
    hand.apply(manifest)
    hand.place()
    return hand, hand.last(GangRequested).gang


def started(gang, pod_set="main"):
    return PodsStarted(gang, pod_set, (0,), ("p",), ("n1",))


def marked(manifest, annotation, **changes):
    """As the bridge logs it."""
    (workload,) = read(manifest)
    metadata = replace(workload.metadata, annotations={annotation: "true"})
    return ObjectApplied(replace(workload, metadata=metadata, **changes))


def test_a_namesake_seen_as_one_update_is_a_new_workload_and_late_news_of_the_old_one_is_ignored():
    hand, old_gang = running(with_metadata(job(), uid="old"))
    before = hand.machine.position
    said = hand.apply(with_metadata(job(), uid="new"))
    assert only(GangWithdrawn, said).gang == old_gang != only(GangRequested, said).gang
    assert [event.state for event in said if isinstance(event, WorkloadChanged)] == ["Deleted", "Pending"]

    hand.log(Service.SIMULATOR, JobProgressed(JOB, "main", (0,), outcome="Complete"), decided_at=before)
    hand.edge(ObjectDeleted(JOB, uid="old"), GangVacated(old_gang))
    assert hand.state == "Pending"


def test_a_request_that_lands_after_its_workload_was_replaced_is_withdrawn():
    hand = ByHand()
    hand.log(Service.BRIDGE, *map(ObjectApplied, read(with_metadata(job(pods=1), uid="old"))))
    land = hand.decide()
    hand.log(Service.BRIDGE, *map(ObjectApplied, read(with_metadata(job(pods=2), uid="new"))))
    stale = only(GangRequested, land())
    said = hand.settle()
    assert only(GangWithdrawn, said).gang == stale.gang
    assert only(GangRequested, said).pod_sets[0].count == 2


def test_a_placement_that_lands_after_the_withdrawal_starts_nothing():
    hand = ByHand()
    request = only(GangRequested, hand.apply(job()))
    hand.apply(job(spec={"suspend": True}))
    assert hand.place(request) == []


def test_a_victim_asks_again_in_its_old_turn_for_what_it_has_left_to_do():
    hand, gang = running(job(pods=4))
    first = hand.last(GangRequested)
    hand.wait(60)
    hand.edge(JobProgressed(JOB, "main", (0,), succeeded=3), SlotsVacated(gang, "main", (0, 1, 2)))
    hand.log(Service.ALLOCATION, GangEvicted(gang, "it was preempted"))
    said = hand.settle()
    assert kinds(said) == [StageStopped, GangWithdrawn, GangRequested, WorkloadChanged]
    assert (said[2].order, said[2].pod_sets[0].count, said[2].succeeds) == (first.order, 1, ())
    assert (said[3].state, said[3].reason) == ("Pending", "it was preempted")


def test_a_restart_claims_its_old_room_in_the_batch_that_gives_it_up():
    hand, gang = running(jobset("js", failurePolicy={"maxRestarts": 1}))
    failure = JobProgressed(JOBSET, "worker", (0,), outcome="Failed", reason="BackoffLimitExceeded")
    hand.log(Service.BRIDGE, failure)
    batch = hand.decide()()
    assert kinds(batch) == [JobSetRestarted, GangWithdrawn, GangRequested]
    assert batch[2].succeeds == (gang,)
    hand.edge(failure)  # Of the attempt before.
    assert only(StageStarted, hand.place()).attempt == 1
    assert hand.state == "Running"


def test_an_abandoned_gang_is_asked_for_again_after_a_growing_back_off():
    hand, gang = running(job())
    for seconds in 1, 2, 4:
        said = hand.edge(GangAbandoned(gang, "a binding was refused"))
        assert kinds(said) == [StageStopped, GangWithdrawn, WorkloadChanged]
        hand.edge(GangVacated(gang))
        assert hand.machine.next_deadline() == hand.now + seconds * 10**6
        gang = only(GangRequested, hand.wait(seconds)).gang
        assert hand.machine.next_deadline() is None
        hand.place()


def test_pods_that_cost_more_than_their_template_are_placed_again_before_any_runs():
    hand, gang = running(job(cpu=1))
    (injected,) = read(pod(cpu=2))
    said = hand.edge(TemplateObserved(JOB, "main", injected.spec))
    assert only(ShapeDefined, said).shape.admitted
    assert only(GangWithdrawn, said).gang == gang
    assert only(GangRequested, said).succeeds == (gang,)
    assert StageStopped not in kinds(said)
    assert GangWithdrawn not in kinds(hand.place())


def test_a_later_stage_that_costs_more_does_not_disturb_the_one_that_runs():
    hand, gang = running(jobset("js", stage("server"), stage("worker", after={"server": "Ready"})))
    (injected,) = read(pod(cpu=2))
    assert hand.edge(started(gang, "server"), TemplateObserved(JOBSET, "worker", injected.spec)) == []
    said = hand.edge(SlotsVacated(gang, "worker", (0,)))
    assert kinds(said) == [ShapeDefined, GangRequested]
    assert [(each.name, each.shape) for each in said[1].pod_sets] == [("worker", said[0].id)]


def test_a_real_pod_that_was_evicted_is_not_queued_again():
    hand, gang = running(pod())
    hand.edge(started(gang))
    assert hand.state == "Running"
    assert GangRequested not in kinds(hand.apply(pod(nodeName="n1")))
    hand.log(Service.ALLOCATION, GangEvicted(gang, "it was preempted"))
    assert kinds(hand.settle()) == [GangWithdrawn, WorkloadChanged]
    assert hand.edge(PodsEnded(gang, "main", (0,), "Evicted"), GangVacated(gang)) == []


def test_a_pod_that_another_scheduler_binds_is_counted_where_it_really_is():
    hand, gang = running(pod())
    hand.apply(pod(nodeName="n2"))
    request = only(GangRequested, hand.edge(GangVacated(gang)))
    assert (request.pod_sets[0].nodes, request.protected) == (("n2",), True)


def test_a_workload_that_a_running_kueue_admitted_waits_only_for_room():
    assert only(GangRequested, ByHand().edge(marked(job(queue="q"), ADMITTED))).admitted


def test_another_controllers_jobset_restarts_and_ends_when_its_status_says_so():
    hand = ByHand()
    hand.edge(marked(jobset(), FOLLOWED))
    hand.place()
    gang = hand.last(GangRequested).gang
    assert hand.edge(JobProgressed(JOBSET, "worker", (0,), outcome="Failed")) == []
    assert only(GangRequested, hand.edge(marked(jobset(), FOLLOWED, status=JobSetStatus(restarts=1)))).succeeds == (
        gang,
    )
    hand.place()
    hand.edge(JobProgressed(JOBSET, "worker", (0,), attempt=1, outcome="Complete"))
    assert hand.state == "Running"
    hand.edge(marked(jobset(), FOLLOWED, status=JobSetStatus(restarts=1, terminal_state="Completed")))
    assert (hand.state, hand.last(WorkloadChanged).restarts) == ("Completed", 1)


def test_a_fork_of_the_log_runs_another_controllers_jobset_itself():
    hand = ByHand()
    hand.edge(marked(jobset(), FOLLOWED))
    hand.place()
    hand.log(Service.SIMULATOR, EdgeSynced(Service.SIMULATOR))
    hand.log(Service.SIMULATOR, JobProgressed(JOBSET, "worker", (0,), outcome="Complete"))
    assert only(WorkloadChanged, hand.settle()).state == "Completed"


def test_a_final_failure_is_not_answered_with_a_restart():
    hand, _ = running(jobset("js", failurePolicy={"maxRestarts": 3}))
    hand.edge(JobProgressed(JOBSET, "worker", (0,), outcome="Failed", message="its Job was refused", final=True))
    assert hand.state == "Failed"
    assert "its Job was refused" in hand.last(WorkloadChanged).reason
