"""Runs any machine as a service: recover, follow the log, decide, append, trace."""

import asyncio
import logging
import time

from berth.shared.bus import Bus, Unavailable
from berth.shared.clock import SECOND, Instant
from berth.shared.events import Batch
from berth.shared.log.client import JournalClient
from berth.shared.log.protocol import Draft
from berth.shared.machine import Machine
from berth.shared.shell.follower import Follower
from berth.shared.shell.leader import Leader
from berth.shared.shell.poison import find_poison
from berth.shared.shell.runner import Clock, wall_clock
from berth.shared.shell.term import Term
from berth.shared.telemetry import Trail

log = logging.getLogger(__name__)

MIN_SLEEP_SECONDS = 0.001
MAX_SLEEP_SECONDS = 10.0  # The wall clock can jump.
RETRY_SECONDS = 1.0


class Shell(Leader):
    def __init__(self, bus: Bus, kind: type[Machine], clock: Clock = wall_clock) -> None:
        super().__init__(bus, kind.service, Follower(bus, kind), self._decide_forever)
        self._kind, self._clock = kind, clock
        self._trail = Trail(kind.service)
        self._failures = 0  # In a row.

    @property
    def machine(self) -> Machine:
        return self.follower[self._kind]

    async def run(self) -> None:
        with self.follower.listening(self._heard):
            await super().run()

    def _heard(self, batch: Batch) -> None:
        self._trail.heard(batch)
        if batch.service is self.service and self.term:
            self.follower.tentative = False

    async def _decide_forever(self, term: Term) -> None:
        try:
            while True:
                await term.caught_up()
                await self._take_turn(term)
        finally:
            if self.follower.tentative:
                self.follower.start_over()

    async def _take_turn(self, term: Term) -> None:
        machine, began_ns = self.machine, time.time_ns()
        now = max(self._clock(), machine.time)
        try:
            events = machine.step(now)
            draft = Draft.of(events) if events else None
            deadline = None if events else machine.next_deadline()
        except Exception:
            log.exception("%s failed to decide at seq %d", self.service, machine.position)
            await self._recover(term, now)
            return
        self._failures = 0
        if draft is None:
            await self.follower.moved(None if deadline is None else self._seconds_until(deadline))
            return
        self.follower.tentative = True
        with self._trail.deciding(events, began_ns) as draft.trace:
            await term.commit([draft], machine.position, now)
        await term.caught_up()

    def _seconds_until(self, deadline: Instant) -> float:
        return min(max((deadline - self._clock()) / SECOND, MIN_SLEEP_SECONDS), MAX_SLEEP_SECONDS)

    async def _recover(self, term: Term, now: Instant) -> None:
        """A fresh fold gets one more try. If that fails too, the event to blame is found and skipped."""
        position = self.machine.position
        self._failures += 1
        self.follower.start_over()
        if self._failures == 1:
            return
        try:
            skip = await find_poison(JournalClient(self._bus), self._kind, position, now)
        except Unavailable:
            skip = None
        if skip is None:
            await asyncio.sleep(min(RETRY_SECONDS * self._failures, MAX_SLEEP_SECONDS))
            return
        log.error("%s skips the event at seq %d, which makes it fail with %s", self.service, skip.skipped, skip.reason)
        await term.commit([Draft.of([skip])], position, now)
