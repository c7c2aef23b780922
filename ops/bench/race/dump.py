"""`berth dump` of a real API server, and a simulation of what it wrote."""

import asyncio
from collections.abc import Iterator

from ops.bench import Manifest
from ops.bench.commands import time_berth
from ops.bench.figures import Figure, Run
from ops.bench.race.api import Api
from ops.bench.race.cluster import Cluster
from ops.bench.race.scenarios import pods

DUMP, SIMULATE = "dump --kubeconfig FILE", "simulate -f DUMP --until 0s"


def dump(run: Run) -> Iterator[Figure]:
    scenario = pods(run.scale)
    with Cluster(scenario.gates) as cluster:
        empty = time_berth(run, DUMP, FILE=cluster.kubeconfig)
        asyncio.run(_fill(cluster, scenario.nodes + scenario.work_for("berth", suspended=False)))
        full = time_berth(run, DUMP, FILE=cluster.kubeconfig)
    yield Figure(f"`{DUMP}`", full.seconds, "s", details=full.details | {"s on an empty cluster": empty.seconds})
    timing = time_berth(run, SIMULATE, DUMP=(run.scratch / "output").rename(run.scratch / "dump.json"))
    yield Figure(f"`{SIMULATE}`", timing.seconds, "s", details=timing.details)


async def _fill(cluster: Cluster, objects: list[Manifest]) -> None:
    async with Api(cluster.kubeconfig) as api:
        await cluster.create(api, objects)
