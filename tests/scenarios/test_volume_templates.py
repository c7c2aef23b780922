"""Volume claims that are made for each pod: a StatefulSet's, and ephemeral ones."""

import pytest

from berth.engine.verify import verify
from tests.support.objects import annotated, at, container, job, manifest, node, pod
from tests.support.run import run

ZONE = "topology.kubernetes.io/zone"
NODES = [node(zone, cpu=2, labels={ZONE: zone}) for zone in "abc"]


def bound_in(zone, claim):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    return [
        manifest(
            "v1", "PersistentVolume", f"pv-{claim}", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
        ),
        manifest("v1", "PersistentVolumeClaim", claim, spec={"volumeName": f"pv-{claim}"}),
    ]


def storage(name, *zones, mode="WaitForFirstConsumer"):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}]
    return manifest("storage.k8s.io/v1", "StorageClass", name, volumeBindingMode=mode, allowedTopologies=allowed)


def by_default(storage_class):
    return annotated(storage_class, {"storageclass.kubernetes.io/is-default-class": "true"})


def scratch(**spec):
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]


def stateful_set(replicas, claim=None, **spec):
    template = {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [container()]}}
    claims = [{"metadata": {"name": "data"}, "spec": claim or {}}]
    spec |= {"selector": {"matchLabels": {"app": "db"}}, "template": template, "volumeClaimTemplates": claims}
    return manifest("apps/v1", "StatefulSet", "db", spec={"replicas": replicas} | spec)


def places(*objects):
    result = run(NODES, *objects)
    assert verify(result.batches).violations == []
    return {row["name"]: row["node"] for row in result.pods()}


def test_each_replica_goes_to_its_own_volume_and_a_new_one_where_its_class_allows():
    objects = bound_in("c", "data-db-0"), bound_in("a", "data-db-1"), storage("fast", "b")
    assert places(objects, stateful_set(3, {"storageClassName": "fast"})) == {"db-0": "c", "db-1": "a", "db-2": "b"}


def test_a_replica_that_cannot_reach_its_volume_holds_up_no_other():
    assert places(bound_in("gone", "data-db-0"), bound_in("b", "data-db-1"), stateful_set(2)) == {"db-1": "b"}


def test_ordinals_start_where_the_stateful_set_says():
    assert places(bound_in("c", "data-db-5"), stateful_set(1, ordinals={"start": 5})) == {"db-5": "c"}


def test_a_pod_goes_to_the_volume_of_its_ephemeral_claim():
    assert places(bound_in("c", "p-scratch"), pod(volumes=scratch())) == {"p": "c"}


def test_the_pods_of_a_group_each_follow_their_own_claim():
    group = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "g"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }
    pods = [pod(name, volumes=scratch(), **group) for name in "pq"]
    assert places(bound_in("c", "p-scratch"), bound_in("b", "q-scratch"), pods) == {"p": "c", "q": "b"}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_jobs_pods_keep_to_the_zones_of_their_class_but_not_to_one(mode):
    work = job("j", 4, volumes=scratch(storageClassName="fast"))
    assert sorted(places(storage("fast", "b", "c", mode=mode), work).values()) == ["b", "b", "c", "c"]


def test_a_claim_without_a_class_has_the_default_one_and_a_blank_class_is_none():
    pods = pod("unset", volumes=scratch()), pod("blank", cpu=2, volumes=scratch(storageClassName=""))
    assert places(storage("other", "b"), by_default(storage("usual", "c")), pods) == {"unset": "c", "blank": "a"}


def test_a_waiting_pod_is_tried_again_when_the_default_class_changes():
    classes = by_default(storage("usual", "gone")), at("9s", by_default(storage("usual", "b")))
    result = run(NODES, classes, pod(volumes=scratch()))
    assert (result.started_at("p"), result.nodes("p")) == (9, ["b"])
