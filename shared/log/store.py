"""Reading a log straight from its database."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from msgspec import Raw
from sqlalchemy import Row, bindparam, func, select

from berth.shared.clock import Instant
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.log import LogError, schema
from berth.shared.log.database import Database, Location
from berth.shared.log.query import SPAN, Query, checksums, meets
from berth.shared.log.reader import Reader
from berth.shared.log.records import Entry, Head, Record, decode_events, encode, split_events
from berth.shared.log.snapshots import Snapshot

_batches, _snapshots, _spans = schema.batches.c, schema.snapshots.c, schema.spans.c
_NEXT = bindparam("next", type_=_batches.decided_at.type)
_HOLDING_NEXT = select(func.max(_batches.seq)).where(_batches.seq <= _NEXT).scalar_subquery()
_PAGE = (
    select(schema.batches)
    .where(_batches.seq >= func.coalesce(_HOLDING_NEXT, 0))
    .where(_batches.seq < _NEXT + SPAN)
    .order_by(_batches.seq)
)
_SERVICES = {service.value: service for service in Service}


class Store(Reader):
    """A log, which may be growing meanwhile. Archived events are read from their archive. Raises LogError."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._archive: Store | None = None

    @classmethod
    def open(cls, location: Location) -> Self:
        """For reading only."""
        database = Database(location, "read")
        database.check_version()
        return cls(database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()
        if self._archive:
            self._archive.close()

    def about(self) -> Row[Any]:
        """The row of the `log` table."""
        with self.database.reading() as connection:
            return connection.execute(select(schema.log)).one()

    def head(self) -> Head:
        about = self.about()
        return Head(about.head_seq, about.head_time, about.head_hash)

    def page(self, after: int) -> list[Record]:
        about = self.about()
        if after >= about.head_seq:
            return []
        with self.database.reading() as connection:
            page = list(map(record_of, connection.execute(_PAGE, {"next": after + 1})))
        if page and page[0].seq <= after + 1 <= page[0].last_seq:
            return page
        if archive := self._archive_with(after + 1):
            return archive.page(after)
        raise LogError(f"the event at seq {after + 1} is missing")

    def start_time(self) -> Instant:
        if archive := self._archive_with(1):
            return archive.start_time()
        with self.database.reading() as connection:
            return connection.scalar(select(_batches.time).order_by(_batches.seq).limit(1)) or 0

    def seq_at(self, time: Instant) -> int:
        last = select(_batches.seq + _batches["count"] - 1).where(_batches.time <= max(-1, min(time, 2**63 - 1)))
        with self.database.reading() as connection:
            seq = connection.scalar(last.order_by(_batches.time.desc(), _batches.seq.desc()).limit(1))
        if seq is None and (archive := self._archive_with(1)):
            return archive.seq_at(time)
        return seq or 0

    def snapshot(self, name: str, version: str, at: int | None = None) -> Snapshot | None:
        found = select(schema.snapshots).where(_snapshots.name == name, _snapshots.version == version)
        if at is not None:
            found = found.where(_snapshots.seq <= at)
        with self.database.reading() as connection:
            row = connection.execute(found.order_by(_snapshots.seq.desc()).limit(1)).first()
        if row is None and at and (archive := self._archive_with(at)):
            return archive.snapshot(name, version, at)
        return Snapshot(*row) if row else None

    def events(self, query: Query, after: int = 0) -> Iterator[Entry]:
        until = self.head().seq if query.until is None else self.seq_at(query.until)
        if query.since is not None:
            after = max(after, self.seq_at(query.since - 1))
        conditions, clue = query.conditions(), query.clue()
        for start, end in self._ranges(conditions, after, until):
            for record in self.records(start, end):
                for seq, event in _candidates(record, clue, range(start + 1, end + 1)):
                    if meets(event, conditions):
                        yield Entry(seq, record.time, record.service, event, record.by, record.trace)

    def _ranges(self, conditions: list[list[str]], after: int, until: int) -> Iterator[tuple[int, int]]:
        """The stretches (after, until) that are left when spans without a match are cut out."""
        for last_seq in self._spans_without(conditions, after, until) if conditions else ():
            if after < last_seq - SPAN:
                yield after, last_seq - SPAN
            after = last_seq
        if after < until:
            yield after, until

    def _spans_without(self, conditions: list[list[str]], after: int, until: int) -> Iterator[int]:
        wanted = [[checksums([term]) for term in condition] for condition in conditions]
        step = 256 * SPAN
        for start in range(after, until, step):
            rows = select(schema.spans).where(_spans.last_seq > start, _spans.last_seq <= min(start + step, until))
            with self.database.reading() as connection:
                spans = connection.execute(rows.order_by(_spans.last_seq)).all()
            for last_seq, present in spans:
                if not all(any(checksum in present for checksum in condition) for condition in wanted):
                    yield last_seq

    def _archive_with(self, seq: int) -> "Store | None":
        about = self.about()
        if seq > about.archived_seq:
            return None
        if self._archive is None or self._archive.head().hash != about.archived_hash:
            try:
                self._archive = Store.open(about.archive)
                if self._archive.head().hash != about.archived_hash:
                    raise LogError(f"{about.archive} holds other events")
            except LogError as error:
                raise LogError(f"events up to seq {about.archived_seq} were archived, and {error}") from None
        return self._archive


def record_of(row: Sequence[Any]) -> Record:
    seq, count, time, service, decided_at, epoch, by, trace, events, hash = row
    if service not in _SERVICES:
        raise LogError(f"the batch at seq {seq} is of no known service")
    return Record(seq, count, time, _SERVICES[service], decided_at, epoch, by, trace, Raw(events), hash)


def _candidates(record: Record, clue: re.Pattern[bytes] | None, seqs: range) -> Iterable[tuple[int, Event]]:
    """The batch's events among these seqs, but for those that lack the clue."""
    if clue and not clue.search(record.events):
        return ()
    first = max(seqs.start, record.seq)
    among = record.read(split_events)[first - record.seq : seqs.stop - record.seq]
    found = {seq: raw for seq, raw in enumerate(among, first) if not clue or clue.search(raw)}
    return zip(found, record.read(lambda _: decode_events(encode(list(found.values())))), strict=True)
