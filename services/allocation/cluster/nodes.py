"""The nodes as columns of interned values, so that a selector is a few vector operations."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from berth.services.allocation.arrays import Indexes, Mask
from berth.services.allocation.cache import Cache
from berth.shared.events.inventory import NodeCached
from berth.shared.kube.meta import Requirement
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm, Taint

Value = TypeVar("Value", bound=Hashable)

NOWHERE = 0
"""An index that no node has. It stands in for an unknown node during a trial."""


class Health(NamedTuple):
    ready: bool
    cordoned: bool


class Column(Generic[Value]):
    """One property of every node, as a code. Code 0 is a node that lacks it."""

    def __init__(self, facts: list[NodeCached | None], read: Callable[[NodeCached], Value | None]) -> None:
        self._read = read
        self.code_of: dict[Value | None, int] = {None: 0}
        self.codes: Indexes = np.fromiter(map(self.encode, facts), np.int64, len(facts))

    def encode(self, node: NodeCached | None) -> int:
        return self.code_of.setdefault(self._read(node) if node else None, len(self.code_of))

    def where(self, test: Callable[[Value | None], bool]) -> Mask:
        return np.fromiter(map(test, self.code_of), np.bool_, len(self.code_of))[self.codes]


class Nodes:
    """A node keeps its index after it is removed, for as long as slots are booked on it."""

    def __init__(self) -> None:
        self.names = [""]
        self.facts: list[NodeCached | None] = [None]
        self.index: dict[str, int] = {}
        self.absent: dict[str, None] = {}
        self._unused: list[int] = []
        self._labels: Cache[str, Column[str]] = Cache(128)
        self._taints: Cache[None, Column[tuple[Taint, ...]]] = Cache(1)
        self._health: Cache[None, Column[Health]] = Cache(1)

    def __len__(self) -> int:
        """The length of every vector, which leaves room to grow."""
        return len(self.names)

    def enrol(self, name: str) -> int:
        if name not in self.index:
            if not self._unused:
                self._grow()
            self.index[name] = self._unused.pop()
            self.names[self.index[name]] = name
            self.absent[name] = None
        return self.index[name]

    def strike_off(self, name: str) -> None:
        del self.absent[name]
        self._unused.append(self.index.pop(name))

    def put(self, name: str, node: NodeCached | None) -> None:
        index = self.index[name]
        self.facts[index] = node
        if node:
            self.absent.pop(name, None)
        else:
            self.absent[name] = None
        for columns in self._columns():
            for column in list(columns.values()):
                column.codes[index] = column.encode(node)
                if len(column.code_of) > 2 * len(self):  # Mostly the values of nodes that are long gone.
                    columns.clear()

    def indexes(self, names: Iterable[str]) -> Indexes:
        return np.array([self.index.get(name, NOWHERE) for name in names], np.int64)

    def label(self, key: str) -> Column[str]:
        return self._labels.fetch(key, lambda _: Column(self.facts, lambda node: node.labels.get(key)))

    @property
    def taints(self) -> Column[tuple[Taint, ...]]:
        return self._taints.fetch(None, lambda _: Column(self.facts, lambda node: node.taints))

    @property
    def health(self) -> Column[Health]:
        return self._health.fetch(None, lambda _: Column(self.facts, lambda node: Health(node.ready, node.cordoned)))

    def present(self) -> Mask:
        return np.not_equal(self.health.codes, 0)

    def only(self, indexes: Indexes) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        mask[indexes] = True
        return mask

    def selected_by(self, selector: NodeSelector) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        for term in selector.node_selector_terms:
            mask |= self.matching(term)
        return mask

    def matching(self, term: NodeSelectorTerm) -> Mask:
        mask = np.full(len(self), bool(term.match_expressions or term.match_fields))
        for expression in term.match_expressions:
            mask &= self.meeting(expression)
        for field in term.match_fields:
            mask &= self.only(self.indexes(field.values)) == (field.operator == "In")
        return mask

    def meeting(self, requirement: Requirement) -> Mask:
        column = self.label(requirement.key)
        if requirement.operator in ("Gt", "Lt"):
            return column.where(requirement.accepts)
        # The other operators treat all the values that they do not list alike, and there may be one for each node.
        accepted = np.full(len(column.code_of), requirement.operator in ("NotIn", "Exists"))
        for value in None, *requirement.values:
            if value in column.code_of:
                accepted[column.code_of[value]] = requirement.accepts(value)
        return accepted[column.codes]

    def _columns(self) -> tuple[Cache[Any, Column[Any]], ...]:
        return self._labels, self._taints, self._health

    def _grow(self) -> None:
        size, more = len(self), len(self) // 8 + 8
        self.names += [""] * more
        self.facts += [None] * more
        self._unused += reversed(range(size, size + more))
        for columns in self._columns():
            columns.clear()
