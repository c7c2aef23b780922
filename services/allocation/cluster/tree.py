"""The nodes of a topology in the order of their paths, so that every domain is one run of them."""

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, Mask
from berth.services.allocation.cluster.nodes import Nodes


class Tree:
    """Depths count from 0 at the widest level. At the deepest, each domain is one node."""

    def __init__(self, nodes: Nodes, levels: tuple[str, ...]) -> None:
        self.levels, self._nodes = levels, nodes
        ranks = np.stack([_alphabetical(nodes, level) for level in levels])
        members = np.flatnonzero(ranks.all(axis=0))
        self.order: Indexes = members[np.lexsort(ranks[::-1, members])]
        self.place: Indexes = np.full(len(nodes), -1)
        self.place[self.order] = np.arange(len(self.order))
        opens = np.logical_or.accumulate(np.diff(ranks[:, self.order], prepend=0) != 0)
        self.starts: list[Indexes] = [np.flatnonzero(each) for each in opens]  # Each domain's first place.
        if len(self.starts[-1]) < len(self.order):
            self.starts.append(np.arange(len(self.order)))
        self.deepest = len(self.starts) - 1
        self.first_child: list[Indexes] = [
            np.append(np.searchsorted(below, above), len(below))
            for above, below in zip(self.starts, self.starts[1:], strict=False)
        ]

    def children(self, depth: int, domains: Indexes) -> Indexes:
        bounds = self.first_child[depth]
        return np.concatenate([np.arange(bounds[domain], bounds[domain + 1]) for domain in domains.tolist()])

    def domains_of(self, depth: int, places: Indexes) -> Indexes:
        return np.searchsorted(self.starts[depth], places, side="right") - 1

    def members(self, depth: int, domain: int) -> Indexes:
        starts = self.starts[depth]
        return self.order[starts[domain] : starts[domain + 1] if domain + 1 < len(starts) else None]

    def mask(self, depth: int, domain: int) -> Mask:
        return self._nodes.only(self.members(depth, domain))

    def around(self, level: str, nodes: Indexes) -> Mask | None:
        """The domain of the first of these nodes that is in the tree."""
        places = self.place[nodes]
        if level not in self.levels or not (places >= 0).any():
            return None
        depth = self.levels.index(level)
        return self.mask(depth, int(self.domains_of(depth, places[places >= 0])[0]))

    def sums(self, depth: int, counts: Counts) -> Counts:
        return np.add.reduceat(counts[self.order], self.starts[depth])

    def name(self, depth: int, domain: int) -> str:
        node = self._nodes.facts[self.order[self.starts[depth][domain]]]
        assert node
        return "/".join(node.labels[level] for level in self.levels[: depth + 1])


def _alphabetical(nodes: Nodes, level: str) -> Indexes:
    """Each node's value as its rank from 1, or 0 without one. Codes alone depend on the order of past events."""
    column = nodes.label(level)
    rank_of_code = np.zeros(len(column.code_of), np.int64)
    values = sorted(value for value in column.code_of if value is not None)
    rank_of_code[[column.code_of[value] for value in values]] = np.arange(1, len(values) + 1)
    return rank_of_code[column.codes]


def domain_noun(level: str) -> str:
    noun = level.rpartition("/")[2].removeprefix("topology-")
    return "node" if noun == "hostname" else noun
