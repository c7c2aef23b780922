"""Stages that take turns on a few GPUs, with claims that they and others name, never hold one thing twice."""

import os
from random import Random

import pytest

from tests.scenarios.test_random_clusters import assert_sound
from tests.services.allocation.devices.rig import ask, claim, spec
from tests.support import objects as o
from tests.support.run import run

SEEDS = range(int(os.environ.get("BERTH_SEEDS", 60)))
NAMED = "left", "right"


def contested(seed):
    dice = Random(seed)

    def pods():
        named = [{"name": name, "resourceClaimName": name} for name in NAMED if dice.random() < 0.35]
        own = [{"name": "own", "resourceClaimTemplateName": "gpu"}] * (dice.random() < 0.5)
        return {"resourceClaims": named + own, "cpu": dice.randint(1, 3), "run_for": f"{dice.randint(1, 6)}0s"}

    def stage(number):
        after = {f"s{earlier}": "Complete" for earlier in range(number) if dice.random() < 0.5}
        return o.stage(f"s{number}", dice.randint(1, 2), after=after, **pods())

    nodes = [[o.node(f"n{each}", cpu=16), o.resource_slice(f"n{each}", dice.randint(1, 3))] for each in range(2)]
    work = [o.jobset(f"set{each}", *map(stage, range(dice.randint(2, 4)))) for each in range(2)]
    work += [o.job(f"job{each}", **pods()) for each in range(3)]
    arriving = [o.at(f"{dice.randint(0, 9)}0s", each) for each in work]
    return [o.device_class(), o.claim_template(), [claim(name, spec(ask())) for name in NAMED], nodes, arriving]


@pytest.mark.parametrize("seed", SEEDS)
def test_it_settles_and_verifies(seed):
    assert_sound(run(contested(seed)))
