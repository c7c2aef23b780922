"""The journal's answers to those who read the log, and the snapshots that they leave with it."""

from collections import deque
from collections.abc import Callable
from itertools import islice, takewhile
from typing import TypeVar

from sqlalchemy import delete, select

from berth.services.journal.threads import in_reader
from berth.shared.bus import Unavailable
from berth.shared.log import protocol, schema
from berth.shared.log.records import Record
from berth.shared.log.store import Store
from berth.shared.log.writing import insert_snapshot
from berth.shared.shell.runner import Bell

Answer = TypeVar("Answer")

RECENT_BYTES = 2**22
MATCHES_PER_PAGE = 5000


class Reads:
    def __init__(self, store: Store, identity: str, head: int) -> None:
        self.identity, self.head = identity, head
        self.grown = Bell()
        self._store = store
        self._recent: deque[Record] = deque()  # Up to the head.
        self._recent_bytes = 0

    def extend(self, records: list[Record], head: int) -> None:
        if not records or records[0].seq != self.head + 1:  # A commit that seemed to fail has turned up.
            self._recent, self._recent_bytes = deque(), 0
        self._recent.extend(records)
        self._recent_bytes += sum(len(record.events) for record in records)
        while self._recent_bytes > RECENT_BYTES:
            self._recent_bytes -= len(self._recent.popleft().events)
        self.head = head
        self.grown.ring()

    async def read(self, read: protocol.Read) -> protocol.Records:
        if self._recent and self._recent[0].seq <= read.after + 1 <= self.head:
            unread = list(takewhile(lambda record: record.last_seq > read.after, reversed(self._recent)))
            return protocol.Records(self.identity, self.head, unread[::-1])
        records, head = await self._ask(lambda: self._store.page(read.after))
        return protocol.Records(self.identity, head, records)

    async def search(self, search: protocol.Search) -> protocol.Matches:
        matches = self._store.events(search.query, search.after)
        entries, _ = await self._ask(lambda: list(islice(matches, MATCHES_PER_PAGE)))
        return protocol.Matches(entries, more=len(entries) == MATCHES_PER_PAGE)

    async def locate(self, locate: protocol.Locate) -> int:
        time = locate.time
        return (await self._ask(lambda: self._store.start_time() if time is None else self._store.seq_at(time)))[0]

    async def find_snapshot(self, find: protocol.FindSnapshot) -> protocol.Found:
        snapshot, head = await self._ask(lambda: self._store.snapshot(find.name, find.version, find.at))
        return protocol.Found(self.identity, head, snapshot)

    async def save_snapshot(self, save: protocol.SaveSnapshot) -> bool:
        return (await self._ask(lambda: self._save(save)))[0]

    def _save(self, save: protocol.SaveSnapshot) -> bool:
        """Snapshots of other code are dropped as these take their place."""
        snapshot, columns = save.snapshot, schema.snapshots.c
        outdated = columns.name == snapshot.name, columns.version != snapshot.version, columns.seq <= snapshot.seq
        with self._store.database.writing(brief=True) as connection:
            about = connection.execute(select(schema.log).with_for_update()).one()  # Keeps a restore out.
            if save.log != about.identity or snapshot.seq > about.head_seq:
                return False
            connection.execute(delete(schema.snapshots).where(*outdated))
            insert_snapshot(connection, snapshot)
        return True

    async def _ask(self, question: Callable[[], Answer]) -> tuple[Answer, int]:
        """The answer, and the head after it. An answer from a log that was restored meanwhile is not given."""
        answer, about = await in_reader(lambda: (question(), self._store.about()))
        if about.identity != self.identity:
            raise Unavailable("the log was restored")
        return answer, about.head_seq
