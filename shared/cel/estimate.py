"""An upper bound on the work of a selector, on any device, found without running it.

The library limits loops but not memory, and a trial on one device says nothing of a branch that only another takes.
"""

import re
from math import prod
from typing import Any, NamedTuple

from berth.shared.cel.messages import children, is_binding, is_constant_text

_MOST_ITERATIONS = 10_000  # The library's limits.
_LONGEST_RANGE = 1_000_000
_LONGEST_FORMATTED_NUMBER = 1_400
_SMALL_TYPES = range(1, 5)  # bool, int, uint and double.
_TO_AN_ITEM = ("_[_]", "_[?_]", "_?._", "first", "last", "min", "max", "sum")
_REGEX = ("matches", "find", "findAll")
_QUADRATIC = ("sets.contains", "sets.equivalent", "sets.intersects", "contains", *_REGEX)
_SWELLS = re.compile(r"\\[pP]|\{[0-9]*,?[0-9]{2}|\}\)+\{")  # Unicode classes, and long or nested repeats.


class Bulk(NamedTuple):
    """A string of up to `length` characters, or a list or map of up to `length` items."""

    length: int
    item: "Bulk | None" = None

    @property
    def total(self) -> int:
        return self.length * (max(self.item.total, _NUMBER.length) if self.item else 1)

    def __or__(self, other: "Bulk | None") -> "Bulk":
        if other is None:
            return self
        return Bulk(max(self.length, other.length), self.item | other.item if self.item else other.item)


_NUMBER = Bulk(24)
_VALUE = Bulk(64)  # The API's limits on a device.
_DOMAINS = Bulk(32, Bulk(32, _VALUE))


class Estimate:
    def __init__(self, checked: Any) -> None:
        self.work = 0  # Roughly, in bytes touched.
        self._small = {node for node, kind in checked.types.items() if kind.primitive in _SMALL_TYPES}
        self._bulk(checked.root, {"device": Bulk(4, _DOMAINS), "device.capacity": _DOMAINS}, 1)

    def _bulk(self, node: Any, scope: dict[str, Bulk], times: int) -> Bulk:
        if node.HasField("constant"):
            return Bulk(len(node.constant.text) + len(node.constant.data) or _NUMBER.length)
        if node.HasField("ident"):
            return scope.get(node.ident.name, _NUMBER)
        if node.HasField("loop"):
            return self._loop(node, scope, times)
        parts = [self._bulk(child, scope, times) for child in children(node)]
        function = node.call.function
        if node.HasField("select") or function in _TO_AN_ITEM:
            self.work += times * parts[0].length
            return _VALUE if node.select.field == "driver" and parts[0] == Bulk(4, _DOMAINS) else _item(parts[0])
        if not node.HasField("call"):
            return Bulk(len(parts), _any_of(parts))
        result = _NUMBER if node.id in self._small else _result(node, parts)
        totals = [part.total for part in parts] * (2 if function == "distinct" else 1)
        self.work += times * (result.total + (prod if function in (*_QUADRATIC, "distinct") else sum)(totals))
        if function in _REGEX:
            self.work += times * _regex_work(node.call.args[-1 if function == "matches" else 0])
        return result

    def _loop(self, node: Any, scope: dict[str, Bulk], times: int) -> Bulk:
        loop = node.loop
        total = self._bulk(loop.start, scope, times)
        if not is_binding(node):
            over = self._bulk(loop.over, scope, times)
            inner = scope | dict.fromkeys((loop.item, loop.second_item), _item(over)) | {loop.total: total}
            step = self._bulk(loop.step, inner, min(times * over.length, _MOST_ITERATIONS))
            total = Bulk(min(over.length, _MOST_ITERATIONS) * step.length, step.item) if total.item else _NUMBER
        return self._bulk(loop.result, scope | {loop.total: total}, times)


def _regex_work(pattern: Any) -> int:
    """Of compiling it. A short pattern can stand for a large automaton."""
    return 5_000 if is_constant_text(pattern) and not _SWELLS.search(pattern.constant.text) else 2_000_000


def _item(bulk: Bulk) -> Bulk:
    return _NUMBER | bulk.item


def _any_of(parts: list[Bulk]) -> Bulk:
    result = Bulk(0)
    for part in parts:
        result |= part
    return result


def _result(node: Any, parts: list[Bulk]) -> Bulk:
    first, last = (parts[0], parts[-1]) if parts else (_NUMBER, _NUMBER)
    match node.call.function:
        case "_?_:_":
            return parts[1] | parts[2]
        case "split" | "findAll":
            return Bulk(first.length + 1, first)
        case "replace":
            return Bulk((first.length + 1) * (parts[2].length + 1))
        case "join":
            return Bulk(first.total + first.length * last.length)
        case "format":
            return Bulk(first.length + 8 * last.total + last.length * _LONGEST_FORMATTED_NUMBER)
        case "bytes" | "strings.quote" | "getEscapedPath":
            return Bulk(12 * first.length + 2)
        case "getQuery":
            return Bulk(first.length, Bulk(first.length, first))
        case "flatten":
            return Bulk(first.total, _any_of(_levels(first)))
        case "lists.range":
            is_known = node.call.args[0].HasField("constant")
            return Bulk(max(0, node.call.args[0].constant.number) if is_known else _LONGEST_RANGE, _NUMBER)
        case "cel.@mapInsert" if len(parts) == 3:
            return Bulk(first.length + 1, _any_of(parts[1:]) | first.item)
    return Bulk(sum(part.length for part in parts), _any_of(parts).item)


def _levels(bulk: Bulk) -> list[Bulk]:
    return [bulk.item, *_levels(bulk.item)] if bulk.item else []
