"""What orchestration asks for."""

import pytest

from berth.services.orchestration.shapes import KEPT_IDLE_SHAPES
from berth.shared.events.facts import ObjectDeleted
from berth.shared.events.orchestration import (
    GangRequested,
    GangWithdrawn,
    ShapeDefined,
    ShapeForgotten,
    TopologyRequest,
)
from tests.services.orchestration.by_hand import ByHand, only, with_metadata
from tests.support.objects import BLOCK, HOST, RACK, job, jobset, pod, stage

PODSET = "kueue.x-k8s.io/podset-"


def asked(*manifests):
    said = ByHand().apply(*manifests)
    return only(GangRequested, said), {event.id: event.shape for event in said if isinstance(event, ShapeDefined)}


def test_a_jobset_is_one_gang_whose_sets_know_which_others_have_ended():
    request, _ = asked(
        jobset(
            "js",
            stage("fetch"),
            stage("launcher", after={"fetch": "Complete"}),
            stage("nobody", replicas=0, after={"fetch": "Complete"}),
            stage("worker", 3, replicas=2, after={"launcher": "Ready"}),
            stage("unchained", after={"nobody": "Complete"}),
        )
    )
    assert {each.name: (each.count, each.after) for each in request.pod_sets} == {
        "fetch": (1, ()),
        "launcher": (1, ("fetch",)),
        "worker": (6, ("fetch",)),
        "unchained": (1, ()),
    }
    assert request.pod_sets[2].ranks_by_job() == {0: range(3), 1: range(3, 6)}


def test_like_workloads_share_one_shape_whatever_their_claims_and_volumes():
    def mounting(name):
        return pod(name, claim=name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])

    said = ByHand().apply(mounting("a"), mounting("b"))
    only(ShapeDefined, said)
    assert [event.pod_sets[0].volumes for event in said if isinstance(event, GangRequested)] == [("a",), ("b",)]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, None),
        ({"required-topology": RACK}, TopologyRequest(required=RACK)),
        ({"preferred-topology": BLOCK, "group-name": "g"}, TopologyRequest(preferred=BLOCK, group="g")),
        ({"unconstrained-topology": "true"}, TopologyRequest()),
        ({"unconstrained-topology": "false"}, None),
        ({"slice-required-topology": RACK, "slice-size": "2"}, TopologyRequest(slice_level=RACK, slice_size=2)),
    ],
)
def test_kueues_annotations_become_a_topology_request(annotations, expected):
    annotations = {PODSET + key: value for key, value in annotations.items()}
    stages = [stage("worker", 4, replicas=2, annotations=annotations)]
    if PODSET + "group-name" in annotations:
        stages.append(stage("leader", annotations=annotations))
    request, shapes = asked(jobset("js", *stages))
    assert shapes[request.pod_sets[0].shape].topology == expected


def test_exclusive_topology_holds_for_the_whole_jobset_or_for_one_replicated_job():
    exclusive = "alpha.jobset.sigs.k8s.io/exclusive-topology"
    own = stage("b")
    own["template"]["metadata"] = {"annotations": {exclusive: HOST}}
    request, shapes = asked(jobset("js", stage("a"), own, annotations={exclusive: RACK}))
    assert [shapes[each.shape].topology.exclusive for each in request.pod_sets] == [RACK, HOST]


def test_a_stage_whose_rules_tell_its_jobs_apart_has_a_pod_set_for_each_job():
    term = {"topologyKey": HOST, "labelSelector": {}, "matchLabelKeys": ["batch.kubernetes.io/job-name"]}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    worker = stage("w", 2, replicas=2, affinity=affinity, within=RACK)
    request, shapes = asked(jobset("js", worker, stage("last", after={"w": "Complete"})))
    first, second, last = request.pod_sets
    assert [each.labels["job-name"] for each in (first, second)] == ["js-w-0", "js-w-1"]
    assert second.ranks_by_job() == {1: range(2)}
    assert shapes[first.shape].topology == TopologyRequest(required=RACK, group="w")
    assert last.after == ("w", "w/1")


def test_turns_go_by_creation_time_and_then_by_input_order():
    def created(name, time):
        return with_metadata(job(name), creationTimestamp=time)

    said = ByHand().apply(
        job("c"), created("b", "2026-02-01T00:00:00Z"), job("d"), created("a", "2026-01-01T00:00:00Z")
    )
    requests = sorted((event for event in said if isinstance(event, GangRequested)), key=lambda each: each.order)
    assert [each.gang.split("/")[2][0] for each in requests] == list("abcd")


def test_an_edit_to_a_waiting_job_replaces_its_request_and_keeps_its_turn():
    hand = ByHand()
    first = only(GangRequested, hand.apply(job(pods=2, queue="a")))
    hand.wait(10)
    assert not any(isinstance(event, GangRequested) for event in hand.apply(job(pods=2, queue="a")))
    said = hand.apply(job(pods=2, queue="b"))
    second = only(GangRequested, said)
    assert only(GangWithdrawn, said).gang == first.gang != second.gang
    assert (second.local_queue, second.order) == ("b", first.order)


def test_idle_shapes_are_forgotten_in_bulk_and_defined_again_when_needed():
    hand, count = ByHand(), 2 * KEPT_IDLE_SHAPES + 2
    hand.apply(*(pod(f"p{number}", cpu=f"{number + 1}m") for number in range(count)))
    oldest, still_used = hand.said[0], hand.last(ShapeDefined)
    hand.edge(*(ObjectDeleted(f"Pod/default/p{number}") for number in range(count - 1)))
    said = hand.apply(pod("next", cpu=8))
    forgotten = {event.id for event in said if isinstance(event, ShapeForgotten)}
    assert len(forgotten) == count - 1 - KEPT_IDLE_SHAPES
    assert still_used.id not in forgotten
    assert only(ShapeDefined, hand.apply(pod("again", cpu="1m"))) == oldest
