"""Writing rows, and whole logs to new files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec import structs
from sqlalchemy import Connection, Table, insert, update

from berth.shared.events import Batch
from berth.shared.log import LogError, schema
from berth.shared.log.database import Database, marks, run
from berth.shared.log.query import Indexer
from berth.shared.log.records import Head, Record
from berth.shared.log.snapshots import Snapshot

_SMALL_ROWS_AT_ONCE = 256


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        run(connection, f"INSERT INTO {table.name} VALUES {marks(len(rows[0]))}", *rows)


def insert_small_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Many to a statement, which is quicker."""
    for start in range(0, len(rows), _SMALL_ROWS_AT_ONCE):
        some = rows[start : start + _SMALL_ROWS_AT_ONCE]
        values = ", ".join([marks(len(some[0]))] * len(some))
        run(connection, f"INSERT INTO {table.name} VALUES {values}", tuple(chain.from_iterable(some)))


def insert_records(connection: Connection, records: Sequence[Record], indexer: Indexer) -> None:
    rows = [
        (r.seq, r.count, r.time, r.service.value, r.decided_at, r.epoch, r.by, r.trace, memoryview(r.events), r.hash)
        for r in records
    ]
    insert_rows(connection, schema.batches, rows)
    insert_rows(connection, schema.spans, [span for record in records for span in indexer.add(record.batch)])


def insert_snapshot(connection: Connection, snapshot: Snapshot) -> None:
    """Replaces one of the same name, version and seq."""
    columns = schema.snapshots.c
    same = (columns.name == snapshot.name, columns.version == snapshot.version, columns.seq == snapshot.seq)
    connection.execute(schema.snapshots.delete().where(*same))
    connection.execute(insert(schema.snapshots), structs.asdict(snapshot))


def head_columns(head: Head) -> dict[str, Any]:
    return {"head_seq": head.seq, "head_time": head.time, "head_hash": head.hash}


@contextmanager
def new_log(path: Path) -> Iterator[Connection]:
    """An empty log to fill. It replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with closing(Database(partial, "bulk")) as database:
            database.name = str(path)
            database.migrate()
            with database.writing() as connection:
                yield connection
        if path.with_name(f"{path.name}-wal").exists():
            raise LogError(f"{path} is a log that is in use, or that was not closed")
        partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise LogError(f"{path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_record(path: Path, batches: Iterable[Batch], snapshots: Iterable[Snapshot] = ()) -> None:
    """Keeps a finished run as an SQLite file."""
    with new_log(path) as connection:
        head, indexer, records = Head(), Indexer(), _chain(batches)
        while page := list(islice(records, 1000)):
            insert_records(connection, page, indexer)
            head = page[-1].head
        for snapshot in snapshots:
            insert_snapshot(connection, snapshot)
        connection.execute(update(schema.log).values(head_columns(head)))


def _chain(batches: Iterable[Batch]) -> Iterator[Record]:
    previous_hash = ""
    for batch in batches:
        record = Record.of(batch, previous_hash)
        previous_hash = record.hash
        yield record


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
