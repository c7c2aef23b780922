"""`why` tells the truth: on random clusters, its change starts the workload, and its "never" holds."""

import os
from collections import Counter

import pytest
from msgspec.structs import replace

from berth.engine.whatif import Question, whatif
from berth.engine.why import why
from berth.shared.events.facts import ObjectApplied
from berth.shared.kube.meta import key_of
from berth.shared.quantity import amount, spell
from tests.support.random_cluster import random_cluster
from tests.support.recorded import recorded
from tests.support.run import run

SEEDS = range(int(os.environ.get("BERTH_SEEDS", 15)))


def plus(resource, quantity, more):
    return spell(resource, amount(resource, quantity) + more)


def with_more_room(node, more):
    have = node.status.allocatable
    grown = {resource: plus(resource, have.get(resource, 0), each) for resource, each in more.items()}
    return replace(node, status=replace(node.status, allocatable=have | grown))


def with_more_quota(queue, more):
    def raised(flavor):
        extra = more.get(flavor.name, {})
        quotas = (
            replace(each, nominal_quota=plus(each.name, each.nominal_quota, extra.get(each.name, 0)))
            for each in flavor.resources
        )
        return replace(flavor, resources=tuple(quotas))

    groups = (replace(group, flavors=tuple(map(raised, group.flavors))) for group in queue.spec.resource_groups)
    return replace(queue, spec=replace(queue.spec, resource_groups=tuple(groups)))


def unscripted(applied):
    return replace(applied, metadata=replace(applied.metadata, annotations={}))


def question_for(answer, result):
    latest = {event.object.key: unscripted(event.object) for event in result.events(ObjectApplied)}
    changes = [with_more_room(latest[key_of("Node", "", name)], more) for name, more in answer.remedy.nodes.items()]
    if answer.remedy.quota:
        changes.append(with_more_quota(latest[key_of("ClusterQueue", "", answer.queue)], answer.remedy.quota))
    return Question(changes, answer.remedy.end, until=0)


def state_after(log, question, key):
    changed = (each for each in whatif(log, question).workloads if key_of(each.kind, each.namespace, each.name) == key)
    return next((each.changed.state for each in changed), "Pending")


def check(seed):
    """Returns how many answers of each sort it checked."""
    result, checked = run(random_cluster(seed, workloads=16), until=f"{31 + seed % 4 * 20}s"), Counter()
    everyone = [key for key, workload in result.view.workloads.items() if workload.finished_at is None]
    with recorded(result.batches) as log:
        for key in everyone:
            answer = why(log, key)
            if answer.state != "Pending":
                continue
            assert answer.summary
            if (remedy := answer.remedy) and (remedy.end or remedy.quota or remedy.nodes):
                assert state_after(log, question_for(answer, result), key) == "Running", answer
                checked.update(sort for sort in ("end", "quota", "nodes") if getattr(remedy, sort))
            if answer.never and answer.kind != "Pod" and not answer.summary.startswith("Part of it"):
                others = [other for other in everyone if other != key]
                assert state_after(log, Question(without=others, until=0), key) == "Pending", answer
                checked["never"] += 1
    return checked


@pytest.mark.parametrize("seeds", [SEEDS[start : start + 15] for start in SEEDS[::15]], ids=str)
def test_the_answers_are_true(seeds):
    checked = sum(map(check, seeds), Counter())
    assert checked["end"]
    assert checked["never"]
    assert checked["quota"] or checked["nodes"]
