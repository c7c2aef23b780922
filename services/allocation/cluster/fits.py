"""For each need, how many such pods every node can take and how well, kept up to date for the nodes that change."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, Mask, Scores, Selection
from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.nodes import Nodes
from berth.services.allocation.cluster.packing import Packing
from berth.services.allocation.cluster.room import Room
from berth.services.allocation.devices import Demand, Devices
from berth.shared.events.allocation import Obstacle

PREFERENCE = 4096.0
"""What one point of dislike adds to a score: more than any packing cost."""

MAX_HARD_SEARCHES = 3
"""After so many different nodes on which the search for devices reached its bound, no more are tried."""

_CELLS = 8_000_000  # The fits that are cached, times the nodes in each.
_UNKNOWN = -1


class Fit:
    def __init__(self, size: int) -> None:
        self.copies: Counts = np.zeros(size, np.int64)
        self.scores: Scores = np.full(size, np.inf)  # Lower is better.
        self.troubles: dict[int, Obstacle] = {}  # Where a selector fails, or the search reaches its bound.
        self.tick = self.version = -1


class Offers:
    """What each node's devices offer one demand, whatever else its pods need. Nodes are asked as they are needed."""

    def __init__(self, nodes: Nodes, devices: Devices) -> None:
        self._nodes, self._devices, self._mark = nodes, devices, -1
        self.copies: Counts = np.full(len(nodes), _UNKNOWN)
        self.costs: Scores = np.zeros(len(nodes))
        self.incompatible: Mask = np.zeros(len(nodes), np.bool_)  # Refused only for compatibility groups.
        self.troubles: dict[int, Obstacle] = {}

    def fill_in(self, demand: Demand, most: int, nodes: Indexes) -> bool:
        """False if it gave up on some."""
        self._mark, changed = self._devices.changes_after(self._mark)
        if changed is None or changed:
            self.copies[slice(None) if changed is None else self._nodes.indexes(changed)] = _UNKNOWN
            self.troubles = {node: each for node, each in self.troubles.items() if self.copies[node] != _UNKNOWN}
        hard: set[int] = set()
        for node in nodes[self.copies[nodes] == _UNKNOWN].tolist():
            if len(hard) >= MAX_HARD_SEARCHES:
                return False
            offer = self._devices.offer(demand, self._nodes.names[node], most)
            self.copies[node], self.costs[node] = offer.copies, offer.cost
            self.incompatible[node] = bool(offer.obstacle and offer.obstacle.cause == "compatibility")
            if not offer.copies and offer.obstacle and offer.obstacle.cause in ("selector", "search"):
                self.troubles[node] = offer.obstacle
                if offer.obstacle.cause == "search":
                    hard.add(id(offer))  # Like nodes share one offer, which costs nothing more.
        return True


class Fits:
    def __init__(self, nodes: Nodes, room: Room, devices: Devices, packing: Packing) -> None:
        self._nodes, self._room, self._devices, self._packing = nodes, room, devices, packing
        self._known: Cache[Hashable, Fit] = Cache(1)
        self._offers: Cache[tuple[str, int], Offers] = Cache(1)

    def forget(self) -> None:
        self._known.clear()
        self._offers.clear()
        self._known.limit = self._offers.limit = min(max(_CELLS // len(self._nodes), 16), 2048)

    def __contains__(self, ask: Ask) -> bool:
        return ask.fit_key in self._known

    def of(self, ask: Ask) -> Fit:
        """Valid until the next change. Its vectors must not be written to."""
        changed = self._devices.changes()
        if changed is None:
            self._known.clear()
        elif changed:
            self._room.touch(self._nodes.indexes(changed))
        fit, mask = self._known.fetch(ask.fit_key, lambda _: Fit(len(self._nodes))), ask.need.eligible.mask
        if fit.version != self._packing.version:
            self._refresh(fit, ask, ask.need.eligible.nodes())
        elif fit.tick != self._room.tick:
            nodes = self._room.changed_since(fit.tick)
            if isinstance(nodes, list) and not (ask.demand or self._packing.weighs_gpus):
                self._refresh_few(fit, ask, nodes)
            else:
                nodes = np.asarray(nodes, np.int64)
                self._refresh(fit, ask, nodes[mask[nodes]])
        return fit

    def offers(self, demand: Demand, most: int) -> Offers:
        return self._offers.fetch((demand.key, most), lambda _: Offers(self._nodes, self._devices))

    def _refresh(self, fit: Fit, ask: Ask, nodes: Indexes) -> None:
        fit.tick, fit.version = self._room.tick, self._packing.version
        need, device_cost = ask.need, None
        copies = self._room.copies(need.footprint, nodes, need.optional)
        if ask.demand:
            device_cost = self._limit_by_devices(fit, ask.demand, ask.count, nodes, copies)
        fit.copies[nodes] = copies
        if not copies.all():
            fit.scores[nodes] = np.inf
            nodes = nodes[copies > 0]
        if len(nodes):
            fit.scores[nodes] = self._scores(ask, nodes, device_cost)

    def _refresh_few(self, fit: Fit, ask: Ask, nodes: list[int]) -> None:
        """The usual case, since small pods fill one node before they go on to the next."""
        fit.tick, need = self._room.tick, ask.need
        for node in filter(need.eligible.mask.item, nodes):
            fit.copies[node] = copies = self._room.copies(need.footprint, node, need.optional)
            fit.scores[node] = self._scores(ask, node, None) if copies else np.inf

    def _scores(self, ask: Ask, nodes: Selection, device_cost: Scores | None) -> Any:
        costs = self._packing.cost(self._room, ask.requests, ask.demand, nodes, device_cost)
        dislike = ask.need.eligible.dislike
        return costs if dislike is None else costs + dislike[nodes] * PREFERENCE

    def _limit_by_devices(self, fit: Fit, demand: Demand, most: int, nodes: Indexes, copies: Counts) -> Scores:
        """Lowers `copies`, and returns the cost in devices on each node that keeps some."""
        offers = self.offers(demand, most)
        roomy = nodes[copies > 0]
        if not offers.fill_in(demand, most, roomy):
            fit.version = -1
        if fit.troubles or offers.troubles:
            looked_at, asked = set(nodes.tolist()), set(roomy.tolist())
            fit.troubles = {node: trouble for node, trouble in fit.troubles.items() if node not in looked_at}
            fit.troubles |= {node: trouble for node, trouble in offers.troubles.items() if node in asked}
        np.minimum(copies, np.maximum(offers.copies[nodes], 0), out=copies)
        return offers.costs[nodes[copies > 0]]
