"""How much of each resource is free on each node. Pod slots and host ports are resources too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from berth.services.allocation.arrays import Counts, Indexes, Selection, arithmetic_for
from berth.shared.kube.pods import PodSpec
from berth.shared.quantity import INT64_MAX, Amounts

SLOTS = "pods"
HOST_PORT = "host port "
_WHOLE_PORT = 2**20  # More than a node has addresses.
_PLENTY = 2**31
_FEW_NODES = 5  # Up to so many, sums are quicker node by node than on vectors.


def host_ports(spec: PodSpec) -> Amounts:
    """A port on every address takes all of that port. On one address it takes a share, and all of that address's."""
    taken: Amounts = {}
    for container in *(each for each in spec.init_containers if each.is_sidecar), *spec.containers:
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                resource = f"{HOST_PORT}{number}/{port.protocol or 'TCP'}"
                if port.host_ip in ("", "0.0.0.0"):
                    taken[resource] = _WHOLE_PORT
                else:
                    taken.setdefault(resource, 1)
                    taken[f"{resource} on {port.host_ip}"] = _WHOLE_PORT
    return taken


class Row:
    """One resource. Its vectors are int64 until that might wrap, and hold Python's own integers from then on."""

    def __init__(self, resource: str, size: int) -> None:
        self.default = self.largest = _WHOLE_PORT if resource.startswith(HOST_PORT) else 0
        self.allocatable: NDArray[Any] = np.full(size, self.default)
        self.free: NDArray[Any] = self.allocatable.copy()
        self.taken = 0

    def widen(self) -> None:
        self.allocatable, self.free = self.allocatable.astype(object, copy=False), self.free.astype(object, copy=False)

    def grow(self, size: int) -> None:
        more = np.full(size - len(self.free), self.default)
        self.allocatable, self.free = np.concatenate([self.allocatable, more]), np.concatenate([self.free, more])


class Room:
    def __init__(self) -> None:
        self.size = 1
        self.rows: dict[str, Row] = {}
        self.tick = 0  # Counts changes, so that what is derived from the room can catch up with only those.
        self._changed_at: Counts = np.zeros(self.size, np.int64)
        self._recent: dict[int, int] = {}  # The same for the few nodes that changed last, oldest first.
        self._recent_since = 0  # No other node has changed after this tick.

    def __getstate__(self) -> dict[str, Any]:
        return vars(Room()) | {"size": self.size, "rows": self.rows, "_changed_at": np.zeros(self.size, np.int64)}

    def grow(self, size: int) -> None:
        if size > self.size:
            self.size, self._changed_at = size, np.pad(self._changed_at, (0, size - self.size))
            for row in self.rows.values():
                row.grow(size)

    def row(self, resource: str) -> Row:
        return self.rows.get(resource) or Row(resource, self.size)

    def resize(self, node: int, before: Amounts, after: Amounts) -> None:
        for resource in before | after:
            row = self.rows[resource] = self.row(resource)
            amount = max(after.get(resource, 0), 0)
            row.largest = max(row.largest, amount)
            if amount > INT64_MAX:
                row.widen()
            row.free[node] += amount - int(row.allocatable[node])
            row.allocatable[node] = amount

    def take(self, nodes: Indexes, amounts: Amounts, sign: int) -> None:
        """Once for each time that a node is listed. A sign of -1 gives it back."""
        rows, count, first = self.rows, len(nodes), nodes.item(0)
        for resource, amount in amounts.items():
            row = rows.get(resource) or rows.setdefault(resource, Row(resource, self.size))
            amount *= sign
            row.taken = taken = row.taken + amount * count
            if taken > INT64_MAX:
                row.widen()
            if count == 1:
                row.free[first] = row.free.item(first) - amount
            else:
                np.subtract.at(row.free, nodes, amount)
            if not taken and row.largest == row.default:
                del rows[resource]
        self.touch(nodes)

    def touch(self, nodes: Indexes) -> None:
        self.tick += 1
        if len(nodes) != 1:
            self._changed_at[nodes] = self.tick
            self._recent, self._recent_since = {}, self.tick
            return
        node, recent = nodes.item(0), self._recent
        recent.pop(node, None)
        self._changed_at[node] = recent[node] = self.tick
        if len(recent) > _FEW_NODES:
            self._recent_since = recent.pop(next(iter(recent)))

    def changed_since(self, tick: int) -> Indexes | list[int]:
        """A list if they are few."""
        if tick >= self._recent_since:
            return sorted([node for node, changed_at in self._recent.items() if changed_at > tick])
        return np.flatnonzero(self._changed_at > tick)

    def copies(self, amounts: Amounts, nodes: Selection, optional: frozenset[str], *, empty: bool = False) -> Any:
        """How many times these amounts fit on each node, as it is or if it were empty.

        An optional resource does not count on a node that has none of it.
        """
        at, least = arithmetic_for(nodes)
        fewest = _PLENTY
        for resource, amount in amounts.items():
            row = self.row(resource)
            have = at(row.allocatable if empty else row.free, nodes)
            copies = have // amount if amount <= row.largest else have * 0
            if resource in optional:
                copies = np.where(row.allocatable[nodes] > 0, copies, _PLENTY)
            fewest = least(fewest, copies)
        return max(fewest, 0) if isinstance(nodes, int) else np.asarray(np.maximum(fewest, 0), np.int64)

    def is_vacant(self, node: int) -> bool:
        row = self.rows.get(SLOTS)
        return row is None or bool(row.free[node] == row.allocatable[node])
