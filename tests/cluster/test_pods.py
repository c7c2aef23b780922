import pytest

from tests.cluster.stand_ins import Webhook
from tests.cluster.story import condition, job, name_of, nodes_of, pod
from tests.support.objects import GPU, RACK, cluster_queue, container, flavor, local_queue, node, queue
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("scheduler", "kubelets")


def test_pod_is_bound_and_its_room_goes_to_the_next_when_it_ends(kube, kubelets, scheduler, plane):
    kube.create(node("a", cpu=4), pod("first", cpu=3), pod("not-ours", schedulerName="other"))
    assert kube.node_of("first") == "a"

    kube.create(pod("second", cpu=3))
    assert "cpu" in kube.held("second", "Unschedulable")
    assert "cpu" in kube.told("second", "Unschedulable")
    assert "Unschedulable" in plane.kubectl("describe", "pod", "second", "-n", kube.namespace)

    kubelets.finish(*kube.running(1))
    assert kube.node_of("second") == "a"
    assert scheduler.state_of(kube.namespace, "first") == "Completed"
    assert not condition(kube.get("Pod", "not-ours"), "PodScheduled")


def test_pods_of_other_schedulers_take_room_and_are_never_victims(kube):
    kube.create(node("a", cpu=4), pod("theirs", cpu=3, schedulerName="other", nodeName="a"))
    kube.create(pod("ours", cpu=3, priorityClassName="urgent"))
    kube.held("ours", "Unschedulable")
    assert "deletionTimestamp" not in kube.get("Pod", "theirs")["metadata"]

    kube.delete("Pod", "theirs")
    assert kube.node_of("ours") == "a"


def test_pod_that_lacks_quota_is_not_unschedulable_and_cannot_claim_to_be_admitted(kube):
    kube.create(node("a"), flavor(), *queue("q", {"cpu": 1}))
    kube.create(pod("big", cpu=2, queue="q", annotations={"berth/admitted": "true"}))
    wait_until(lambda: "cpu" in kube.held("big", "WaitingForQuota"))


def test_pod_group_is_bound_whole_or_not_at_all(kube):
    group = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "ray"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }
    kube.create(node("a", cpu=4), pod("head", cpu=3, **group))
    assert "1 of its 2" in kube.held("head", "Pending")
    kube.create(pod("worker", cpu=3, **group))
    kube.held("head", "Unschedulable")

    kube.create(node("b", cpu=4))
    assert nodes_of(kube.running(2)) == ["a", "b"]


def test_gated_pod_waits_for_its_gate(kube):
    kube.create(node("a"), pod("gated", schedulingGates=[{"name": "example.com/data"}]), pod("free"))
    assert nodes_of(kube.running(1)) == ["a"]
    kube.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert kube.node_of("gated") == "a"


def test_namesake_of_a_deleted_pod_is_a_new_pod(kube, scheduler):
    kube.create(node("a", cpu=4), node("b", cpu=8), pod("p", cpu=4, nodeSelector={"kubernetes.io/hostname": "a"}))
    kube.running(1)

    scheduler.pause()
    kube.delete("Pod", "p", gracePeriodSeconds=0)
    kube.create(pod("p", cpu=8))
    scheduler.resume()

    assert kube.node_of("p") == "b"
    kube.create(pod("heir", cpu=4))
    assert nodes_of(kube.running(2)) == ["a", "b"]


def test_pod_that_is_resized_is_charged_its_new_size(kube, scheduler):
    kube.create(node("a", cpu=4), pod("grows", cpu=1))
    kube.running(1)
    resize = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}}
    kube.patch("Pod", "grows/resize", resize, "strategic-merge")

    kube.create(pod("late", cpu=2))
    kube.held("late", "Unschedulable")


def test_injected_sidecar_is_charged_before_any_pod_is_bound(kube, plane):
    sidecar = container("proxy", cpu=1, restartPolicy="Always")
    inject = [{"op": "add", "path": "/spec/initContainers", "value": [sidecar]}]
    kube.create(node("a", cpu=4))
    with Webhook(plane, kube, "pods", lambda _: inject):
        kube.create(job("train", 2, cpu=2))
        pods = wait_until(lambda: len(pods := kube.pods()) == 2 and pods)
        for each in pods:
            kube.held(name_of(each), "Unschedulable")

        kube.create(node("b", cpu=4))
        assert nodes_of(kube.running(2)) == ["a", "b"]


