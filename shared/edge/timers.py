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
        self._heap: list[tuple[Instant, int, Item]] = []  # May also hold entries that are no longer live.
        self._count = 0

    def set(self, item: Item, when: Instant | None) -> None:
        """None cancels."""
        if when is None:
            self._live.pop(item, None)
        elif item not in self._live or self._live[item][0] != when:
            self._count += 1
            self._live[item] = entry = when, self._count, item
            heappush(self._heap, entry)
        if len(self._heap) > 4 * len(self._live) + 64:
            self._heap = list(self._live.values())
            heapify(self._heap)

    def earliest(self) -> Instant | None:
        heap = self._heap
        while heap and self._live.get(heap[0][2]) is not heap[0]:
            heappop(heap)
        return heap[0][0] if heap else None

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
