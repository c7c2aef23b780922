"""The log, its index, snapshots and recent requests."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _required(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    seq = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "log",
        _key("identity", Text),
        *_required(format=Integer, epoch=BigInteger, holder=Text, pulse=BigInteger, leases=Text),
        *_required(head_seq=BigInteger, head_time=BigInteger, head_hash=Text),
        *_required(archive=Text, archived_seq=BigInteger, archived_hash=Text),
    )
    op.create_table(
        "batches",
        _key("seq", seq),
        *_required(count=Integer, time=BigInteger, service=Text, decided_at=BigInteger, epoch=BigInteger),
        *_required(by=Text, trace=Text, events=LargeBinary, hash=Text),
    )
    op.create_index("ix_batches_time", "batches", ["time"])
    op.create_table("spans", _key("last_seq", seq), *_required(checksums=LargeBinary))
    op.create_table(
        "snapshots", _key("name", Text), _key("version", Text), _key("seq", BigInteger), *_required(data=LargeBinary)
    )
    op.create_table("requests", _key("id", Text), *_required(seq=BigInteger))
    op.create_index("ix_requests_seq", "requests", ["seq"])
