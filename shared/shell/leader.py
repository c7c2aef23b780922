"""Standing by for a service's lease, and doing its work while holding it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from berth.shared.bus import Bus, Unavailable
from berth.shared.events.base import Service
from berth.shared.log import protocol
from berth.shared.log.protocol import TICK, Claim, Grant, Holder
from berth.shared.shell.follower import Follower
from berth.shared.shell.runner import Bell, Runner, race
from berth.shared.shell.term import PATIENCE_SECONDS, Deposed, Term

log = logging.getLogger(__name__)


class Leader(Runner):
    """Runs its follower and, in each term, `lead`, which starts once the follower has caught up.

    `lead` is cancelled when the lease is lost, and when the process stops, after what it has appended is logged.
    If it returns or raises Unavailable, the lease is given up and sought again. Any other exception ends the process.
    """

    def __init__(self, bus: Bus, service: Service, follower: Follower, lead: Callable[[Term], Awaitable[None]]) -> None:
        super().__init__()
        self.service, self.follower = service, follower
        self.term: Term | None = None  # None while it stands by.
        self._bus, self._lead = bus, lead
        self._stopping, self._stopped, self._dismissed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._hurry = Bell()

    async def run(self) -> None:
        await race(self.follower.run(), self._campaign())

    def hindrance(self) -> str:
        is_cut_off = self.follower.trouble.message or self.follower.silence > PATIENCE_SECONDS
        return super().hindrance() or ("cannot follow the log" if is_cut_off else "")

    async def drain(self) -> None:
        self._stopping.set()
        self._hurry.ring()
        if self.term:
            await self.term.drain()
        self._dismissed.set()
        if self.follower.ready.is_set():
            await self._stopped.wait()

    async def _campaign(self) -> None:
        await self.follower.ready.wait()  # One that has far to catch up must not keep the lease from another.
        while not self._stopping.is_set():
            holder = protocol.new_holder(self._bus)
            if grant := await self._win(holder):
                await self._hold(holder, grant)
            await self._claim(holder, release=True)
        self._stopped.set()
        await asyncio.Future()

    async def _win(self, holder: Holder) -> Grant | None:
        while not self._stopping.is_set():
            grant = await self._claim(holder)
            if grant and grant.epoch:
                return grant
            if grant:
                self.ready.set()
            if not self._stopping.is_set():
                await self._hurry.wait(TICK)
        return None

    async def _hold(self, holder: Holder, grant: Grant) -> None:
        log.info("%s holds the lease, in epoch %d", self.service, grant.epoch)
        term = Term(self._bus, self.service, grant, self.follower)
        try:
            async with self._bus.pulse(protocol.ALIVE, holder, TICK):
                await race(self._renew(holder, grant), term.write(), self._work(term), self._dismissed.wait())
        except Unavailable as error:
            if not self._stopping.is_set():
                log.warning("%s stands by again: %s", self.service, error)
        finally:
            self.term = None

    async def _work(self, term: Term) -> None:
        await term.caught_up()
        self.term = term
        self.ready.set()
        await self._lead(term)

    async def _renew(self, holder: Holder, grant: Grant) -> None:
        """Silence from the journal ends no term: until it is back, nobody else can win one."""
        while True:
            await asyncio.sleep(TICK)
            latest = await self._claim(holder)
            if latest and (latest.log, latest.epoch) != (grant.log, grant.epoch):
                raise Deposed("its lease has passed to another")

    async def _claim(self, holder: Holder, release: bool = False) -> Grant | None:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(4 * TICK):
                return await self._bus.request(protocol.CLAIM, Claim(self.service, holder, release), 2 * TICK)
        return None