def test_node_that_refuses_a_pod_is_avoided(kube, kubelets, scheduler):
    kubelets.refusing = {"phantom"}
    kube.create(node("phantom", cpu=2), job("train", cpu=2))
    (refused,) = wait_until(lambda: kube.list("Pod", fieldSelector="status.phase=Failed"))
    assert "OutOfcpu" in kube.told(name_of(refused), "NodeRefused")

    kube.create(node("sound", cpu=2))
    assert nodes_of(kube.running(1)) == ["sound"]
    assert len(scheduler.events("node.refused")) == 1


def test_pod_of_a_lost_node_is_replaced_in_its_gangs_rack(kube):
    kube.create(*(node(name, cpu=2, rack="r1") for name in "ab"), job("train", 2, cpu=2, within=RACK))
    lost = next(each for each in kube.running(2) if each["spec"]["nodeName"] == "a")
    kube.create(node("far", cpu=2, rack="r2"), node("near", cpu=2, rack="r1"))

    kube.delete("Node", "a")
    kube.delete("Pod", name_of(lost), gracePeriodSeconds=0)
    assert nodes_of(kube.running(2)) == ["b", "near"]


def test_victim_is_evicted_within_its_budget_and_the_preemptor_waits_until_it_is_gone(kube, kubelets, plane):
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    kube.create(node("a", cpu=4), {"kind": "PodDisruptionBudget", "metadata": {"name": "guarded"}, "spec": budget})
    kube.create(pod("spare", cpu=2), pod("guarded", cpu=2, labels={"app": "guarded"}))
    kube.running(2)
    kube.until("PodDisruptionBudget", "guarded", lambda found: found["status"]["currentHealthy"])

    kubelets.slow_to_stop = True
    kube.create(pod("urgent", cpu=2, priorityClassName="urgent"))
    assert kube.until("Pod", "spare", lambda found: condition(found, "DisruptionTarget"))["reason"] == (
        "EvictionByEvictionAPI"
    )
    assert "urgent" in kube.told("spare", "Evicting")
    kube.held("urgent", "WaitingForPreemption")

    kubelets.slow_to_stop = False
    assert sorted(map(name_of, kube.running(2))) == ["guarded", "urgent"]


def test_pod_gets_the_toleration_of_its_flavor(kube):
    taint = {"key": "gpu", "effect": "NoExecute"}
    tolerant = flavor("gpus", tolerations=[taint | {"operator": "Exists"}])
    kube.create(node("a", gpus=1, taints=[taint]), tolerant, cluster_queue("q", {"cpu": 8, GPU: 1}, flavors=["gpus"]))
    kube.create(local_queue("q"), pod("p", gpus=1, queue="q"))
    (bound,) = kube.running(1)
    assert "gpu" in [each["key"] for each in bound["spec"]["tolerations"]]


def test_node_is_selected_for_a_volume_and_the_pod_is_bound_once_that_exists(kube):
    storage = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kube.create(node("a"), {"kind": "StorageClass", "metadata": {"name": "disk"}, **storage})
    claim = {"metadata": {"name": "data"}, "spec": wanted | {"storageClassName": "disk"}}
    kube.create({"kind": "PersistentVolumeClaim", **claim})
    kube.create(pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))

    annotations = kube.until("PersistentVolumeClaim", "data", lambda found: found["metadata"].get("annotations"))
    assert annotations["volume.kubernetes.io/selected-node"] == "a"
    assert "data has no volume" in kube.held("p", "Binding")

    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    kube.create({"kind": "PersistentVolume", "metadata": {"name": "disk-1"}, "spec": volume})
    kube.patch("PersistentVolumeClaim", "data", {"spec": {"volumeName": "disk-1"}})
    assert kube.node_of("p") == "a"
