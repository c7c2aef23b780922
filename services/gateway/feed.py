"""Events as clients get them: filtered, spelt in JSON, and in pages."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import get_args

from msgspec import Raw

from berth.services.gateway.history import instant_of, is_seq
from berth.shared.client.api import Events, EventsQuery
from berth.shared.errors import BadInput
from berth.shared.events import Event
from berth.shared.log.query import Query
from berth.shared.log.reader import Reader
from berth.shared.log.records import spell_events, split_events

PAGE_BYTES = 2**19  # Half of what a NATS server takes by default.
TYPES = tuple(str(kind.__struct_config__.tag) for kind in get_args(Event))


def spelt_events(log: Reader, query: EventsQuery, head: int) -> Iterator[tuple[int, bytes]]:
    """The seq and the JSON of each event that matches, up to `head`."""
    after = max(query.after, int(query.since) - 1) if is_seq(query.since) else query.after
    last = min(head, int(query.until)) if is_seq(query.until) else head
    since, until = (None if not when or is_seq(when) else instant_of(log, when) for when in (query.since, query.until))
    search = Query(query.key, query.namespace, query.node, query.device, _types(query.types), since, until)
    if after >= last:
        return iter(())
    if search == Query():
        return islice(_all_events(log, after, last), last - after)
    entries = takewhile(lambda entry: entry.seq <= last, log.events(search, after))
    return ((entry.seq, entry.spell()) for entry in entries)


def page_of(log: Reader, query: EventsQuery, head: int) -> Events:
    events: list[Raw] = []
    size = 0
    for seq, spelt in spelt_events(log, query, head):
        size += len(spelt)
        if events and (len(events) == query.limit or size > PAGE_BYTES):
            return Events(events, seq - 1, more=True)
        events.append(Raw(spelt))
    return Events(events, max(query.after, head), more=False)


def _all_events(log: Reader, after: int, last: int) -> Iterator[tuple[int, bytes]]:
    for record in log.records(after, last):
        spelt = enumerate(spell_events(record, split_events(record.events)), record.seq)
        yield from islice(spelt, max(0, after + 1 - record.seq), None)


def _types(wanted: tuple[str, ...]) -> tuple[str, ...]:
    """`gang` stands for all of `gang.…`."""
    types: list[str] = []
    for name in wanted:
        if not (matching := [tag for tag in TYPES if name in (tag, tag.partition(".")[0])]):
            raise BadInput(f"{name[:60]!r} is not a type of event: the types are {', '.join(sorted(TYPES))}")
        types += matching
    return tuple(types)
