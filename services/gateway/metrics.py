"""What Prometheus needs beyond the view. It is a fold of the log: all gateways agree, and a restart resets nothing."""

from bisect import bisect_left
from collections import deque

from msgspec import Struct

from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.events import Batch, Event
from berth.shared.events.allocation import GangBlocked, GangEvicted, GangPlaced, GangReserved
from berth.shared.events.base import GangId, Service
from berth.shared.events.edge import NodeRefused
from berth.shared.events.facts import EdgeLost, EdgeSynced
from berth.shared.events.flow import INPUTS
from berth.shared.events.orchestration import GangRequested, GangWithdrawn
from berth.shared.machine import Fold

DECISION_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
WAIT_SECONDS = (0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 43_200.0, 86_400.0, 604_800.0)


class Histogram:
    def __init__(self, bounds_seconds: tuple[float, ...]) -> None:
        self.bounds_seconds = bounds_seconds
        self.counts = [0] * (len(bounds_seconds) + 1)
        self.total: Duration = 0

    def observe(self, duration: Duration) -> None:
        self.counts[bisect_left(self.bounds_seconds, duration / SECOND)] += 1
        self.total += duration


class Waiting(Struct, gc=False):
    since: Instant
    pods: int
    cause: str = ""  # Empty until allocation has decided on it.


class Metrics(Fold):
    hears = frozenset(
        {GangRequested, GangPlaced, GangBlocked, GangReserved, GangWithdrawn, GangEvicted}
        | {NodeRefused, EdgeSynced, EdgeLost}
    )

    def __init__(self) -> None:
        super().__init__()
        self.waiting: dict[GangId, Waiting] = {}  # Oldest first.
        self.wait = Histogram(WAIT_SECONDS)
        self.decision = Histogram(DECISION_SECONDS)
        self.preemptions = 0
        self.kubelet_refusals = 0
        self.compatibility_refusals = 0
        self.synced = False
        self._unanswered: dict[Service, deque[tuple[int, Instant]]] = {service: deque() for service in INPUTS}

    def lags(self, now: Instant, bridge_current_at: Instant) -> dict[Service, Duration]:
        """The age of each service's oldest input that it has not answered. It grows while a service is down."""
        oldest = {service: inputs[0][1] if inputs else now for service, inputs in self._unanswered.items()}
        oldest[Service.ALLOCATION] = next((gang.since for gang in self.waiting.values() if not gang.cause), now)
        if Service.SIMULATOR not in oldest:
            oldest[Service.BRIDGE] = bridge_current_at
        return {service: max(0, now - since) for service, since in oldest.items()}

    def fold(self, batch: Batch) -> None:
        super().fold(batch)
        if batch.service is Service.BRIDGE:
            self._unanswered.pop(Service.SIMULATOR, None)
        answered = self._unanswered.get(batch.service)
        while answered and answered[0][0] <= batch.decided_at:
            answered.popleft()
        for service in batch.gist.addressees:
            if service in self._unanswered:
                self._unanswered[service].append((batch.last_seq, batch.time))

    def apply(self, event: Event) -> None:
        match event:
            case GangRequested(gang, pod_sets):
                if not event.arrives_bound:  # Bound pods never waited for Berth.
                    self.waiting[gang] = Waiting(self.time, sum(pod_set.count for pod_set in pod_sets))
            case GangPlaced(gang) if gang in self.waiting:
                self._decided(gang, "placed")
                self.wait.observe(self.time - self.waiting.pop(gang).since)
            case GangWithdrawn(gang):
                self.waiting.pop(gang, None)
            case GangBlocked(gang, obstacle) if gang in self.waiting:
                self._decided(gang, obstacle.cause)
                self.compatibility_refusals += obstacle.cause == "compatibility"
            case GangReserved(gang) if gang in self.waiting:
                self._decided(gang, "preemption")
            case GangEvicted(preemptor=preemptor):
                self.preemptions += bool(preemptor)
            case NodeRefused():
                self.kubelet_refusals += 1
            case EdgeSynced() | EdgeLost():
                self.synced = type(event) is EdgeSynced

    def _decided(self, gang: GangId, cause: str) -> None:
        waiting = self.waiting[gang]
        if not waiting.cause:
            self.decision.observe(self.time - waiting.since)
        waiting.cause = cause
