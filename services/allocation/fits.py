"""For each need, how many such pods every node can take and how well, kept up to date for the nodes that change."""

from collections.abc import Hashable

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, Scores
from berth.services.allocation.asks import Ask
from berth.services.allocation.cache import Cache
from berth.services.allocation.devices import Demand, Devices
from berth.services.allocation.nodes import Nodes
from berth.services.allocation.packing import Packing
from berth.services.allocation.room import Room
from berth.shared.events.allocation import Obstacle

PREFERENCE = 4096.0
"""What one point of dislike adds to a score: more than any packing cost."""

MAX_HARD_SEARCHES = 8
"""After so many different nodes on which the search for devices reached its bound, no more are tried."""

_CELLS = 8_000_000


class Fit:
    def __init__(self, size: int) -> None:
        self.copies: Counts = np.zeros(size, np.int64)
        self.scores: Scores = np.full(size, np.inf)  # Lower is better.
        self.troubles: dict[int, Obstacle] = {}  # Where a selector fails, or the search reaches its bound.
        self.tick = self.version = -1


class Fits:
    def __init__(self, nodes: Nodes, room: Room, devices: Devices, packing: Packing) -> None:
        self._nodes, self._room, self._devices, self._packing = nodes, room, devices, packing
        self._known: Cache[Hashable, Fit] = Cache(1)

    def forget(self) -> None:
        self._known.clear()
        self._known.limit = min(max(_CELLS // len(self._nodes), 16), 2048)

    def of(self, ask: Ask) -> Fit:
        """Valid until the next change. Its vectors must not be written to."""
        changed = self._devices.changes()
        if changed is None:
            self._known.clear()
        elif changed:
            self._room.touch(self._nodes.indexes(changed))
        fit, mask = self._known.fetch(ask.fit_key, lambda _: Fit(len(self._nodes))), ask.need.eligible.mask
        if fit.version != self._packing.version:
            self._refresh(fit, ask, np.flatnonzero(mask))
        elif fit.tick != self._room.tick:
            nodes = self._room.changed_since(fit.tick)
            self._refresh(fit, ask, nodes[mask[nodes]])
        return fit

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
            scores = self._packing.cost(self._room, ask.requests, ask.demand, nodes, device_cost)
            dislike = need.eligible.dislike
            fit.scores[nodes] = scores if dislike is None else scores + dislike[nodes] * PREFERENCE

    def _limit_by_devices(self, fit: Fit, demand: Demand, most: int, nodes: Indexes, copies: Counts) -> Scores:
        """Lowers `copies`, and returns the cost in devices on each node that keeps some."""
        names, costs, hard = self._nodes.names, [], set[int]()
        for node in nodes.tolist() if fit.troubles else ():
            fit.troubles.pop(node, None)
        for at in np.flatnonzero(copies).tolist():
            if len(hard) >= MAX_HARD_SEARCHES:
                copies[at:], fit.version = 0, -1
                break
            offer = self._devices.offer(demand, names[nodes.item(at)], most)
            copies[at] = min(offer.copies, copies.item(at))
            if offer.copies:
                costs.append(offer.cost)
            elif offer.obstacle and offer.obstacle.cause in ("selector", "search"):
                fit.troubles[nodes.item(at)] = offer.obstacle
                if offer.obstacle.cause == "search":
                    hard.add(id(offer))  # Like nodes share one offer, which costs nothing more.
        return np.array(costs, np.float64)
