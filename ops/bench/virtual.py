"""The real services on the virtual clock: what a workload costs, as the cluster and the backlog grow."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from berth.engine.simulate import Machines, Simulation
from berth.services.allocation import Allocation
from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.config import Config
from berth.shared.events import Batch, Event
from berth.shared.events.orchestration import WorkloadChanged
from ops.bench import BenchError, loads
from ops.bench.figures import Figure, Run, at_most
from ops.bench.loads import Load
from ops.bench.meter import in_new_process, peak_mib
from tests.support.run import read

TURN = SECOND // 2  # Of the virtual clock.

OTHER_LOADS = {
    "at once": loads.at_once,
    "each of its own shape": loads.distinct_shapes,
    "each with a claim": loads.with_claims,
    "anti-affinity": loads.anti_affinity,
    "churn in 1,000 queues": loads.many_queues,
    "preemption storm": loads.preemption_storm,
}


class Cost(NamedTuple):
    """Of one workload, from its submission to its completion."""

    cpu_ms: float
    allocation_ms: float
    events: float
    peak_mib: float  # Of the whole process.

    @property
    def details(self) -> dict[str, float]:
        return {"ms in allocation": self.allocation_ms, "events": self.events, "MiB": self.peak_mib}


class TimedAllocation(Allocation):
    cpu_s = 0.0

    def step(self, now: Instant) -> list[Event]:
        began = time.process_time()
        events = super().step(now)
        self.cpu_s += time.process_time() - began
        return events

    def fold(self, batch: Batch) -> None:
        began = time.process_time()
        super().fold(batch)
        self.cpu_s += time.process_time() - began


def growth(run: Run) -> Iterator[Figure]:
    for name, load in ("one-pod workloads", loads.staggered), ("gangs", loads.in_gangs):
        small, large = (_cost(run, partial(load, nodes=nodes)) for nodes in (10_000, 100_000))
        details = {"ms on 10,000 nodes": small.allocation_ms, "ms on 100,000": large.allocation_ms}
        yield Figure(f"{name}: cost of a decision", large.allocation_ms / small.allocation_ms, "x", at_most(3), details)
        yield Figure(f"{name}: memory", large.peak_mib, "MiB", at_most(2048), {"MiB on 10,000 nodes": small.peak_mib})


def backlog(run: Run) -> Iterator[Figure]:
    alone, behind = in_new_process(costs_in_turns, (loads.staggered, loads.behind_a_backlog), run.scale)
    through = _cost(run, loads.through_a_backlog)
    details = {"ms alone": alone.cpu_ms, "ms beside them": behind.cpu_ms}
    yield Figure("cost beside 100,000 blocked workloads", behind.cpu_ms / alone.cpu_ms, "x", at_most(1.2), details)
    details = {"events without": alone.events, "events with": through.events, "ms with": through.cpu_ms}
    yield Figure("events of a workload with a long wait", through.events / alone.events, "x", at_most(2), details)


def other_loads(run: Run) -> Iterator[Figure]:
    for name, load in OTHER_LOADS.items():
        cost = _cost(run, load)
        yield Figure(name, cost.cpu_ms, "ms", details=cost.details)


def _cost(run: Run, load: Callable[[float], Load]) -> Cost:
    return in_new_process(cost_of, load, run.scale)


def cost_of(load: Callable[[float], Load], scale: float) -> Cost:
    return Trial(load, scale).finish()


def costs_in_turns(rivals: Sequence[Callable[[float], Load]], scale: float) -> list[Cost]:
    """Short turns, since a shared machine's speed drifts by more than these differ."""
    trials = [Trial(load, scale) for load in rivals]
    while not all(trial.is_over for trial in trials):
        for trial in trials:
            trial.run_for(TURN)
    return [trial.finish() for trial in trials]


class Trial:
    """One load, with what stands already off the clock."""

    def __init__(self, load: Callable[[float], Load], scale: float) -> None:
        gc.disable()  # As `berth simulate` does.
        standing, work = map(read, load(scale))
        self._allocation = TimedAllocation()
        self._simulation = simulation = Simulation(Machines.fresh()._replace(allocation=self._allocation))
        simulation.submit(standing, Config())
        simulation.run()
        self._allocation.cpu_s, simulation.batches, began = 0, [], time.process_time()
        simulation.submit(work)
        self._cpu_s, self._count = time.process_time() - began, len(work)

    @property
    def is_over(self) -> bool:
        return all(machine.next_deadline() is None for machine in self._simulation.machines)

    def run_for(self, duration: Duration | None) -> None:
        began = time.process_time()
        self._simulation.run(duration and self._simulation.now + duration)
        self._cpu_s += time.process_time() - began

    def finish(self) -> Cost:
        self.run_for(None)
        events, count = [event for batch in self._simulation.batches for event in batch.events], self._count
        completed = sum(isinstance(event, WorkloadChanged) and event.state == "Completed" for event in events)
        if completed != count:
            raise BenchError(f"{completed:,} of {count:,} workloads completed")
        cpu_ms, allocation_ms = (1000 * cpu_s / count for cpu_s in (self._cpu_s, self._allocation.cpu_s))
        return Cost(cpu_ms, allocation_ms, len(events) / count, peak_mib(os.getpid()))
