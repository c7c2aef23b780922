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
    scheduler.reaches(kube.namespace, "first", "Completed")
    assert not condition(kube.get("Pod", "not-ours"), "PodScheduled")


def test_pod_that_fits_costs_one_write(kube, plane, scheduler):
    kube.create(node("a"))
    scheduler.catch_up(kube)
    kube.create(pod("p"))
    kube.running(1)
    assert [each.target for each in wait_until(lambda: plane.writes_in(kube.namespace))] == ["pods/binding"]


def test_condition_follows_the_reason_and_events_do_not_repeat(kube):
    kube.create(pod("p", cpu=4))
    first = kube.held("p", "Unschedulable")
    kube.told("p", "Unschedulable")
    kube.create(node("small", cpu=2))
    wait_until(lambda: kube.held("p", "Unschedulable") != first)

    kube.create(pod("later", cpu=4))
    kube.told("later", "Unschedulable")  # Events are sent in order.
    assert len(kube.events("p", "Unschedulable")) == 1


def test_field_that_berth_ignores_is_named_to_its_author_and_to_the_operator(kube, scheduler):
    spread = {"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "ScheduleAnyway"}
    ignored = {"topologySpreadConstraints": [spread]}
    kube.create(node("a"), pod("theirs", schedulerName="other", nodeName="a", **ignored))
    kube.create(pod("ours", **ignored), job("train", **ignored), cluster_queue("fair", fairSharing={"weight": 2}))

    assert "spec.topologySpreadConstraints[0].whenUnsatisfiable: ignored" in kube.told("ours", "FieldIgnored")
    assert "spec.template.spec.topologySpreadConstraints" in kube.told("train", "FieldIgnored")
    wait_until(lambda: "ClusterQueue fair: spec.fairSharing: ignored" in scheduler.output)
    assert f"Pod {kube.namespace}/ours: spec.topologySpreadConstraints" in scheduler.output
    assert f"{kube.namespace}/theirs" not in scheduler.output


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
    assert "its 2 pods" in kube.held("head", "Pending")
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


def resize(kube, name, cpu):
    change = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}}
    kube.patch("Pod", f"{name}/resize", change, "strategic-merge")


def test_pod_that_is_resized_is_charged_its_new_size(kube, scheduler):
    kube.create(node("a", cpu=4), pod("grows", cpu=1))
    wait_until(lambda: scheduler.events("pods.started", kube.namespace))
    resize(kube, "grows", 3)
    kube.create(pod("late", cpu=2))
    kube.held("late", "Unschedulable")

    resize(kube, "grows", 2)
    assert kube.node_of("late") == "a"


def test_pod_that_is_resized_before_berth_has_seen_it_bound_is_charged_before_the_next(kube, scheduler, plane):
    kube.create(node("a", cpu=4))
    with Webhook(plane, kube, "pods/binding", lambda _: scheduler.pause()):
        kube.create(pod("grows", cpu=1))
        kube.running(1)
    resize(kube, "grows", 3)
    kube.create(pod("late", cpu=2))
    scheduler.resume()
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


def test_node_that_refuses_a_pod_is_avoided(kube, kubelets):
    kubelets.refusing = {"phantom": "OutOfcpu"}
    kube.create(node("phantom", cpu=2), job("train", cpu=2))
    (refused,) = wait_until(lambda: kube.list("Pod", fieldSelector="status.phase=Failed"))
    assert "OutOfcpu" in kube.told(name_of(refused), "NodeRefused")

    kube.create(node("sound", cpu=2))
    assert nodes_of(kube.running(1)) == ["sound"]
    assert len(kube.list("Pod", fieldSelector="spec.nodeName=phantom")) == 1


def test_node_under_pressure_is_avoided_too(kube, kubelets):
    kubelets.refusing = {"full-disk": "Evicted"}
    kube.create(node("full-disk"), pod("first"))
    kube.told("first", "NodeRefused")
    kube.create(pod("second"))
    assert "refused" in kube.held("second", "Unschedulable")


