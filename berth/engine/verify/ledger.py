"""Who holds how much of what: room on nodes, quota, devices, counters and shared capacity, all counted alike."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

from berth.engine.verify.overlap import After, peak
from berth.shared.events.devices import ClaimGrant, DeviceGrant, SlotDevices
from berth.shared.quantity import Amounts

Key = TypeVar("Key")

Account = tuple[str, ...]
"""One of these:

("room", node, resource)
("quota", queue, flavor, resource)
("device", driver, pool, device)
("share", driver, pool, device, capacity)
("counter", driver, pool, counter set, counter)
"""

CounterSetId = tuple[str, str, str]
"""Driver, pool and name."""


class Slot(NamedTuple):
    node: str
    requests: Amounts
    quota: dict[Account, int]
    devices: SlotDevices = ()


class Holder:
    """A gang, or a claim that arrived allocated."""

    def __init__(self, name: str, namespace: str, after: After) -> None:
        self.name = name
        self.namespace = namespace
        self.after = after


Bearer = tuple[Holder, str]
"""A holder's pod set."""


class Ledger:
    def __init__(self) -> None:
        self.used: dict[Account, int] = {}
        self.groups: dict[CounterSetId, Counter[tuple[Bearer, tuple[str, ...]]]] = {}
        self.quota_changes: Counter[Account] = Counter()  # Since the quota tree last took them.
        self._in_use: dict[tuple[str, str, str], int] = {}
        self._needs: dict[tuple[Holder, Account], dict[str, int]] = {}
        self._commons: dict[Account, tuple[list[tuple[Account, int]], Counter[Bearer]]] = {}

    def book(self, bearer: Bearer, slot: Slot, count: int) -> list[Account]:
        """Adds `count` such slots, or takes them away. Returns the accounts that they draw on."""
        entries = [(("room", slot.node, "pods"), 1), *slot.quota.items()]
        as_devices = [claim.claim for claim in slot.devices]
        entries += [(("room", slot.node, name), each) for name, each in slot.requests.items() if name not in as_devices]
        accounts = self._post(bearer, entries, count)
        for claim in slot.devices:
            accounts += self.book_claim(bearer, claim, count)
        return accounts

    def book_claim(self, bearer: Bearer, claim: ClaimGrant, count: int) -> list[Account]:
        grants = [grant for grant in claim.devices if not grant.admin_access]
        entries = [entry for grant in grants for entry in _device_entries(grant)]
        if claim.shared:
            accounts = self._post_once(("claim", bearer[0].namespace, claim.shared), bearer, entries, count)
        else:
            accounts = self._post(bearer, entries, count)
        for grant in grants:
            _tally(self._in_use, (grant.driver, grant.pool, grant.device), count)
            if grant.draws:
                accounts += self._draw(bearer, grant, count)
        return accounts

    def claim_is_older(self, holder: Holder, name: str) -> bool:
        """Whether another had this claim before the holder joined it."""
        _, bearers = self._commons.get(("claim", holder.namespace, name), ((), ()))
        return any(other is not holder for other, _ in islice(bearers, 1))

    def holds_device(self, driver: str, pool: str, device: str) -> bool:
        return (driver, pool, device) in self._in_use

    def _draw(self, bearer: Bearer, grant: DeviceGrant, count: int) -> list[Account]:
        entries: list[tuple[Account, int]] = []
        for draw in grant.draws:
            counter_set = grant.driver, grant.pool, draw.counter_set
            entries += [(("counter", *counter_set, name), amount) for name, amount in draw.counters.items()]
            _tally(self.groups.setdefault(counter_set, Counter()), (bearer, draw.groups), count)
        return self._post_once(("device", grant.driver, grant.pool, grant.device), bearer, entries, count)

    def _post_once(
        self, thing: Account, bearer: Bearer, entries: list[tuple[Account, int]], count: int
    ) -> list[Account]:
        """What several hold in common is charged once, as it was first recorded, to its oldest holder."""
        entries, bearers = self._commons.setdefault(thing, (entries, Counter()))
        before = next(iter(bearers), None)
        _tally(bearers, bearer, count)
        now = next(iter(bearers), None)
        if now is None:
            del self._commons[thing]
        if before and before != now:
            self._post(before, entries, -1)
        accounts = self._post(now, entries, 1) if now and before != now else []
        return [] if before else accounts

    def _post(self, bearer: Bearer, entries: Iterable[tuple[Account, int]], count: int) -> list[Account]:
        accounts = []
        for account, amount in entries:
            if amount:
                change = self._peak_change(bearer, account, amount * count) if bearer[0].after else amount * count
                _tally(self.used, account, change)
                if account[0] == "quota":
                    self.quota_changes[account] += change
                if change:  # A slot that fits under its gang's peak takes nothing more.
                    accounts.append(account)
        return accounts

    def _peak_change(self, bearer: Bearer, account: Account, amount: int) -> int:
        holder, pod_set = bearer
        needs = self._needs.pop((holder, account), {})
        before = peak(needs, holder.after)
        _tally(needs, pod_set, amount)
        if needs:
            self._needs[holder, account] = needs
        return peak(needs, holder.after) - before


def _device_entries(grant: DeviceGrant) -> Iterator[tuple[Account, int]]:
    device = grant.driver, grant.pool, grant.device
    if grant.share is None:
        yield ("device", *device), 1
    else:
        yield from ((("share", *device, capacity), amount) for capacity, amount in grant.share.items())


def _tally(totals: dict[Key, int], key: Key, change: int) -> None:
    """Keeps no zeros, so that memory follows live work."""
    if total := totals.get(key, 0) + change:
        totals[key] = total
    else:
        totals.pop(key, None)
