"""What happened to one workload, told from its own events."""

from collections import Counter
from collections.abc import Iterator

from berth.shared.client.rows import Row
from berth.shared.clock import SECOND, Duration, Instant
from berth.shared.edge.jobs import same_object, stages_of
from berth.shared.events import Event
from berth.shared.events.allocation import (
    GangBlocked,
    GangEvicted,
    GangPlaced,
    GangReserved,
    Obstacle,
    ReservationDropped,
    SetPlacement,
    SlotsMoved,
)
from berth.shared.events.base import GangId, workload_of
from berth.shared.events.edge import GangAbandoned, JobProgressed, PodsEnded, PodsReady, PodsStarted, SlotsLost
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import (
    MAIN,
    GangRequested,
    GangWithdrawn,
    JobRestarted,
    JobSetRestarted,
    StageStarted,
    WorkloadChanged,
)
from berth.shared.kube import AnyObject
from berth.shared.kube.meta import Key
from berth.shared.kube.workloads import JobSet
from berth.shared.log.records import Entry
from berth.shared.wording import counted, listed, titled


class Step(Row, frozen=True):
    seq: int
    time: float
    text: str


class Wait(Row, frozen=True):
    """All the time that one kind of obstacle held the workload up, with its latest message."""

    cause: str
    message: str
    seconds: float


