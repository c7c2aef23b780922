"""What to add to a queue and to nodes so that a gang could start that otherwise never would.

This changes the cluster for good, so it is given a copy.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from math import gcd
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.admission.planner import Planner
from berth.services.allocation.arrays import Scores
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Usage
from berth.services.allocation.cluster.quota import Account
from berth.services.allocation.cluster.room import HOST_PORT
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.search.placer import Placer
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.events.inventory import NodeCached
from berth.shared.quantity import Amounts, spell

MAX_CHOICES = 8
MAX_NODES = 8
"""For each pod set. Past that, the answer is more nodes and not larger ones."""


class Growth(NamedTuple):
    queue: str
    quota: dict[str, Amounts]  # By flavor.
    nodes: dict[str, Amounts]
    is_divisible: bool  # Each pod fits on those nodes as they were, so more of them would do too.

    def clauses(self, cluster: Cluster) -> Iterator[str]:
        """Once the cluster has grown by it."""
        for flavor, amounts in self.quota.items():
            yield f"ClusterQueue {self.queue} gets {_spelt(amounts)} as nominal quota of flavor {flavor}"
        for node, amounts in self.nodes.items():
            now = _facts(cluster, node).allocatable
            times = max((-(-more // had) for name, more in amounts.items() if (had := now[name] - more)), default=0)
            aside = f" (or about {times:,} more such nodes)" if times > 1 and self.is_divisible else ""
            yield f"node {node} gets {_spelt(amounts)}{aside}"


def grow(cluster: Cluster, planner: Planner, gang: GangId) -> Growth | None:
    """Makes the least change that it can find, preferring quota to hardware, and returns it."""
    groups, account = planner.options(), planner.account
    growths = []
    for asks, usage in () if isinstance(groups, Obstacle) else islice(planner.choices(groups), MAX_CHOICES):
        if (nodes := _Extension(cluster, gang, asks).least()) is not None:
            grown = cluster.nodes.indexes(nodes)
            alone = (cluster.room.copies(ask.need.footprint, grown, ask.need.optional, empty=True) for ask in asks)
            divisible = all(map(np.all, alone))
            growths.append(Growth(account.name if account else "", _lacking_quota(account, usage), nodes, divisible))
    growth = min(growths, key=lambda each: (len(each.nodes), len(each.quota)), default=None)
    if growth:
        _add_quota(cluster, growth)
        for node, amounts in growth.nodes.items():
            _add_room(cluster, node, amounts)
    return growth


def nearness(cluster: Cluster, ask: Ask) -> Scores:
    """Highest on the nodes that lack the least for one more pod, in the required domain that lacks the least."""
    need = ask.need
    rows = [(cluster.room.row(resource), amount) for resource, amount in need.footprint.items()]
    parts = [np.asarray(row.free % amount / amount, np.float64) for row, amount in rows if amount <= row.largest]
    scores: Scores = 1 + np.mean(parts or [np.zeros(len(cluster.nodes))], axis=0)
    if ask.topology.required and need.eligible.mask.any():
        tree, depth = cluster.tree(need.where.levels), need.where.levels.index(ask.topology.required)
        domains = tree.domains_of(depth, np.arange(len(tree.order)))
        room = tree.sums(depth, cluster.fits.of(ask).copies)
        scores[tree.order] += np.argsort(np.argsort(room, kind="stable"))[domains]
    return scores * need.eligible.mask


class _Extension:
    """Gives a few nodes plenty, and then takes back all that the gang can do without."""

    def __init__(self, cluster: Cluster, gang: GangId, asks: list[Ask]) -> None:
        self._cluster, self._gang, self._asks = cluster, gang, asks
        self._added: dict[str, Amounts] = {}
        self._plenty: Counter[str] = Counter()
        self._step: Amounts = {}  # All that its pods can take of a resource is a multiple of this.
        for ask in asks:
            for resource, amount in ask.need.footprint.items():
                if not resource.startswith(HOST_PORT):
                    self._plenty[resource] += amount * ask.count
                    self._step[resource] = gcd(amount, self._step.get(resource, 0))

    def least(self) -> dict[str, Amounts] | None:
        """Leaves the cluster as it was."""
        if self._fits():
            return {}
        best_first = [self._best_nodes(ask) for ask in self._asks]
        for count in 1, MAX_NODES:
            nodes = dict.fromkeys(node for each in best_first for node in each[:count])
            free = {node: self._free(node) for node in nodes}
            for node in nodes:
                self._set(node, {name: max(total - free[node][name], 0) for name, total in self._plenty.items()})
            found = self._trimmed() if self._fits() else None
            for node in nodes:
                self._set(node, {})
            self._added.clear()
            if found:
                return found
        return None

    def _trimmed(self) -> dict[str, Amounts] | None:
        for node, plenty in reversed(self._added.items()):
            if not self._fits_with(node, {}):
                self._set(node, plenty)
                for resource in filter(plenty.get, plenty):
                    self._trim(node, resource)
        trimmed = {node: +Counter(amounts) for node, amounts in self._added.items()}
        return {node: dict(amounts) for node, amounts in trimmed.items() if amounts} if self._fits() else None

    def _trim(self, node: str, resource: str) -> None:
        added, step = self._added[node], self._step[resource]

        def after(steps: int) -> Amounts:
            return added | {resource: max(added[resource] - steps * step, 0)}

        spare = _last_that(lambda steps: self._fits_with(node, after(steps)), most=-(-added[resource] // step))
        self._set(node, after(spare))

    def _best_nodes(self, ask: Ask) -> list[str]:
        scores = nearness(self._cluster, ask)
        best = np.argsort(-scores, kind="stable")[: min(ask.count, MAX_NODES)].tolist()
        return [self._cluster.nodes.names[node] for node in best if ask.need.eligible.mask[node]]

    def _free(self, node: str) -> Amounts:
        index = self._cluster.nodes.index[node]
        return {resource: int(self._cluster.room.row(resource).free[index]) for resource in self._plenty}

    def _set(self, node: str, added: Amounts) -> None:
        before, self._added[node] = self._added.get(node, {}), added
        _add_room(self._cluster, node, {name: added.get(name, 0) - before.get(name, 0) for name in before | added})

    def _fits_with(self, node: str, added: Amounts) -> bool:
        self._set(node, added)
        return self._fits()

    def _fits(self) -> bool:
        return not isinstance(Placer(self._cluster, self._gang, quiet=True).place(self._asks), Obstacle)


def _last_that(holds: Callable[[int], bool], most: int) -> int:
    """Of 0 to `most`, given that it holds for 0. The search is cut off where the amounts are absurdly fine."""
    return most if holds(most) else bisect_left(range(1, min(most, 2**32)), True, key=lambda each: not holds(each))


def _lacking_quota(account: Account | None, usage: Usage) -> dict[str, Amounts]:
    quota: dict[str, Amounts] = {}
    for (flavor, resource), amount in usage.items():
        if account and (lacking := amount - account.available((flavor, resource))) > 0:
            quota.setdefault(flavor, {})[resource] = lacking
    return quota


def _add_quota(cluster: Cluster, growth: Growth) -> None:
    if growth.quota:
        queue = cluster.quotas.queues[growth.queue]
        more = (growth.quota.get(each.flavor, {}).get(each.resource, 0) for each in queue.quotas)
        quotas = (replace(each, nominal=each.nominal + extra) for each, extra in zip(queue.quotas, more, strict=True))
        cluster.quotas.put_queue(growth.queue, replace(queue, quotas=tuple(quotas)))


def _add_room(cluster: Cluster, name: str, amounts: Amounts) -> None:
    node = _facts(cluster, name)
    grown = {resource: node.allocatable.get(resource, 0) + amount for resource, amount in amounts.items()}
    cluster.put_node(name, replace(node, allocatable=node.allocatable | grown))


def _facts(cluster: Cluster, name: str) -> NodeCached:
    node = cluster.nodes.facts[cluster.nodes.index[name]]
    assert node
    return node


def _spelt(amounts: Amounts) -> str:
    return ", ".join(f"{spell(resource, amount)} more {resource}" for resource, amount in amounts.items())
