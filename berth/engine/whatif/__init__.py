"""Forks a log, runs it on with and without a change, and compares the two futures. The log is only read."""

import pickle
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeVar

from msgspec import structs

from berth.engine.simulate import Machines
from berth.engine.usage import Meter
from berth.engine.whatif.future import Arrival, Future, Outcome, RunTimes, Totals
from berth.engine.whatif.recording import arrivals, but_for, run_times
from berth.services.gateway.history import view_at
from berth.services.gateway.submission import submission
from berth.services.gateway.view import View
from berth.shared.client.rows import Row
from berth.shared.clock import SECOND, Duration, Instant, spell_duration
from berth.shared.config import Config
from berth.shared.errors import NotFound
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.events.facts import ConfigChanged, EdgeSynced, ObjectDeleted
from berth.shared.kube import AnyObject
from berth.shared.kube.meta import Key, split_key
from berth.shared.log.query import Query
from berth.shared.log.reader import Reader
from berth.shared.wording import counted, titled

__all__ = ["Comparison", "Outcome", "Question", "Totals", "whatif"]

Fact = TypeVar("Fact", ConfigChanged, EdgeSynced)


class Question(NamedTuple):
    changes: Sequence[AnyObject] = ()
    without: Sequence[Key] = ()
    until: Duration | None = None  # From the fork.
    run_for: Duration | None = None  # Of a Job's pods, where nothing else says.


class Difference(Row, frozen=True):
    """An outcome is null where the workload does not exist."""

    kind: str
    namespace: str
    name: str
    baseline: Outcome | None
    changed: Outcome | None


class Comparison(Row, frozen=True):
    time: float  # Of the fork, in seconds from the log's start.
    workloads: list[Difference]  # Those that it affects most come first.
    baseline: Totals
    changed: Totals
    assumptions: list[str]


def whatif(log: Reader, question: Question, at: int | None = None, now: Instant | None = None) -> Comparison:
    """From a seq, or from the end. `now` may be later than that event. Raises NotFound and Endless."""
    for key in question.without:
        if next(iter(log.events(Query(key=key))), None) is None:
            raise NotFound(f"{titled(key)} is not in this log")
    fork = _Fork(log, question, at, now)
    baseline = fork.future([], fork.recorded)
    change = [*submission(question.changes), *map(ObjectDeleted, question.without)]
    touched = {*question.without, *(each.key for each in question.changes)}
    changed = fork.future(change, but_for(touched, fork.recorded), question.without)

    horizon = max(baseline.now, changed.now)
    before, after = baseline.outcomes(horizon), changed.outcomes(horizon)
    differences = (
        Difference(*split_key(key), before.get(key), after.get(key))
        for key in before | after
        if _gist(before.get(key)) != _gist(after.get(key))
    )
    return Comparison(
        time=(fork.now - log.start_time()) / SECOND,
        workloads=sorted(differences, key=_weight, reverse=True),
        baseline=baseline.totals(before, horizon),
        changed=changed.totals(after, horizon),
        assumptions=list(fork.assumptions()),
    )


class _Fork:
    """All that both futures start from."""

    def __init__(self, log: Reader, question: Question, at: int | None, now: Instant | None) -> None:
        end = log.head().seq
        view = View()  # A live view would forget workloads that are deleted in a long future.
        vars(view).update(vars(view_at(log, end if at is None else at)))
        seq = view.position
        machines = Machines._make(log.state(type(machine), seq) for machine in Machines.fresh())
        self._state = pickle.dumps((machines, view, log.state(Meter, seq)))
        self.now = max(view.time, now or 0, log.start_time())
        self.recorded = list(arrivals(log.batches(seq, end)))
        self._until = None if question.until is None else self.now + question.until

        config = (_latest(log, ConfigChanged, seq) or ConfigChanged(Config())).config
        self._config = config if question.run_for is None else structs.replace(config, run_for=question.run_for)
        self._settings: list[Event] = [] if self._config == config else [ConfigChanged(self._config)]
        self._run_times: RunTimes | None = None
        if (synced := _latest(log, EdgeSynced, end)) and synced.edge is Service.BRIDGE:
            self._run_times = run_times(view_at(log, end, whole=seq < end), log.now(), self._config.run_for)

    def future(self, change: list[Event], recorded: list[Arrival], without: Sequence[Key] = ()) -> Future:
        machines, view, meter = pickle.loads(self._state)
        future = Future(machines, view, meter, self.now, self._run_times or {}, without)
        future.log(Service.GATEWAY, [*self._settings, *change])
        future.play(recorded, self._until)
        return future

    def assumptions(self) -> Iterator[str]:
        run_for = spell_duration(self._config.run_for)
        if self._run_times is not None:
            yield "A stage's pods run as long as the median of those that exit in the log, and succeed."
            yield f"A Job's pods that still run at the log's end go on for {run_for} more."
        yield f"Pods run as their berth.sim annotations say, or else a Job's for {run_for} and others for ever."
        if count := sum(len(facts) for _, facts in self.recorded):
            yield f"It replays {counted(count, 'later change')} from the log, except to the objects named here."
        else:
            yield "Nothing else arrives, unless a berth.sim annotation has scheduled it."
        yield "Deciding, starting and stopping take no time."


def _latest(log: Reader, kind: type[Fact], seq: int) -> Fact | None:
    entries = takewhile(lambda entry: entry.seq <= seq, log.events(Query(types=(str(kind.__struct_config__.tag),))))
    return next((entry.event for entry in reversed(list(entries)) if isinstance(entry.event, kind)), None)


def _weight(difference: Difference) -> tuple[bool, bool, bool, float]:
    before, after = difference.baseline, difference.changed
    if before is None or after is None:
        return True, True, True, 0
    return False, before.evictions != after.evictions, before.state != after.state, abs(before.waited - after.waited)


def _gist(outcome: Outcome | None) -> Outcome | None:
    """The figures in a reason move with every change, and make no difference to the workload."""
    return outcome and structs.replace(outcome, reason=None)
