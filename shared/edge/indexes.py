"""Sets of completion indexes, kept as runs, so that their cost does not grow with `completions`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

_RUN = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


class IndexSet:
    __slots__ = ("_bounds",)

    def __init__(self, text: str = "") -> None:
        """`text` is spelt as Kubernetes spells it, `1,3-5`. Like the Job controller, it skips what it cannot read."""
        self._bounds: list[int] = []  # The start and the stop of each run, ascending.
        for part in text.split(",") if text else ():
            if run := _RUN.fullmatch(part):
                self._set(int(run[1]), int(run[2] or run[1]) + 1, present=True)

    def __len__(self) -> int:
        return sum(self._bounds[1::2]) - sum(self._bounds[::2])

    def add(self, indexes: Iterable[int]) -> None:
        for start, stop in _runs(indexes):
            self._set(start, stop, present=True)

    def discard(self, indexes: Iterable[int]) -> None:
        for start, stop in _runs(indexes):
            self._set(start, stop, present=False)

    def lowest_missing(self, count: int) -> list[int]:
        missing: list[int] = []
        cursor = 0
        for start, stop in self._pairs():
            if len(missing) >= count:
                break
            missing += range(cursor, start)[: count - len(missing)]
            cursor = stop
        return missing + list(range(cursor, cursor + count - len(missing)))

    def overlap(self, other: "IndexSet") -> int:
        """How many indexes are in both."""
        return sum(other._count_between(start, stop) for start, stop in self._pairs())

    def _pairs(self) -> Iterator[tuple[int, int]]:
        bounds = iter(self._bounds)
        return zip(bounds, bounds, strict=True)

    def _count_between(self, start: int, stop: int) -> int:
        low, high = bisect_right(self._bounds, start), bisect_left(self._bounds, stop)
        bounds = [start] * (low % 2) + self._bounds[low:high] + [stop] * (high % 2)
        return sum(bounds[1::2]) - sum(bounds[::2])

    def _set(self, start: int, stop: int, *, present: bool) -> None:
        if start < stop:
            # An odd number of bounds comes before each index that is present.
            low, high = bisect_left(self._bounds, start), bisect_right(self._bounds, stop)
            self._bounds[low:high] = [start] * (low % 2 != present) + [stop] * (high % 2 != present)


def _runs(indexes: Iterable[int]) -> list[tuple[int, int]]:
    distinct = set(indexes)
    if distinct and max(distinct) - min(distinct) < len(distinct):
        return [(min(distinct), max(distinct) + 1)]
    return [(index, index + 1) for index in sorted(distinct)]
