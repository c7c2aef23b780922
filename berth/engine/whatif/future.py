"""One way in which a log could go on, run on the virtual clock, and what becomes of each workload in it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from berth.engine.simulate import Machines, Simulation
from berth.engine.usage import Meter
from berth.services.gateway.view import View
from berth.services.gateway.work import holdup, workload_row
from berth.shared.client.rows import Row
from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.events import Event
from berth.shared.events.allocation import GangEvicted
from berth.shared.events.base import Service
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import WorkloadChanged, WorkloadState
from berth.shared.kube.meta import Key, split_key

Arrival = tuple[Instant, list[Event]]

RunTimes = dict[Key, dict[str, Duration]]
"""From a pod's start to its exit, by workload and stage."""


class Outcome(Row, frozen=True):
    """Times are seconds from the log's start. Waits, nodes and evictions count from the fork."""

    state: WorkloadState
    reason: str | None
    started_at: float | None
    finished_at: float | None
    waited: float
    nodes: list[str]
    evictions: list[str]  # The reason for each.


class Totals(Row, frozen=True):
    """From the fork on."""

    ends_at: float
    started: int
    evicted: int
    still_waiting: int
    waited: float  # Summed over workloads.
    gpu_hours: float
    mean_gpus: float  # In use, until `ends_at`.


class Future(Simulation):
    def __init__(
        self, machines: Machines, view: View, meter: Meter, now: Instant, run_times: RunTimes, without: Collection[Key]
    ) -> None:
        super().__init__(machines, view)
        self.now = self._forked_at = now
        self._meter = meter
        self._gpu_hours_before = self._gpu_hours(now)
        self._run_times = run_times
        self._without = without
        self._had_started = {key for key, workload in view.workloads.items() if workload.started_at is not None}
        self._groups_over = {each.position for groups in view.pods.values() for each in groups if each.has_ended}
        self._pending_since = {key: now for key, each in view.workloads.items() if each.status.state == "Pending"}
        self._waited: Counter[Key] = Counter()
        self._evictions: defaultdict[Key, dict[Instant, str]] = defaultdict(dict)
        self._assume_run_times(run_times)

    def play(self, arrivals: Iterable[Arrival], until: Instant | None) -> None:
        for time, facts in arrivals:
            if until is not None and time > until:
                break
            self.run(time)
            self.now = time
            self.log(Service.GATEWAY, facts)
        self.run(until)
        self.conclude()

    def log(self, service: Service, events: list[Event]) -> None:
        if not events:
            return
        super().log(service, events)
        self._meter.fold(self.batches[-1])
        for event in events:
            self._note(event)
        self._note_lost_nodes({event.key for event in events if type(event) is ObjectDeleted})
        arrived = [event.object.key for event in events if type(event) is ObjectApplied]
        self._assume_run_times(arrived)
        # What is to be left out may still be due to arrive. It leaves before any service has had a turn.
        self.log(Service.GATEWAY, [ObjectDeleted(key) for key in arrived if key in self._without])

    def outcomes(self, horizon: Instant) -> dict[Key, Outcome]:
        """`horizon` is where a wait that never ends is cut off."""
        return {key: self._outcome(key, horizon) for key in self.view.workloads}

    def totals(self, outcomes: dict[Key, Outcome], horizon: Instant) -> Totals:
        hours = (self.now - self._forked_at) / (3600 * SECOND)
        return Totals(
            ends_at=(self.now - self.view.start) / SECOND,
            started=sum(each.started_at is not None for key, each in outcomes.items() if key not in self._had_started),
            evicted=sum(bool(each.evictions) for each in outcomes.values()),
            still_waiting=sum(each.state == "Pending" or key in self.view.obstacles for key, each in outcomes.items()),
            waited=sum(each.waited for each in outcomes.values()),
            gpu_hours=round(self._gpu_hours(horizon) - self._gpu_hours_before, 6),
            mean_gpus=round((self._gpu_hours(self.now) - self._gpu_hours_before) / hours, 6) if hours else 0.0,
        )

    def _assume_run_times(self, keys: Iterable[Key]) -> None:
        known = {(key, stage): time for key in keys for stage, time in self._run_times.get(key, {}).items()}
        self.machines.simulator.assume(known)

    def _note(self, event: Event) -> None:
        if type(event) is WorkloadChanged:
            self._waited[event.workload] += self.now - self._pending_since.pop(event.workload, self.now)
            if event.state == "Pending":
                self._pending_since[event.workload] = self.now
        elif type(event) is GangEvicted and (gang := self.view.gangs.get(event.gang)):
            for key in gang.workloads:
                self._evictions[key].setdefault(self.now, event.reason)

    def _note_lost_nodes(self, deleted: set[Key]) -> None:
        """No service has answered yet, so the view still has their pods as running."""
        lost = {split_key(key).name for key in deleted if key.startswith("Node/")}
        victims = {
            (slots.running[rank].workload, node)
            for gang in (self.view.gangs.values() if lost else ())
            for slots in (gang.slots or {}).values()
            for rank, node in slots.held()
            if node in lost and rank in slots.running
        }
        for key, node in sorted(victims):
            self._evictions[key].setdefault(self.now, f"node {node} was lost")

    def _outcome(self, key: Key, horizon: Instant) -> Outcome:
        row = workload_row(self.view, key)
        groups = (each for each in self.view.pods.get(key, ()) if each.position not in self._groups_over)
        nodes = {node for group in groups for node in group.started.nodes}
        waited = (self._waited[key] + horizon - self._pending_since.get(key, horizon)) / SECOND
        evictions = list(self._evictions.get(key, {}).values())
        return Outcome(
            row.state,
            row.reason or holdup(self.view, row),
            row.started_at,
            row.finished_at,
            waited,
            sorted(nodes),
            evictions,
        )

    def _gpu_hours(self, now: Instant) -> float:
        return float(sum(gpus for gpus, _ in self._meter.read(now).values()))
