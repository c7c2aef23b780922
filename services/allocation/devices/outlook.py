"""How much of a node's devices is of use to each of some demands, for packing.

It is an estimate, which adds up unit by unit and so is cheap: a demand goes by its first request alone.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from berth.services.allocation.devices.demand import Demand, Want
from berth.services.allocation.devices.memo import Memo
from berth.services.allocation.devices.problem import Problem, reads_of_all
from berth.services.allocation.devices.shelf import Shelf
from berth.services.allocation.devices.units import Bite, Stock, after
from berth.shared.kube.dra import DeviceClaim

Bites = tuple[Bite, ...]

Prospects = NDArray[np.float64]
"""A column for each demand. The rows are the free units that it could use, the devices, and those devices' sizes."""


class Appeal:
    """What each demand could take of one kind of unit."""

    def __init__(self, bites: tuple[Bites, ...]) -> None:
        self._bites = list(dict.fromkeys(bites))
        self._columns = [self._bites.index(each) for each in bites]
        self._prospects: Memo[Stock, Prospects] = Memo(2**10)

    def of(self, stock: Stock) -> Prospects:
        if stock not in self._prospects:
            left = [[each for bite in bites if (each := after(stock, bite))] for bites in self._bites]
            columns = [(stock.spare * bool(each), len(each), sum(stock.spare - e.spare for e in each)) for each in left]
            self._prospects.keep(stock, np.array(columns).T[:, self._columns])
        return self._prospects[stock]


class Outlook:
    """Nodes that are alike, and alike in what is left on them, share one row of `table`."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        self._wants = [_first_request(demand) for demand in demands]
        self._reads = reads_of_all(self._wants)
        self._reads_of = [reads_of_all([want]) for want in self._wants]
        self._bites: dict[tuple[int, str], list[Bites]] = {}
        self._appeals: dict[str, list[Appeal]] = {}
        self._alike: dict[tuple[Bites, ...], Appeal] = {}
        self._rows: dict[Hashable, int] = {}
        self.table: Prospects = np.zeros((16, 3, len(demands)))
        self.counts = [want.requests[0][0].request.count for want in self._wants]

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, shelves: dict[Shelf, tuple[Stock, ...]]) -> int:
        key = tuple((shelf.look(self._reads), stocks) for shelf, stocks in shelves.items())
        if key not in self._rows:
            if len(self) == len(self.table):
                self.table = np.concatenate([self.table, np.zeros_like(self.table)])
            total = self.table[len(self)]
            for shelf, (look, stocks) in zip(shelves, key, strict=True):
                if look not in self._appeals:
                    self._appeals[look] = self._appeals_of(shelf)
                for appeal, stock in zip(self._appeals[look], stocks, strict=True):
                    total += appeal.of(stock)
            self._rows[key] = len(self)
        return self._rows[key]

    def _appeals_of(self, shelf: Shelf) -> list[Appeal]:
        by_unit = zip(*(self._bites_of(column, shelf) for column in range(len(self._wants))), strict=True)
        return [self._alike.get(bites) or self._alike.setdefault(bites, Appeal(bites)) for bites in by_unit]

    def _bites_of(self, column: int, shelf: Shelf) -> list[Bites]:
        """By unit. It goes by what this one demand reads, so that another that reads UUIDs does not slow it."""
        key = column, shelf.look(self._reads_of[column])
        if key not in self._bites:
            bites = self._bites[key] = [Bites() for _ in shelf.units]
            (option,) = Problem([self._wants[column]], [shelf]).options
            for each in option.candidates:
                bites[each.unit] += (each.bite,) if each.bite else ()
        return self._bites[key]


def _first_request(demand: Demand) -> Want:
    alternatives = next(request for each in demand.entries for request in each.want.requests)
    return Want("", DeviceClaim(), (alternatives[:1],))
