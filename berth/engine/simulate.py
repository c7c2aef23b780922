"""Runs the real services on a virtual clock, in one synchronous loop."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import to_builtins

from berth.services.accounting import Accounting
from berth.services.allocation import Allocation
from berth.services.gateway.submission import submission
from berth.services.gateway.updates import refused_updates
from berth.services.gateway.view import View
from berth.services.gateway.work import document
from berth.services.inventory import Inventory
from berth.services.orchestration import Orchestration
from berth.services.simulator import Simulator
from berth.shared.clock import Instant, spell_duration
from berth.shared.config import Config
from berth.shared.errors import BadInput, Failure
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service, workload_of
from berth.shared.events.edge import JobProgressed
from berth.shared.events.facts import ConfigChanged, InputAcknowledged, ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import WorkloadChanged
from berth.shared.kube import AnyObject
from berth.shared.log.snapshots import Pace, Snapshot

PATIENCE = 20_000
"""How many batches may pass with no progress before a run counts as endless."""


class Endless(Failure):
    """The run goes round in circles."""


class Machines(NamedTuple):
    """In the order in which they get their turn."""

    simulator: Simulator
    inventory: Inventory
    orchestration: Orchestration
    accounting: Accounting
    allocation: Allocation

    @classmethod
    def fresh(cls) -> "Machines":
        return cls(Simulator(), Inventory(), Orchestration(), Accounting(), Allocation())


class Simulation:
    """A new run or, given machines and a view that have folded one log to the same point, a future of that log."""

    def __init__(
        self, machines: Machines | None = None, view: View | None = None, keeps_snapshots: bool = False
    ) -> None:
        self.machines = machines or Machines.fresh()
        self.view = view or View()
        self.now: Instant = self.view.time
        self.batches: list[Batch] = []  # Those logged since it was made.
        self.snapshots: list[Snapshot] = []
        kept = (self.view, *self.machines) if keeps_snapshots else ()
        self._paces = [(state, Pace(is_asked_of_the_past=isinstance(state, View | Allocation))) for state in kept]
        self._milestones: set[Hashable] = set()

    @property
    def document(self) -> dict[str, Any]:
        """As `berth simulate -o json` prints it."""
        builtins: dict[str, Any] = to_builtins(document(self.view))
        return builtins

    def submit(self, objects: Sequence[AnyObject], config: Config | None = None) -> None:
        """Raises BadInput."""
        if faults := refused_updates(objects):
            raise BadInput("\n".join(map(str, faults)))
        self.log(Service.GATEWAY, [*([ConfigChanged(config)] if config else []), *submission(objects)])

    def log(self, service: Service, events: list[Event]) -> None:
        if not events:
            return
        batch = Batch(self.view.position + 1, self.now, service, self.view.position, events)
        self.batches.append(batch)
        self.view.fold(batch)
        for machine in self.machines:
            machine.fold(batch)
        for state, pace in self._paces:
            if pace.due(state):
                self.snapshots.append(pace.take(state))

    def run(self, until: Instant | None = None) -> None:
        """Until nothing more can happen, or all that happens at `until` has. Raises Endless."""
        checked = len(self.batches)
        while self._take_turn() or self._jump(until):
            if len(self.batches) - checked >= PATIENCE:
                self._demand_progress(self.batches[checked:], clock_is_bounded=until is not None)
                checked = len(self.batches)

    def conclude(self) -> None:
        """Logs the latest reason of each gang that is left waiting."""
        logged = {gang: obstacle for each in self.view.obstacles.values() for gang, obstacle in each.items()}
        reasons = self.machines.allocation.current_reasons()
        self.log(Service.ALLOCATION, [each for each in reasons if logged.get(each.gang) != each.obstacle])

    def _take_turn(self) -> bool:
        for machine in self.machines:
            if events := machine.step(self.now):
                self.log(machine.service, events)
                return True
        return False

    def _jump(self, until: Instant | None) -> bool:
        deadlines = [deadline for machine in self.machines if (deadline := machine.next_deadline()) is not None]
        if not deadlines:
            return False
        earliest = min(deadlines)
        assert earliest > self.now, "a service has a deadline that has passed, and nothing to say"
        if until is None or earliest <= until:
            self.now = earliest
            return True
        if until > self.now:  # Marks the end in the log, so that a replay stops at the same time.
            self.now = until
            self.log(Service.GATEWAY, [InputAcknowledged()])
        return False

    def _demand_progress(self, batches: list[Batch], clock_is_bounded: bool) -> None:
        known = len(self._milestones)
        self._milestones.update(_milestones(batches))
        clock_moves = batches[-1].time > batches[0].time
        if len(self._milestones) > known or (clock_is_bounded and clock_moves):
            return
        gangs = (getattr(event, "gang", "") for batch in batches[-100:] for event in batch.events)
        culprits = ", ".join(list(dict.fromkeys(workload_of(gang) for gang in gangs if gang))[:3])
        raise Endless(
            f"stopped at {spell_duration(self.now - self.view.start)}, because this run may never end: "
            f"{culprits or 'its work'} went on restarting for {PATIENCE:,} steps, and nothing else happened."
            + (" Set --until to run it for a given time." if clock_moves else "")
        )


def _milestones(batches: list[Batch]) -> Iterator[Hashable]:
    """What these batches achieved. A run that only repeats its achievements will not end."""
    for batch in batches:
        for event in batch.events:
            match event:
                case ObjectApplied() | ObjectDeleted():
                    yield batch.seq
                case WorkloadChanged():
                    yield event.workload, event.state
                case JobProgressed():
                    yield event.workload, event.stage, event.job_indexes, event.succeeded


def simulate(objects: Sequence[AnyObject], config: Config, until: Instant | None = None) -> Simulation:
    simulation = Simulation()
    simulation.submit(objects, config)
    simulation.run(until)
    simulation.conclude()
    return simulation
