"""Connections to SQLite and PostgreSQL, and the schema that a log needs."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, insert, inspect, make_url, select
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from berth.shared.log import LogError, schema
from berth.shared.log.records import FORMAT

Location = str | Path
"""An SQLite file, or a `sqlite:///` or `postgresql://` URL."""

Mode = Literal["read", "live", "bulk"]

_PRAGMAS: dict[Mode, str] = {
    "read": "",
    "live": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA journal_size_limit=67108864",
    "bulk": "PRAGMA journal_mode=OFF",  # A new file that is thrown away if writing it fails.
}
_POSTGRES_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
_POOL = {"max_overflow": -1, "pool_use_lifo": True}  # The connection that was used last has the warmest caches.
_SCHEMA_LOCK = int.from_bytes(b"berth")
_BEGIN_BRIEF = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'"
_DEMAND_FSYNC = (
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


class Database:
    """Safe to share between threads. Whatever goes wrong is a LogError."""

    def __init__(self, location: Location, mode: Mode) -> None:
        url = _parse(location)
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}))  # Without the password, wherever it was given.
        self._engine = _postgres(url) if self.file is None else _sqlite(self.file, mode)
        self._driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        self._writing = threading.Lock()  # SQLite would make a second writer poll.
        self._inode: int | None = None

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                try:
                    yield connection
                except self._driver_error:  # From `run`. SQLAlchemy has not seen it, and so trusts its connections.
                    with suppress(self._driver_error):
                        connection.connection.rollback()  # Closed with a cursor alive, SQLite would keep its lock.
                    connection.invalidate()
                    self._engine.dispose()
                    raise
        except (SQLAlchemyError, self._driver_error, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise LogError(f"{self.name}: {' '.join(str(cause).split())}") from None

    @contextmanager
    def frozen(self) -> Iterator[Connection]:
        """Reads that all see the same moment."""
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, *, brief: bool = False) -> Iterator[Connection]:
        """One transaction, which is on disk when the block ends.

        PostgreSQL ends a brief one whose process is paused, so that its locks do not keep a standby out.
        """
        with self._writing, self.reading() as connection:
            run(connection, "BEGIN IMMEDIATE" if self.file else _BEGIN_BRIEF if brief else "BEGIN")
            yield connection
            connection.connection.commit()
            self._check_in_place()

    def _check_in_place(self) -> None:
        """SQLite goes on writing to a file that was deleted or replaced, where nobody will find it."""
        if not self.file:
            return
        known, self._inode = self._inode, None
        with suppress(FileNotFoundError):
            self._inode = self.file.stat().st_ino
        if self._inode is None or known not in (None, self._inode):
            self._engine.dispose()
            raise LogError(f"{self.name} was deleted or replaced")

    def check_version(self) -> None:
        with self.reading() as connection:
            if _revision(connection) is None:
                raise LogError(f"{self.name} is not a Berth log")
            self._refuse_newer(connection)

    def migrate(self) -> None:
        """Creates the log, or brings it up to date."""
        if self.file and not self.file.exists():  # Touching one that this process has open would drop SQLite's locks.
            _create(self.file)
        with self.writing() as connection:
            if not self.file:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
            revision = _revision(connection)
            if revision is None:  # Importing Alembic would take longer than all the rest of a first start.
                schema.metadata.create_all(connection, checkfirst=False)
                schema.alembic_version.create(connection)
                connection.execute(insert(schema.alembic_version).values(version_num=schema.REVISION))
            elif revision < schema.REVISION:
                _upgrade(connection)
            self._refuse_newer(connection)
            if connection.scalar(select(schema.log.c.identity)) is None:
                blank = {column.name: column.type.python_type() for column in schema.log.c}
                connection.execute(insert(schema.log).values(blank | {"identity": uuid4().hex, "format": FORMAT}))

    def _refuse_newer(self, connection: Connection) -> None:
        newer_schema = (_revision(connection) or "") > schema.REVISION
        if newer_schema or (connection.scalar(select(schema.log.c.format)) or 0) > FORMAT:
            raise LogError(f"{self.name} was written by a newer Berth: upgrade this one to open it")


def run(connection: Connection, statement: str, *rows: Sequence[Any]) -> DBAPICursor:
    """Straight to the driver, which is quicker, for what every commit does. It is run once for each row, if any."""
    cursor = connection.connection.cursor()
    if connection.dialect.paramstyle != "qmark":
        statement = statement.replace("?", "%s")
    if len(rows) > 1:
        cursor.executemany(statement, rows)
    else:
        cursor.execute(statement, *rows)
    return cursor


def marks(count: int) -> str:
    """Such as `(?, ?)`."""
    return f"({', '.join('?' * count)})"


def _create(file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
    except OSError as error:
        raise LogError(f"cannot write in {file.parent}: {error.strerror}") from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(schema.alembic_version.name):
        return None
    return connection.scalar(select(schema.alembic_version.c.version_num)) or ""


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "berth:migrations")
    command.upgrade(config, "head")


def _parse(location: Location) -> URL:
    """The error does not quote it, since there is no telling which part of a malformed URL is the password."""
    if isinstance(location, Path) or not re.search(r"://|^\w+:.*@|password\s*=", location):
        return URL.create("sqlite", database=str(location))
    with suppress(ArgumentError, ValueError):
        url = make_url(location)
        backend = url.get_backend_name()
        strays = "@" in f"{url.host}{url.database}" or "password=" in f"{url.password}{url.host}{url.database}"
        if backend == "sqlite" or (backend in ("postgresql", "postgres") and not strays):
            return url
    raise LogError("a database URL reads sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/NAME, percent-encoded")


def _sqlite(file: Path, mode: Mode) -> Engine:
    def connect() -> sqlite3.Connection:
        if not file.is_file():
            raise LogError(f"there is no log at {file}")
        uri = f"{file.absolute().as_uri()}?mode={'ro' if mode == 'read' else 'rw'}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        connection.executescript(_PRAGMAS[mode])
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, **_POOL)


def _postgres(url: URL) -> Engine:
    """TLS is set as for any libpq client: by `sslmode` and the like in the URL, or by PG* variables."""
    url = url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
    engine = create_engine(url, isolation_level="AUTOCOMMIT", hide_parameters=True, **_POOL)
    event.listen(engine, "connect", lambda connection, _: connection.execute(_DEMAND_FSYNC))
    return engine
