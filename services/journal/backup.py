"""Copying a log out of its database and back, and moving its old part to a file. All work while Berth runs."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

from sqlalchemy import Column, Connection, Row, delete, select, update

from berth.shared.errors import BadInput
from berth.shared.log import LogError, schema
from berth.shared.log.database import Database, Location
from berth.shared.log.records import Head
from berth.shared.log.snapshots import Snapshot
from berth.shared.log.store import Store, record_of
from berth.shared.log.writing import head_columns, insert_rows, insert_snapshot, new_log
from berth.shared.machine import Fold

ROWS_PER_PAGE = 200
EVENTS_PER_DELETE = 50_000  # The journal waits while each is done.

_log, _batches, _snapshots = schema.log.c, schema.batches.c, schema.snapshots.c


def backup(location: Location, file: Path) -> Head:
    """One moment of the log, as an SQLite file."""
    _refuse_to_overwrite(file)
    with Store.open(location) as store, store.database.frozen() as source, new_log(file) as target:
        return _copy(source, target)


def restore(file: Location, location: Location, *, replace: bool = False) -> Head:
    """All or nothing. The log gets a new identity, so that running services start over from it."""
    with (
        Store.open(file) as store,
        store.database.frozen() as source,
        closing(Database(location, "live")) as database,
    ):
        database.migrate()
        with database.writing() as target:
            about = target.execute(select(schema.log).with_for_update()).one()
            if about.head_seq and not replace:
                raise LogError(f"{database.name} already has {about.head_seq:,} events: add --replace to discard them")
            for table in (schema.batches, schema.spans, schema.snapshots, schema.requests):
                target.execute(delete(table))
            target.execute(update(schema.log).values(identity=uuid4().hex, holder="", leases=""))
            return _copy(source, target)


def archive(location: Location, file: Path, before: int, kinds: Iterable[type[Fold]]) -> range:
    """Moves the batches that end before a seq, and gives the seqs that were moved. The last batch always stays.

    A snapshot of each kind takes their place, so that services start without the file.
    """
    _refuse_to_overwrite(file)
    with Store.open(location) as store:
        about = store.about()
        with store.database.reading() as source:
            kept = select(_batches.seq).where(_batches.seq <= before).order_by(_batches.seq.desc()).limit(1)
            last = (source.scalar(kept) or 1) - 1
        if last <= about.archived_seq:
            raise LogError("there is nothing to archive before that")
        snapshots = [Snapshot.of(store.state(kind, last)) for kind in kinds]
        with store.database.frozen() as source, new_log(file) as target:
            head = _copy(source, target, last)
    with closing(Database(location, "live")) as database:
        _hand_over(database, about, file, head, snapshots)
    return range(about.archived_seq + 1, last + 1)


def _hand_over(database: Database, about: Row[Any], file: Path, head: Head, snapshots: list[Snapshot]) -> None:
    """The log first points to the archive and only then lets go of the rows, so a reader always finds them."""
    unchanged = _log.identity == about.identity, _log.archived_seq == about.archived_seq
    pointer = {"archive": str(file.absolute()), "archived_seq": head.seq, "archived_hash": head.hash}
    with database.writing() as connection:
        if not connection.execute(update(schema.log).where(*unchanged).values(pointer)).rowcount:
            raise LogError("the log was restored or archived meanwhile, and is left as it is")
        for snapshot in snapshots:
            insert_snapshot(connection, snapshot)
        connection.execute(delete(schema.snapshots).where(_snapshots.seq < head.seq))
    same_log = select(_log.identity).where(_log.identity == about.identity).exists()
    for upto in (*range(about.archived_seq, head.seq, EVENTS_PER_DELETE), head.seq):
        with database.writing() as connection:
            connection.execute(delete(schema.batches).where(_batches.seq <= upto, same_log))


def _refuse_to_overwrite(file: Path) -> None:
    if file.exists():
        raise BadInput(f"{file} exists: name a new file")


def _copy(source: Connection, target: Connection, last: int | None = None) -> Head:
    """All that is not archived, up to a seq. The chain is checked on the way, so that damage is never copied."""
    about = source.execute(select(schema.log)).one()
    last = about.head_seq if last is None else last
    head = Head(about.archived_seq, 0, about.archived_hash)
    for rows in _pages(source, _batches.seq, about.archived_seq, last):
        for record in map(record_of, rows):
            head = record.follow(head)
        insert_rows(target, schema.batches, rows)
    if head.seq != last or (last == about.head_seq and head.hash != about.head_hash):
        raise LogError(f"the batches end at seq {head.seq} and do not match the log's head")
    for column in (schema.spans.c.last_seq, schema.requests.c.seq):
        for rows in _pages(source, column, 0, last):
            insert_rows(target, column.table, rows)
    keys = _snapshots.name, _snapshots.version, _snapshots.seq
    for key in source.execute(select(*keys).where(_snapshots.seq <= last)).all():
        one = select(schema.snapshots).where(*(column == value for column, value in zip(keys, key, strict=True)))
        insert_snapshot(target, Snapshot(*source.execute(one).one()))
    pointer = {name: getattr(about, name) for name in ("archive", "archived_seq", "archived_hash")}
    target.execute(update(schema.log).values(head_columns(head) | pointer))
    return head


def _pages(source: Connection, key: Column[int], after: int, last: int) -> Iterator[list[tuple[Any, ...]]]:
    page = select(key.table).where(key <= last).order_by(key).limit(ROWS_PER_PAGE)
    while rows := source.execute(page.where(key > after)).all():
        yield list(map(tuple, rows))
        after = getattr(rows[-1], key.name)
