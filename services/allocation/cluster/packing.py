"""Which of the nodes that a pod fits on is the best for it.

Where GPU shapes compete, it is the node whose usefulness to pods like those placed so far drops least. Ties, and all
else, go to the best fit.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from berth.services.allocation.arrays import Indexes, Scores, Selection, arithmetic_for
from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.nodes import Nodes
from berth.services.allocation.cluster.room import Room
from berth.services.allocation.devices import FIT_WEIGHT, Demand, Devices, Outlook
from berth.shared.quantity import Amounts

FED_WEIGHT = 0.3  # The part of a free GPU's usefulness that depends on there being CPU and memory to go with it.
MAX_COST = 999

# The mix of shapes is taken early, since one blind placement can strand a node's GPUs, and then ever more seldom,
# since each review voids all costs.
FIRST_REVIEW = 2
REVIEW_GROWTH = 3
LONGEST_BETWEEN_REVIEWS = 16_384
SHAPES_IN_MIX = 128
SHAPES_COUNTED = 4096

_NODES_AT_ONCE = 1024
_MOST_ROWS = 2**14


class Kind(NamedTuple):
    """A shape that takes GPUs, as far as packing cares."""

    gpus: str  # An extended resource, or the key of a demand.
    whole: int  # How many of the extended resource, or 0.
    others: tuple[tuple[str, int], ...]


class Packing:
    def __init__(self, nodes: Nodes, devices: Devices) -> None:
        self.version = 0  # Costs that were worked out under another version are void.
        self._nodes, self._devices = nodes, devices
        self._pods: Counter[Kind] = Counter()
        self._demands: dict[str, Demand] = {}
        self._placements, self._next_review = 0, FIRST_REVIEW
        self._mix: dict[Kind, float] = {}
        self._usefulness: Cache[int, Usefulness] = Cache(1)

    @property
    def weighs_gpus(self) -> bool:
        """If so, `cost` takes only vectors of nodes."""
        return bool(self._mix)

    def learn(self, requests: Amounts, demand: Demand | None, count: int) -> None:
        """These pods were placed. Only `apply` calls this, so what is learnt is a function of the log."""
        kinds = _kinds(requests, demand)
        for kind in kinds:
            if kind in self._pods or len(self._pods) < SHAPES_COUNTED:
                self._pods[kind] += count
                if demand and not kind.whole:
                    self._demands.setdefault(demand.key, demand)
        self._placements += bool(kinds)
        if self._placements >= self._next_review:
            self._review()

    def cost(
        self, room: Room, requests: Amounts, demand: Demand | None, nodes: Selection, device_cost: Scores | None
    ) -> Any:
        """Of one more such pod on each of these nodes. Lower is better, and its size is below 1,000."""
        at, least = arithmetic_for(nodes)
        fit = 0.0
        for resource, amount in requests.items():
            if (row := room.rows.get(resource)) and 0 < amount <= row.largest:
                fit = fit + (at(row.free, nodes) - amount) / float(row.largest)  # Rounds as NumPy does.
        cost = FIT_WEIGHT * fit if device_cost is None else FIT_WEIGHT * fit + device_cost
        if self._mix:
            assert not isinstance(nodes, int)
            usefulness = self._usefulness.fetch(
                self.version, lambda _: Usefulness(self._mix, self._demands, self._nodes, self._devices)
            )
            parts = (nodes[start : start + _NODES_AT_ONCE] for start in range(0, len(nodes), _NODES_AT_ONCE))
            cost = cost + np.concatenate([usefulness.drop(room, requests, demand, part) for part in parts])
        return least(cost, MAX_COST)

    def _review(self) -> None:
        wait = min((REVIEW_GROWTH - 1) * self._placements, LONGEST_BETWEEN_REVIEWS)
        self._next_review = self._placements + wait
        commonest = dict(self._pods.most_common(SHAPES_IN_MIX))
        total = sum(commonest.values())
        mix = {kind: pods / total for kind, pods in commonest.items()} if len(commonest) > 1 else {}
        if mix != self._mix:
            self._mix = mix
            self.version += 1
        if wait == LONGEST_BETWEEN_REVIEWS:  # From here on, the past fades.
            self._pods = +Counter({kind: pods // 2 for kind, pods in self._pods.most_common(SHAPES_COUNTED // 2)})
            self._demands = {kind.gpus: self._demands[kind.gpus] for kind in (*self._pods, *mix) if not kind.whole}


def _kinds(requests: Amounts, demand: Demand | None) -> list[Kind]:
    """Two, for an extended resource that some nodes have and devices stand in for on others."""
    gpus = [name for name, amount in requests.items() if amount and name.endswith("/gpu")]
    if not (gpus or demand):
        return []
    apart = {*gpus, *(demand.extended if demand else ())}
    others = tuple(sorted((name, amount) for name, amount in requests.items() if amount and name not in apart))
    kinds = [Kind(name, requests[name], others) for name in gpus]
    return [*kinds, Kind(demand.key, 0, others)] if demand and demand.takes_devices else kinds


class Usefulness:
    """Of a node, the mean over the mix of the free GPUs that a shape could use there, or 0 if it does not fit."""

    def __init__(self, mix: dict[Kind, float], demands: dict[str, Demand], nodes: Nodes, devices: Devices) -> None:
        self._nodes, self._devices = nodes, devices
        self._demands = list({kind.gpus: demands[kind.gpus] for kind in mix if not kind.whole}.values())
        self._start_outlook()
        self._gpu_resources = sorted({kind.gpus for kind in mix if kind.whole})
        sources = [*(demand.key for demand in self._demands), *self._gpu_resources]
        self._sources = np.array([sources.index(kind.gpus) for kind in mix])
        self._counts = np.array([kind.whole or self._outlook.counts[sources.index(kind.gpus)] for kind in mix], float)
        self._weights = np.array(list(mix.values()))
        self._needs = {
            resource: np.array([dict(kind.others).get(resource, 0) for kind in mix], float)
            for resource in sorted({resource for kind in mix for resource, _ in kind.others})
        }

    def drop(self, room: Room, requests: Amounts, demand: Demand | None, nodes: Indexes) -> Scores:
        """What one more such pod would take from each node's usefulness."""
        free = {}
        for resource in (*self._needs, *self._gpu_resources):
            now = np.asarray(room.row(resource).free[nodes], np.float64)
            free[resource] = np.concatenate([now, now - float(requests.get(resource, 0))])
        before, after = self._of(free, self._prospects(demand, nodes)).reshape(2, -1)
        return np.asarray(np.round(before - after, 9))

    def _of(self, free: dict[str, Scores], prospects: Scores) -> Scores:
        for resource in self._gpu_resources:
            whole = np.maximum(free[resource], 0)[:, None, None].repeat(3, axis=1)
            prospects = np.concatenate([prospects, whole], axis=2)
        usable, devices, sizes = (prospects[:, part].take(self._sources, axis=1) for part in range(3))
        load = np.full_like(usable, 1e-9)  # The largest part of what is free that one pod would take.
        for resource, needs in self._needs.items():
            np.maximum(load, needs / np.maximum(free[resource], 1e-9)[:, None], out=load)
        fed = np.minimum(usable, self._counts * sizes / (np.maximum(devices, 1) * load))
        worth = (usable + FED_WEIGHT * (fed - usable)) * ((load <= 1) & (devices >= self._counts))
        return np.asarray((worth * self._weights).sum(axis=1))

    def _prospects(self, demand: Demand | None, nodes: Indexes) -> Scores:
        if not self._demands:
            return np.zeros((2 * len(nodes), 3, 0))
        if len(self._outlook) > _MOST_ROWS:
            self._start_outlook()
        rows = np.concatenate([self._rows(None, nodes), self._rows(demand, nodes)])
        return self._outlook.table.take(rows, axis=0)

    def _rows(self, taking: Demand | None, nodes: Indexes) -> Indexes:
        """Kept for each demand, since many shapes differ only in their CPU and memory."""
        known = self._known.fetch(taking.key if taking else "", lambda _: KnownRows())
        known.mark, changed = self._devices.changes_after(known.mark)
        if changed is None or len(known.rows) != len(self._nodes):
            known.rows = np.full(len(self._nodes), -1)
        elif changed:
            known.rows[self._nodes.indexes(changed)] = -1
        for node in nodes[known.rows[nodes] < 0].tolist():
            known.rows[node] = self._devices.prospects(self._outlook, self._nodes.names[node], taking)
        return known.rows[nodes]

    def _start_outlook(self) -> None:
        self._outlook = Outlook(self._demands)
        self._known: Cache[str, KnownRows] = Cache(2 * SHAPES_IN_MIX)


class KnownRows:
    def __init__(self) -> None:
        self.mark = -1
        self.rows: Indexes = np.zeros(0, np.int64)  # By node, or -1.
