import json

import pytest

from tests.cluster.story import devices_of, job, jobset, nodes_of, pod
from tests.support.objects import (
    DRIVER,
    claim_template,
    container,
    device_class,
    node,
    resource_claim,
    resource_slice,
    stage,
)
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("scheduler", "kubelets")


def using(claim):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}


def test_pods_that_share_a_claim_share_its_device_and_get_its_configuration(kube):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"sharing": "TimeSlicing"}}}]
    kube.create(node("a"), node("b"), device_class(config=config), resource_slice("b", 2), resource_claim("shared"))
    kube.create(job("pair", 2, **using("shared")))

    assert nodes_of(kube.running(2)) == ["b", "b"]
    claim = kube.get("ResourceClaim", "shared")
    assert len(devices_of(claim)) == 1
    assert len(claim["status"]["reservedFor"]) == 2
    assert claim["status"]["allocation"]["devices"]["config"] == [
        config[0] | {"source": "FromClass", "requests": ["gpu"]}
    ]


def test_device_goes_to_the_next_claim_only_once_it_is_released(kube, kubelets, plane, scheduler):
    kube.create(node("a"), device_class(), resource_slice("a", 1), resource_claim("one"), resource_claim("two"))
    kube.create(pod("first", **using("one")))
    first = kube.running(1)
    kube.create(pod("second", **using("two")))
    kube.held("second", "Unschedulable")

    plane.controllers.pause()
    try:
        kubelets.finish(*first)
        assert "still allocated" in kube.held("second", "Binding")
    finally:
        plane.controllers.resume()
    kube.node_of("second")
    scheduler.ask("verify")
    assert [devices_of(kube.get("ResourceClaim", name)) for name in ("one", "two")] == [[], ["a/gpu-0"]]


def test_later_stage_gets_another_device_if_its_own_is_withdrawn(kube, kubelets, scheduler):
    kube.create(node("a"), device_class(), resource_slice("a", 1), claim_template("gpu"))
    kube.create(jobset("js", stage("fetch"), stage("train", claim="gpu", after={"fetch": "Complete"})))
    fetch = kube.running(1)
    kube.patch("ResourceSlice", "a-gpus", {"spec": {"devices": [{"name": "spare"}]}})
    wait_until(lambda: '"spare"' in json.dumps(scheduler.events("object.applied")))

    kubelets.finish(*fetch)
    kube.running(1, "job-name=js-train-0")
    assert list(map(devices_of, kube.list("ResourceClaim"))) == [["a/spare"]]


def test_shares_of_one_device_have_their_own_ids_and_capacity(kube):
    shareable = {"name": "gpu-0", "allowMultipleAllocations": True, "capacity": {"memory": {"value": "80Gi"}}}
    kube.create(node("a"), device_class(), resource_slice("a", [shareable]))
    for name in "one", "two":
        claim = resource_claim(name)
        claim["spec"]["devices"]["requests"][0]["exactly"]["capacity"] = {"requests": {"memory": "40Gi"}}
        kube.create(claim, pod(name, **using(name)))
    kube.running(2)

    results = [each["status"]["allocation"]["devices"]["results"][0] for each in kube.list("ResourceClaim")]
    assert [each["consumedCapacity"] for each in results] == [{"memory": str(40 << 30)}] * 2
    assert results[0]["shareID"] != results[1]["shareID"]


def test_extended_resource_that_devices_stand_in_for_gets_a_claim(kube):
    kube.create(node("a"), device_class(extendedResourceName="example.com/gpu"), resource_slice("a", 3))
    containers = [container(name, limits={"example.com/gpu": count}) for name, count in (("one", 1), ("two", 2))]
    kube.create(pod("p", containers=containers))

    (bound,) = kube.running(1)
    status = bound["status"]["extendedResourceClaimStatus"]
    results = kube.get("ResourceClaim", status["resourceClaimName"])["status"]["allocation"]["devices"]["results"]
    containers = {each["requestName"]: each["containerName"] for each in status["requestMappings"]}
    assert [containers[each["request"]] for each in results] == ["one", "two", "two"]


def test_old_api_server_gets_a_warning_about_compatibility_groups(scheduler, plane):
    is_old = int(plane.admin.call("GET", "/version")["minor"]) < 37
    assert ("compatibilityGroups" in scheduler.output) == is_old
