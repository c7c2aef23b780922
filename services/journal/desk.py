"""Where the leading journal takes claims and appends, and commits all that wait as one group."""

import asyncio
import logging
from typing import Any

from berth.services.journal.ledger import Bid, Fenced, Ledger, Outcome
from berth.services.journal.reads import Reads
from berth.services.journal.rules import Lease, verdict_on_retry
from berth.services.journal.threads import in_writer
from berth.shared.bus import Bus, Unavailable
from berth.shared.log import LogError, protocol
from berth.shared.log.protocol import SILENT_TICKS, TICK, Append, Claim, Grant, Records, Verdict
from berth.shared.shell.runner import Bell, Clock, Trouble

log = logging.getLogger(__name__)

MAX_WAITING = 256  # Each service has one append in flight, so more than a few are retries to a database that hangs.


class Desk:
    def __init__(self, bus: Bus, ledger: Ledger, reads: Reads, clock: Clock, trouble: Trouble) -> None:
        self._bus, self._ledger, self._reads, self._clock, self._trouble = bus, ledger, reads, clock, trouble
        self._leases = ledger.leases  # As last committed. The ledger's own belong to its thread.
        self._silence: dict[str, int] = {}  # Ticks, by holder.
        self._waiting: list[tuple[Append | Bid, asyncio.Future[Any]]] = []
        self._pulse_due = self._closing = False
        self._work = Bell()

    async def claim(self, claim: Claim) -> Grant:
        """Only a change of holder needs the database."""
        self.hear_from(claim.holder)
        lease = self._leases.get(claim.service, Lease())
        holds, silent = lease.holder == claim.holder, self._silence.get(lease.holder, 0) > SILENT_TICKS
        if holds if claim.release else not holds and (silent or not lease.holder):
            grant: Grant = await self._submit(Bid(claim, lease.holder if silent else ""))
            return grant
        return Grant(self._ledger.identity, lease.epoch if holds else 0, self._reads.head)

    async def append(self, append: Append) -> Verdict:
        if append.log == self._ledger.identity and (known := verdict_on_retry(self._leases, append)):
            return known
        try:
            if not append.drafts or not all(draft.decoded for draft in append.drafts):
                return Verdict(refusal="a batch needs at least one event")
        except (ValueError, RecursionError) as error:
            return Verdict(refusal=f"its events cannot be read: {error}")
        verdict: Verdict = await self._submit(append)
        return verdict

    def hear_from(self, holder: str) -> None:
        self._silence.pop(holder, None)

    def close(self) -> None:
        """Makes `commit_groups` return once all that waits is committed."""
        self._closing = True
        self._work.ring()

    async def tick(self) -> None:
        while True:
            self._pulse_due = True
            self._work.ring()
            await asyncio.sleep(TICK)
            self._silence = {lease.holder: self._silence.get(lease.holder, 0) + 1 for lease in self._leases.values()}

    async def commit_groups(self) -> None:
        """Raises Fenced."""
        try:
            while self._waiting or not self._closing:
                await (self._commit_group() if self._waiting or self._pulse_due else self._work.wait())
        finally:
            self._closing = True
            self._fail(len(self._waiting), "this journal no longer writes the log")

    def _submit(self, request: Append | Bid) -> asyncio.Future[Any]:
        if self._closing:
            raise Unavailable("this journal no longer writes the log")
        if len(self._waiting) >= MAX_WAITING:
            raise Unavailable("the database does not answer")
        self._waiting.append((request, asyncio.get_running_loop().create_future()))
        self._work.ring()
        return self._waiting[-1][1]

    async def _commit_group(self) -> None:
        group, self._pulse_due = [request for request, _ in self._waiting], False
        try:
            outcome = await in_writer(self._ledger.commit, group, self._clock())
        except Fenced:
            raise
        except LogError as error:
            self._trouble.note(error)
            self._fail(len(group), str(error))
            return
        self._trouble.clear()
        await self._announce(outcome)
        for (_, answered), reply in zip(self._waiting, outcome.replies, strict=False):
            if not answered.done():
                answered.set_result(reply)
        del self._waiting[: len(group)]

    async def _announce(self, outcome: Outcome) -> None:
        """Before the replies, so that a writer has heard of its batch by the time that it looks for it.

        A heartbeat is the news of an empty commit, so there is none while the database fails.
        """
        self._leases = outcome.leases
        await self._bus.publish(protocol.NEWS, Records(self._ledger.identity, outcome.head.seq, outcome.records))
        if outcome.head.seq > self._reads.head:
            self._reads.extend(outcome.records, outcome.head.seq)

    def _fail(self, count: int, reason: str) -> None:
        for _, answered in self._waiting[:count]:
            if not answered.done():
                answered.set_exception(Unavailable(reason))
        del self._waiting[:count]
