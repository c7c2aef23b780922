"""Keeps folds up to date with the log."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from berth.shared.bus import Bus, Unavailable
from berth.shared.events import Batch
from berth.shared.log import LogError, protocol
from berth.shared.log.client import TIMEOUT
from berth.shared.log.folding import FoldAgain, fold, snapshot_limit
from berth.shared.log.records import Record
from berth.shared.log.snapshots import Pace, Snapshot, State, code_version, name_of, thaw
from berth.shared.machine import Fold
from berth.shared.shell.runner import Bell, Runner, Trouble, race

log = logging.getLogger(__name__)

MAX_UNREAD_NEWS = 1024  # What is dropped is fetched later.
MAX_UNSAVED_SNAPSHOTS = 4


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
        self._unsaved: deque[tuple[str, type[Fold], int, bytes]] = deque(maxlen=MAX_UNSAVED_SNAPSHOTS)
        self._doubtful = False  # Only the journal can say where the log ends, and which it is.
        self._snapshot_limit: int | None = None
        self._patience = 2.0
        self._heard_at = time.monotonic()
        self._nudged, self._moved, self._pickled = Bell(), Bell(), Bell()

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
            await race(self._follow(), self._save_snapshots())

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

    def _fold(self, record: Record) -> None:
        batch = record.batch
        for replica in self._replicas.values():
            if replica.state.position < batch.seq:
                fold(replica.state, batch, self._skipped)
        self.position = batch.last_seq
        for listener in tuple(self._listeners):
            listener(batch)
        for replica in self._replicas.values():
            if replica.pace.due(replica.state) and not self.tentative:
                self._pickle(replica)

    def _pickle(self, replica: Replica) -> None:
        state = replica.state
        try:
            self._unsaved.append((self.log, type(state), state.position, replica.pace.pickle(state)))
        except Exception:
            log.exception("cannot take a snapshot of %s", type(state).__name__)
        self._pickled.ring()

    async def _save_snapshots(self) -> None:
        while True:
            if not self._unsaved:
                await self._pickled.wait()
                continue
            identity, kind, seq, pickled = self._unsaved.popleft()
            snapshot = await asyncio.to_thread(Snapshot.packed, kind, seq, pickled)
            try:
                await self._bus.request(protocol.SAVE_SNAPSHOT, protocol.SaveSnapshot(identity, snapshot), TIMEOUT)
            except Unavailable as error:
                log.warning("the snapshot of %s at seq %d may be lost: %s", snapshot.name, snapshot.seq, error)
