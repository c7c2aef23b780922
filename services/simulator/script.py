"""What the `berth.sim/` annotations script: how pods behave, and when objects come and go."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from berth.shared.clock import Duration, Instant, parse_duration
from berth.shared.edge.jobs import number_in
from berth.shared.edge.timers import Timers
from berth.shared.events.facts import ArrivalScheduled, DeletionScheduled, ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key
from berth.shared.kube.well_known import FAIL_FIRST, READY_AFTER, RUN_FOR

EXIT_CODE = 1
"""Of a pod that is scripted to fail."""


class Script(Struct, frozen=True, gc=False):
    ready_after: Duration = 0
    run_for: Duration | None = None  # None is for ever.
    fail_first: int = 0

    def amended(self, annotations: Mapping[str, str]) -> "Script":
        if not annotations:
            return self
        run_for = annotations.get(RUN_FOR)
        return Script(
            _duration(annotations.get(READY_AFTER), self.ready_after) or 0,
            None if run_for == "forever" else _duration(run_for, self.run_for),
            number_in(annotations, FAIL_FIRST) or self.fail_first,
        )


def _duration(text: str | None, default: Duration | None) -> Duration | None:
    try:
        return default if text is None else parse_duration(text)
    except ValueError:
        return default  # Only an object from an API server gets this far, and it carries its fault.


_DELETIONS, _ARRIVALS, _STILLBIRTHS = range(3)
"""The order within an instant. An object that is deleted no later than it arrives must still arrive first."""


class _Cue(NamedTuple):
    time: Instant
    phase: int
    position: int


class Timetable:
    """The arrivals and deletions that are yet to happen."""

    def __init__(self) -> None:
        self._timers: Timers[_Cue] = Timers()
        self._facts: dict[_Cue, ObjectApplied | ObjectDeleted] = {}
        self._cues: dict[tuple[type, Key], list[_Cue]] = {}

    def schedule(self, event: ArrivalScheduled | DeletionScheduled, now: Instant, position: int) -> None:
        fact: ObjectApplied | ObjectDeleted
        if isinstance(event, ArrivalScheduled):
            key, fact, cue = event.object.key, ObjectApplied(event.object), _Cue(now + event.after, _ARRIVALS, position)
        else:
            key, fact, cue = event.key, ObjectDeleted(event.key), _Cue(now + event.after, _DELETIONS, position)
            for arrival in self._cues.get((ObjectApplied, key), ()):
                if arrival.position == position - 1 and arrival.time >= cue.time:
                    cue = _Cue(arrival.time, _STILLBIRTHS, position)
        self._facts[cue] = fact
        self._cues.setdefault((type(fact), key), []).append(cue)
        self._timers.set(cue, cue.time)

    def happened(self, kind: type, key: Key, now: Instant) -> None:
        cues = self._cues.get((kind, key))
        if cues and (cue := min(cues)).time <= now:
            cues.remove(cue)
            if not cues:
                del self._cues[kind, key]
            del self._facts[cue]
            self._timers.set(cue, None)

    def cancel(self, key: Key) -> None:
        for kind in ObjectApplied, ObjectDeleted:
            for cue in self._cues.pop((kind, key), ()):
                del self._facts[cue]
                self._timers.set(cue, None)

    def due(self, now: Instant) -> list[ObjectApplied | ObjectDeleted]:
        cues = self._timers.due(now)
        return [self._facts[cue] for cue in sorted(cues)] if cues else []

    def earliest(self) -> Instant | None:
        return self._timers.earliest()
