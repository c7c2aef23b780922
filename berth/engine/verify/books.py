"""A ledger held against the facts: allocatable, quota, counters and groups."""

from collections.abc import Iterable, Iterator

from berth.engine.verify.auditor import Fault
from berth.engine.verify.devices import Catalogue, are_compatible
from berth.engine.verify.facts import Accounts, Nodes
from berth.engine.verify.gangs import Gang
from berth.engine.verify.ledger import Account, Holder, Ledger, Slot
from berth.engine.verify.neighbours import Neighbourhood, Resident
from berth.engine.verify.quota import QuotaTree
from berth.shared.events.devices import ClaimGrant
from berth.shared.kube.dra import ResourceClaim
from berth.shared.kube.meta import Key
from berth.shared.kube.nodes import Node
from berth.shared.quantity import amount, spell

Runs = Iterable[tuple[str, Slot, int]]


class Book:
    """The slots of some gangs, against what the facts allow."""

    def __init__(self, nodes: Nodes, accounts: Accounts, catalogue: Catalogue) -> None:
        self.ledger = Ledger()
        self.gangs: set[Gang] = set()
        self.neighbourhood = Neighbourhood(nodes, accounts)
        self._nodes = nodes.objects
        self._accounts = accounts
        self._catalogue = catalogue
        self._tree = QuotaTree(accounts.objects, self.ledger)
        self._tree_built_at = 0
        self._claims: dict[Key, tuple[Holder, ClaimGrant]] = {}

    def enter(self, gang: Gang) -> list[Account]:
        self.gangs.add(gang)
        return self.post(gang, gang.runs(), 1)

    def strike(self, gang: Gang) -> None:
        if gang in self.gangs:
            self.post(gang, gang.runs(), -1)
            self.gangs.remove(gang)

    def post(self, gang: Gang, runs: Runs, sign: int) -> list[Account]:
        if gang not in self.gangs:
            return []
        accounts = []
        for name, slot, count in runs:
            accounts += self.ledger.book((gang, name), slot, sign * count)
            self.neighbourhood.book(Resident(gang, name), slot.node, sign * count)
        return accounts

    def hold(self, key: Key, claim: ResourceClaim | None) -> None:
        """A claim that others allocated holds its devices for as long as it says so."""
        if claim and claim.status.allocation:
            grant = self._catalogue.as_allocated(claim)
            devices = [(each.driver, each.pool, each.device) for each in grant.devices]
            # In a real cluster, Berth's own allocations come back as facts.
            if key not in self._claims and not any(self.ledger.holds_device(*device) for device in devices):
                holder = Holder(key, claim.metadata.namespace, {})
                self._claims[key] = holder, grant
                self.ledger.book_claim((holder, ""), grant, 1)
        elif key in self._claims:
            holder, grant = self._claims.pop(key)
            self.ledger.book_claim((holder, ""), grant, -1)

    def excesses(self, accounts: Iterable[Account], *, quota: bool) -> Iterator[Fault]:
        for account in dict.fromkeys(accounts):
            used = self.ledger.used.get(account, 0)
            if account[0] == "room":
                fault: Fault = "room", self._room_excess(account[1], account[2], used)
            elif account[0] == "quota":
                fault = "quota", self._quota_tree().excess(account) if quota else ""
            else:
                fault = "device", self._catalogue.excess(account, used)
            if fault[1]:
                yield fault

    def clashes(self, gang: Gang, runs: Runs) -> Iterator[Fault]:
        counter_sets = dict.fromkeys(
            (name, (grant.driver, grant.pool, draw.counter_set))
            for name, slot, _ in runs
            for claim in slot.devices
            for grant in claim.devices
            for draw in grant.draws
            if not grant.admin_access
        )
        for name, counter_set in counter_sets:
            if not are_compatible(self.ledger.groups[counter_set], (gang, name)):
                yield "device", f"the devices on {'/'.join(counter_set)} have no compatibility group in common"

    def _room_excess(self, name: str, resource: str, used: int) -> str:
        allocatable = (self._nodes.get(Node, name) or Node()).status.allocatable
        if resource == "pods" and resource not in allocatable:
            return ""
        limit = amount(resource, allocatable.get(resource, 0))
        if used <= limit:
            return ""
        return f"node {name} is booked for {spell(resource, used)} of {resource}, and has {spell(resource, limit)}"

    def _quota_tree(self) -> QuotaTree:
        if self._tree_built_at != self._accounts.quota_changed_at:
            self._tree = QuotaTree(self._accounts.objects, self.ledger)
            self._tree_built_at = self._accounts.quota_changed_at
        return self._tree
