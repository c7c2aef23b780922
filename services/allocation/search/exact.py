"""Shares the nodes out among several pod sets where placing one after another fails.

For each domain, from the nodes up, it keeps the best mixes of the sets that the domain can take. That is exact for
room, topology and the devices of each node. Rules between pods, and claims that pods share, are left to the placement
that follows.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from berth.services.allocation.arrays import Counts, Mask
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.room import Room
from berth.services.allocation.search.equipment import Equipment
from berth.services.allocation.search.topology import Layout
from berth.shared.peak import overlap

MAX_STEPS = 300_000
MAX_SETS = 8
MAX_STEPS_WITH_DEVICES = 40_000
STEPS_PER_POD = 10
"""What a search for devices counts as, for each pod in it."""

Mix = tuple[int, ...]


class OutOfSteps(Exception):
    """The search has reached its bound, and proves nothing."""


class _Way(NamedTuple):
    """How a mix comes about: on one node, or as the sum of two others."""

    mix: Mix
    node: int = -1
    parts: tuple["_Way", "_Way"] | None = None


class Sharing:
    def __init__(
        self, room: Room, equipment: Equipment, asks: Sequence[Ask], copies: list[Counts], layouts: list[Layout | None]
    ) -> None:
        """The layouts are all in one tree."""
        self._room, self._equipment, self._asks, self._layouts = room, equipment, asks, layouts
        self._tree = next((layout.tree for layout in layouts if layout), None)
        self._goal = tuple(layout.count if layout else ask.count for ask, layout in zip(asks, layouts, strict=True))
        self._copies = np.minimum(np.stack(copies, axis=1), self._goal)
        self._resources = list({resource: None for ask in asks for resource in ask.need.footprint})
        self._known: dict[Hashable, list[Mix]] = {}
        self._steps_left = MAX_STEPS_WITH_DEVICES if equipment.is_contested else MAX_STEPS
        if len(asks) > MAX_SETS:
            raise OutOfSteps
        self._concurrent = list(self._concurrent_sets())

    def solve(self) -> list[Counts] | None:
        """For each set, how many of its pods each node takes. Raises OutOfSteps."""
        useful = self._copies.sum(axis=1) > 0
        if not self._enough_in_all(useful) or (self._equipment.is_contested and not self._enough_devices(useful)):
            return None
        loose = np.flatnonzero(useful & (self._tree.place < 0) if self._tree else useful).tolist()
        domains = range(len(self._tree.starts[0])) if self._tree else ()
        fronts = (*(self._domain(0, domain) for domain in domains), *map(self._node, loose))
        way = next((way for way in self._sum(fronts) if way.mix == self._goal), None)
        return way and self._shares(way)

    def _concurrent_sets(self) -> Iterator[list[int]]:
        """The largest groups of sets that can all run at one time."""
        found: list[set[int]] = []
        for size in range(len(self._asks), 0, -1):
            for group in combinations(range(len(self._asks)), size):
                pairs = combinations((self._asks[index].pod_set for index in group), 2)
                if not any(each.issuperset(group) for each in found) and all(overlap(*pair) for pair in pairs):
                    found.append(set(group))
                    yield list(group)

    def _amounts(self, resource: str) -> list[int]:
        return [0 if resource in ask.need.optional else ask.need.footprint.get(resource, 0) for ask in self._asks]

    def _enough_in_all(self, useful: Mask) -> bool:
        for resource in self._resources:
            free, amounts = sum(np.maximum(self._room.row(resource).free[useful], 0).tolist()), self._amounts(resource)
            if any(sum(amounts[index] * self._goal[index] for index in group) > free for group in self._concurrent):
                return False
        return True

    def _enough_devices(self, useful: Mask) -> bool:
        """A pod is worth the part of the best node that it fills, and all of them no more than the nodes can take."""
        fronts = Counter(tuple(way.mix for way in self._node(node)) for node in np.flatnonzero(useful).tolist())
        most = self._copies.max(axis=0).clip(min=1).tolist()
        for group in self._concurrent:
            takers = self._equipment.demands.keys() & group
            for worth in {index: Fraction(1, most[index]) for index in takers}, dict.fromkeys(takers, Fraction(1)):
                have = sum(nodes * max(_worth(mix, worth) for mix in front) for front, nodes in fronts.items())
                if _worth(self._goal, worth) > have:
                    return False
        return True

    def _node(self, node: int) -> list[_Way]:
        most = self._copies[node].tolist()
        if not any(most):
            return []
        free = [max(int(self._room.row(resource).free[node]), 0) for resource in self._resources]
        is_contested = sum(most[index] > 0 for index in self._equipment.demands) > 1
        if (key := (*most, *free, is_contested and self._equipment.likeness(node))) not in self._known:
            self._spend(prod(count + 1 for count in most) // 4)
            mixes = np.indices([count + 1 for count in most]).reshape(len(most), -1).T.astype(object)
            for resource, have in zip(self._resources, free, strict=True):
                amounts = np.array(self._amounts(resource), object)
                for group in self._concurrent:
                    mixes = mixes[mixes[:, group] @ amounts[group] <= have]
            roomy: Iterable[Mix] = map(tuple, mixes.tolist())
            served = self._equipped(node, roomy) if is_contested else roomy
            self._known[key] = [way.mix for way in _best(map(_Way, served))]
        return [_Way(mix, node) for mix in self._known[key]]

    def _equipped(self, node: int, mixes: Iterable[Mix]) -> Iterator[Mix]:
        """Those that the node's devices can serve. They come in ascending order, so a failure answers for more."""
        served: dict[Mix, bool] = {}

        def is_served(counts: Mix) -> bool:
            if counts not in served and sum(map(bool, counts)) > 1:
                fewer = ((*counts[:at], count - 1, *counts[at + 1 :]) for at, count in enumerate(counts) if count)
                served[counts] = all(served.get(each, True) for each in fewer)
                if served[counts]:
                    self._spend(STEPS_PER_POD * sum(counts))
                    served[counts] = self._equipment.may_serve(node, counts)
            return served.get(counts, True)

        takers = [self._equipment.demands.keys() & group for group in self._concurrent]
        for mix in mixes:
            if all(is_served(tuple(count * (at in each) for at, count in enumerate(mix))) for each in takers):
                yield mix

    def _domain(self, depth: int, domain: int) -> list[_Way]:
        tree = self._tree
        assert tree
        if depth == tree.deepest:
            ways = self._node(int(tree.order[domain]))
        elif self._copies[tree.members(depth, domain)].any():
            ways = self._sum(self._domain(depth + 1, child) for child in range(*tree.first_child[depth][domain:][:2]))
        else:
            return []
        return _best(way._replace(mix=self._usable(depth, way.mix)) for way in ways)

    def _usable(self, depth: int, mix: Mix) -> Mix:
        """A required domain takes a whole group or nothing of it, and a slice's domain takes whole slices."""
        partial = {ask.group for ask, have, goal in zip(self._asks, mix, self._goal, strict=True) if have < goal}
        usable = list(mix)
        for index, (ask, layout) in enumerate(zip(self._asks, self._layouts, strict=True)):
            if layout and layout.required == depth and ask.group in partial:
                usable[index] = 0
            elif layout and depth in layout.units:
                usable[index] = int(layout.usable(depth, np.array(mix[index])))
        return tuple(usable)

    def _sum(self, fronts: Iterable[list[_Way]]) -> list[_Way]:
        total: list[_Way] = []
        for front in filter(None, fronts):
            self._spend(len(total) * len(front))
            sums = (
                _Way(tuple(map(min, map(int.__add__, one.mix, other.mix), self._goal)), parts=(one, other))
                for one in total
                for other in front
            )
            total = _best(sums) if total else front
            if total[0].mix == self._goal:
                break
        return total

    def _shares(self, whole: _Way) -> list[Counts]:
        shares = np.zeros_like(self._copies)
        due = [(whole, self._goal)]
        while due:
            way, wanted = due.pop()
            if way.parts:
                first = tuple(map(min, wanted, way.parts[0].mix))
                due += (way.parts[0], first), (way.parts[1], tuple(map(int.__sub__, wanted, first)))
            else:
                shares[way.node] = wanted
        return list(shares.T)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise OutOfSteps


def _worth(mix: Mix, worth: dict[int, Fraction]) -> Fraction:
    return sum((mix[index] * each for index, each in worth.items()), Fraction())


def _best(ways: Iterable[_Way]) -> list[_Way]:
    """Those that no other matches or beats in every set, largest first."""
    by_mix: dict[Mix, _Way] = {}
    for way in ways:
        by_mix.setdefault(way.mix, way)
    mixes = sorted(by_mix, reverse=True)
    rest, best = np.array(mixes), []
    while len(rest):
        best.append(by_mix[tuple(rest[0].tolist())])
        rest = rest[(rest > rest[0]).any(axis=1)]
    return best
