"""What a later copy of a Job or a JobSet may not change."""

import re

import pytest

from berth.engine.simulate import Simulation
from berth.engine.verify import verify
from berth.shared.clock import SECOND
from berth.shared.config import Config
from berth.shared.errors import BadInput
from tests.services.orchestration.by_hand import with_metadata
from tests.support.objects import at, deleted_at, job, jobset, node, stage
from tests.support.run import Run, read, run

SECOND_STAGE = stage("b", after={"a": "Complete"})
SERIAL = jobset("js", stage("a"), SECOND_STAGE)
PARALLEL = jobset("js", stage("a"), stage("b"))


@pytest.mark.parametrize(
    ("first", "later", "field"),
    [
        (SERIAL, PARALLEL, "spec.replicatedJobs[1].dependsOn"),
        (SERIAL, jobset("js", stage("a")), "spec.replicatedJobs"),
        (SERIAL, jobset("js", stage("a", replicas=2), SECOND_STAGE), "spec.replicatedJobs[0].replicas"),
        (
            PARALLEL,
            jobset("js", stage("a"), stage("b"), startupPolicy={"startupPolicyOrder": "InOrder"}),
            "spec.startupPolicy",
        ),
        (job(), job(spec={"completionMode": "NonIndexed"}), "spec.completionMode"),
    ],
)
def test_an_update_that_an_api_server_would_refuse_is_bad_input(first, later, field):
    with pytest.raises(BadInput, match=re.escape(f"{field}: cannot be changed")):
        run(node(), at("10s", later), first)


@pytest.mark.parametrize(
    "copies",
    [
        (at("10s", SERIAL), at("10s", PARALLEL)),
        (deleted_at("10s", SERIAL), at("10s", PARALLEL)),
        (with_metadata(SERIAL, uid="1"), at("10s", with_metadata(PARALLEL, uid="2"))),
    ],
)
def test_a_workload_that_replaces_another_may_differ(copies):
    assert run(node(), copies).started_at("js", replicatedJob="b") == 10


def test_such_an_update_changes_nothing_if_it_was_scheduled_before_its_workload_came():
    simulation = Simulation()
    simulation.submit(read(node(), at("10s", PARALLEL)), Config())
    simulation.submit(read(SERIAL))
    simulation.run(200 * SECOND)
    assert Run(simulation).started_at("js", replicatedJob="b") == 60
    assert verify(simulation.batches).violations == []
