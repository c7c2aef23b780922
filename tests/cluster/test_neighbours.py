"""Beside a running Kueue, in shadow mode, and as a dump."""

import json

import pytest

from tests.cluster.story import Scheduler, job, jobset, nodes_of, pod
from tests.support.objects import DRIVER, container, device_class, flavor, node, queue, resource_slice, stage
from tests.support.servers import berth, wait_until

pytestmark = pytest.mark.usefixtures("kubelets")

SECRET = "hunter2-do-not-leak"


def kueue_workload(owner):
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    return {"kind": "Workload", "metadata": {"name": name, "ownerReferences": [reference]}, "spec": {"queueName": "q"}}


def admit_as_kueue(kube, name):
    kube.patch("Workload", f"{name}/status", {"status": {"conditions": [{"type": "Admitted", "status": "True"}]}})
    kube.patch("Job", name, {"spec": {"suspend": False}})


def pod_with_secrets():
    main = container(command=["login", SECRET], env=[{"name": "PASSWORD", "value": SECRET}])
    return pod("private", containers=[main], annotations={"example.com/token": SECRET})


def test_kueue_keeps_the_suspend_and_quota_of_its_workloads(plane, kube):
    plane.define("Workload")
    kube.create(node("a"), flavor(), *queue("q", {"cpu": 2}))
    with Scheduler(plane.writer) as scheduler:
        kube.create(kueue_workload(kube.create(job("over-quota", 3, queue="q", spec={"suspend": True}))))
        scheduler.reaches(kube.namespace, "over-quota", "Suspended")
        assert kube.get("Job", "over-quota")["spec"]["suspend"]
        admit_as_kueue(kube, "over-quota")
        kube.running(3)
        kube.delete("Job", "over-quota")

        foreign = job("foreign", 2, queue="q", spec={"suspend": True}, schedulerName="other", nodeName="a")
        kube.create(kueue_workload(kube.create(foreign)))
        admit_as_kueue(kube, "foreign")
        kube.running(2, "job-name=foreign")
        kube.create(pod("ours", queue="q"))
        kube.held("ours", "WaitingForQuota")
        scheduler.check()
    plane.admin.delete("CustomResourceDefinition", "workloads.kueue.x-k8s.io")


def test_shadow_writes_nothing_keeps_history_and_says_where_it_differs(plane, kube, kubelets):
    theirs = {"schedulerName": "other"}
    kube.create(node("small", cpu=2), node("large", cpu=4))
    with Scheduler(plane.reader, "--shadow") as shadow:
        kube.create(pod("p", cpu=3, **theirs))
        wait_until(lambda: shadow.events("gang.placed"))
        kube.bind("p", "small")
        kube.create(job("gang", 3, cpu=2, **theirs), pod_with_secrets(), jobset("addressed", stage(cpu=0)))
        wait_until(lambda: shadow.events("gang.blocked"))
        assert "cpu" in shadow.ask("why", "job/gang", "-n", kube.namespace)

        kube.bind(wait_until(lambda: kube.pods("job-name=gang"))[0]["metadata"]["name"], "large")
        found = wait_until(lambda: len(found := shadow.events("decision.differed")) == 2 and found)
        messages = {each["workload"].rpartition("/")[2]: each["message"] for each in found}
        assert messages["p"] == "pod p was bound to small, where Berth would have chosen large"
        assert "Berth would have held it" in messages["gang"]

        kube.running(2)
        kubelets.finish(kube.get("Pod", "p"))
        shadow.reaches(kube.namespace, "p", "Completed")
        rows = json.loads(shadow.ask("replay", "-o", "json"))["pods"]
        assert [(row["node"], row["phase"]) for row in rows if row["name"] == "p"] == [("small", "Succeeded")]
        assert SECRET not in shadow.ask("log", "-o", "json") + shadow.output
        shadow.check()
    assert {call["verb"] for call in plane.calls_by("reader")} == {"get", "list", "watch"}


def test_dump_simulates_as_the_cluster_stands_and_has_no_secrets(plane, kube):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"key": SECRET}}}]
    kube.create(node("a", cpu=2), node("b", cpu=4), device_class(config=config), resource_slice("b"))
    kube.create(job("runs", 2, nodeName="a"), pod_with_secrets(), pod("too-big", cpu=5))
    kube.create({"kind": "Secret", "metadata": {"name": "password"}, "stringData": {"password": SECRET}})
    assert nodes_of(kube.running(2)) == ["a", "a"]

    dump = berth("dump", "--kubeconfig", plane.reader)

    assert SECRET not in dump
    result = json.loads(berth("simulate", "-f", "-", "-o", "json", input=dump))
    assert sorted((row["workload"], row["node"]) for row in result["pods"]) == [
        *[("Job/runs", "a")] * 2,
        ("Pod/private", "b"),
    ]
    assert {row["name"]: row["state"] for row in result["workloads"]}["too-big"] == "Pending"
