"""GPU- and CPU-hours: what pods requested, for as long as they ran."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct

from berth.shared.client.rows import Row
from berth.shared.clock import HOUR, Instant, spell_time
from berth.shared.errors import BadInput
from berth.shared.events import Event
from berth.shared.events.accounting import SlotRepriced
from berth.shared.events.allocation import GangPlaced, SlotsMoved
from berth.shared.events.base import GangId
from berth.shared.events.devices import ClaimGrant, SlotDevices
from berth.shared.events.edge import GangVacated, PodsEnded, PodsStarted
from berth.shared.events.facts import ObjectApplied
from berth.shared.events.orchestration import GangRequested, GangWithdrawn
from berth.shared.gpus import GpuSizes, gpus_in
from berth.shared.kube.dra import ResourceSlice
from berth.shared.log.reader import Reader
from berth.shared.machine import Fold
from berth.shared.quantity import Amounts

_GPU = 7 * 9 * 10**6  # The unit of counting, in which a GPU's usual parts are whole numbers.


class Account(NamedTuple):
    queue: str
    namespace: str


class UsageRow(Row, frozen=True):
    queue: str | None
    namespace: str
    gpu_hours: float
    cpu_hours: float


class Usage(Row, frozen=True):
    since: str
    until: str
    usage: list[UsageRow]


class Dial(Struct):
    """The integral of a step function: `rate * now - offset`."""

    rate: int = 0
    offset: int = 0

    def turn(self, change: int, now: Instant) -> None:
        self.rate += change
        self.offset += change * now

    def read(self, now: Instant) -> int:
        return self.rate * now - self.offset


class Draw(NamedTuple):
    """What a running pod adds to the dials. The GPUs of a shared claim are apart, as they count once."""

    millicpus: int
    gpus: int
    shared: tuple[tuple[str, int], ...]


class Slots(Struct):
    account: Account
    requests: Amounts
    devices: list[SlotDevices]
    resized: dict[int, Amounts] = {}
    running: dict[int, Draw] = {}


class Meter(Fold):
    """Running totals since the log's start. A period's use is the difference of two readings."""

    hears = frozenset(
        {GangRequested, GangWithdrawn, GangPlaced, GangVacated, SlotsMoved, SlotRepriced, PodsStarted, PodsEnded}
        | {ResourceSlice}
    )

    def __init__(self) -> None:
        super().__init__()
        self._dials: dict[Account, tuple[Dial, Dial]] = {}  # GPUs and CPUs.
        self._waiting: set[GangId] = set()
        self._gangs: dict[GangId, dict[str, Slots]] = {}
        self._sharers: dict[tuple[str, str], list[tuple[Account, int]]] = {}  # By namespace and claim.
        self._sizes = GpuSizes()

    def read(self, now: Instant) -> dict[Account, tuple[Fraction, Fraction]]:
        """GPU- and CPU-hours, at a moment that is not before the last event."""
        return {
            account: (Fraction(gpus.read(now), _GPU * HOUR), Fraction(cpus.read(now), 1000 * HOUR))
            for account, (gpus, cpus) in self._dials.items()
        }

    def apply(self, event: Event) -> None:
        match event:
            case ObjectApplied(object=ResourceSlice() as published):
                self._sizes.note(published)
            case GangRequested():
                self._waiting.add(event.gang)
            case GangWithdrawn():
                self._waiting.discard(event.gang)
            case GangPlaced() if event.gang in self._waiting:
                self._waiting.remove(event.gang)
                account = Account(event.queue, event.gang.split("/")[1])
                self._gangs[event.gang] = {
                    each.name: Slots(account, each.requests, list(each.devices)) for each in event.pod_sets
                }
            case GangVacated():
                for slots in self._gangs.pop(event.gang, {}).values():
                    self._stop(slots, list(slots.running))
            case PodsStarted() | PodsEnded() | SlotsMoved() | SlotRepriced():
                if known := self._gangs.get(event.gang, {}).get(event.pod_set):
                    self._update(known, event)

    def _update(self, slots: Slots, event: PodsStarted | PodsEnded | SlotsMoved | SlotRepriced) -> None:
        match event:
            case PodsStarted():
                self._start(slots, event.ranks)
            case PodsEnded():
                self._stop(slots, event.ranks)
            case SlotsMoved():
                for rank, devices in zip(event.ranks, event.devices, strict=False):
                    slots.devices[rank] = devices
            case SlotRepriced():
                slots.resized[event.rank] = event.requests
                if event.rank in slots.running:
                    self._start(slots, [event.rank])

    def _start(self, slots: Slots, ranks: Iterable[int]) -> None:
        self._stop(slots, ranks)
        plain = self._draw(slots.requests, ())
        for rank in ranks:
            draw = plain
            if slots.devices or rank in slots.resized:
                draw = self._draw(slots.resized.get(rank, slots.requests), slots.devices[rank] if slots.devices else ())
            slots.running[rank] = draw
            self._charge(slots.account, draw, 1)

    def _stop(self, slots: Slots, ranks: Iterable[int]) -> None:
        for rank in ranks:
            if draw := slots.running.pop(rank, None):
                self._charge(slots.account, draw, -1)

    def _charge(self, account: Account, draw: Draw, sign: int) -> None:
        gpus, cpus = self._dials.get(account) or self._dials.setdefault(account, (Dial(), Dial()))
        gpus.turn(sign * draw.gpus, self.time)
        cpus.turn(sign * draw.millicpus, self.time)
        for claim, amount in draw.shared:
            sharers = self._sharers.pop((account.namespace, claim), [])
            self._charge_first(sharers, -1)
            sharers.append((account, amount)) if sign > 0 else sharers.remove((account, amount))
            self._charge_first(sharers, 1)
            if sharers:
                self._sharers[account.namespace, claim] = sharers

    def _charge_first(self, sharers: list[tuple[Account, int]], sign: int) -> None:
        for account, amount in sharers[:1]:
            self._dials[account][0].turn(sign * amount, self.time)

    def _draw(self, requests: Amounts, claims: SlotDevices) -> Draw:
        granted = {claim.claim: round(_GPU * self._gpus_of(claim)) for claim in claims}
        gpus = round(_GPU * sum(gpus_in(name) * count for name, count in requests.items() if not granted.get(name)))
        gpus += sum(granted[claim.claim] for claim in claims if not claim.shared)
        shared = tuple((claim.shared, granted[claim.claim]) for claim in claims if claim.shared)
        return Draw(requests.get("cpu", 0), gpus, shared)

    def _gpus_of(self, claim: ClaimGrant) -> Fraction:
        return sum((part for grant in claim.devices for part in self._sizes.parts(grant).values()), Fraction())


def usage(log: Reader, since: Instant | None = None, until: Instant | None = None) -> Usage:
    """By queue and namespace. The period is cut to the part that the log covers."""
    if since is not None and until is not None and since > until:
        raise BadInput("the period ends before it begins")
    first, last = log.start_time(), log.now()
    since = first if since is None else min(max(since, first), last)
    until = last if until is None else min(max(until, first), last)
    meter = log.state(Meter, log.seq_at(since))
    before = meter.read(since)
    for batch in log.batches(meter.position, log.seq_at(until)):
        meter.fold(batch)
    rows = []
    for account, (gpus, cpus) in sorted(meter.read(until).items()):
        gpus_before, cpus_before = before.get(account, (0, 0))
        if gpus > gpus_before or cpus > cpus_before:
            hours = float(round(gpus - gpus_before, 6)), float(round(cpus - cpus_before, 6))
            rows.append(UsageRow(account.queue or None, account.namespace, *hours))
    return Usage(spell_time(since), spell_time(until), rows)
