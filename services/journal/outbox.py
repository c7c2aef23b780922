"""Copies the log to the stream that clients follow. The stream's last message says where to go on."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct, json

from berth.services.journal.reads import Reads
from berth.shared.bus import Stream, Unavailable
from berth.shared.log import LogError
from berth.shared.log.protocol import END, TICK, Read
from berth.shared.log.records import Record, encode, spell_events, split_events
from berth.shared.shell.runner import Bell, Trouble

log = logging.getLogger(__name__)

CHECK_SECONDS = 5  # How soon a stream that was wiped in a quiet spell is filled again.
_ENVELOPE_BYTES = 128


class Stub(Struct):
    """What is said of an event that is too large for a message. `berth log` has all of it."""

    seq: int
    type: str
    time: str
    service: str
    by: str
    omitted: bool = True


class Published(Struct):
    log: str
    events: list[Stub]


class Outbox:
    def __init__(self, stream: Stream, reads: Reads, oldest: int) -> None:
        self.position = oldest
        self._stream, self._reads, self._oldest = stream, reads, oldest
        self._trouble = Trouble(log, "cannot publish events, and will catch up later")
        self._moved = Bell()

    async def run(self) -> None:
        while True:
            try:
                self.position = await self._resume()
                await self._publish_until_quiet()
            except (Unavailable, LogError) as error:
                self._trouble.note(error)
                self._moved.ring()
                await asyncio.sleep(TICK)

    async def drain(self) -> None:
        while self.position < self._reads.head and not self._trouble.message:
            await self._moved.wait(TICK)

    async def _resume(self) -> int:
        last = await self._stream.resume()
        if last is None:
            return self._oldest
        head = (await self._reads.read(Read(END))).head  # Fails if it is this journal that has an old log.
        try:
            published = json.decode(last, type=Published)
            if published.log == self._reads.identity and published.events[-1].seq <= head:
                return max(self._oldest, published.events[-1].seq)
        except (ValueError, IndexError):
            log.warning("the stream ends in a message that is not the journal's")
        await self._stream.clear()
        return self._oldest

    async def _publish_until_quiet(self) -> None:
        while True:
            if self.position >= self._reads.head:
                self._trouble.clear()
                await self._reads.grown.wait(CHECK_SECONDS)
                if self.position >= self._reads.head:
                    return
            records = (await self._reads.read(Read(self.position))).records
            for service, run in groupby(records, lambda record: record.service):
                for events in _portions(self._spell(run), self._stream.max_bytes - _ENVELOPE_BYTES):
                    message = b'{"log":%b,"events":[%b]}' % (encode(self._reads.identity), b",".join(events))
                    await self._stream.add(f"berth.events.{service}", message)
                    self.position += len(events)
            self._moved.ring()

    def _spell(self, records: Iterable[Record]) -> list[bytes]:
        spelt: list[bytes] = []
        for record in records:
            spelt += list(spell_events(record, split_events(record.events)))[max(0, self.position + 1 - record.seq) :]
        return spelt


def _portions(events: list[bytes], max_bytes: int) -> Iterator[list[bytes]]:
    if sum(map(len, events)) + len(events) <= max_bytes:
        yield events
    elif len(events) == 1:
        yield [encode(json.decode(events[0], type=Stub))]
    else:
        yield from _portions(events[: len(events) // 2], max_bytes)
        yield from _portions(events[len(events) // 2 :], max_bytes)
