"""One contender's run of one scenario, on a control plane of its own."""

import asyncio
import time
from typing import NamedTuple

from ops.bench import BenchError, Manifest
from ops.bench.meter import settle
from ops.bench.race.api import CLAIMS, PODS, Api
from ops.bench.race.audit import audit
from ops.bench.race.cluster import Cluster
from ops.bench.race.contenders import Contender
from ops.bench.race.scenarios import Scenario
from tests.support.servers import Process

PATIENCE_SECONDS = 300
SETTLE_SECONDS = 10
TICK_SECONDS = 0.25


class Heat(NamedTuple):
    """Times count from the start."""

    first_bind_s: float
    last_bind_s: float
    pods_per_s: float  # From the first bind to the last.
    cpu_s: float
    peak_mib: float
    servers_cpu_s: float  # Of the API server and etcd.


class Binds:
    """When each pod was first seen bound."""

    def __init__(self, cluster: Cluster, api: Api) -> None:
        self.times: dict[str, float] = {}
        self.peak_mib = 0.0  # Sampled, since a contender's child processes come and go.
        self._cluster = cluster
        self.watching = asyncio.create_task(self._watch(api))

    async def _watch(self, api: Api) -> None:
        async for pod in api.watch_pods("spec.nodeName!="):
            self.times.setdefault(pod["uid"], time.monotonic())

    async def reach(self, count: int, *needed: asyncio.Task[None]) -> None:
        """Fails as soon as a process or a needed task does."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self.times) < count:
            await asyncio.sleep(TICK_SECONDS)
            self.peak_mib = max(self.peak_mib, self._cluster.contender.usage.peak_mib)
            self._cluster.everyone.check_alive()
            for task in filter(asyncio.Task.done, (self.watching, *needed)):
                task.result()
            if time.monotonic() > deadline:
                raise BenchError(f"only {len(self.times):,} of {count:,} pods were bound in {PATIENCE_SECONDS} s")


def run_heat(scenario: Scenario, contender: Contender) -> Heat:
    """Raises BenchError unless every pod is bound and the final state is safe."""
    with Cluster(scenario.gates) as cluster:
        return asyncio.run(_run(cluster, scenario, contender))


async def _run(cluster: Cluster, scenario: Scenario, contender: Contender) -> Heat:
    processes = contender.prepare(cluster, scenario)
    work = scenario.work_for(contender.scheduler_name, contender.suspends_jobs)
    early, late = (work[:1], work[1:]) if scenario.has_jobs else (work, [])
    async with Api(cluster.kubeconfig) as api:
        await cluster.create(api, scenario.nodes + scenario.devices + scenario.claims)
        await cluster.create(api, scenario.queues if contender.reads_queues else [])
        await cluster.create(api, early)
        if scenario.has_jobs:
            cluster.launch_job_controller()
        await settle(cluster.everyone.pids, SETTLE_SECONDS)
        heat = await _time(cluster, api, processes, scenario, late)
        for process in processes:
            process.kill()
        pods, claims = [(await api.get(path))["items"] for path in (PODS, CLAIMS)]
    if faults := audit(scenario, pods, claims):
        raise BenchError(f"the final state is unsafe: {'; '.join(faults)}")
    return heat


async def _time(cluster: Cluster, api: Api, processes: list[Process], scenario: Scenario, late: list[Manifest]) -> Heat:
    """Cold: all work exists, and the clock starts with the contender's launch.

    Warm, if some work is late: the contender first binds one Job, uncounted. The clock starts as the rest is submitted.
    """
    uncounted = scenario.work[0]["spec"]["parallelism"] if late else 0
    binds = Binds(cluster, api)
    try:
        start = time.monotonic()
        for process in processes:
            cluster.launch(cluster.contender, process)
        if late:
            await binds.reach(uncounted)
            await settle(cluster.everyone.pids, SETTLE_SECONDS)
            start = time.monotonic()
        own_before, servers_before = cluster.contender.usage.cpu_s if late else 0, cluster.servers.usage.cpu_s
        await binds.reach(len(scenario.plan), asyncio.create_task(cluster.create(api, late)))
    finally:
        binds.watching.cancel()
    times = list(binds.times.values())[uncounted:]
    return Heat(
        first_bind_s=times[0] - start,
        last_bind_s=times[-1] - start,
        pods_per_s=(len(times) - 1) / (times[-1] - times[0]),
        cpu_s=cluster.contender.usage.cpu_s - own_before,
        peak_mib=binds.peak_mib,
        servers_cpu_s=cluster.servers.usage.cpu_s - servers_before,
    )
