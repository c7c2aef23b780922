"""A running Berth on the wall clock: from `apply` to placed, over NATS and a durable log."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from statistics import median, quantiles

from ops.bench import loads
from ops.bench.deployments import IN_LISTS, SINGLY, Deployment, Submitter, one_process, submitting
from ops.bench.figures import Figure, Run, at_most, in_k
from ops.bench.floor import commit_seconds, round_trip_seconds
from ops.bench.meter import cores_used

PLACED, BLOCKED = "gang.placed", "gang.blocked"
PAUSE_SECONDS = 0.02  # After a lone Job is placed, for its pod to start and all to go idle.
IDLE_SECONDS = 5


def apply_to_placed(deploy: Callable[[], AbstractContextManager[Deployment]], run: Run) -> Iterator[Figure]:
    with deploy() as deployment:
        yield Figure("start-up on a new log", deployment.start_up_s, "s")
        yield from asyncio.run(_latency_and_rates(deployment, run))


async def _latency_and_rates(deployment: Deployment, run: Run) -> list[Figure]:
    """No pod ends, so each load meets a fuller cluster than the last."""
    rates = (
        ("one-pod workloads, 500 a request", loads.small_jobs(run.scaled(20_000), run_for="forever"), IN_LISTS, 10),
        ("one-pod workloads, one a request", loads.small_jobs(run.scaled(5000), "s", run_for="forever"), SINGLY, 10),
        ("gangs of 64 to 1,024 pods", loads.gangs(run.scaled(200_000), run_for="forever"), IN_LISTS, 1000),
    )
    async with submitting(deployment) as submitter:
        await _warm_up(submitter, run, loads.NODES)
        figures = [await _latency(deployment, submitter, run)]
        for name, jobs, sending, target in rates:
            cpu_before = deployment.berth.usage.cpu_s
            seconds = await submitter.seconds_to(PLACED, jobs, sending)
            cpu_s, peak_mib = deployment.berth.usage
            pods = sum(job["spec"]["parallelism"] for job in jobs)
            details = {"s": seconds, "CPU s": cpu_s - cpu_before, "MiB": peak_mib}
            figures.append(in_k(name, pods / seconds, target, details))
            await submitter.settle()
    return figures


async def _warm_up(submitter: Submitter, run: Run, nodes: int) -> None:
    await submitter.send(loads.cluster(run.scale, nodes))
    await submitter.seconds_to(PLACED, loads.small_jobs(1, "first", run_for="forever"))
    await submitter.settle()


async def _latency(deployment: Deployment, submitter: Submitter, run: Run) -> Figure:
    commit_ms = 1000 * commit_seconds(deployment.database)
    round_trip_ms = 1000 * await round_trip_seconds(deployment.nats)
    times_ms = []
    for job in loads.small_jobs(run.scaled(400, 20), "lone", run_for="forever"):
        times_ms.append(1000 * await submitter.seconds_to(PLACED, [job]))
        await asyncio.sleep(PAUSE_SECONDS)
    p99_ms = quantiles(times_ms, n=100, method="inclusive")[-1]
    details = {"ms at p99": p99_ms, "ms at p50": median(times_ms)}
    details |= {"ms a commit": commit_ms, "ms a round trip": round_trip_ms}
    name = "one Job's p99, to a commit and a round trip"
    return Figure(name, p99_ms / (commit_ms + round_trip_ms), "x", at_most(25), details)


def at_rest(run: Run) -> Iterator[Figure]:
    """A Berth that holds both the largest cluster and the deepest backlog."""
    with one_process() as deployment:
        yield from asyncio.run(_fill_and_rest(deployment, run))
        (up,) = deployment.berth
        up.kill()
        began = time.monotonic()
        up.start()
        yield Figure("start-up on that log, after a kill", time.monotonic() - began, "s")


async def _fill_and_rest(deployment: Deployment, run: Run) -> list[Figure]:
    berth = deployment.berth
    async with submitting(deployment) as submitter:
        await _warm_up(submitter, run, 100_000)
        memory = Figure("memory with 100,000 nodes", berth.usage.peak_mib, "MiB", at_most(2048))
        without = 100 * await cores_used(berth.pids, IDLE_SECONDS)
        node, hog, *jobs = loads.backlog(run.scaled(100_000))
        await submitter.send([node, hog])
        seconds = await submitter.seconds_to(BLOCKED, jobs)
        await submitter.settle()
        beside = 100 * await cores_used(berth.pids, IDLE_SECONDS)
    details = {"% without them": without, "% with them": beside}
    return [
        memory,
        Figure("100,000 workloads, from `apply` to blocked", seconds, "s", details={"MiB": berth.usage.peak_mib}),
        Figure("CPU that they add while idle", max(0, round(beside - without, 1)), "% of a core", at_most(1), details),
    ]
