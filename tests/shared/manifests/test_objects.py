"""What is kept of an object, and how those from an API server are treated."""

import copy
import json
import random

import msgspec
import pytest

from berth.shared import manifests
from berth.shared.cost import pod_requests
from berth.shared.kube import AnyObject
from tests.support.objects import (
    DRA,
    claim_template,
    cluster_queue,
    container,
    job,
    jobset,
    manifest,
    node,
    pod,
    resource_claim,
    resource_slice,
    stage,
)
from tests.support.random_cluster import random_cluster
from tests.support.run import read

SECRET = "hunter2"
NESTED_DEVICE = {"name": "gpu-0", "basic": {"attributes": {"index": {"int": 0}}}}
FLAT_DEVICE = {"name": "gpu-0", "attributes": {"index": {"int": 0}}}
FLAT_REQUEST = {"devices": {"requests": [{"name": "gpu", "deviceClassName": "gpu", "count": 1}]}}


def stored(document):
    return document | {"metadata": document["metadata"] | {"uid": f"uid-{document['metadata']['name']}"}}


def generated(document, prefix):
    return document | {"metadata": {"generateName": prefix}}


def v1beta1(document):
    return document | {"apiVersion": document["apiVersion"].partition("/")[0] + "/v1beta1"}


def from_cluster(document, warn=None):
    """As an item of a list arrives, without its kind and version."""
    item = {key: value for key, value in document.items() if key not in ("kind", "apiVersion")}
    return manifests.from_cluster(document["kind"], json.dumps(item).encode(), warn)


def secretive(make):
    env = [{"name": "A", "value": SECRET}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": SECRET, "key": "k"}}}]
    return make(
        containers=[container(command=[SECRET], args=[SECRET], env=env, image=SECRET)],
        volumes=[{"name": "v", "secret": {"secretName": SECRET}}],
        annotations={"kubectl.kubernetes.io/last-applied-configuration": SECRET},
    )


@pytest.mark.parametrize("make", [pod, job, lambda **fields: jobset("js", stage(**fields))])
def test_no_secret_survives(make):
    document = secretive(make)
    reading = manifests.check([document, manifest("v1", "Secret", "s", stringData={"a": SECRET})])
    assert len(reading.objects) == 1
    assert SECRET not in repr([reading, from_cluster(stored(document)), from_cluster(stored(document))])


def test_no_secret_is_quoted_in_an_error():
    env = [{"name": "A", "value": 271828}, {"name": "B", "value": [SECRET]}, f"C={SECRET}"]
    errors = manifests.check([pod(containers=[container(env=env)])]).errors
    assert len(errors) == 3
    assert SECRET not in repr(errors) and "271828" not in repr(errors)


def test_nodes_that_differ_by_a_heartbeat_are_equal():
    def at(time):
        beating = stored(node())
        beating["metadata"] |= {"resourceVersion": time, "annotations": {"example.com/seen": time}}
        conditions = [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}, {"type": "Odd", "status": time}]
        beating["status"] |= {"conditions": conditions, "images": [{"names": [time]}]}
        return from_cluster(beating)

    assert at("1") == at("2")


def test_a_nodes_allocatable_defaults_to_its_capacity():
    (made,) = read(manifest("v1", "Node", "n", status={"capacity": {"cpu": 4}}))
    assert made.status.allocatable == {"cpu": 4}


def test_requests_are_left_for_accounting_to_default():
    (made,) = read(pod(cpu=None, gpus=1))
    assert made.spec.containers[0].resources.requests == {}


def test_like_pods_share_one_spec():
    first, second = read(pod("a"), pod("b"))
    assert first.spec is second.spec


def test_generated_names_differ_from_each_other_and_by_salt_but_not_by_run():
    def names(salt):
        return [each.metadata.name for each in manifests.check([generated(pod(), "p-")] * 500, salt=salt).objects]

    assert names("") == names("")
    assert len({*names(""), *names("a"), *names("b")}) == 1500


def test_a_prefix_is_judged_as_an_api_server_would_whatever_the_salt():
    longest = generated(jobset("", stage("w")), "j" * 46)
    assert not manifests.check([longest], salt="a").errors
    assert manifests.check([generated(longest, "j" * 47)]).errors


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (resource_slice(devices=[NESTED_DEVICE]), resource_slice(devices=[FLAT_DEVICE])),
        (manifest(DRA, "ResourceClaim", "shared", spec=FLAT_REQUEST), resource_claim()),
        (manifest(DRA, "ResourceClaimTemplate", "gpu", spec={"spec": FLAT_REQUEST}), claim_template()),
        (
            cluster_queue(cohort="c", admissionChecks=["a"], flavorFungibility={"whenCanPreempt": "Preempt"}),
            cluster_queue(
                cohortName="c",
                admissionChecksStrategy={"admissionChecks": [{"name": "a"}]},
                flavorFungibility={"whenCanPreempt": "MayStopSearch"},
            ),
        ),
    ],
)
def test_an_older_version_reads_as_the_newest(old, new):
    assert read(v1beta1(old)) == read(new)
    assert [from_cluster(stored(old)), from_cluster(stored(old))] == read(stored(new)) * 2
    assert manifests.check([old]).errors


