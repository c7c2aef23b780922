"""Which nodes a pod may use, whatever is running on them, and which it would rather."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from berth.services.allocation.arrays import Indexes, Mask, Scores
from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.nodes import Nodes
from berth.shared.clock import HOUR, SECOND, Instant
from berth.shared.kube.meta import Requirement
from berth.shared.kube.nodes import CORDON, NodeSelector, Taint, Toleration, untolerated
from berth.shared.kube.pods import PreferredNodes

FIRST_BACK_OFF = 30 * SECOND
LONGEST_BACK_OFF = HOUR

TAINTED = "has a taint that it does not tolerate"

_POOL_SHARE = 1 / 8  # Up to this, a list of the nodes takes no more memory than a mask.


class Whereabouts(Struct, frozen=True, cache_hash=True, gc=False):
    """All that a pod set asks of a node itself. Many shapes ask the same."""

    node_selector: tuple[tuple[str, str], ...]
    affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    preferences: tuple[PreferredNodes, ...]
    volumes: tuple[NodeSelector, ...]
    levels: tuple[str, ...]


class Eligible(NamedTuple):
    mask: Mask
    dislike: Scores | None  # Whole numbers, and 0 for the nodes that it likes best.
    pool: Indexes | None  # The same nodes as the mask, if they are a small part of the cluster.

    def nodes(self) -> Indexes:
        return np.flatnonzero(self.mask) if self.pool is None else self.pool


class Eligibility:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._refusals: dict[str, tuple[Instant, Instant]] = {}  # By node, its last back-off's start and end.
        self.avoided: dict[str, Instant] = {}
        self._known: Cache[Whereabouts, Eligible] = Cache(512)

    def forget(self) -> None:
        self._known.clear()

    def back_off(self, node: str, now: Instant) -> None:
        """Twice as long as last time, unless that is long past. A burst of refusals counts once."""
        start, end = self._refusals.get(node, (0, 0))
        if now >= end:
            length = 2 * (end - start) if now < end + LONGEST_BACK_OFF else 0
            self._refusals[node] = now, now + min(max(length, FIRST_BACK_OFF), LONGEST_BACK_OFF)
            self.avoided[node] = self._refusals[node][1]

    def pardon(self, node: str) -> None:
        self._refusals.pop(node, None)
        self.avoided.pop(node, None)

    def expire(self, now: Instant) -> bool:
        """Whether a back-off has ended."""
        before, self.avoided = self.avoided, {node: end for node, end in self.avoided.items() if end > now}
        return len(before) > len(self.avoided)

    def of(self, where: Whereabouts) -> Eligible:
        return self._known.fetch(where, self._work_out)

    def tests(self, where: Whereabouts) -> Iterator[tuple[str, Mask]]:
        """What is wrong with a node that fails each test, and the nodes that pass it."""
        nodes = self._nodes
        yield from self.selectors(where)
        for selector in where.volumes:
            yield "is out of reach of its volumes", nodes.selected_by(selector)
        for level in where.levels:
            yield f"lacks the topology label {level}", nodes.meeting(Requirement(level, "Exists"))
        yield "is not ready", nodes.health.where(lambda health: bool(health and health.ready))
        if untolerated([CORDON], where.tolerations):
            yield "is cordoned", nodes.health.where(lambda health: not (health and health.cordoned))
        yield TAINTED, self.tolerated(where)
        if self.avoided:
            yield "is avoided for now, after the kubelet refused a pod", ~nodes.only(nodes.indexes(self.avoided))

    def selectors(self, where: Whereabouts) -> Iterator[tuple[str, Mask]]:
        for key, value in where.node_selector:
            yield f"lacks the label {key}={value}", self._nodes.meeting(Requirement(key, "In", (value,)))
        if where.affinity:
            yield "is outside its node affinity", self._nodes.selected_by(where.affinity)

    def tolerated(self, where: Whereabouts) -> Mask:
        return self._nodes.taints.where(lambda taints: not untolerated(taints or (), where.tolerations))

    def _work_out(self, where: Whereabouts) -> Eligible:
        mask = self._nodes.present()
        for _, passing in self.tests(where):
            mask &= passing
        dislike = self._dislike(where)
        among_eligible = dislike[mask]
        pool = np.flatnonzero(mask) if len(among_eligible) <= _POOL_SHARE * len(mask) else None
        if not len(among_eligible) or among_eligible.min() == among_eligible.max():
            return Eligible(mask, None, pool)
        return Eligible(mask, dislike - among_eligible.min(), pool)

    def _dislike(self, where: Whereabouts) -> Scores:
        """As with kube-scheduler's default weights, one PreferNoSchedule taint outweighs all preferred affinity."""

        def soft_taints(taints: tuple[Taint, ...] | None) -> int:
            soft = (taint for taint in taints or () if taint.effect == "PreferNoSchedule")
            return sum(not any(each.tolerates(taint) for each in where.tolerations) for taint in soft)

        column = self._nodes.taints
        weight = 1.0 + sum(term.weight for term in where.preferences)
        dislike: Scores = (np.fromiter(map(soft_taints, column.code_of), np.float64) * weight)[column.codes]
        for term in where.preferences:
            dislike -= term.weight * self._nodes.matching(term.preference)
        return dislike
