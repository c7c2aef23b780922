"""Alarms that can be moved or cancelled, and read without being used up."""

from collections.abc import Hashable
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from berth.shared.clock import Instant

Item = TypeVar("Item", bound=Hashable)


class Timers(Generic[Item]):
    """At most one for each item."""

    def __init__(self) -> None:
        self._live: dict[Item, tuple[Instant, int, Item]] = {}
        self._heap: list[tuple[Instant, int, Item]] = []  # The first entry is live. Others may no longer be.
        self._count = 0

    def set(self, item: Item, when: Instant | None) -> None:
        """None cancels."""
        live, heap = self._live, self._heap
        former = live.get(item)
        if when == (former and former[0]):
            return
        if when is None:
            del live[item]
        else:
            self._count += 1
            live[item] = entry = when, self._count, item
            heappush(heap, entry)
        if former:
            self._sweep()

    def earliest(self) -> Instant | None:
        return self._heap[0][0] if self._heap else None

    def due(self, now: Instant) -> list[Item]:
        """Earliest first, and then in the order in which they were set."""
        heap = self._heap
        if not heap or heap[0][0] > now:
            return []
        places, found = [0], []
        for place in places:
            if place < len(heap) and heap[place][0] <= now:
                found.append(heap[place])
                places += 2 * place + 1, 2 * place + 2
        return [entry[2] for entry in sorted(found) if self._live.get(entry[2]) is entry]

    def _sweep(self) -> None:
        live, heap = self._live, self._heap
        if len(heap) > 4 * len(live) + 64:
            heap[:] = live.values()
            heapify(heap)
        while heap and live.get(heap[0][2]) is not heap[0]:
            heappop(heap)
