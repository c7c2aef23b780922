"""Which pods are where, for the rules that pods have about each other. Without such rules it indexes nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, tally
from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Slots
from berth.services.allocation.cluster.pod_rules import Match, PodRules, Term, pod_rules
from berth.services.allocation.cluster.shapes import PricedShape
from berth.shared.kube.meta import Labels

Label = tuple[str, str]


class Neighbours:
    def __init__(self) -> None:
        self.namespaces: dict[str, Labels] = {}
        self.repellers: dict[Label | None, dict[Term, Counter[int]]] = {}  # By anchor and term, pods on each node.
        self._everyone: dict[Slots, int] = {}
        self._reserved: dict[Slots, int] = {}
        self._by_label: dict[Label, dict[Slots, int]] | None = None
        self._rules: Cache[tuple[str, tuple[Label, ...]], PodRules] = Cache(1024)
        self._censuses: Cache[tuple[Match, ...], Counts] = Cache(16)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_label": None}

    def rules(self, shape: PricedShape, labels: Labels) -> PodRules:
        if not shape.minds_neighbours:
            return PodRules()
        return self._rules.fetch((shape.id, tuple(labels.items())), lambda _: pod_rules(shape, labels))

    def count(self, slots: Slots, sign: int, is_reserved: bool) -> None:
        _enter(self._everyone, slots, sign)
        if is_reserved:
            _enter(self._reserved, slots, sign)
        if slots.shape.repels:
            self._count_repellers(slots, sign)
        if self._by_label is not None:
            _index(self._by_label, slots, sign)
            for matches, census in self._censuses.items():
                if self.meets(slots, matches):
                    np.add.at(census, slots.nodes, sign)

    def rest(self) -> None:
        """Stops keeping censuses up to date, which only pays while many like pods are being placed."""
        self._censuses.clear()

    def census(self, matches: tuple[Match, ...], size: int) -> Counts:
        """How many pods on each node meet all of these."""

        def take(_: object) -> Counts:
            nodes = [slots.nodes for slots in self.matching(matches)]
            return tally(np.concatenate(nodes), size) if nodes else np.zeros(size, np.int64)

        return self._censuses.fetch(matches, take)

    def expected(self, matches: tuple[Match, ...], size: int) -> Counts:
        """The part of the census that only has a reservation, and so may never come."""
        nodes = (slots.nodes for slots in self._reserved if self.meets(slots, matches))
        return tally(np.concatenate([np.zeros(0, np.int64), *nodes]), size)

    def matching(self, matches: tuple[Match, ...]) -> Iterator[Slots]:
        if self._by_label is None:
            self._by_label = {}
            for slots in self._everyone:
                _index(self._by_label, slots, 1)
        anchor = matches[0].anchor
        candidates = self._by_label.get(anchor, {}) if anchor else self._everyone
        return (slots for slots in candidates if self.meets(slots, matches))

    def repelling(self, namespace: str, labels: Labels) -> Iterator[tuple[Term, Indexes]]:
        """The terms of other pods that are against such a pod, each with the nodes that those pods are on."""
        for anchor in None, *labels.items():
            for term, nodes in self.repellers.get(anchor, {}).items():
                if term.match.covers(namespace, labels, self.namespaces):
                    yield term, np.fromiter(nodes, np.int64, len(nodes))

    def meets(self, pods: Slots | Ask, matches: tuple[Match, ...]) -> bool:
        return all(match.covers(pods.shape.namespace, pods.pod_set.labels, self.namespaces) for match in matches)

    def _count_repellers(self, slots: Slots, sign: int) -> None:
        rules = self.rules(slots.shape, slots.pod_set.labels)
        for term in *rules.anti_affinity, *rules.exclusive:
            terms = self.repellers.setdefault(term.match.anchor, {})
            pods = terms.setdefault(term, Counter())
            for node in slots.nodes.tolist():
                pods[node] += sign
                if not pods[node]:
                    del pods[node]
            if not pods:
                del terms[term]
            if not terms:
                del self.repellers[term.match.anchor]


def _enter(register: dict[Slots, int], slots: Slots, sign: int) -> None:
    """The same slots can be in two bookings for a moment."""
    if count := register.get(slots, 0) + sign:
        register[slots] = count
    else:
        del register[slots]


def _index(by_label: dict[Label, dict[Slots, int]], slots: Slots, sign: int) -> None:
    for label in slots.pod_set.labels.items():
        _enter(by_label.setdefault(label, {}), slots, sign)
        if not by_label[label]:
            del by_label[label]
