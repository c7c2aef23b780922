"""Writing to the log under a lease."""

import asyncio
import logging
from collections import deque

from berth.shared.bus import Bus, Unavailable
from berth.shared.clock import Instant
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.log import protocol
from berth.shared.log.protocol import Draft
from berth.shared.shell.follower import Follower
from berth.shared.shell.runner import Bell, Trouble

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10  # Twice what a takeover may take.
RETRY_SECONDS = 0.1
SLOWEST_BYTES_PER_SECOND = 2**21
MAX_APPEND_BYTES = 2**22  # A larger draft goes alone.
MAX_QUEUED_BYTES = 2**28

Queued = tuple[Draft, asyncio.Future[int]]


class Deposed(Unavailable):
    """The term is over. What was in flight may or may not be logged."""


class Term:
    """One holder's time as a service's only writer. It writes either with `append` or with `commit`."""

    def __init__(self, bus: Bus, service: Service, grant: protocol.Grant, follower: Follower) -> None:
        self.service, self.log, self.epoch = service, grant.log, grant.epoch
        self.last_seq = grant.head  # The service has written nothing after it.
        self._bus, self._follower = bus, follower
        self._trouble = Trouble(log, f"{service} cannot write to the log")
        self._queue: deque[Queued] = deque()
        self._queued_bytes = 0
        self._sent: list[Queued] = []
        self._in_flight = self._stuck = self._closed = False
        self._queued, self._settled = Bell(), Bell()

    async def caught_up(self) -> None:
        """Waits until the follower has folded all that the service has ever written."""
        await self._follower.reach(self.last_seq, self.log)

    async def append(self, events: list[Event], *, by: str = "", trace: str = "", request: str = "") -> int:
        """Logs events that take effect together, and gives the last one's seq once they are durable.

        Calls are logged in order, and those that wait share a commit. One that repeats the `by` and `request` of an
        earlier call logs nothing, and gives that call's seq. Raises Unavailable, soon, while the log cannot be written.
        """
        if not events:
            raise ValueError("there is nothing to append")
        if self._closed:
            raise Deposed(f"this {self.service} is no longer the one that writes")
        if self._stuck:
            raise self._stuck_error()
        if self._queued_bytes > MAX_QUEUED_BYTES:
            raise Unavailable("too much is waiting to be logged: try again later")
        draft, logged = Draft.of(events, by, trace, request), asyncio.get_running_loop().create_future()
        self._queue.append((draft, logged))
        self._queued_bytes += len(draft.events)
        self._queued.ring()
        seq: int = await logged
        return seq

    async def commit(self, drafts: list[Draft], decided_at: int, now: Instant = 0) -> list[int]:
        """Tries until the journal has decided, and gives each draft's last seq. Raises Deposed."""
        if self._closed and not self._sent:
            raise Deposed(f"{self.service} is stopping")
        self._in_flight = True
        try:
            verdict = await self._insist(protocol.Append(self.log, self.service, self.epoch, decided_at, now, drafts))
        finally:
            self._in_flight = False
            self._settled.ring()
        if verdict.refusal:
            raise Deposed(verdict.refusal)
        seqs = protocol.last_seqs(drafts, verdict)
        self.last_seq = max(self.last_seq, *seqs)
        return seqs

    async def write(self) -> None:
        """Commits what `append` has queued, for as long as the term lasts."""
        try:
            while True:
                await (self._write_some() if self._queue else self._queued.wait())
        finally:
            self._closed = True
            self._give_up(Deposed(f"this {self.service} lost its lease, and the request may not have been logged"))

    async def drain(self) -> None:
        self._closed = True
        while self._in_flight or self._queue:
            await self._settled.wait()

    async def _write_some(self) -> None:
        size = 0
        while self._queue and (not self._sent or size + len(self._queue[0][0].events) <= MAX_APPEND_BYTES):
            self._sent.append(self._queue.popleft())
            size += len(self._sent[-1][0].events)
        self._queued_bytes -= size
        drafts = [draft for draft, _ in self._sent]
        alarm = asyncio.get_running_loop().call_later(PATIENCE_SECONDS + _seconds_for(drafts), self._note_stuck)
        try:
            position = self._follower.position if self._follower.log == self.log else 0
            seqs = await self.commit(drafts, max(position, self.last_seq))
        finally:
            alarm.cancel()
        for (_, logged), seq in zip(self._sent, seqs, strict=True):
            if not logged.done():
                logged.set_result(seq)
        self._sent, self._stuck = [], False

    async def _insist(self, append: protocol.Append) -> protocol.Verdict:
        while True:
            try:
                verdict = await self._bus.request(protocol.APPEND, append, _seconds_for(append.drafts))
            except Unavailable as error:
                self._trouble.note(error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._trouble.clear()
                return verdict

    def _note_stuck(self) -> None:
        self._stuck = True
        self._give_up(self._stuck_error())

    def _stuck_error(self) -> Unavailable:
        return Unavailable(f"the log cannot be written now: {self._trouble.message or 'the journal does not answer'}")

    def _give_up(self, error: Unavailable) -> None:
        for _, logged in (*self._sent, *self._queue):
            if not logged.done():
                logged.set_exception(error)
        self._queue.clear()
        self._queued_bytes = 0
        self._settled.ring()


def _seconds_for(drafts: list[Draft]) -> float:
    return 1 + sum(len(draft.events) for draft in drafts) / SLOWEST_BYTES_PER_SECOND
