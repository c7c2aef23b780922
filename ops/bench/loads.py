"""Seeded clusters and work for the benchmarks of Berth's own interfaces, as manifests."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from tests.support import objects as k

Manifest = dict[str, Any]

NODES = 5000
NODES_PER_RACK, RACKS_PER_BLOCK = 32, 8


class Load(NamedTuple):
    standing: list[Manifest]  # In place before the clock starts.
    work: list[Manifest]


def nodes(count: int = NODES) -> list[Manifest]:
    def node(number: int) -> Manifest:
        rack = number // NODES_PER_RACK
        block = rack // RACKS_PER_BLOCK
        return k.node(f"n{number:06}", cpu=128, memory="1Ti", gpus=8, rack=f"r{rack}", block=f"b{block}")

    return [k.topology(), *map(node, range(count))]


def small_jobs(count: int, prefix: str = "j", **template: Any) -> list[Manifest]:
    """One-pod Jobs of nine shapes."""
    rng = random.Random(1)
    sizes = ({"cpu": rng.choice([1, 2, 4]), "memory": rng.choice(["2Gi", "4Gi", "8Gi"])} for _ in range(count))
    return [k.job(f"{prefix}{number}", **size, **template) for number, size in enumerate(sizes)]


def one_after_another(work: list[Manifest]) -> list[Manifest]:
    """No two arrive or end at the same instant."""
    return [k.at(f"{1000 + 7 * number}ms", each) for number, each in enumerate(work)]


def gangs(pods: int, **template: Any) -> list[Manifest]:
    """Jobs of 64 to 1,024 pods, the smaller in one rack and the larger in one block."""
    rng, jobs = random.Random(2), []
    while pods > 0:
        size = rng.choice([64, 128, 256, 512, 1024])
        level = k.RACK if size <= 256 else k.BLOCK
        jobs.append(k.job(f"gang{len(jobs)}", size, cpu=2, memory="8Gi", within=level, **template))
        pods -= size
    return jobs


def at_once(count: int) -> Load:
    return Load(nodes(), small_jobs(count))


def staggered(count: int) -> Load:
    return Load(nodes(), one_after_another(small_jobs(count)))


def in_gangs(count: int) -> Load:
    return Load(nodes(), one_after_another(gangs(400 * count)))


def distinct_shapes(count: int) -> Load:
    rng = random.Random(3)
    sizes = ({"cpu": f"{rng.randrange(100, 9000)}m", "memory": f"{rng.randrange(1, 9999)}Mi"} for _ in range(count))
    return Load(nodes(), [k.job(f"j{number}", **size) for number, size in enumerate(sizes)])


def behind_a_backlog(count: int) -> Load:
    """100,000 Jobs of 1,000 shapes wait for one node, which a pod keeps full."""
    special = {"nodeSelector": {"pool": "special"}}
    full = [k.node("special", labels={"pool": "special"}), k.pod("hog", cpu=8, nodeName="special")]
    blocked = [k.job(f"blocked{number}", cpu=f"{1000 + number % 1000}m", **special) for number in range(100_000)]
    return Load([*nodes(), *full, *blocked], staggered(count).work)


def many_queues(count: int) -> Load:
    """1,000 queues in cohorts of ten, which borrow, reclaim, and are offered more than their quota."""
    rng, policy = random.Random(4), {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    queues = [
        k.queue(f"q{number}", {"cpu": 4}, cohortName=f"c{number // 10}", preemption=policy) for number in range(1000)
    ]
    work = [
        k.job(f"j{number}", cpu=rng.choice([1, 2, 4]), queue=f"q{rng.randrange(1000)}", run_for="15s")
        for number in range(count)
    ]
    return Load([*nodes(), k.flavor(), *k.flattened(queues)], one_after_another(work))


def preemption_storm(count: int) -> Load:
    """Every GPU is taken, and each newcomer evicts the four pods of some node."""
    standing = [k.job(f"low{number}", gpus=2, run_for="1h") for number in range(4 * NODES)]
    work = [k.job(f"high{number}", gpus=8, priorityClassName="high") for number in range(min(count, NODES))]
    return Load([*nodes(), k.priority_class("high", 10), *standing], work)


def anti_affinity(count: int) -> Load:
    """Services of 500 pods, no two of one service on a node."""

    def member(number: int) -> Manifest:
        labels = {"app": f"app{number // 500}"}
        apart = [{"topologyKey": k.HOST, "labelSelector": {"matchLabels": labels}}]
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
        return k.job(
            f"j{number}",
            labels=labels,
            affinity=affinity,
            spec={"template": k.template(labels=labels, affinity=affinity)},
        )

    return Load(nodes(), list(map(member, range(count))))


def with_claims(count: int) -> Load:
    slices = [k.resource_slice(f"n{number:06}", 8) for number in range(NODES)]
    return Load([*nodes(), k.device_class(), k.claim_template(), *slices], small_jobs(count, claim="gpu"))


def on_nodes(node_count: int, work: Callable[[int], Load]) -> Callable[[int], Load]:
    return lambda count: Load(nodes(node_count), work(count).work)


LOADS: dict[str, Callable[[int], Load]] = {
    "at once": at_once,
    "staggered": staggered,
    "gangs": in_gangs,
    "distinct shapes": distinct_shapes,
    "with claims": with_claims,
    "anti-affinity": anti_affinity,
    "1,000 queues": many_queues,
    "preemption storm": preemption_storm,
    "behind a backlog": behind_a_backlog,
    "10,000 nodes": on_nodes(10_000, staggered),
    "100,000 nodes": on_nodes(100_000, staggered),
    "gangs, 10,000 nodes": on_nodes(10_000, in_gangs),
    "gangs, 100,000 nodes": on_nodes(100_000, in_gangs),
}
