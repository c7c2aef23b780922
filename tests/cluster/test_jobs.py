import json

import pytest

from tests.cluster.stand_ins import Webhook
from tests.cluster.story import condition, devices_of, job, jobset, name_of, nodes_of, pod
from tests.support import objects
from tests.support.objects import (
    RACK,
    claim_template,
    cluster_queue,
    container,
    device_class,
    flavor,
    node,
    queue,
    resource_slice,
    stage,
)
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("scheduler", "kubelets")

JOBSET = "jobset.sigs.k8s.io/"
SUSPENDED = {"suspend": True}


def of_stage(name):
    return f"{JOBSET}replicatedjob-name={name}"


def is_suspended(found):
    return found["spec"]["suspend"]


def test_queued_job_is_resumed_on_admission_and_suspended_when_preempted(kube, kubelets, scheduler):
    kube.create(node("a"), flavor(), *queue("q", {"cpu": 2}, preemption={"withinClusterQueue": "LowerPriority"}))
    # Once this is bound, Berth has the whole queue. Until then, a missing part would be the minute's one Event.
    kube.create(pod("probe", cpu=0, queue="q"))
    kube.node_of("probe")
    kube.delete("Pod", "probe", gracePeriodSeconds=0)
    kube.create(job("low", 2, queue="q", spec=SUSPENDED))
    kube.running(2, "job-name=low")

    kube.create(job("high", 2, queue="q", spec=SUSPENDED, priorityClassName="urgent"))
    high = kube.running(2, "job-name=high")
    assert is_suspended(kube.get("Job", "low"))
    assert not kube.pods("job-name=low")
    assert "cpu" in kube.told("low", "WaitingForQuota")

    kubelets.finish(*high)
    kube.running(2, "job-name=low")
    assert not kube.get("Job", "low")["status"].get("failed")
    scheduler.reaches(kube.namespace, "high", "Completed")


def test_gang_that_lacks_only_room_shows_its_pods_to_an_autoscaler(kube):
    gpus = {"pool": "gpus"}
    kube.create(node("a", cpu=2, rack="r1", labels=gpus), node("far", cpu=2, rack="r2", labels=gpus), *queue("q"))
    kube.create(objects.topology("racks", [RACK]), flavor(topologyName="racks", nodeLabels=gpus))
    kube.create(job("train", 2, cpu=2, within=RACK, queue="q", spec=SUSPENDED))
    for each in wait_until(lambda: len(pods := kube.pods()) == 2 and pods):
        kube.held(name_of(each), "Unschedulable")

    kube.create(node("b", cpu=2, rack="r1", labels=gpus))
    assert nodes_of(kube.running(2)) == ["a", "b"]


def test_job_whose_sidecars_exceed_its_quota_is_suspended_again_with_no_pod_bound(kube, plane):
    inject = [{"op": "add", "path": "/spec/initContainers", "value": [container("proxy", restartPolicy="Always")]}]
    kube.create(node("a"), flavor(), *queue("q", {"cpu": 4}))
    with Webhook(plane, kube, "pods", lambda _: inject):
        kube.create(job("train", 2, cpu=2, queue="q", spec=SUSPENDED))
        kube.told("train", "Admitted")
        assert "cpu" in kube.told("train", "Stopped")
        assert is_suspended(kube.get("Job", "train"))
        assert "pods/binding" not in [each.target for each in plane.writes_in(kube.namespace)]

        kube.patch("ClusterQueue", "q", {"spec": cluster_queue("q", {"cpu": 6})["spec"]})
        kube.running(2)


def test_slots_are_reused_until_the_job_needs_them_no_more(kube, kubelets):
    kube.create(node("a", cpu=2), job("sweep", 2, spec={"completions": 3}))
    first, second = kube.running(2)
    kube.create(pod("next"))
    kube.held("next", "Unschedulable")

    kubelets.finish(first)
    kube.running(1, "batch.kubernetes.io/job-completion-index=2")
    kubelets.finish(second)
    assert kube.node_of("next") == "a"


def test_pod_that_outlives_its_job_keeps_its_room_and_can_be_preempted(kube, scheduler):
    kube.create(node("a", cpu=1), job("train"))
    (orphan,) = kube.running(1)
    kube.until("Job", "train", lambda found: found["status"].get("ready"))  # So the garbage collector knows the pod.
    kube.delete("Job", "train", propagationPolicy="Orphan")
    scheduler.reaches(kube.namespace, name_of(orphan), "Running")
    kube.create(pod("next"))
    kube.held("next", "Unschedulable")

    kube.create(pod("urgent", priorityClassName="urgent"))
    assert kube.node_of("urgent") == "a"
    assert not kube.pods("job-name=train")


def test_no_pod_of_a_job_is_bound_until_all_of_them_exist(kube, plane):
    refused = {"1"}

    def review(made):
        return (
            "not yet" if made["metadata"]["labels"].get("batch.kubernetes.io/job-completion-index") in refused else None
        )

    kube.create(node("a"))
    with Webhook(plane, kube, "pods", review):
        kube.create(job("train", 2))
        wait_until(kube.pods)
        kube.create(pod("later", labels={"app": "later"}))
        kube.node_of("later")
        assert nodes_of(kube.pods("job-name=train")) == [""]

        refused.clear()
        kube.running(2, "job-name=train")


def test_gang_that_cannot_be_bound_whole_is_rolled_back(kube, plane, scheduler):
    def review(binding):
        return "not this one" if binding["metadata"]["name"].startswith("train-1-") else None

    kube.create(node("a"), flavor(), *queue("q"))
    with Webhook(plane, kube, "pods/binding", review):
        kube.create(job("train", 2, queue="q", spec=SUSPENDED))
        (half,) = kube.running(1)
        kube.gone("Pod", name_of(half))
        assert "not this one" in scheduler.events("gang.abandoned", kube.namespace)[0]["reason"]
    kube.running(2)


