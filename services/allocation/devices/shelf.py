"""The devices of one pool that a node can reach. This is where names are turned into units, and back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from berth.services.allocation.devices.capacity import billionths
from berth.services.allocation.devices.holdings import Holding, Holdings, PoolId, Stage
from berth.services.allocation.devices.units import Gauge, Piece, Stock, Unit, groups_of, narrowed, stock, unit
from berth.shared.cel import Reads, visible
from berth.shared.digest import digest
from berth.shared.events.devices import CounterDraw
from berth.shared.kube.dra import CounterSet, Device, ResourceSliceSpec
from berth.shared.peak import peak


class Listing(NamedTuple):
    device: Device
    reach: Device | ResourceSliceSpec  # Whichever says what nodes can use it.


def draws_of(device: Device) -> tuple[CounterDraw, ...]:
    return tuple(
        CounterDraw(
            each.counter_set,
            {name: billionths(counter.value) for name, counter in each.counters.items()},
            each.compatibility_groups,
        )
        for each in device.consumes_counters
    )


class NamedUnit:
    def __init__(self, listings: list[Listing], counter_sets: dict[str, CounterSet]) -> None:
        self.listings = listings
        self.devices = {each.device.name: index for index, each in enumerate(listings)}
        drawn_on = dict.fromkeys(draw.counter_set for each in listings for draw in each.device.consumes_counters)
        self.counter_sets = {name: index for index, name in enumerate(drawn_on)}
        self._counters: dict[tuple[str, str], int] = {}
        self._gauges: list[Gauge] = []
        for set_name in drawn_on:
            for name, counter in sorted(counter_sets[set_name].counters.items()):
                self._counters[set_name, name] = self._add(Gauge(name, billionths(counter.value), is_counter=True))
        pieces = tuple(self._piece(each.device) for each in listings)
        self.unit: Unit = unit(tuple(self._gauges), pieces, len(drawn_on))
        self._last: tuple[dict[Holding, int], Stock] = {}, self.unit.untouched

    def _add(self, gauge: Gauge) -> int:
        self._gauges.append(gauge)
        return len(self._gauges) - 1

    def _piece(self, device: Device) -> Piece:
        draws, shareable = draws_of(device), device.allow_multiple_allocations
        takings: Counter[int] = Counter()
        for draw in draws:
            takings.update({self._counters[draw.counter_set, name]: amount for name, amount in draw.counters.items()})
        capacities = sorted(device.capacity.items()) if shareable else []
        return Piece(
            shareable,
            tuple(sorted(takings.items())),
            tuple((self.counter_sets[draw.counter_set], groups_of(draw.groups)) for draw in draws),
            tuple(self._add(Gauge(name, billionths(each.value), is_counter=False)) for name, each in capacities),
        )

    def less(self, held: dict[Holding, int]) -> Stock:
        if held != self._last[0]:
            self._last = held, self._less(held)
        return self._last[1]

    def _less(self, held: dict[Holding, int]) -> Stock:
        """Facts may overbook, and so may stages that take turns. That leaves nothing free."""
        free, groups = list(self.unit.untouched.free), list(self.unit.untouched.groups)
        for draw in (draw for holding in held for draw in holding.draws):
            if (index := self.counter_sets.get(draw.counter_set)) is not None:
                groups[index] = narrowed(groups[index], groups_of(draw.groups))
        for gauge, amount in (*self._draws(held), *self._shares(held)):
            free[gauge] -= amount
        # A newcomer to a shared device would keep it, and its counters, after those that take turns with it need them.
        can_join = all(free[gauge] >= 0 for gauge in self.unit.counters)
        here = [(self.devices[each.device], each.share is not None) for each in held if each.device in self.devices]
        closed = (piece for piece, shared in here if not (shared and can_join and self.unit.pieces[piece].shareable))
        left = tuple(max(0, amount) for amount in free)
        return stock(self.unit, left, tuple(groups), frozenset(piece for piece, _ in here), frozenset(closed))

    def _draws(self, held: dict[Holding, int]) -> list[tuple[int, int]]:
        """A device draws once, however many hold it."""
        drawn: dict[tuple[str, int], int] = {}
        for holding in held:
            for draw in holding.draws:
                for name, amount in draw.counters:
                    if (gauge := self._counters.get((draw.counter_set, name))) is not None:
                        drawn[holding.device, gauge] = max(amount, drawn.get((holding.device, gauge), 0))
        return [(gauge, amount) for (_, gauge), amount in drawn.items()]

    def _shares(self, held: dict[Holding, int]) -> Iterator[tuple[int, int]]:
        """A claim counts once, however many hold it, and a gang's own claims count at their peak."""
        claims: dict[tuple[str, str, int, int], None] = {}
        gangs: dict[str, dict[Stage, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        for holding, count in held.items():
            if holding.share and holding.device in self.devices:
                share = dict(holding.share)
                for gauge in self.unit.pieces[self.devices[holding.device]].capacity:
                    amount = share.get(self._gauges[gauge].name, 0)
                    if holding.claim:
                        claims[holding.claim, holding.request, gauge, amount] = None
                    else:
                        gangs[holding.holder][holding.stage][gauge] += amount * count
        yield from ((gauge, amount) for _, _, gauge, amount in claims)
        for uses in gangs.values():
            if len(uses) > 1:
                yield from peak({stage.name: use for stage, use in uses.items()}, dict(uses.keys())).items()
            else:
                yield from next(iter(uses.values())).items()


class Shelf:
    def __init__(
        self, pool: PoolId, listings: list[Listing], counter_sets: dict[str, CounterSet], flaw: str, holdings: Holdings
    ) -> None:
        self.pool = pool
        self.driver = pool[0]
        self.listings = listings
        self.flaw = flaw  # Why the pool gives nothing.
        self._counter_sets = counter_sets
        self._holdings = holdings
        self._looks: dict[Reads, str] = {}

    @cached_property
    def units(self) -> list[NamedUnit]:
        return [] if self.flaw else [NamedUnit(each, self._counter_sets) for each in _tied_together(self.listings)]

    @cached_property
    def stocks(self) -> tuple[Stock, ...]:
        held = self.held_by_unit()
        return tuple(each.less(held[each]) if each in held else each.unit.untouched for each in self.units)

    def restock(self) -> None:
        self.__dict__.pop("stocks", None)

    def held_by_unit(self) -> dict[NamedUnit, dict[Holding, int]]:
        """A holding bears on its device's unit and on those of the counter sets that it was recorded with."""
        held: dict[NamedUnit, dict[Holding, int]] = defaultdict(dict)
        by_device, by_counter_set = self._units_by_name
        for holding, count in self._holdings.in_pool(self.pool).items():
            for each in (by_device.get(holding.device), *(by_counter_set.get(d.counter_set) for d in holding.draws)):
                if each:
                    held[each][holding] = count
        return held

    def look(self, reads: Reads) -> str:
        """The same for shelves that cannot be told apart by what is read of their devices."""
        if reads not in self._looks:
            devices = [(visible(device, reads), device.taints) for device, _ in self.listings]
            self._looks[reads] = digest((self.driver, bool(self.flaw), self._structure, devices))
        return self._looks[reads]

    @cached_property
    def _structure(self) -> str:
        devices = [(device.capacity, device.consumes_counters) for device, _ in self.listings]
        return digest((devices, self._counter_sets))

    @cached_property
    def _units_by_name(self) -> tuple[dict[str, NamedUnit], dict[str, NamedUnit]]:
        return (
            {name: each for each in self.units for name in each.devices},
            {name: each for each in self.units for name in each.counter_sets},
        )


def _tied_together(listings: list[Listing]) -> list[list[Listing]]:
    """Groups the devices that are linked by counter sets, in the order of publication."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            name = parent[name]
        return name

    for device, _ in listings:
        for draw in device.consumes_counters[1:]:
            parent[root(draw.counter_set)] = root(device.consumes_counters[0].counter_set)
    groups: dict[str | int, list[Listing]] = defaultdict(list)
    for index, listing in enumerate(listings):
        draws = listing.device.consumes_counters
        groups[root(draws[0].counter_set) if draws else index].append(listing)
    return list(groups.values())
