"""The most that a gang's pod sets can use at one time, when some of them end before others start."""

from collections import deque
from collections.abc import Collection, Hashable, Mapping
from functools import lru_cache
from typing import Protocol, TypeVar

Item = TypeVar("Item", bound=Hashable)


def peak(uses: Mapping[str, Mapping[Item, int]], after: Mapping[str, Collection[str]]) -> dict[Item, int]:
    """Taken for each item apart. Both arguments go by pod set, and `after` is as in `PodSet`."""
    position = {name: index for index, name in enumerate(uses)}
    earlier = tuple(tuple(position[other] for other in after.get(name, ()) if other in position) for name in uses)
    items = dict.fromkeys(item for use in uses.values() for item in use)
    return {item: _heaviest_overlap(tuple(use.get(item, 0) for use in uses.values()), earlier) for item in items}


@lru_cache(maxsize=4096)
def _heaviest_overlap(weights: tuple[int, ...], earlier: tuple[tuple[int, ...], ...]) -> int:
    """By Dilworth's theorem, the total less all that later sets can inherit from earlier ones: a maximum flow."""
    count, total = len(weights), sum(weights)
    source, sink = 2 * count, 2 * count + 1
    spare: list[dict[int, int]] = [{} for _ in range(sink + 1)]
    for index, weight in enumerate(weights):
        spare[source][index] = spare[count + index][sink] = weight
        spare[index] = {count + other: total for other in earlier[index]}
    while path := _shortest_path(spare, source, sink):
        flow = min(spare[tail][head] for tail, head in path)
        for tail, head in path:
            spare[tail][head] -= flow
            spare[head][tail] = spare[head].get(tail, 0) + flow
        total -= flow
    return total


def _shortest_path(spare: list[dict[int, int]], source: int, sink: int) -> list[tuple[int, int]]:
    came_from, frontier = {source: source}, deque([source])
    while frontier and sink not in came_from:
        tail = frontier.popleft()
        for head, capacity in spare[tail].items():
            if capacity and head not in came_from:
                came_from[head] = tail
                frontier.append(head)
    path, head = [], sink
    while head in came_from and head != source:
        path.append((came_from[head], head))
        head = came_from[head]
    return path


class Ordered(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def after(self) -> tuple[str, ...]: ...


def overlap(one: Ordered, other: Ordered) -> bool:
    """Whether two pod sets of one gang can run at the same time."""
    return one.name not in other.after and other.name not in one.after
