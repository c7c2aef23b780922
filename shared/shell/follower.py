"""Keeps folds up to date with the log."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from berth.shared.bus import Bus, Unavailable
from berth.shared.events import Batch
from berth.shared.log import LogError, protocol
from berth.shared.log.client import TIMEOUT
from berth.shared.log.folding import FoldAgain, fold, snapshot_limit
from berth.shared.log.records import Record
from berth.shared.log.snapshots import Pace, Snapshot, State, code_version, freeze, name_of, thaw
from berth.shared.machine import Fold
from berth.shared.shell.fork import in_fork, is_forked
from berth.shared.shell.runner import Bell, Runner, Trouble

log = logging.getLogger(__name__)

MAX_UNREAD_NEWS = 1024  # What is dropped is fetched later.


class Replica:
    """One fold, and what it takes to snapshot it."""

    def __init__(self, kind: type[Fold], snapshot: Snapshot | None = None) -> None:
        self.pace = Pace()
        self.state = thaw(kind, snapshot, self.pace)


class Follower(Runner):
    """Starts from snapshots, hears the journal's news, and fetches whatever it has missed.

    It is ready once it has caught up. After a restore it starts over, with new states: so do not keep a state across
    an `await`.
    """

    def __init__(self, bus: Bus, *kinds: type[Fold]) -> None:
        super().__init__()
        self.log = ""  # The identity of the log that the states are of, or nothing while it starts over.
        self.position = 0
        self.head = 0  # How far the log is known to go.
        self.tentative = False  # A state holds traces of a decision that is not logged yet, so it is not snapshotted.
        self.trouble = Trouble(log, "cannot follow the log")
        self._bus = bus
        self._replicas = {kind: Replica(kind) for kind in kinds}
        self._skipped: set[int] = set()
        self._listeners: list[Callable[[Batch], None]] = []
        self._news: deque[protocol.Records] = deque(maxlen=MAX_UNREAD_NEWS)
        self._saving: dict[type[Fold], asyncio.Task[None]] = {}
        self._doubtful = False  # Only the journal can say where the log ends, and which it is.
        self._snapshot_limit: int | None = None
        self._patience = 2.0
        self._heard_at = time.monotonic()
        self._nudged, self._moved = Bell(), Bell()

    def __getitem__(self, kind: type[State]) -> State:
        return cast(State, self._replicas[kind].state)

    @property
    def lag(self) -> int:
        """In events."""
        return max(0, self.head - self.position)

    @property
    def silence(self) -> float:
        """Seconds since the journal last showed that it can write."""
        return time.monotonic() - self._heard_at

    @contextmanager
    def listening(self, listener: Callable[[Batch], None]) -> Iterator[None]:
        """Calls it with each batch, just after the states have folded it. Starting over brings old batches again."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def moved(self, seconds: float | None = None) -> None:
        """Waits for more batches to be folded, but no longer than that. It may also return early."""
        await self._moved.wait(seconds)

    async def reach(self, seq: int, log: str = "") -> None:
        """Waits until the states have folded that event, of that log if one is named."""
        while not self.log or self.position < seq or (log and log != self.log):
            if log == self.log:
                self.head = max(self.head, seq)
                self._nudged.ring()
            await self.moved()

    def start_over(self) -> None:
        """Throws the states away. `reach` waits for the new ones."""
        self.log = ""
        self._nudged.ring()

    async def run(self) -> None:
        async with self._bus.subscribe(protocol.NEWS, self._hear):
            try:
                await self._follow()
            finally:
                for task in self._saving.values():
                    task.cancel()

    def _hear(self, news: protocol.Records) -> None:
        self._heard_at = time.monotonic()
        self._news.append(news)
        self._nudged.ring()

    async def _follow(self) -> None:
        while True:
            try:
                await self._advance()
                self.trouble.clear()
            except FoldAgain:
                self.log, self._snapshot_limit = "", snapshot_limit(self._skipped)
            except (Unavailable, LogError) as error:
                self.trouble.note(error)
                self._patience = min(2 * self._patience, TIMEOUT)  # The answer may be too large to come so soon.
                await self._nudged.wait(protocol.TICK)

    async def _advance(self) -> None:
        if not self.log:
            await self._recover()
        elif self._news:
            while self._news:
                self._take(self._news.popleft())
            self._moved.ring()
        elif self.lag or self._doubtful:
            await self._fetch()
            self._moved.ring()
            await asyncio.sleep(0)
        else:
            self.ready.set()
            await self._nudged.wait()

    async def _recover(self) -> None:
        found = {}
        for kind in self._replicas:
            find = protocol.FindSnapshot(name_of(kind), code_version(), self._snapshot_limit)
            found[kind] = await self._bus.request(protocol.FIND_SNAPSHOT, find, max(self._patience, 10))
        now = await self._bus.request(protocol.READ, protocol.Read(protocol.END), self._patience)
        if any(each.log != now.log for each in found.values()):
            return
        if self._snapshot_limit is None:
            self._skipped.clear()
        self._replicas = {kind: Replica(kind, each.snapshot) for kind, each in found.items()}
        self.position = min((replica.state.position for replica in self._replicas.values()), default=now.head)
        self.log, self.head, self.tentative, self._snapshot_limit = now.log, now.head, False, None
        self._moved.ring()

    async def _fetch(self) -> None:
        page = await self._bus.request(protocol.READ, protocol.Read(self.position), self._patience)
        self._patience, self._doubtful = 2.0, False
        if not self.log:
            return
        if page.log != self.log or page.head < self.position:
            log.warning("the log was restored, so this service starts over")
            self.start_over()
        else:
            self.head = page.head
            self._take(page)

    def _take(self, news: protocol.Records) -> None:
        if news.log != self.log:
            self._doubtful = True
            return
        self.head = max(self.head, news.head)
        self._doubtful |= not news.records and news.head < self.position  # It is late, or the log has lost its end.
        for record in news.records:
            if record.seq == self.position + 1:
                self._fold(record)
        if not news.records and self.position:
            self._take_due_snapshots()  # Those that had to wait their turn.

    def _fold(self, record: Record) -> None:
        batch = record.batch
        for replica in self._replicas.values():
            if replica.state.position < batch.seq:
                fold(replica.state, batch, self._skipped)
        self.position = batch.last_seq
        for listener in tuple(self._listeners):
            listener(batch)
        self._take_due_snapshots()

    def _take_due_snapshots(self) -> None:
        for kind, replica in self._replicas.items():
            if replica.pace.due(replica.state) and not (self.tentative or kind in self._saving or is_forked()):
                self._take_snapshot(kind, replica)

    def _take_snapshot(self, kind: type[Fold], replica: Replica) -> None:
        """In a fork, since pickling a large state holds the interpreter for seconds."""
        replica.pace.count_from(replica.state)
        try:
            frozen = in_fork(partial(freeze, replica.state))
        except OSError as error:
            log.warning("cannot take a snapshot of %s: %s", name_of(kind), error)
            return
        task = self._saving[kind] = asyncio.create_task(self._save(self.log, replica, frozen))
        task.add_done_callback(lambda _: self._saving.pop(kind))

    async def _save(self, identity: str, replica: Replica, frozen: Awaitable[tuple[Snapshot, int]]) -> None:
        name = name_of(type(replica.state))
        try:
            snapshot, replica.pace.size = await frozen
            await self._bus.request(protocol.SAVE_SNAPSHOT, protocol.SaveSnapshot(identity, snapshot), TIMEOUT)
        except (EOFError, OSError):
            log.error("cannot take a snapshot of %s", name)
        except Unavailable as error:
            log.warning("a snapshot of %s may be lost: %s", name, error)
