"""Lays one pod set out in a tree: the fewest domains from the top, and the tightest that fit."""

from collections.abc import Iterator
from itertools import combinations
from math import comb, lcm

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.tree import Tree

MAX_ALTERNATIVES = 24
"""How many equally small choices of domains are compared by what they allow further down."""


class Layout:
    """A pod set's topology request in one tree. Slices that are short count as whole ones, and are trimmed last."""

    def __init__(self, tree: Tree, ask: Ask) -> None:
        request, depth_of = ask.topology, {level: depth for depth, level in enumerate(tree.levels)}
        self.tree = tree
        self.required, self.exclusive = depth_of.get(request.required), depth_of.get(request.exclusive)
        self.units: dict[int, int] = {}  # By depth: each domain takes a multiple of this many pods.
        self._widths = [len(ranks) for ranks in ask.jobs()] if request.exclusive else [ask.count]
        size = request.slice_size if request.slice_level else 1
        self._width = -(-max(self._widths) // size) * size
        self.count = self._width * len(self._widths)
        if request.slice_level:
            self.units[depth_of[request.slice_level]] = size
        if self.exclusive is not None:
            self.units[self.exclusive] = lcm(self._width, self.units.get(self.exclusive, 1))
        self._aim = depth_of.get(request.required or request.preferred, min(self.units, default=0))

    def usable(self, depth: int, room: Counts) -> Counts:
        """How much of their room the domains at this depth can put to use."""
        if depth == self.exclusive:
            room = np.minimum(room, self._width)
        return room - room % self.units[depth] if depth in self.units else room

    def capacities(self, copies: Counts) -> list[Counts]:
        """By depth and domain, how many of the pods it can take."""
        tree = self.tree
        capacities = [self.usable(tree.deepest, copies[tree.order])]
        for depth in reversed(range(tree.deepest)):
            capacities.insert(0, self.usable(depth, np.add.reduceat(capacities[0], tree.first_child[depth][:-1])))
        for depth in range(min(self.units, default=tree.deepest), tree.deepest):
            of_parent = np.repeat(capacities[depth], np.diff(tree.first_child[depth]))
            capacities[depth + 1] = np.minimum(capacities[depth + 1], of_parent)
        return capacities

    def fill(self, copies: Counts) -> Indexes | None:
        """A node for each rank."""
        capacities = self.capacities(copies)
        depth = self._aim
        while depth and self.required is None and capacities[depth].max() < self.count:
            depth -= 1
        top = capacities[depth]
        if (top.sum() if self.required is None else top.max()) < self.count:
            return None
        places = self._descend(capacities, depth, np.flatnonzero(top), self.count)
        if self.count > sum(self._widths):
            places = places[np.arange(self.count) % self._width < np.repeat(self._widths, self._width)]
        return self.tree.order[places]

    def domains_used(self, nodes: Indexes) -> list[int]:
        """At each level from the top, down to the one that is asked for."""
        places = self.tree.place[nodes]
        return [len(np.unique(self.tree.domains_of(depth, places))) for depth in range(self._aim + 1)]

    def _descend(self, capacities: list[Counts], depth: int, domains: Indexes, count: int) -> Indexes:
        """The places, in order, of so many pods among these domains."""
        covers = _covers(capacities[depth][domains], count)
        if depth >= self._aim:
            return self._enter(capacities, depth, domains[next(covers)], count)
        options = (self._enter(capacities, depth, domains[cover], count) for cover in covers)
        return min(options, key=lambda places: self.domains_used(self.tree.order[places]))

    def _enter(self, capacities: list[Counts], depth: int, chosen: Indexes, count: int) -> Indexes:
        tree = self.tree
        if depth < tree.deepest and depth not in self.units:  # Their children can be chosen as one pool.
            return self._descend(capacities, depth + 1, tree.children(depth, chosen), count)
        shares = np.diff(np.minimum(np.cumsum(capacities[depth][chosen]), count), prepend=0)
        if depth == tree.deepest:
            return np.sort(np.repeat(chosen, shares))
        parts = (
            self._descend(capacities, depth + 1, tree.children(depth, chosen[at : at + 1]), share)
            for at, share in enumerate(shares.tolist())
        )
        return np.sort(np.concatenate(list(parts)))


def _covers(capacities: Counts, count: int) -> Iterator[Indexes]:
    """Smallest sets of domains that hold the count. The first is the largest ones, and the tightest for the rest."""
    largest_first = np.argsort(-capacities, kind="stable")
    reached = np.cumsum(capacities[largest_first])
    size = int(np.searchsorted(reached, count)) + 1
    most, others = largest_first[: size - 1], largest_first[size - 1 :]
    enough = others[capacities[others] >= count - (reached[size - 2] if size > 1 else 0)]
    lasts = enough[np.argsort(capacities[enough], kind="stable")]
    for last in lasts if len(lasts) <= MAX_ALTERNATIVES else (*lasts[: MAX_ALTERNATIVES - 1], lasts[-1]):
        yield np.append(most, last)
    if size > 1 and comb(len(capacities), size) <= MAX_ALTERNATIVES:
        for chosen in map(list, combinations(largest_first.tolist(), size)):
            if capacities[chosen].sum() >= count:
                yield np.array(chosen)
