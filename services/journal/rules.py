"""Who may write what, and where it goes in the log. Nothing here does I/O."""

from itertools import groupby

from msgspec import Raw, Struct, structs

from berth.shared.clock import Instant
from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.log.protocol import Append, Claim, Draft, Grant, Verdict
from berth.shared.log.records import Head, Record


class Lease(Struct, frozen=True, omit_defaults=True, rename="camel"):
    epoch: int = 0
    holder: str = ""
    last_seq: int = 0  # Of the service's last batch, in any epoch.
    last_append: tuple[int, int] = (0, 0)  # Its epoch and `decided_at`, which a retry repeats.
    last_verdict: Verdict | None = None


Leases = dict[Service, Lease]


def verdict_on_retry(leases: Leases, append: Append) -> Verdict | None:
    lease = leases.get(append.service, Lease())
    return lease.last_verdict if lease.last_append == (append.epoch, append.decided_at) else None


class Transaction:
    """What a group of requests does to the log, if it is committed."""

    def __init__(self, identity: str, head: Head, leases: Leases, now: Instant, known_requests: dict[str, int]) -> None:
        self.head = head
        self.leases = dict(leases)
        self.records: list[Record] = []
        self.requests: dict[str, int] = {}
        self._identity, self._now, self._known_requests = identity, now, known_requests

    def claim(self, claim: Claim, silent_holder: str) -> Grant:
        lease = self.leases.get(claim.service, Lease())
        if claim.release:
            if lease.holder == claim.holder:
                lease = structs.replace(lease, holder="")
        elif lease.holder != claim.holder and lease.holder in ("", silent_holder):
            lease = structs.replace(lease, epoch=lease.epoch + 1, holder=claim.holder)
        self.leases[claim.service] = lease
        return Grant(self._identity, lease.epoch if lease.holder == claim.holder else 0, self.head.seq)

    def append(self, append: Append) -> Verdict:
        if append.log != self._identity:
            return Verdict(refusal="the log was restored")
        if verdict := verdict_on_retry(self.leases, append):
            return verdict
        lease = self.leases.get(append.service, Lease())
        if refusal := self._refusal(append, lease):
            return Verdict(refusal=refusal)
        verdict = Verdict(after=self.head.seq)
        fresh = self._leave_out_repeats(append.drafts, verdict)
        for _, alike in groupby(fresh, lambda draft: (draft.by, draft.trace)):
            self._record(append, list(alike))
        if fresh:
            name = append.epoch, append.decided_at
            self.leases[append.service] = Lease(lease.epoch, lease.holder, self.head.seq, name, verdict)
        return verdict

    def _refusal(self, append: Append, lease: Lease) -> str:
        if append.epoch != lease.epoch or not lease.holder:
            return f"epoch {append.epoch} of {append.service} is over"
        if append.decided_at < lease.last_seq:
            return f"it was decided at seq {append.decided_at}, before the last batch of {append.service}"
        if append.decided_at > self.head.seq:
            return f"it was decided at seq {append.decided_at}, which the log has not reached"
        return ""

    def _leave_out_repeats(self, drafts: list[Draft], verdict: Verdict) -> list[Draft]:
        fresh, seq = [], self.head.seq
        for index, draft in enumerate(drafts):
            if original := self._known_requests.get(draft.request) or self.requests.get(draft.request):
                verdict.repeats[index] = original
                continue
            fresh.append(draft)
            seq += len(draft.decoded)
            if draft.request:
                self.requests[draft.request] = seq
        return fresh

    def _record(self, append: Append, drafts: list[Draft]) -> None:
        """Drafts of one client and one trace become one batch."""
        first = drafts[0]
        events, encoded = first.decoded, first.events
        if len(drafts) > 1:
            events = [event for draft in drafts for event in draft.decoded]
            encoded = Raw(b"[%b]" % b",".join([memoryview(draft.events)[1:-1] for draft in drafts]))
        time = max(self._now, self.head.time, append.now)
        batch = Batch(self.head.seq + 1, time, append.service, append.decided_at, events, first.by, first.trace)
        self.records.append(Record.of(batch, self.head.hash, append.epoch, encoded))
        self.head = self.records[-1].head
