"""The log of a running Berth, for code that reads a record just as well."""

import time
from collections.abc import Iterator
from typing import Protocol

from berth.shared.bus import Reply, Request, Route, Unavailable
from berth.shared.clock import Instant
from berth.shared.log import protocol
from berth.shared.log.query import Query
from berth.shared.log.reader import Reader
from berth.shared.log.records import Entry, Head, Record
from berth.shared.log.snapshots import Snapshot


class Ask(Protocol):
    """Puts a request to the journal, by whatever way, and blocks until it is answered."""

    def __call__(self, route: Route[Request, Reply], request: Request) -> Reply: ...


class RemoteLog(Reader):
    """Its head stays where it was when first asked for, so that one question is answered from one moment."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._identity = ""
        self._head: Head | None = None

    def head(self) -> Head:
        if self._head is None:
            seq = self._read(protocol.END).head
            self._head = self.page(seq - 1)[0].head if seq else Head()
        return self._head

    def now(self) -> Instant:
        return max(self.head().time, time.time_ns() // 1000)

    def page(self, after: int) -> list[Record]:
        return self._read(after).records

    def start_time(self) -> Instant:
        return self._ask(protocol.LOCATE, protocol.Locate(None))

    def seq_at(self, time: Instant) -> int:
        return self._ask(protocol.LOCATE, protocol.Locate(time))

    def snapshot(self, name: str, version: str, at: int | None = None) -> Snapshot | None:
        found = self._ask(protocol.FIND_SNAPSHOT, protocol.FindSnapshot(name, version, at))
        self._check_identity(found.log)
        return found.snapshot

    def events(self, query: Query, after: int = 0) -> Iterator[Entry]:
        while True:
            matches = self._ask(protocol.SEARCH, protocol.Search(query, after))
            yield from matches.entries
            if not matches.more:
                return
            after = matches.entries[-1].seq

    def _read(self, after: int) -> protocol.Records:
        page = self._ask(protocol.READ, protocol.Read(after))
        self._check_identity(page.log)
        return page

    def _check_identity(self, identity: str) -> None:
        if self._identity not in ("", identity):
            raise Unavailable("the log was restored while it was being read")
        self._identity = identity
