"""Quota in use, in the tree of queues and cohorts. The arithmetic is Kueue's."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.bookings import Stake, Usage
from berth.shared.events.accounting import CohortChecked, QueueChecked, Quota
from berth.shared.kube.kueue import FlavorSpec


class Account:
    """A queue or a cohort. What it does not lend is kept for it alone; the rest is pooled in its parent."""

    def __init__(self, name: str, quotas: tuple[Quota, ...], parent: "Account | None") -> None:
        self.name, self.parent = name, parent
        self.root: Account = parent.root if parent else self
        self.queues: list[Account] = []  # All those at or below it.
        self.quotas = {(quota.flavor, quota.resource): quota for quota in quotas}
        self.nominal: Counter[Stake] = Counter()  # With what its children lend.
        self.kept: Counter[Stake] = Counter()
        self.used: Counter[Stake] = Counter()  # Of a cohort: what its children use beyond what they keep.
        for stake, quota in self.quotas.items():
            self._endow(stake, quota.nominal)

    def lineage(self) -> Iterator["Account"]:
        account: Account | None = self
        while account:
            yield account
            account = account.parent

    def charge(self, stake: Stake, amount: int) -> None:
        kept, before = self.kept[stake], self.used[stake]
        self.used[stake] = before + amount
        if self.parent and (pooled := max(before + amount, kept) - max(before, kept)):
            self.parent.charge(stake, pooled)

    def available(self, stake: Stake, *, idle: bool = False) -> int:
        """What it could still take, borrowing included: now, or if nothing were in use."""
        used = 0 if idle else self.used[stake]
        if not self.parent:
            return self.nominal[stake] - used
        within_reach = max(self.kept[stake] - used, 0) + self.parent.available(stake, idle=idle)
        limit = quota.borrowing_limit if (quota := self.quotas.get(stake)) else None
        return within_reach if limit is None else min(within_reach, self.nominal[stake] + limit - used)

    def shortfall(self, usage: Usage, *, idle: bool = False) -> Stake | None:
        return next((stake for stake, amount in usage.items() if amount > self.available(stake, idle=idle)), None)

    def would_borrow(self, usage: Usage) -> bool:
        return any(self.used[stake] + amount > self.nominal[stake] for stake, amount in usage.items())

    def passed_up(self, usage: Usage) -> Usage:
        """The part of more usage that would fall on its parent."""
        return {stake: max(amount - max(self.kept[stake] - self.used[stake], 0), 0) for stake, amount in usage.items()}

    def _endow(self, stake: Stake, amount: int) -> None:
        lent = self.nominal[stake] - self.kept[stake]
        self.nominal[stake] += amount
        if (quota := self.quotas.get(stake)) and quota.lending_limit is not None:
            self.kept[stake] = max(self.nominal[stake] - quota.lending_limit, 0)
        if self.parent:
            self.parent._endow(stake, self.nominal[stake] - self.kept[stake] - lent)


class Quotas:
    """Usage goes by the queue's name, and so outlives any edit of the tree."""

    def __init__(self) -> None:
        self.queues: dict[str, QueueChecked] = {}
        self.flavors: dict[str, FlavorSpec] = {}  # As last seen: running work outlives a flavor's place in its queue.
        self._cohorts: dict[str, CohortChecked] = {}
        self._usage: defaultdict[str, Usage] = defaultdict(dict)
        self._tree: Cache[None, dict[str, Account]] = Cache(1)

    def put_queue(self, name: str, queue: QueueChecked | None) -> None:
        if queue:
            self.queues[name] = queue
            self.flavors |= queue.flavors
        else:
            del self.queues[name]
        self._tree.clear()

    def put_cohorts(self, cohorts: dict[str, CohortChecked]) -> None:
        self._cohorts = cohorts
        self._tree.clear()

    def account(self, queue: str) -> Account | None:
        return self._tree.fetch(None, self._plant).get(queue)

    def charge(self, queue: str, usage: Usage, sign: int) -> None:
        account, used = self._tree[None].get(queue) if self._tree else None, self._usage[queue]
        for stake, amount in usage.items():
            used[stake] = used.get(stake, 0) + sign * amount
            if not used[stake]:
                del used[stake]
            if account:
                account.charge(stake, sign * amount)
        if not used:
            del self._usage[queue]

    def _plant(self, _: None) -> dict[str, Account]:
        cohorts: dict[str, Account] = {}

        def cohort(name: str) -> Account | None:
            if name and name not in cohorts:
                spec = self._cohorts.get(name, CohortChecked())
                cohorts[name] = Account(name, spec.quotas, cohort(spec.parent))
            return cohorts.get(name)

        for name in self._cohorts:
            cohort(name)
        accounts = {name: Account(name, queue.quotas, cohort(queue.cohort)) for name, queue in self.queues.items()}
        for name, account in accounts.items():
            for above in account.lineage():
                above.queues.append(account)
            for stake, amount in self._usage.get(name, {}).items():
                account.charge(stake, amount)
        return accounts
