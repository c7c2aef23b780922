"""Reading the log through the journal."""

from collections.abc import AsyncIterator
from contextlib import suppress

from berth.shared.bus import Bus, Unavailable
from berth.shared.events import Batch
from berth.shared.log import protocol
from berth.shared.log.folding import FoldAgain, fold, snapshot_limit
from berth.shared.log.protocol import END
from berth.shared.log.snapshots import State, code_version, name_of, thaw

TIMEOUT = 30.0


class JournalClient:
    """Batches and past states, for a service that has only the bus. Raises Unavailable."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def batches(self, after: int = 0, until: int | None = None) -> AsyncIterator[Batch]:
        log = None
        while until is None or after < until:
            page = await self._bus.request(protocol.READ, protocol.Read(min(after, END)), TIMEOUT)
            if log not in (None, page.log):
                raise Unavailable("the log was restored while it was being read")
            log, until = page.log, page.head if until is None else min(until, page.head)
            for record in page.records:
                if record.seq > until:
                    return
                after = record.last_seq
                yield record.batch

    async def state(self, kind: type[State], at: int | None = None) -> State:
        skipped: set[int] = set()
        while True:
            find = protocol.FindSnapshot(name_of(kind), code_version(), snapshot_limit(skipped, at and min(at, END)))
            state = thaw(kind, (await self._bus.request(protocol.FIND_SNAPSHOT, find, TIMEOUT)).snapshot)
            with suppress(FoldAgain):
                async for batch in self.batches(state.position, at):
                    fold(state, batch, skipped)
                return state
