"""Hardware without its names, so that like GPUs are one and the same wherever they are.

A unit is a plain device, or all the devices that counter sets tie together: in practice, one GPU. A stock is what is
left of a unit. Both are interned, so equal means identical, and each step from stock to stock is worked out once.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from statistics import fmean
from typing import NamedTuple
from weakref import WeakValueDictionary

Groups = frozenset[str | None]
"""Compatibility groups. Having none is the group None, which matches only itself."""

Takings = tuple[tuple[int, int], ...]
"""Pairs of a gauge's index and an amount."""


def groups_of(names: Iterable[str]) -> Groups:
    return frozenset(names) or frozenset({None})


class Gauge(NamedTuple):
    """A counter, or a capacity of a device that can be shared."""

    name: str
    limit: int
    is_counter: bool


class Piece(NamedTuple):
    """A device of a unit."""

    shareable: bool
    draws: Takings  # Once, however many share it.
    groups: tuple[tuple[int, Groups], ...]  # By the index of the counter set.
    capacity: tuple[int, ...]  # Its own gauges, if it can be shared.


class Bite(NamedTuple):
    """What one request takes of a unit."""

    piece: int
    share: Takings = ()


class Unit:
    def __init__(self, gauges: tuple[Gauge, ...], pieces: tuple[Piece, ...], counter_sets: int) -> None:
        self.gauges = gauges
        self.pieces = pieces
        self.counter_sets = counter_sets
        self.counters = [index for index, gauge in enumerate(gauges) if gauge.is_counter and gauge.limit]

    @cached_property
    def untouched(self) -> "Stock":
        limits = tuple(gauge.limit for gauge in self.gauges)
        return stock(self, limits, (None,) * self.counter_sets, frozenset(), frozenset())

    @cached_property
    def sizes(self) -> list[float]:
        """Of each piece, as a fraction of the unit."""
        return [self.fraction(dict(piece.draws), self.counters) for piece in self.pieces]

    def fraction(self, amounts: dict[int, int], gauges: Iterable[int]) -> float:
        parts = [amounts.get(gauge, 0) / limit for gauge in gauges if (limit := self.gauges[gauge].limit)]
        return fmean(parts) if parts else 1.0


class Stock:
    def __init__(
        self,
        unit: Unit,
        free: tuple[int, ...],
        groups: tuple[Groups | None, ...],
        busy: frozenset[int],
        closed: frozenset[int],
    ) -> None:
        self.unit = unit
        self.free = free  # By gauge.
        self.groups = groups  # By counter set, those that all of its held devices have. None while it has none.
        self.busy = busy  # The pieces that are held, whole or in part.
        self.closed = closed  # Those that are held whole.

    @cached_property
    def spare(self) -> float:
        """The fraction of the unit that is free."""
        unit, free = self.unit, dict(enumerate(self.free))
        shared = [(unit.sizes[index], unit.pieces[index].capacity) for index in sorted(self.busy - self.closed)]
        unopened = unit.fraction(free, unit.counters) if unit.counters else float(not self.busy)
        return unopened + sum(size * unit.fraction(free, capacity) for size, capacity in shared)

    @cached_property
    def options(self) -> float:
        """The total size of the pieces that can still be had."""
        return sum(size for index, size in enumerate(self.unit.sizes) if self.admits(Bite(index)))

    def admits(self, bite: Bite) -> bool:
        return (
            bite.piece not in self.closed
            and all(amount <= self.free[gauge] for gauge, amount in self.takings(bite))
            and self.clash(bite.piece) is None
        )

    def takings(self, bite: Bite) -> Takings:
        return bite.share if bite.piece in self.busy else bite.share + self.unit.pieces[bite.piece].draws

    def clash(self, piece: int) -> int | None:
        """The counter set on which this piece has no group in common with those that are held."""
        for counter_set, groups in self.unit.pieces[piece].groups:
            if (common := self.groups[counter_set]) is not None and common.isdisjoint(groups):
                return counter_set
        return None

    @cached_property
    def has_groups(self) -> bool:
        published = (groups for piece in self.unit.pieces for _, groups in piece.groups)
        return any(groups not in (None, groups_of(())) for groups in (*self.groups, *published))

    @cached_property
    def without_groups(self) -> "Stock":
        """The same, had no device any groups."""
        pieces = tuple(piece._replace(groups=()) for piece in self.unit.pieces)
        return stock(unit(self.unit.gauges, pieces, 0), self.free, (), self.busy, self.closed)


_units: WeakValueDictionary[tuple[object, ...], Unit] = WeakValueDictionary()
_stocks: WeakValueDictionary[tuple[object, ...], Stock] = WeakValueDictionary()


def unit(gauges: tuple[Gauge, ...], pieces: tuple[Piece, ...], counter_sets: int) -> Unit:
    key = gauges, pieces, counter_sets
    return _units.get(key) or _units.setdefault(key, Unit(*key))


def stock(
    of: Unit, free: tuple[int, ...], groups: tuple[Groups | None, ...], busy: frozenset[int], closed: frozenset[int]
) -> Stock:
    # By id, since a key that held the unit would keep the unit's own stocks alive for ever.
    key = id(of), free, groups, busy, closed
    return _stocks.get(key) or _stocks.setdefault(key, Stock(of, free, groups, busy, closed))


def narrowed(common: Groups | None, groups: Groups) -> Groups:
    return groups if common is None else common & groups


@lru_cache(maxsize=2**16)
def after(before: Stock, bite: Bite | None) -> Stock | None:
    """None if the bite cannot be had. Administrative access has no bite."""
    if bite is None:
        return before
    if not before.admits(bite):
        return None
    piece, free, groups = before.unit.pieces[bite.piece], list(before.free), list(before.groups)
    for gauge, amount in before.takings(bite):
        free[gauge] -= amount
    for counter_set, names in piece.groups:
        groups[counter_set] = narrowed(groups[counter_set], names)
    closed = before.closed if piece.shareable else before.closed | {bite.piece}
    return stock(before.unit, tuple(free), tuple(groups), before.busy | {bite.piece}, closed)


@lru_cache(maxsize=2**16)
def harm(before: Stock, bite: Bite | None) -> tuple[bool, float, float]:
    """Lower is better: use a unit that is in use already, shut out the fewest partitions, and fill the fullest."""
    left = after(before, bite) or before
    opens = before is before.unit.untouched and left.spare > 0
    shut_out = before.options - left.options if before.unit.counters else 0
    return opens, round(shut_out, 9), round(left.spare, 9)