def test_pod_of_a_lost_node_is_replaced_in_its_gangs_rack(kube, scheduler):
    kube.create(*(node(name, cpu=2, rack="r1") for name in "ab"), job("train", 2, cpu=2, within=RACK))
    lost = next(each for each in kube.running(2) if each["spec"]["nodeName"] == "a")
    kube.create(node("far", cpu=2, rack="r2"), node("near", cpu=2, rack="r1"))

    kube.delete("Node", "a")
    scheduler.catch_up(kube)
    kube.delete("Pod", name_of(lost), gracePeriodSeconds=0)
    assert nodes_of(kube.running(2)) == ["b", "near"]


def test_victim_is_evicted_within_its_budget_and_the_preemptor_waits_until_it_is_gone(kube, kubelets):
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

    kube.create(pod("also-urgent", cpu=2, priorityClassName="urgent"))
    kube.held("also-urgent", "Unschedulable")
    assert not condition(kube.get("Pod", "guarded"), "DisruptionTarget")


def test_evictions_keep_to_their_rate(kube, plane):
    victims = 22
    kube.create(node("a", cpu=victims), *(pod(f"low-{number}") for number in range(victims)))
    kube.running(victims)
    kube.create(pod("urgent", cpu=victims, priorityClassName="urgent"))
    kube.node_of("urgent")

    times = sorted(each.arrived for each in plane.writes_in(kube.namespace) if each.target == "pods/eviction")
    assert len(times) >= victims
    assert (times[-1] - times[0]).total_seconds() >= (victims - 2) / 20


def test_pod_gets_the_toleration_of_its_flavor(kube):
    taint = {"key": "gpu", "effect": "NoExecute"}
    tolerant = flavor("gpus", tolerations=[taint | {"operator": "Exists"}])
    kube.create(node("a", gpus=1, taints=[taint]), tolerant, cluster_queue("q", {"cpu": 8, GPU: 1}, flavors=["gpus"]))
    kube.create(local_queue("q"), pod("p", gpus=1, queue="q"))
    (bound,) = kube.running(1)
    assert "gpu" in [each["key"] for each in bound["spec"]["tolerations"]]


def volume_claim(kube):
    """Makes a claim that waits for its first consumer, and returns what a pod needs to use it."""
    storage = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    wanted = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "data"}, "spec": wanted | {"storageClassName": kube.namespace}}
    kube.create({"kind": "StorageClass", "metadata": {"name": kube.namespace}, **storage})
    kube.create({"kind": "PersistentVolumeClaim", **claim})
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def selected_node(kube):
    annotations = kube.until("PersistentVolumeClaim", "data", lambda found: found["metadata"].get("annotations"))
    return annotations["volume.kubernetes.io/selected-node"]


def provision(kube, rack):
    near = {"matchExpressions": [{"key": RACK, "operator": "In", "values": [rack]}]}
    volume = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [near]}}
    kube.create({"kind": "PersistentVolume", "metadata": {"name": kube.namespace}, "spec": volume})
    kube.patch("PersistentVolumeClaim", "data", {"spec": {"volumeName": kube.namespace}})


def test_node_is_selected_for_a_volume_and_the_pod_is_bound_once_that_exists(kube):
    kube.create(node("a", rack="r1"), pod("p", **volume_claim(kube)))
    assert selected_node(kube) == "a"
    assert "data has no volume" in kube.held("p", "Binding")

    provision(kube, "r1")
    assert kube.node_of("p") == "a"


def test_no_pod_is_bound_where_it_cannot_reach_the_volume_that_its_gang_got(kube, scheduler):
    kube.create(node("r1-a", cpu=1, rack="r1"), node("r2-a", cpu=1, rack="r2"), job("train", 2, **volume_claim(kube)))
    rack = selected_node(kube).partition("-")[0]
    kube.create(node(f"{rack}-b", cpu=1, rack=rack))
    scheduler.catch_up(kube)

    provision(kube, rack)
    assert nodes_of(kube.running(2)) == [f"{rack}-a", f"{rack}-b"]
