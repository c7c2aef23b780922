"""The journal as a service. Its own lease is in the database, since there is nobody else to grant it."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from berth.services.journal.desk import Desk
from berth.services.journal.ledger import Fenced, Ledger
from berth.services.journal.outbox import Outbox
from berth.services.journal.reads import Reads
from berth.services.journal.threads import in_writer
from berth.shared.bus import Bus
from berth.shared.log import LogError, protocol
from berth.shared.log.database import Database, Location
from berth.shared.log.protocol import SILENT_TICKS, TICK, Holder, process_of
from berth.shared.log.store import Store
from berth.shared.shell.runner import Clock, Runner, Trouble, race, wall_clock

log = logging.getLogger(__name__)


class Journal(Runner):
    """`run` raises LogError if the database cannot be opened at the start."""

    def __init__(self, bus: Bus, database: Location | Database, clock: Clock = wall_clock) -> None:
        super().__init__()
        self.leading = False
        self.trouble = Trouble(log, "the database fails")
        self._bus, self._clock = bus, clock
        self._store = Store(database if isinstance(database, Database) else Database(database, "live"))
        self._holder = protocol.new_holder(bus)
        self._watched, self._silence = "", 0  # The journal that leads, and for how many ticks it has shown no life.
        self._desk: Desk | None = None
        self._stopped = asyncio.Event()

    async def run(self) -> None:
        with closing(self._store):
            await in_writer(self._store.database.migrate)
            async with self._bus.subscribe(protocol.ALIVE, self._hear_from):
                while not self._stopped.is_set():
                    try:
                        await self._lead(*await self._stand_by())
                    except Fenced as error:
                        log.warning("the journal stands by again: %s", error)
                await asyncio.Future()

    def hindrance(self) -> str:
        return super().hindrance() or ("cannot write to its database" if self.trouble.message else "")

    async def drain(self) -> None:
        if self._desk:
            self._desk.close()
            await self._stopped.wait()

    def _hear_from(self, holder: Holder) -> None:
        if holder == self._watched:
            self._silence = 0
        if self._desk:
            self._desk.hear_from(holder)

    async def _stand_by(self) -> tuple[Ledger, int]:
        """Until the lease is free, or its holder silent. Gives the ledger, and the seq up to which it is archived."""
        last_sign = None
        while True:
            try:
                about = await in_writer(self._store.about)
                sign = about.identity, about.epoch, about.pulse
                self._watched, self._silence = about.holder, self._silence + 1 if sign == last_sign else 0
                vacant = about.holder in ("", self._holder) or (not self.ready.is_set() and self._is_dead(about.holder))
                last_sign = sign
                may_take = vacant or self._silence > SILENT_TICKS
                if may_take and (ledger := await in_writer(Ledger.take, self._store, about, self._holder)):
                    return ledger, about.archived_seq
                self.trouble.clear()
                self.ready.set()
            except LogError as error:
                if not self.ready.is_set():
                    raise
                self.trouble.note(error)
                last_sign = None  # The leader cannot write either, and is not to blame.
            await asyncio.sleep(TICK)

    def _is_dead(self, holder: Holder) -> bool:
        """Spares a restart on the same host the wait. A mistake costs one takeover, which fencing makes safe."""
        host, _, pid = process_of(holder).rpartition("/")
        if host != self._bus.process.rpartition("/")[0] or not pid.isdecimal():
            return False
        try:
            os.kill(int(pid), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    async def _lead(self, ledger: Ledger, archived_seq: int) -> None:
        log.info("the journal holds the lease, in epoch %d, at seq %d", ledger.epoch, ledger.head.seq)
        reads = Reads(self._store, ledger.identity, ledger.head.seq)
        desk = Desk(self._bus, ledger, reads, self._clock, self.trouble)
        outbox = self._bus.stream and Outbox(self._bus.stream, reads, archived_seq)

        async def work() -> None:
            await desk.commit_groups()
            if outbox:
                await outbox.drain()

        async with self._serving(desk, reads):
            await race(work(), desk.tick(), *([outbox.run()] if outbox else []))
        with suppress(LogError):
            await in_writer(ledger.release)
        self._stopped.set()

    @asynccontextmanager
    async def _serving(self, desk: Desk, reads: Reads) -> AsyncIterator[None]:
        bus = self._bus
        async with AsyncExitStack() as stack:
            for context in (
                bus.pulse(protocol.ALIVE, self._holder, TICK),
                bus.serve(protocol.APPEND, desk.append),
                bus.serve(protocol.CLAIM, desk.claim),
                bus.serve(protocol.READ, reads.read),
                bus.serve(protocol.SEARCH, reads.search),
                bus.serve(protocol.LOCATE, reads.locate),
                bus.serve(protocol.FIND_SNAPSHOT, reads.find_snapshot),
                bus.serve(protocol.SAVE_SNAPSHOT, reads.save_snapshot),
            ):
                await stack.enter_async_context(context)
            self._desk, self.leading = desk, True
            self.ready.set()
            try:
                yield
            finally:
                self._desk, self.leading = None, False