@pytest.mark.parametrize(
    ("old", "field"),
    [
        (resource_slice(devices=[{"name": "a", "basic": {"taints": 1}}]), "spec.devices[0].basic.taints"),
        (
            manifest(DRA, "ResourceClaim", "c", spec={"devices": {"requests": [{"name": "a"}]}}),
            "spec.devices.requests[0].deviceClassName",
        ),
        (cluster_queue(cohort="Bad"), "spec.cohort"),
    ],
)
def test_a_fault_in_an_older_version_names_the_field_as_it_is_written(old, field):
    assert [error.field for error in manifests.check([v1beta1(old)]).errors] == [field]


def test_a_bad_object_in_a_dump_blocks_nothing_and_still_takes_room():
    bad = stored(pod("bad", cpu=2, memory="1e999", nodeName="n1"))
    reading = manifests.check([bad, stored(pod("good"))])
    rejected, good = reading.objects
    assert not reading.errors
    assert "requests.memory" in rejected.fault and not good.fault
    assert (rejected.spec.node_name, pod_requests(rejected.spec)) == ("n1", {"cpu": 2000})


def test_an_unknown_field_in_a_dump_is_one_warning():
    reading = manifests.check([stored(pod(f"p{number}", futureField=1)) for number in range(3)])
    (warning,) = reading.warnings
    assert (warning.field, warning.message) == ("spec.futureField", "unknown field (and 2 more like it)")
    assert [each.fault for each in reading.objects] == [""] * 3


def test_a_manifest_cannot_set_its_own_fault():
    assert [error.field for error in manifests.check([pod() | {"fault": "x"}]).errors] == ["fault"]


def test_the_shortcut_for_a_clusters_pods_misses_no_fault():
    good = stored(pod(cpu=3, queue="q"))
    bad = [pod(cpu="3e999", queue="q"), pod(cpu=3, queue="Q"), pod(cpu=3, queue="q", run_for="soon")]
    assert [from_cluster(good), from_cluster(good)] == read(good) * 2
    assert all(from_cluster(stored(each)).fault for each in bad * 2)


def test_the_bridge_hears_of_what_berth_lacks():
    warnings = []
    from_cluster(stored(cluster_queue(fairSharing={"weight": 1})), warnings.append)
    assert [(each.kind, each.field) for each in warnings] == [("ClusterQueue", "spec.fairSharing")]


@pytest.mark.parametrize("seed", range(5))
def test_objects_read_back_from_their_documents_and_from_a_cluster(seed):
    documents = random_cluster(seed)
    objects = read(documents, generated(secretive(job), "j-"), stored(pod(cpu="lots")))
    assert read(json.loads(json.dumps([*map(manifests.as_document, objects)]))) == objects
    assert [from_cluster(stored(each)) for each in documents] == read([*map(stored, documents)])


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_object_gets_a_verdict_and_never_an_exception(seed):
    chance, documents = random.Random(seed), random_cluster(seed)
    junk = [None, "", "x", "1e999", -1, 1.5, 10**30, True, [], [None], [{}], [[]], {}, {"a": None}]
    for _ in range(200):
        damaged = json.loads(json.dumps(chance.choice(documents)))
        for _ in range(chance.randint(1, 3)):
            parent, key = chance.choice([place for place in _places(damaged) if place[0] is not damaged] or [({}, 0)])
            parent[key] = copy.deepcopy(chance.choice(junk))
        damaged["metadata"]["name"] = "a"
        written, dumped = manifests.check([damaged]), manifests.check([stored(damaged)])
        assert bool(written.errors) != bool(written.objects)
        assert not dumped.errors
        assert msgspec.json.decode(msgspec.json.encode(dumped.objects), type=list[AnyObject]) == dumped.objects != []


def test_each_of_a_clusters_like_pods_is_warned_of_but_not_for_anothers_unknown_field():
    soft = [{"topologyKey": "zone", "maxSkew": 7, "whenUnsatisfiable": "ScheduleAnyway"}]
    warnings = []
    from_cluster(stored(pod("a", topologySpreadConstraints=soft, futureField=1)), warnings.append)
    from_cluster(stored(pod("b", topologySpreadConstraints=soft)), warnings.append)
    from_cluster(stored(pod("c", topologySpreadConstraints=soft, schedulingGroup={"name": "g"})), warnings.append)
    spread = "spec.topologySpreadConstraints[0].whenUnsatisfiable"
    assert [(each.name, each.field) for each in warnings] == [
        *(("a", spread), ("a", "spec.futureField")),
        *(("b", spread), ("c", spread), ("c", "spec.schedulingGroup")),
    ]


def test_the_shortcut_for_a_clusters_nodes_keeps_what_differs_and_misses_no_fault():
    nodes = [stored(node(name, cpu=77, labels={"zone": name})) for name in "ab"]
    assert [*map(from_cluster, nodes)] == read(nodes)
    assert from_cluster(stored(node("c", cpu="77e999"))).fault
