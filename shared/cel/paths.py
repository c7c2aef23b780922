"""Follows `device` through a selector, to learn which of its attributes and capacities can matter."""

from enum import IntEnum
from typing import Any

from berth.shared.cel.messages import children, is_binding, is_constant_text

_LOOKUPS = ("_[_]", "_[?_]", "_?._")


class Level(IntEnum):
    OTHER = 0
    DOMAIN = 1  # device.attributes[domain]
    DOMAINS = 2  # device.attributes
    DEVICE = 3


class Paths:
    def __init__(self, root: Any) -> None:
        self.domain_lookups: set[int] = set()  # The ids of the nodes that look up a domain.
        self._names: set[str] = set()
        self._reads_all = False
        self._use(root, {"device": Level.DEVICE, "device.capacity": Level.DOMAINS})

    @property
    def reads(self) -> frozenset[str] | None:
        return None if self._reads_all else frozenset(self._names)

    def _use(self, node: Any, scope: dict[str, Level]) -> None:
        """A part of the device that is used as a value can give away anything in it."""
        if self._level(node, scope) is not Level.OTHER:
            self._reads_all = True

    def _level(self, node: Any, scope: dict[str, Level]) -> Level:
        function, arguments = node.call.function, node.call.args
        if node.HasField("ident"):
            return scope.get(node.ident.name, Level.OTHER)
        if node.HasField("select"):
            return self._step(node, self._level(node.select.operand, scope), node.select.field)
        if function in _LOOKUPS:
            return self._step(node, self._level(arguments[0], scope), self._key(arguments[1], scope))
        if function == "@in":
            level = self._step(None, self._level(arguments[1], scope), self._key(arguments[0], scope))
            self._reads_all |= level is not Level.OTHER
        elif node.HasField("loop"):
            return self._loop(node, scope)
        else:
            for child in children(node):
                self._use(child, scope)
        return Level.OTHER

    def _loop(self, node: Any, scope: dict[str, Level]) -> Level:
        loop = node.loop
        if is_binding(node):
            return self._level(loop.result, scope | {loop.total: self._level(loop.start, scope)})
        inner = scope | dict.fromkeys((loop.item, loop.second_item, loop.total), Level.OTHER)
        for child in (loop.over, loop.start):
            self._use(child, scope)
        for child in (loop.condition, loop.step, loop.result):
            self._use(child, inner)
        return Level.OTHER

    def _key(self, node: Any, scope: dict[str, Level]) -> str | None:
        self._use(node, scope)
        return node.constant.text if is_constant_text(node) else None

    def _step(self, node: Any, level: Level, key: str | None) -> Level:
        if level is Level.DEVICE:
            return Level.OTHER if key in ("driver", "allowMultipleAllocations") else Level.DOMAINS
        if level is Level.DOMAINS:
            if node:
                self.domain_lookups.add(node.id)
            return Level.DOMAIN
        if level is Level.DOMAIN:
            self._reads_all |= key is None
            self._names.add(key or "")
        return Level.OTHER
