"""Who holds which devices, as recorded when they were granted."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeVar

from msgspec import json
from msgspec.structs import replace

from berth.shared.events.devices import ClaimGrant, DeviceGrant
from berth.shared.kube.meta import Key
from berth.shared.peak import overlap

PoolId = tuple[str, str]
"""Driver and pool."""

Amounts = tuple[tuple[str, int], ...]

Outer = TypeVar("Outer", bound=Hashable)
Inner = TypeVar("Inner", bound=Hashable)

_encode = json.Encoder(order="deterministic").encode


class Draw(NamedTuple):
    counter_set: str
    counters: Amounts
    groups: tuple[str, ...]


class Stage(NamedTuple):
    """A pod set, and those of its gang that end before it starts."""

    name: str = ""
    after: tuple[str, ...] = ()


class Holding(NamedTuple):
    holder: str  # A gang or, if it arrived allocated, the claim itself.
    stage: Stage
    claim: Key  # If others can hold the same claim.
    request: str
    device: str
    share: Amounts | None
    draws: tuple[Draw, ...]

    def hardware(self) -> set[tuple[str, str]]:
        return {("device", self.device), *(("counter set", draw.counter_set) for draw in self.draws)}


class Holdings:
    """Only counts are kept, so the order of holding and releasing leaves no trace."""

    def __init__(self) -> None:
        self._by_pool: dict[PoolId, Counter[Holding]] = {}
        self._by_claim: dict[Key, Counter[bytes]] = {}

    def in_pool(self, pool: PoolId) -> Counter[Holding]:
        return self._by_pool.get(pool) or Counter()

    def book(self, holder: str, stage: Stage, claim: Key, grant: ClaimGrant, count: int) -> Iterator[PoolId]:
        """Holds, or with a count of -1 releases. Yields the pools that this changes."""
        if claim and holder != claim:
            tally(self._by_claim, claim, _encode(replace(grant, claim="", adopted=False)), count)
        for device in grant.devices:
            if not device.admin_access:
                draws = tuple(Draw(each.counter_set, _sorted(each.counters), each.groups) for each in device.draws)
                holding = Holding(holder, stage, claim, device.request, device.device, share_in(device), draws)
                tally(self._by_pool, (device.driver, device.pool), holding, count)
                yield device.driver, device.pool

    def granted(self, claim: Key) -> ClaimGrant | None:
        """What gangs hold through a claim that they name."""
        grants = self._by_claim.get(claim)
        return json.decode(min(grants), type=ClaimGrant) if grants else None

    def is_on_loan(self, claim: Key, grant: ClaimGrant) -> bool:
        """Whether its gang has the same hardware down for a stage that runs before or after one that names it."""
        pools = (self.in_pool(pool) for pool in {(device.driver, device.pool) for device in grant.devices})
        return any(
            (other.holder == own.holder and other.claim != claim)
            and not overlap(other.stage, own.stage)
            and other.hardware() & own.hardware()
            for held in pools
            for own in held
            if own.claim == claim
            for other in held
        )

    def users(self, claim: Key) -> int:
        return self._by_claim[claim].total() if claim in self._by_claim else 0

    def unnamed(self, device: DeviceGrant) -> int:
        """How many times pods hold just this through claims of their own."""
        wanted, held = ("", device.device, share_in(device)), self.in_pool((device.driver, device.pool))
        return sum(count for each, count in held.items() if (each.claim, each.device, each.share) == wanted)


def share_in(device: DeviceGrant) -> Amounts | None:
    return None if device.share is None else _sorted(device.share)


def tally(counts: dict[Outer, Counter[Inner]], outer: Outer, inner: Inner, change: int) -> None:
    """Keeps no zeros, so that memory follows live work."""
    counter = counts.get(outer) or counts.setdefault(outer, Counter())
    counter[inner] += change
    if counter[inner] <= 0:
        del counter[inner]
        if not counter:
            del counts[outer]


def _sorted(amounts: dict[str, int]) -> Amounts:
    return tuple(sorted(amounts.items()))
