"""What the journal and the other services say to each other."""

from functools import cached_property
from hashlib import sha256
from typing import Annotated
from uuid import uuid4

from msgspec import Meta, Raw, Struct

from berth.shared.bus import Bus, Route, Topic
from berth.shared.clock import Instant
from berth.shared.events import Event
from berth.shared.events.base import Service
from berth.shared.log.query import Query
from berth.shared.log.records import FORMAT, Entry, Record, decode_events, encode
from berth.shared.log.snapshots import Snapshot

TICK = 0.5
"""Seconds between heartbeats, and between claims."""

SILENT_TICKS = 5
"""A holder that is silent for longer can be replaced. Ticks are counted, so the judge's own pauses blame nobody."""

END = 2**62
"""Past the end of any log."""

Seq = Annotated[int, Meta(ge=0, le=END)]
Line = Annotated[str, Meta(pattern=r"^[^\x00]{0,1000}$")]  # PostgreSQL cannot store a NUL.
Holder = Annotated[str, Meta(min_length=1, max_length=400)]
"""`host/pid/nonce`: one term of one service."""


def new_holder(bus: Bus) -> Holder:
    return f"{bus.process}/{uuid4().hex[:12]}"


def process_of(holder: Holder) -> str:
    return holder.rpartition("/")[0]


class Wire(Struct, rename="camel"):
    """Each field `log` is the identity of a log, which a restore changes."""


class Records(Wire):
    """The next part of the log. As news and with no records, it is a heartbeat."""

    log: str
    head: Seq
    records: list[Record] = []


class Read(Wire):
    after: Seq


class Claim(Wire):
    """Asks for a service's lease, renews it, or gives it back."""

    service: Service
    holder: Holder
    release: bool = False


class Grant(Wire):
    log: str
    epoch: int  # 0 while another holds the lease.
    head: Seq  # No earlier holder has written past this, or will.


class Draft(Wire, dict=True):
    """A batch that has no place in the log yet."""

    events: Raw
    by: Line = ""
    trace: Line = ""
    request: Line = ""  # If set, and a draft with the same one was logged lately, this one is left out.

    @classmethod
    def of(cls, events: list[Event], by: str = "", trace: str = "", request: str = "") -> "Draft":
        """`request` is the client's own name for its request, which counts for that client alone."""
        request = request and sha256(ascii((by, request)).encode()).hexdigest()[:32]
        draft = cls(Raw(encode(events)), by.replace("\0", "")[:1000], trace, request)
        draft.decoded = events
        return draft

    @cached_property
    def decoded(self) -> list[Event]:
        return decode_events(self.events)


class Append(Wire):
    """All of its drafts are logged, one after another, or none. Sending it again gets the same answer.

    A service has one in flight, and must have seen it logged before it decides the next. So the epoch and
    `decided_at` name it.
    """

    log: str
    service: Service
    epoch: int
    decided_at: Seq
    now: Annotated[Instant, Meta(ge=0, lt=2**57)]  # The batches are no older, whatever the journal's clock says.
    drafts: list[Draft]


class Verdict(Wire, omit_defaults=True):
    after: int = 0  # The seq before its first event.
    repeats: dict[int, int] = {}  # The drafts that were left out, by index, and the last seq of each one's original.
    refusal: str = ""  # Why it is not logged, and never will be.


def last_seqs(drafts: list[Draft], verdict: Verdict) -> list[int]:
    """Where each draft ends in the log."""
    seq, seqs = verdict.after, []
    for index, draft in enumerate(drafts):
        seq += 0 if index in verdict.repeats else len(draft.decoded)
        seqs.append(verdict.repeats.get(index, seq))
    return seqs


class SaveSnapshot(Wire):
    log: str
    snapshot: Snapshot


class FindSnapshot(Wire):
    name: str
    version: str
    at: Seq | None = None


class Found(Wire):
    log: str
    head: Seq
    snapshot: Snapshot | None


class Search(Wire):
    query: Query
    after: Seq


class Matches(Wire):
    entries: list[Entry]
    more: bool


class Locate(Wire):
    time: Instant | None  # None asks for the time of the first event instead of a seq.


_PREFIX = f"berth.journal.v{FORMAT}"

NEWS = Topic(f"{_PREFIX}.news", Records)
ALIVE: Topic[str] = Topic(f"{_PREFIX}.alive", str)
READ = Route(f"{_PREFIX}.read", Read, Records)
CLAIM = Route(f"{_PREFIX}.claim", Claim, Grant)
APPEND = Route(f"{_PREFIX}.append", Append, Verdict)
SAVE_SNAPSHOT = Route(f"{_PREFIX}.snapshot.save", SaveSnapshot, bool)
FIND_SNAPSHOT = Route(f"{_PREFIX}.snapshot.find", FindSnapshot, Found)
SEARCH = Route(f"{_PREFIX}.search", Search, Matches)
LOCATE = Route(f"{_PREFIX}.locate", Locate, int)

BRIDGE_LAG: Topic[float] = Topic("berth.bridge.lag", float)
"""In seconds. The bridge has to say it, since the log cannot show what has yet to be read from a cluster."""
