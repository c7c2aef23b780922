"""Berth as ops/kubernetes ships it, and the way from shadow mode to scheduling."""

import json
from contextlib import suppress
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import pytest

from tests.cluster.control_plane import INSTALLATION
from tests.cluster.story import Scheduler, job, nodes_of, pod
from tests.support.objects import node
from tests.support.servers import berth, free_port, wait_until

pytestmark = pytest.mark.usefixtures("kubelets")


def container_of(workload):
    (main,) = workload["spec"]["template"]["spec"]["containers"]
    return main


def test_shadow_installation_grants_only_reading(plane):
    applied = plane.kubectl("apply", "-k", INSTALLATION / "shadow", "--dry-run=server", "-o", "json")
    objects = json.loads(applied)["items"]

    (workload,) = (each for each in objects if each["kind"] == "StatefulSet")
    assert "--shadow" in container_of(workload)["args"]
    assert {verb for each in objects for rule in each.get("rules", ()) for verb in rule["verbs"]} == {"list", "watch"}


def test_shipped_pod_is_admitted_to_its_namespace_and_has_flags_that_exist(plane):
    system = plane.admin.within("berth-system")
    workload = system.get("StatefulSet", "berth")
    spec = workload["spec"]["template"]["spec"]
    spec["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "data-berth-0"}})
    system.create({"kind": "Pod", "metadata": {"name": "berth-0"}, "spec": spec}, dryRun="All")

    flags, usage = container_of(workload)["args"][1:], berth("up", "--help")
    assert "--shadow" not in flags
    assert all(flag.partition("=")[0] in usage for flag in flags)


def test_berth_is_alive_but_not_ready_and_decides_nothing_until_every_list_is_in(plane, kube):
    def probe(name):
        with suppress(URLError):
            try:
                with urlopen(f"http://{address}{main[name]['httpGet']['path']}") as answer:
                    return answer.status
            except HTTPError as error:
                return error.code
        return None

    main = container_of(plane.admin.within("berth-system").get("StatefulSet", "berth"))
    address = f"127.0.0.1:{free_port()}"
    rules = plane.admin.get("ClusterRole", "berth-reader")["rules"]
    kube.create(node("a"), pod("p"))
    plane.admin.patch(
        "ClusterRole", "berth-reader", {"rules": [each for each in rules if each["apiGroups"] != ["policy"]]}
    )
    scheduler = Scheduler(plane.writer, "--listen", address)
    try:
        scheduler.spawn()
        wait_until(lambda: "cannot follow poddisruptionbudgets" in scheduler.output)
        wait_until(lambda: probe("startupProbe") == probe("livenessProbe") == 200)
        wait_until(lambda: "Node" in berth("log", "--record", scheduler.data / "log.db"))
        assert probe("readinessProbe") == 503
        assert "gang." not in berth("log", "--record", scheduler.data / "log.db")

        plane.admin.patch("ClusterRole", "berth-reader", {"rules": rules})
        assert kube.node_of("p") == "a"
        wait_until(lambda: probe("readinessProbe") == 200)
    finally:
        plane.admin.patch("ClusterRole", "berth-reader", {"rules": rules})
        scheduler.close()


def test_work_that_waits_at_the_first_start_meets_the_settings(plane, kube, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps({"resources": {"excludeNodeLabels": ["team"]}}))
    kube.create(node("a", labels={"team": "x"}), pod("p", nodeSelector={"team": "x"}))
    with Scheduler(plane.writer, "--config", config) as scheduler:
        assert "excludeNodeLabels" in kube.held("p", "Rejected")
        assert scheduler.events("config.changed")[0]["seq"] < scheduler.events("edge.synced")[0]["seq"]


def test_scheduler_takes_over_the_log_of_its_shadow_and_acts_on_none_of_its_verdicts(plane, kube, kubelets):
    theirs = {"schedulerName": "other"}
    kube.create(node("a", cpu=6), job("their-job", 2, **theirs), pod("their-pod", cpu=2, **theirs))
    kube.create(pod("ours", nodeName="a"))
    with Scheduler(plane.writer, "--shadow") as scheduler:
        wait_until(lambda: scheduler.events("gang.placed", "their-pod"))
        for each in wait_until(lambda: len(pods := kube.pods("job-name=their-job")) == 2 and pods):
            kube.bind(each["metadata"]["name"], "a")
        kube.create(pod("their-urgent", cpu=3, priorityClassName="urgent", **theirs))
        wait_until(lambda: scheduler.events("gang.evicted"))
        before = {each["metadata"]["uid"] for each in kube.running(3)}

        assert scheduler.terminate() == 0
        scheduler.command.remove("--shadow")
        kube.create(pod("fits", cpu=3))
        scheduler.start()

        assert kube.node_of("fits") == "a"
        kube.create(pod("too-much"))
        kube.held("too-much", "Unschedulable")
        assert before < {each["metadata"]["uid"] for each in kube.running(4)}
        assert nodes_of([kube.get("Pod", "their-pod"), kube.get("Pod", "their-urgent")]) == ["", ""]

        kube.create(pod("our-urgent", cpu=5, priorityClassName="urgent"))
        kube.held("our-urgent", "Unschedulable")
        kube.delete("Pod", "our-urgent")

        kubelets.finish(*kube.pods("job-name=their-job"))
        assert kube.node_of("too-much") == "a"
        scheduler.check()
