"""Kueue's quota rules: queues in cohort trees, with borrowing and lending limits."""

from collections import Counter, defaultdict

from berth.engine.verify.facts import Objects
from berth.engine.verify.ledger import Account, Ledger
from berth.shared.kube.kueue import ClusterQueue, Cohort, ResourceGroup
from berth.shared.quantity import amount, spell

FlavorResource = tuple[str, ...]


class Member:
    """A queue or a cohort."""

    def __init__(self, title: str, groups: tuple[ResourceGroup, ...] = ()) -> None:
        self.title = title
        self.parent: Member | None = None
        self.depth = 0  # Negative under a loop of cohorts.
        self.used: Counter[FlavorResource] = Counter()  # Of a cohort: what its members use of the common part.
        self.quota: Counter[FlavorResource] = Counter()  # With what its members lend.
        self.may_borrow: dict[FlavorResource, int] = {}
        self._may_lend: dict[FlavorResource, int] = {}
        for flavor in (flavor for group in groups for flavor in group.flavors):
            for quota in flavor.resources:
                key = flavor.name, quota.name
                self.quota[key] = amount(quota.name, quota.nominal_quota)
                for limits, limit in (self.may_borrow, quota.borrowing_limit), (self._may_lend, quota.lending_limit):
                    if limit is not None:
                        limits[key] = amount(quota.name, limit)

    def kept(self, key: FlavorResource) -> int:
        """The part of its quota that it does not lend."""
        return max(0, self.quota[key] - self._may_lend[key]) if key in self._may_lend else 0

    def use(self, key: FlavorResource, change: int) -> None:
        kept, before = self.kept(key), self.used[key]
        self.used[key] += change
        if self.parent:
            self.parent.use(key, max(0, before + change - kept) - max(0, before - kept))

    def excess(self, key: FlavorResource) -> str:
        """The limit that its use breaks, if any. What stays within the part that it keeps concerns nobody above."""
        if self.parent is None or key in self.may_borrow:
            limit = self.quota[key] + (self.may_borrow[key] if self.parent else 0)
            if self.used[key] > limit:
                flavor, name = key
                return f"{self.title} uses {spell(name, self.used[key])} {name} of {flavor}, of {spell(name, limit)}"
        return self.parent.excess(key) if self.parent and self.used[key] > self.kept(key) else ""


class QuotaTree:
    """Built anew when a queue or a cohort changes."""

    def __init__(self, objects: Objects, ledger: Ledger) -> None:
        self._ledger = ledger
        self._queues: dict[str, Member] = {}
        self._cohorts: dict[str, Member] = {}
        for queue in objects.all(ClusterQueue):
            member = Member(f"queue {queue.metadata.name}", queue.spec.resource_groups)
            self._queues[queue.metadata.name] = member
            self._join(member, queue.spec.cohort_name, objects)
        for cohort in objects.all(Cohort):
            self._cohort(cohort.metadata.name, objects)
        self._pool_quota()
        ledger.quota_changes = Counter({key: used for key, used in ledger.used.items() if key[0] == "quota"})

    def excess(self, account: Account) -> str:
        while self._ledger.quota_changes:
            changed, change = self._ledger.quota_changes.popitem()
            if (member := self._queues.get(changed[1])) and member.depth >= 0:
                member.use(changed[2:], change)
        member = self._queues.get(account[1])
        if member is None or member.depth < 0:
            return f"queue {account[1]} is missing, or its cohorts form a loop"
        return member.excess(account[2:])

    def _cohort(self, name: str, objects: Objects) -> Member:
        if name not in self._cohorts:
            cohort = objects.get(Cohort, name) or Cohort()
            member = self._cohorts[name] = Member(f"cohort {name}", cohort.spec.resource_groups)
            self._join(member, cohort.spec.parent_name, objects)
        return self._cohorts[name]

    def _join(self, member: Member, cohort: str, objects: Objects) -> None:
        if cohort:
            member.depth = -1  # Whoever comes back to it on the way up is in a loop.
            member.parent = self._cohort(cohort, objects)
            if member.parent.depth >= 0:
                member.depth = member.parent.depth + 1

    def _pool_quota(self) -> None:
        by_depth = defaultdict(list)
        for member in (*self._queues.values(), *self._cohorts.values()):
            by_depth[member.depth].append(member)
        for depth in range(max(by_depth, default=0), 0, -1):
            for member in by_depth[depth]:
                assert member.parent
                member.parent.quota.update({key: quota - member.kept(key) for key, quota in member.quota.items()})
