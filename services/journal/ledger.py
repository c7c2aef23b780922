"""One journal's hold on the database. These calls block, so they run in a thread, one at a time."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from msgspec import Struct, json, structs
from sqlalchemy import Connection, Row, delete, select, update

from berth.services.journal.rules import Leases, Transaction
from berth.shared.clock import Instant
from berth.shared.log import LogError, schema
from berth.shared.log.database import marks, run
from berth.shared.log.protocol import Append, Claim, Grant, Holder, Verdict, process_of
from berth.shared.log.query import SPAN, Indexer
from berth.shared.log.records import Head, Record
from berth.shared.log.store import Store
from berth.shared.log.writing import head_columns, insert_records, insert_small_rows

REQUESTS_KEPT_FOR_EVENTS = 2_000_000
_IDS_PER_QUERY = 5000


class Fenced(LogError):
    """Another journal has taken over, or the log was restored."""


class Bid(Struct):
    claim: Claim
    silent_holder: str = ""  # The holder that may be replaced.


class Outcome(Struct):
    head: Head
    leases: Leases
    records: list[Record]
    replies: list[Grant | Verdict]


class Ledger:
    """Each write is conditional on the epoch, which fences a journal that was replaced, and on the pulse of the last
    write, which catches a commit that took effect although it seemed to fail.
    """

    def __init__(self, store: Store, about: Row[Any]) -> None:
        self.identity: str = about.identity
        self.epoch: int = about.epoch
        self.head = Head()
        self.leases: Leases = {}
        self._store, self._indexer = store, Indexer()
        self._pulse, self._in_doubt = 0, False
        self._load(about)

    @classmethod
    def take(cls, store: Store, seen: Row[Any], holder: Holder) -> "Ledger | None":
        """Takes over, unless the log has changed since it was seen.

        Services in the process of a journal that fell silent are just as silent, and lose their leases with it.
        """
        leases = {
            service: structs.replace(lease, holder="") if process_of(lease.holder) == process_of(seen.holder) else lease
            for service, lease in _leases_of(seen).items()
        }
        taken = {"epoch": seen.epoch + 1, "holder": holder, "leases": json.encode(leases).decode()}
        with store.database.writing(brief=True) as connection:
            if not _update(connection, taken, seen.identity, seen.epoch, seen.pulse):
                return None
            about = connection.execute(select(schema.log)).one()
        return cls(store, about)

    def commit(self, requests: Sequence[Append | Bid], now: Instant) -> Outcome:
        """With no requests, it only shows that this journal lives. Raises Fenced, or another LogError."""
        if self._in_doubt:
            self._reload()
        self._in_doubt = True
        with self._store.database.writing(brief=True) as connection:
            change = Transaction(self.identity, self.head, self.leases, now, _known(connection, requests))
            replies = [
                change.append(each) if isinstance(each, Append) else change.claim(each.claim, each.silent_holder)
                for each in requests
            ]
            self._advance(connection, **head_columns(change.head), leases=json.encode(change.leases).decode())
            insert_records(connection, change.records, self._indexer)
            insert_small_rows(connection, schema.requests, list(change.requests.items()))
            if change.head.seq // SPAN > self.head.seq // SPAN:
                oldest = change.head.seq - REQUESTS_KEPT_FOR_EVENTS
                connection.execute(delete(schema.requests).where(schema.requests.c.seq < oldest))
        self.head, self.leases, self._pulse, self._in_doubt = change.head, change.leases, self._pulse + 1, False
        return Outcome(change.head, change.leases, change.records, replies)

    def release(self) -> None:
        with self._store.database.writing(brief=True) as connection:
            self._advance(connection, holder="")

    def _advance(self, connection: Connection, **values: Any) -> None:
        if not _update(connection, values | {"pulse": self._pulse + 1}, self.identity, self.epoch, self._pulse):
            self._check(connection.execute(select(schema.log)).one())
            raise LogError("an earlier commit has only just ended: try again")

    def _check(self, about: Row[Any]) -> None:
        if about.identity != self.identity:
            raise Fenced("the log was restored")
        if about.epoch != self.epoch:
            raise Fenced("another journal has taken over")

    def _reload(self) -> None:
        about = self._store.about()
        self._check(about)
        if about.head_seq < self.head.seq:  # As when a database fails over to a replica that lags.
            with self._store.database.writing(brief=True) as connection:
                connection.execute(update(schema.log).values(identity=uuid4().hex, holder="", leases=""))
            raise Fenced(f"the database has lost the events after seq {about.head_seq}, so it counts as restored")
        self._load(about)

    def _load(self, about: Row[Any]) -> None:
        indexer = Indexer(max(about.head_seq - about.head_seq % SPAN, about.archived_seq))
        for batch in self._store.batches(indexer.position, about.head_seq):
            list(indexer.add(batch))
        self.head = Head(about.head_seq, about.head_time, about.head_hash)
        self.leases = _leases_of(about)
        self._pulse = about.pulse
        self._indexer, self._in_doubt = indexer, False


def _update(connection: Connection, values: dict[str, Any], identity: str, epoch: int, pulse: int) -> bool:
    """The log's own row, if it still has that identity, epoch and pulse."""
    statement = f"UPDATE log SET {' = ?, '.join(values)} = ? WHERE identity = ? AND epoch = ? AND pulse = ?"
    return run(connection, statement, (*values.values(), identity, epoch, pulse)).rowcount > 0


def _leases_of(about: Row[Any]) -> Leases:
    return json.decode(about.leases or "{}", type=Leases)


def _known(connection: Connection, requests: Sequence[Append | Bid]) -> dict[str, int]:
    ids = [draft.request for each in requests if isinstance(each, Append) for draft in each.drafts if draft.request]
    known: dict[str, int] = {}
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some = ids[start : start + _IDS_PER_QUERY]
        known.update(run(connection, f"SELECT id, seq FROM requests WHERE id IN {marks(len(some))}", some).fetchall())
    return known
