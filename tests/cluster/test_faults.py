import shutil
import threading
from contextlib import contextmanager

import pytest

from tests.cluster.stand_ins import Webhook
from tests.cluster.story import devices_of, job, jobset, nodes_of, pod
from tests.support.objects import RACK, claim_template, device_class, node, resource_slice, stage
from tests.support.servers import wait_until

pytestmark = pytest.mark.usefixtures("scheduler", "kubelets")


@contextmanager
def half_bound_gang(plane, kube):
    """Of eight pods with a GPU each, four are bound, and the bindings of the others are held in the API server."""
    held, released = [], threading.Event()

    def review(binding):
        if int(binding["metadata"]["name"].split("-")[1]) % 2:
            held.append(binding)
            released.wait(25)

    kube.create(device_class(), claim_template("gpu"))
    for name, rack in zip("abcd", ("r1", "r1", "r2", "r2"), strict=True):
        kube.create(node(name, rack=rack), resource_slice(name, 4))
    with Webhook(plane, kube, "pods/binding", review):
        kube.create(job("train", 8, claim="gpu", within=RACK))
        wait_until(lambda: len(held) >= 4 and sum(map(bool, nodes_of(kube.pods()))) >= 4)
        first = {each["metadata"]["uid"] for each in kube.pods()}
        yield released
        released.set()
        pods = kube.running(8)

    assert {each["metadata"]["uid"] for each in pods} == first
    assert nodes_of(pods) in (list("aaaabbbb"), list("ccccdddd"))
    claims = {each["status"]["reservedFor"][0]["uid"]: devices_of(each) for each in kube.list("ResourceClaim")}
    assert len({device for (device,) in claims.values()}) == 8
    assert all(claims[each["metadata"]["uid"]][0][0] == each["spec"]["nodeName"] for each in pods)


def test_berth_is_killed_in_the_middle_of_binding_a_gang(plane, kube, scheduler):
    with half_bound_gang(plane, kube) as released:
        scheduler.kill()
        released.set()
        scheduler.start()
    assert len(scheduler.events("gang.placed", kube.namespace)) == 1


def test_api_server_is_killed_in_the_middle_of_binding_a_gang(plane, kube, scheduler):
    with half_bound_gang(plane, kube) as released:
        losses = len(scheduler.events("edge.lost"))
        plane.server.kill()
        released.set()
        wait_until(lambda: len(scheduler.events("edge.lost")) > losses)
        wait_until(lambda: scheduler.bridge_lag() > 2, "the lag to grow")
        plane.server.start()
        plane.controllers.restart()  # Or else its own watches would back off for half a minute.
    assert len(scheduler.events("gang.placed", kube.namespace)) == 1


def test_the_bridges_lag_grows_while_a_binding_hangs(plane, kube, scheduler):
    with half_bound_gang(plane, kube):
        wait_until(lambda: scheduler.bridge_lag() > 3, "the lag to grow")
        assert scheduler.bridge_lag() > 3
    wait_until(lambda: scheduler.bridge_lag() < 2, "the lag to go")


def test_binding_that_is_on_its_way_cannot_land_once_its_room_is_given_to_another(plane, kube, scheduler):
    arrived, released = threading.Event(), threading.Event()

    def review(binding):
        if binding["metadata"]["name"] == "low":
            arrived.set()
            released.wait(25)

    kube.create(node("a", cpu=2))
    with Webhook(plane, kube, "pods/binding", review):
        kube.create(pod("low", cpu=2))
        assert arrived.wait(120)
        scheduler.kill()
        kube.create(pod("high", cpu=2, priorityClassName="urgent"))
        scheduler.start()
        released.set()
        assert kube.node_of("high") == "a"
    low = kube.get("Pod", "low")
    assert low is None or "berth/fence" in low["metadata"]["annotations"]


def test_work_goes_on_while_berth_is_stopped_and_is_adopted_by_one_with_a_new_log(kube, kubelets, scheduler):
    stages = stage("fetch"), stage("train", 2, after={"fetch": "Complete"}), stage("save", after={"train": "Complete"})
    kube.create(node("a", cpu=4), jobset("js", *stages), job("j"), pod("p"))
    kube.running(3)
    kubelets.finish(*kube.running(1, "job-name=js-fetch-0"))
    before = {each["metadata"]["uid"] for each in kube.running(4)}
    kube.until("JobSet", "js", lambda found: found["status"]["replicatedJobsStatus"][0]["succeeded"])

    scheduler.check()
    assert scheduler.terminate() == 0
    shutil.rmtree(scheduler.data)
    kube.create(pod("late"))
    scheduler.start()

    kube.held("late", "Unschedulable")
    assert {each["metadata"]["uid"] for each in kube.running(4)} == before
    kubelets.finish(*kube.running(2, "job-name=js-train-0"))
    kube.running(1, "job-name=js-save-0")
    assert kube.node_of("late") == "a"


def test_what_changed_while_berth_was_down_is_reconciled(kube, kubelets, scheduler):
    kube.create(node("a", cpu=2), pod("ends"), pod("goes"))
    kube.running(2)
    scheduler.kill()
    kubelets.finish(kube.get("Pod", "ends"))
    kube.delete("Pod", "goes", gracePeriodSeconds=0)
    kube.create(pod("whole", cpu=2))
    scheduler.start()

    assert kube.node_of("whole") == "a"
    scheduler.reaches(kube.namespace, "ends", "Completed")
    scheduler.reaches(kube.namespace, "goes", "Deleted")


def test_binding_that_meets_a_conflict_is_made_again(plane, kube):
    def review(_):
        kube.patch("Pod", "p", {"metadata": {"labels": {"touched": "meanwhile"}}})

    kube.create(node("a"))
    with Webhook(plane, kube, "pods/binding", review):
        kube.create(pod("p"))
        assert kube.node_of("p") == "a"

    def answers():
        return [each.status for each in plane.writes_in(kube.namespace) if each.target == "pods/binding"]

    wait_until(lambda: 201 in answers())
    assert answers()[0] == 409
