"""Gives devices to pods whose nodes are settled, where the best choice for one pod leaves too little for the next."""

from collections.abc import Hashable, Sequence

from berth.services.allocation.arrays import Indexes
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.devices import Demand
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.events.devices import SlotDevices

ByRank = dict[int, SlotDevices]


class Equipment:
    """For the pod sets whose pods have claims of their own. It leaves the devices as they were."""

    def __init__(self, cluster: Cluster, gang: GangId, asks: Sequence[Ask]) -> None:
        self._devices, self._names, self._gang = cluster.devices, cluster.nodes.names, gang
        self.demands = {index: ask.demand for index, ask in enumerate(asks) if ask.demand and ask.demand.is_private}

    @property
    def is_contested(self) -> bool:
        return len(self.demands) > 1

    def likeness(self, node: int) -> Hashable:
        return self._devices.likeness(list(self.demands.values()), self._names[node])

    def may_serve(self, node: int, counts: Sequence[int]) -> bool:
        """So many pods of each set. A search that reaches its bound rules nothing out."""
        pods = [demand for index, demand in self.demands.items() for _ in range(counts[index])]
        found = self._devices.choose_jointly(pods, self._names[node])
        return not isinstance(found, Obstacle) or found.cause == "search"

    def grant(self, nodes_by_set: Sequence[Indexes]) -> dict[int, ByRank] | Obstacle:
        """By pod set. Each node's devices are held in turn, since other nodes may reach them too."""
        seats: dict[int, list[tuple[int, int]]] = {}
        for index in self.demands:
            for rank, node in enumerate(nodes_by_set[index].tolist()):
                seats.setdefault(node, []).append((index, rank))
        granted: dict[int, ByRank] = {index: {} for index in self.demands}
        with self._devices.trial(self._gang) as hold:
            for node, here in seats.items():
                pods, name = [self.demands[index] for index, _ in here], self._names[node]
                found = self._one_by_one(pods, name) or self._jointly(pods, name)
                if isinstance(found, Obstacle):
                    return found
                for (index, rank), chosen in zip(here, found, strict=True):
                    hold(chosen)
                    granted[index][rank] = chosen
        return granted

    def _jointly(self, pods: Sequence[Demand], node: str) -> list[SlotDevices] | Obstacle:
        """Where there are too many mixes of subrequests to try, all the pods may yet fit with one and the same."""
        found = self._devices.choose_jointly(pods, node)
        if not isinstance(found, Obstacle) or found.cause != "search":
            return found
        for rank in range(max(len(each.choices) for each in pods)):
            alike = [each.choices[min(rank, len(each.choices) - 1)] if each.choices else each for each in pods]
            if not isinstance(served := self._one_by_one(alike, node) or self._jointly(alike, node), Obstacle):
                return served
        return found

    def _one_by_one(self, pods: Sequence[Demand], node: str) -> list[SlotDevices] | None:
        served: list[SlotDevices] = []
        with self._devices.trial(self._gang) as hold:
            for demand in pods:
                if isinstance(chosen := self._devices.choose(demand, node), Obstacle):
                    return None
                hold(chosen)
                served.append(chosen)
        return served