def test_jobset_with_devices_runs_from_kubectl_apply_to_completed(kube, kubelets, plane, scheduler):
    kube.create(node("a"), device_class(), resource_slice("a", 2), claim_template("gpu"))
    stages = stage("fetch", claim="gpu"), stage("train", replicas=2, claim="gpu", after={"fetch": "Complete"})
    manifest = jobset("tune", *stages, coordinator={"replicatedJob": "train"})
    plane.kubectl("apply", "-n", kube.namespace, "-f", "-", input=json.dumps(manifest))

    fetch = kube.running(1, of_stage("fetch"))
    assert [name_of(each) for each in kube.list("Job")] == ["tune-fetch-0"]
    kubelets.finish(*fetch)
    workers = kube.running(2, of_stage("train"))

    claims = [
        kube.get("ResourceClaim", each["status"]["resourceClaimStatuses"][0]["resourceClaimName"]) for each in workers
    ]
    assert sorted(map(devices_of, claims)) == [["a/gpu-0"], ["a/gpu-1"]]
    for claim, worker in zip(claims, workers, strict=True):
        assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
        assert [each["uid"] for each in claim["status"]["reservedFor"]] == [worker["metadata"]["uid"]]
    assert (workers[1]["spec"]["hostname"], workers[1]["spec"]["subdomain"]) == ("tune-train-1-0", "tune")
    labels = workers[1]["metadata"]["labels"]
    assert (labels[JOBSET + "job-global-index"], labels[JOBSET + "coordinator"]) == ("2", "tune-train-0-0.tune")
    service = kube.get("Service", "tune")["spec"]
    assert (service["clusterIP"], service["selector"]) == ("None", {JOBSET + "jobset-name": "tune"})
    kube.until("JobSet", "tune", lambda found: found["status"]["replicatedJobsStatus"][1]["ready"] == 2)

    kubelets.finish(*workers)
    plane.kubectl("wait", "-n", kube.namespace, "jobset/tune", "--for=condition=Completed", "--timeout=120s")
    status = kube.get("JobSet", "tune")["status"]
    assert (status["terminalState"], [each["succeeded"] for each in status["replicatedJobsStatus"]]) == (
        "Completed",
        [1, 2],
    )
    scheduler.reaches(kube.namespace, "tune", "Completed")
    assert {each["metadata"]["ownerReferences"][0]["name"] for each in kube.list("Job")} == {"tune"}


def test_jobset_restarts_then_fails_and_is_deleted_after_its_ttl(kube, kubelets):
    workers = stage("work", replicas=2, spec={"backoffLimit": 0})
    kube.create(node("a"), jobset("flaky", workers, failurePolicy={"maxRestarts": 1}))
    kubelets.finish(kube.running(2)[0], phase="Failed")

    again = kube.running(2, f"{JOBSET}restart-attempt=1")
    assert len(kube.pods()) == 2
    kubelets.finish(again[0], phase="Failed")

    assert "BackoffLimitExceeded" in kube.until("JobSet", "flaky", lambda found: condition(found, "Failed"))["message"]
    assert kube.get("JobSet", "flaky")["status"]["restarts"] == 1
    kube.running(0)
    kube.patch("JobSet", "flaky", {"spec": {"ttlSecondsAfterFinished": 0}})
    kube.gone("JobSet", "flaky")


def test_jobset_can_be_suspended_and_resumed(kube):
    kube.create(node("a"), jobset("js", stage("work", 2)))
    kube.running(2)
    kube.patch("JobSet", "js", {"spec": SUSPENDED})
    kube.running(0)
    kube.until("JobSet", "js", lambda found: found["status"]["replicatedJobsStatus"][0]["suspended"])
    assert condition(kube.get("JobSet", "js"), "Suspended")["status"] == "True"

    kube.patch("JobSet", "js", {"spec": {"suspend": False}})
    kube.running(2)


def test_later_stage_is_placed_again_when_another_scheduler_takes_its_room(kube, kubelets, scheduler):
    stages = stage("fetch", cpu=0), stage("train", cpu=4, after={"fetch": "Complete"})
    kube.create(node("a", cpu=4), jobset("js", *stages))
    fetch = kube.running(1)
    kube.create(node("b", cpu=4))
    scheduler.catch_up(kube)
    kube.create(pod("squatter", cpu=2, schedulerName="other", nodeName="a"))
    wait_until(lambda: scheduler.events("slots.moved", kube.namespace))

    kubelets.finish(*fetch)
    assert nodes_of(kube.running(1, of_stage("train"))) == ["b"]


def test_jobset_of_the_upstream_controller_is_one_gang(kube):
    kube.create(node("a", cpu=2))
    theirs = kube.create(objects.jobset("js", stage("work", replicas=2, cpu=2, schedulerName="berth")))
    owner = {"apiVersion": theirs["apiVersion"], "kind": "JobSet", "name": "js", "uid": theirs["metadata"]["uid"]}
    for index in "01":
        labels = {JOBSET + "jobset-name": "js", JOBSET + "replicatedjob-name": "work", JOBSET + "job-index": index}
        made = job(f"js-work-{index}", cpu=2, labels=labels)
        made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        made["spec"]["template"]["metadata"]["labels"] = labels
        kube.create(made)
    for each in wait_until(lambda: len(pods := kube.pods()) == 2 and pods):
        kube.held(name_of(each), "Unschedulable")

    kube.create(node("b", cpu=2))
    assert nodes_of(kube.running(2)) == ["a", "b"]
    assert "status" not in kube.get("JobSet", "js")
