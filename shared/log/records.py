"""Batches as they are stored and sent, and events as users see them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import TypeVar

from msgspec import DecodeError, Raw, Struct, json

from berth.shared.clock import Instant, spell_time
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.log import LogError

Decoded = TypeVar("Decoded")

FORMAT = 1
"""Goes up when a log can hold something that earlier versions cannot read."""

encode = json.Encoder().encode
decode_events = json.Decoder(list[Event]).decode
split_events = json.Decoder(list[Raw]).decode


class Head(Struct, frozen=True):
    """Where a log ends."""

    seq: int = 0
    time: Instant = 0
    hash: str = ""


class Record(Struct, dict=True, rename="camel", omit_defaults=True):
    """A batch with its events still in JSON, and its link in the hash chain."""

    seq: int
    count: int
    time: Instant
    service: Service
    decided_at: int
    epoch: int  # Of the lease that it was written under.
    by: str
    trace: str
    events: Raw
    hash: str = ""

    @classmethod
    def of(cls, batch: Batch, previous_hash: str, epoch: int = 0, encoded: Raw | None = None) -> "Record":
        events = Raw(encode(batch.events)) if encoded is None else encoded
        seq, count = batch.seq, len(batch.events)
        record = cls(seq, count, batch.time, batch.service, batch.decided_at, epoch, batch.by, batch.trace, events)
        record.hash = record.hash_after(previous_hash)
        record.batch = batch  # So nobody in this process decodes it.
        return record

    @cached_property
    def batch(self) -> Batch:
        events = self.read(decode_events)
        return Batch(self.seq, self.time, self.service, self.decided_at, events, self.by, self.trace)

    def read(self, decode: Callable[[Raw], Decoded]) -> Decoded:
        try:
            return decode(self.events)
        except (DecodeError, UnicodeError, RecursionError) as error:
            raise LogError(f"the batch at seq {self.seq} cannot be read: {error}") from None

    @property
    def last_seq(self) -> int:
        return self.seq + self.count - 1

    @property
    def head(self) -> Head:
        return Head(self.last_seq, self.time, self.hash)

    def follow(self, previous: Head) -> Head:
        """The head after this batch. Raises LogError unless it is the chain's next link."""
        if self.seq != previous.seq + 1:
            raise LogError(f"the event at seq {previous.seq + 1} is missing")
        if self.hash_after(previous.hash) != self.hash:
            raise LogError(f"the batch at seq {self.seq} does not match its hash: the log was altered")
        return self.head

    def hash_after(self, previous_hash: str) -> str:
        header = (self.seq, self.count, self.time, self.service, self.decided_at, self.epoch, self.by, self.trace)
        hasher = sha256(encode((previous_hash, header)))
        hasher.update(self.events)
        return hasher.hexdigest()


class Entry(Struct, frozen=True, omit_defaults=True):
    """One event, with what the log says of it."""

    seq: int
    time: Instant
    service: Service
    event: Event
    by: str = ""
    trace: str = ""

    def spell(self) -> bytes:
        """As `berth log -o json` prints it, and as it is published."""
        return next(spell_events(self, [encode(self.event)]))


def entries(batch: Batch) -> Iterator[Entry]:
    for seq, event in enumerate(batch.events, batch.seq):
        yield Entry(seq, batch.time, batch.service, event, batch.by, batch.trace)


def spell_events(origin: Record | Entry, events: Iterable[bytes | Raw]) -> Iterator[bytes]:
    """Splices what the log says into each event's JSON, which is far quicker than encoding it again."""
    stamp = {"time": spell_time(origin.time), "service": origin.service, "by": origin.by or origin.service}
    if origin.trace:
        stamp["trace"] = origin.trace[3:35]  # The trace id of a traceparent.
    tail = encode(stamp)[1:]
    for seq, event in enumerate(events, origin.seq):
        yield b'{"seq":%d,%b,%b' % (seq, bytes(event)[1:-1], tail)
