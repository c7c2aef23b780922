"""One control plane for all of these tests, and one Berth for each file. A test has a namespace, and all the nodes."""

from itertools import count

import pytest

from tests.cluster.control_plane import ControlPlane
from tests.cluster.stand_ins import Kubelets
from tests.cluster.story import Scheduler, Story
from tests.support.objects import priority_class

numbers = count(1)


@pytest.fixture(scope="package")
def plane():
    with ControlPlane() as plane:
        plane.admin.create(priority_class("urgent", 1000))
        yield plane


@pytest.fixture(scope="module")
def scheduler(plane):
    with Scheduler(plane.writer) as scheduler:
        yield scheduler
        scheduler.check()


@pytest.fixture
def kube(plane, request):
    story = Story(plane.admin, f"story-{next(numbers)}-ns")
    if "scheduler" in request.fixturenames:
        request.getfixturevalue("scheduler").catch_up(story)
    yield story
    story.clear()


@pytest.fixture
def kubelets(kube):
    with Kubelets(kube) as kubelets:
        yield kubelets
