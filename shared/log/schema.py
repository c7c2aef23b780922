"""The tables, as the last migration leaves them."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "0001"

metadata = MetaData()
_Seq = BigInteger().with_variant(Integer, "sqlite")  # Only INTEGER makes a key SQLite's own row id.

log = Table(
    "log",  # Has one row.
    metadata,
    Column("identity", Text, primary_key=True),
    Column("format", Integer, nullable=False),
    Column("epoch", BigInteger, nullable=False),  # The journal's own, which every write checks.
    Column("holder", Text, nullable=False),
    Column("pulse", BigInteger, nullable=False),  # Goes up with each write of the holder's, of which there are many.
    Column("leases", Text, nullable=False),  # The other services', as JSON: a commit then updates just one row.
    Column("head_seq", BigInteger, nullable=False),
    Column("head_time", BigInteger, nullable=False),
    Column("head_hash", Text, nullable=False),
    Column("archive", Text, nullable=False),  # The file that has the events up to `archived_seq`.
    Column("archived_seq", BigInteger, nullable=False),
    Column("archived_hash", Text, nullable=False),
)

batches = Table(
    "batches",  # In the order of a Record's fields.
    metadata,
    Column("seq", _Seq, primary_key=True, autoincrement=False),
    Column("count", Integer, nullable=False),
    Column("time", BigInteger, nullable=False, index=True),
    Column("service", Text, nullable=False),
    Column("decided_at", BigInteger, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("by", Text, nullable=False),
    Column("trace", Text, nullable=False),
    Column("events", LargeBinary, nullable=False),
    Column("hash", Text, nullable=False),
)

spans = Table(
    "spans",
    metadata,
    Column("last_seq", _Seq, primary_key=True, autoincrement=False),
    Column("checksums", LargeBinary, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

requests = Table(
    "requests",  # Those of clients that have taken effect lately.
    metadata,
    Column("id", Text, primary_key=True),
    Column("seq", BigInteger, nullable=False, index=True),
)

alembic_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))
