"""Seeded clusters and work for the benchmarks of Berth's own interfaces, as manifests."""

import random
from typing import Any, NamedTuple

from ops.bench import Manifest, scaled
from tests.support import objects as k

NODES = 5000
NODES_PER_RACK, RACKS_PER_BLOCK = 32, 8
WORKLOADS = 3000


class Load(NamedTuple):
    standing: list[Manifest]  # In place before the clock starts.
    work: list[Manifest]


def cluster(scale: float, count: int = NODES) -> list[Manifest]:
    """Nodes of 8 GPUs, in racks and blocks. There is at least one block."""

    def node(number: int) -> Any:
        rack = number // NODES_PER_RACK
        block = rack // RACKS_PER_BLOCK
        return k.node(f"n{number:06}", cpu=128, memory="1Ti", gpus=8, rack=f"r{rack}", block=f"b{block}")

    return [k.topology(), *map(node, range(scaled(count, scale, NODES_PER_RACK * RACKS_PER_BLOCK)))]


def small_jobs(count: int, prefix: str = "j", **template: Any) -> list[Manifest]:
    """One-pod Jobs of nine shapes."""
    rng = random.Random(1)
    sizes = ({"cpu": rng.choice([1, 2, 4]), "memory": rng.choice(["2Gi", "4Gi", "8Gi"])} for _ in range(count))
    return [k.job(f"{prefix}{number}", **size, **template) for number, size in enumerate(sizes)]


def gangs(pods: int, **template: Any) -> list[Manifest]:
    """Jobs of 64 to 1,024 pods, the smaller in one rack and the larger in one block."""
    rng = random.Random(2)
    jobs: list[Manifest] = []
    while pods > 0:
        size = rng.choice([64, 128, 256, 512, 1024])
        level = k.RACK if size <= 256 else k.BLOCK
        jobs.append(k.job(f"gang{len(jobs)}", size, cpu=2, memory="8Gi", within=level, **template))
        pods -= size
    return jobs


def one_after_another(work: list[Manifest]) -> list[Manifest]:
    """No two arrive or end at one instant, if all have one run time that is no multiple of 7 ms."""
    return [k.at(f"{1000 + 7 * number}ms", each) for number, each in enumerate(work)]


def backlog(count: int) -> list[Manifest]:
    """Jobs of 1,000 shapes that wait for one node, which a pod keeps full."""
    special = {"nodeSelector": {"pool": "special"}}
    full = [k.node("special", labels={"pool": "special"}), k.pod("hog", cpu=8, nodeName="special")]
    return [*full, *(k.job(f"blocked{number}", cpu=f"{1000 + number % 1000}m", **special) for number in range(count))]


def at_once(scale: float) -> Load:
    return Load(cluster(scale), small_jobs(scaled(WORKLOADS, scale)))


def staggered(scale: float, nodes: int = NODES) -> Load:
    return Load(cluster(scale, nodes), one_after_another(small_jobs(scaled(WORKLOADS, scale), run_for="10s")))


def in_gangs(scale: float, nodes: int = NODES) -> Load:
    return Load(cluster(scale, nodes), one_after_another(gangs(scaled(200_000, scale), run_for="2s")))


def behind_a_backlog(scale: float) -> Load:
    standing, work = staggered(scale)
    return Load(standing + backlog(scaled(100_000, scale)), work)


def through_a_backlog(scale: float) -> Load:
    """The same work on one node, so that nearly all of it queues."""
    return Load([k.node(cpu=16, memory="1Ti")], staggered(scale).work)


def distinct_shapes(scale: float) -> Load:
    rng, numbers = random.Random(3), range(scaled(WORKLOADS, scale))
    work = [k.job(f"j{n}", cpu=f"{rng.randrange(100, 9000)}m", memory=f"{rng.randrange(1, 9999)}Mi") for n in numbers]
    return Load(cluster(scale), work)


def many_queues(scale: float) -> Load:
    """1,000 queues in cohorts of ten, which borrow, reclaim, and are offered more than their quota."""
    rng, policy = random.Random(4), {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    names = [f"q{number}" for number in range(scaled(1000, scale))]
    queues = [k.queue(name, {"cpu": 4}, cohortName=f"c{n // 10}", preemption=policy) for n, name in enumerate(names)]
    work = [
        k.job(f"j{number}", cpu=rng.choice([1, 2, 4]), queue=rng.choice(names), run_for="15s")
        for number in range(scaled(WORKLOADS, scale))
    ]
    return Load([*cluster(scale), k.flavor(), *k.flattened(queues)], one_after_another(work))


def preemption_storm(scale: float) -> Load:
    """Every GPU is taken, and each newcomer evicts the four pods of some node."""
    standing = cluster(scale)
    low = [k.job(f"low{number}", gpus=2, run_for="forever") for number in range(4 * (len(standing) - 1))]
    work = [k.job(f"high{number}", gpus=8, priorityClassName="high") for number in range(scaled(1000, scale))]
    return Load([*standing, k.priority_class("high", 10), *low], work)


def anti_affinity(scale: float) -> Load:
    """Services of 250 pods, no two of one service on a node."""

    def member(number: int) -> Any:
        labels = {"app": f"app{number // 250}"}
        apart = [{"topologyKey": k.HOST, "labelSelector": {"matchLabels": labels}}]
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
        return k.job(f"j{number}", spec={"template": k.template(labels=labels, affinity=affinity)})

    return Load(cluster(scale), list(map(member, range(scaled(WORKLOADS, scale)))))


def with_claims(scale: float) -> Load:
    standing = cluster(scale)
    slices = [k.resource_slice(node["metadata"]["name"], 8) for node in standing[1:]]
    work = small_jobs(scaled(WORKLOADS, scale), claim="gpu")
    return Load([*standing, k.device_class(), k.claim_template(), *slices], work)


def mixed_day(scale: float) -> list[Manifest]:
    """10,000 Jobs and JobSets of 20 teams in hourly waves, and the Job `stuck`, which never fits."""
    rng, teams = random.Random(5), [f"team{number}" for number in range(20)]
    queues = [k.queue(team, {"cpu": 20_000, "memory": "100Ti", k.GPU: 1000}, cohortName="all") for team in teams]

    def workload(name: str) -> Any:
        minutes, team = f"{rng.choice([5, 20, 45, 90])}m", rng.choice(teams)
        if rng.random() < 0.9:
            return k.job(
                name, cpu=rng.choice([1, 4, 16]), memory="8Gi", gpus=rng.choice([0, 1, 2]), run_for=minutes, queue=team
            )
        train = k.stage(
            "train", rng.choice([2, 8, 16]), gpus=8, within=k.RACK, run_for=minutes, after={"fetch": "Complete"}
        )
        return k.jobset(name, k.stage("fetch", run_for="2m"), train, queue=team)

    work = [k.at(f"{number % 24}h", workload(f"j{number}")) for number in range(scaled(10_000, scale))]
    return [*cluster(scale), k.flavor(), *k.flattened(queues), *work, k.job("stuck", gpus=9)]