class Story:
    def __init__(self, key: Key, log_start: Instant) -> None:
        self.key = key
        self.object: AnyObject | None = None
        self.status: WorkloadChanged | None = None
        self.steps: list[Step] = []
        self.spent: Counter[str] = Counter()  # By state.
        self.waiting: dict[GangId, Obstacle | None] = {}
        self.nodes: dict[str, None] = {}
        self.evictions: list[str] = []
        self.found_running: set[GangId] = set()  # Their pods were bound when Berth first saw them.
        self.restarts: list[str] = []
        self.queue = ""
        self._log_start = log_start
        self._time = log_start
        self._deleted = False
        self._waits: dict[str, tuple[str, Duration]] = {}
        self._begun: set[tuple[GangId, str]] = set()
        self._withdrawn: set[GangId] = set()
        self._ready: set[tuple[GangId, str]] = set()
        self._stages_started: set[str] = set()
        self._jobs_at: dict[tuple[str, str], set[int]] = {}  # By stage, and Ready or Complete.

    @property
    def waits(self) -> list[Wait]:
        """The longest first."""
        waits = [Wait(cause, message, span / SECOND) for cause, (message, span) in self._waits.items()]
        return sorted(waits, key=lambda wait: -wait.seconds)

    def is_replaced_by(self, event: Event) -> bool:
        """Whether another object has taken its name."""
        if type(event) is not ObjectApplied or self.object is None:
            return False
        return self._deleted or not same_object(self.object.metadata.uid, event.object.metadata.uid)

    def pass_time(self, until: Instant) -> None:
        span, self._time = until - self._time, until
        if span and self.status:
            self.spent[self.status.state] += span
            for cause, message in {each.cause: each.message for each in self.waiting.values() if each}.items():
                self._waits[cause] = message, self._waits.get(cause, ("", 0))[1] + span

    def hear(self, entry: Entry) -> None:
        self.pass_time(entry.time)
        time = (entry.time - self._log_start) / SECOND
        tell, note = (self._tell_gang, self._note_gang) if hasattr(entry.event, "gang") else (self._tell, self._note)
        self.steps += (Step(entry.seq, time, text) for text in tell(entry.event))
        note(entry.event)

    def unmet_dependencies(self) -> Iterator[str]:
        if not isinstance(self.object, JobSet):
            return
        stages = stages_of(self.object)
        for name in (name for name in stages if name not in self._stages_started):
            for need in stages[name].depends_on:
                reached, jobs = len(self._jobs_at.get((need.name, need.status), ())), stages[need.name].replicas
                if reached < jobs:
                    yield f"{name} waits for {need.name} to be {need.status} ({reached} of {counted(jobs, 'Job')})"

    def _note(self, event: Event) -> None:
        match event:
            case ObjectApplied():
                self.object = event.object
            case ObjectDeleted():
                self._deleted = self.object is not None and same_object(self.object.metadata.uid, event.uid)
            case WorkloadChanged():
                self.status = event
            case StageStarted():
                self._stages_started.add(event.stage)
            case JobSetRestarted():
                self.restarts.append(event.reason)
                self._stages_started.clear()
                self._jobs_at.clear()
            case JobRestarted():
                self.restarts.append(event.reason)
            case JobProgressed():
                self._note_progress(event)

    def _note_gang(self, event: Event) -> None:
        match event:
            case GangRequested():
                self.waiting[event.gang] = None
                if event.arrives_bound:
                    self.found_running.add(event.gang)
            case GangBlocked() if event.gang in self.waiting:
                self.waiting[event.gang] = event.obstacle
            case GangReserved() if event.gang in self.waiting:
                self.waiting[event.gang] = Obstacle("room", _reserved(event))
            case GangPlaced():
                self.waiting.pop(event.gang, None)
                self.queue = event.queue
            case GangWithdrawn():
                self.waiting.pop(event.gang, None)
                self._withdrawn.add(event.gang)
            case GangEvicted() if not self._is_preemptor(event):
                self.evictions.append(event.reason)
            case PodsStarted():
                self._begun.add((event.gang, event.pod_set))
                self.nodes |= dict.fromkeys(self._own_nodes(event))
            case PodsReady():
                self._ready.add((event.gang, event.pod_set))

    def _note_progress(self, event: JobProgressed) -> None:
        stage = stages_of(self.object).get(event.stage) if isinstance(self.object, JobSet) else None
        if stage and (event.outcome or event.ready + event.succeeded >= stage.width):
            self._jobs_at.setdefault((stage.name, "Ready"), set()).update(event.job_indexes)
        if stage and event.outcome == "Complete":
            self._jobs_at.setdefault((stage.name, "Complete"), set()).update(event.job_indexes)

    def _tell(self, event: Event) -> Iterator[str]:
        match event:
            case ObjectApplied() if self.object is None:
                yield "arrives"
            case WorkloadChanged() if event.state not in ("Pending", "Running"):
                yield _because(event.state, event.reason)
            case WorkloadChanged(state="Pending") if event.reason and not self.waiting:
                yield f"waits: {event.reason}"
            case JobProgressed() if event.outcome and event.stage != MAIN:
                jobs = counted(len(event.job_indexes), "Job")
                yield _because(f"{event.stage}: {jobs} {event.outcome}", event.reason)
            case JobSetRestarted() | JobRestarted():
                yield f"restarts: {event.reason}"

    def _tell_gang(self, event: Event) -> Iterator[str]:
        match event:
            case GangBlocked():
                yield f"waits: {event.obstacle.message}"
            case GangReserved():
                yield f"waits: {_reserved(event)}"
            case GangPlaced() | PodsStarted() if event.gang in self.found_running:
                pass
            case GangRequested() if event.arrives_bound:
                for each in event.pod_sets:
                    yield f"{_pods(each.stage, each.count)} found running on {listed(each.nodes)}"
            case GangPlaced() if event.gang in self.waiting:
                yield from map(_placed, event.pod_sets)
            case GangEvicted() if self._is_preemptor(event):
                yield f"evicts {titled(workload_of(event.gang))}"
            case GangEvicted():
                yield f"is evicted: {event.reason}"
            case ReservationDropped() | GangAbandoned() | SlotsLost():
                yield f"loses its place: {event.reason}"
            case SlotsMoved():
                yield f"{_pods(event.pod_set, len(event.ranks))} moved to {listed(event.nodes)}"
            case PodsStarted() if (event.gang, event.pod_set) not in self._begun:
                yield f"{_pods(event.pod_set, len(event.ranks))} started"
            case PodsReady() if (event.gang, event.pod_set) not in self._ready:
                yield f"{_pods(event.pod_set, len(event.ranks))} ready"
            case PodsEnded(phase="Failed"):
                yield _because(f"{_pods(event.pod_set, len(event.ranks))} failed", event.reason)
            case PodsEnded(phase="Evicted") if event.gang not in self._withdrawn and event.reason not in self.evictions:
                yield _because(f"{_pods(event.pod_set, len(event.ranks))} stopped", event.reason)

    def _is_preemptor(self, event: GangEvicted) -> bool:
        return event.preemptor in self.waiting

    def _own_nodes(self, event: PodsStarted) -> Iterator[str]:
        """A pod group's gang also starts the group's other Pods."""
        for name, node in zip(event.names, event.nodes, strict=True):
            if workload_of(event.gang) == self.key or self.key.endswith(f"/{name}"):
                yield node


def _reserved(event: GangReserved) -> str:
    return f"its room is reserved, and {listed(titled(workload_of(gang)) for gang in event.waits_for)} must leave first"


def _placed(placement: SetPlacement) -> str:
    text = f"{_pods(placement.name, sum(placement.counts))} placed on {listed(placement.nodes)}"
    grants = (grant for claims in placement.devices for claim in claims for grant in claim.devices)
    return f"{text}, with {devices}" if (devices := listed(grant.device for grant in grants)) else text


def _pods(pod_set: str, count: int) -> str:
    return counted(count, "pod") if pod_set == MAIN else f"{pod_set}: {counted(count, 'pod')}"


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what
