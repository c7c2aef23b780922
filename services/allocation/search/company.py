"""What other pods, and its own, allow a pod set: kube-scheduler's InterPodAffinity and PodTopologySpread filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from berth.services.allocation.arrays import Counts, Indexes, Mask, Scores, totals
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.pod_rules import Match, PodRules, Term
from berth.services.allocation.cluster.state import Cluster
from berth.shared.kube.pods import SpreadConstraint

_ZONE = "topology.kubernetes.io/zone"


@dataclass
class _Spread:
    domain_of: Indexes
    pods: Counts  # By domain.
    counted: Mask  # The domains that set the minimum, none if there are fewer than `minDomains`.
    slack: int  # How far above the minimum a domain may be before the pod joins it.

    def allowed(self) -> Mask:
        least = self.pods[self.counted].min() if self.counted.any() else 0
        return (self.pods <= least + self.slack)[self.domain_of]


class Company:
    """`tests` judge each pod alone. The other rules bind the set's pods to each other."""

    def __init__(self, cluster: Cluster, ask: Ask) -> None:
        self._cluster, self._ask = cluster, ask
        self.tests: list[tuple[str, Mask]] = []
        self._together: list[Indexes] = []
        self._apart: list[Indexes] = []
        self._spreads: list[_Spread] = []
        rules = cluster.neighbours.rules(ask.shape, ask.pod_set.labels)
        if ask.unsettled_volume and ask.count > 1:
            self._together.append(self._domains(_ZONE))
        self._add_affinity(rules.affinity)
        self._add_anti_affinity(rules)
        for constraint, match in rules.spread:
            self._add_spread(constraint, match, rules)

    @property
    def binds_own_pods(self) -> bool:
        return bool(self._together or self._apart or self._spreads)

    def allowed(self) -> Mask:
        return reduce(np.logical_and, (mask for _, mask in self.tests), np.ones(len(self._cluster.nodes), np.bool_))

    def at_most(self, copies: Counts) -> Counts:
        """Pods that keep apart cannot share a node that has the label."""
        for domain_of in self._apart:
            copies = np.where(domain_of == 0, copies, np.minimum(copies, 1))
        return copies

    def regions(self, copies: Counts) -> Iterator[Mask]:
        """Where the whole set might go, tightest first."""
        if not self._together:
            yield copies > 0
            return
        region_of = np.unique(np.stack(self._together), axis=1, return_inverse=True)[1].ravel()
        room = totals(region_of, self.at_most(copies), 0)
        _, first_node = np.unique(region_of, return_index=True)
        for region in np.lexsort((first_node, room)):
            if room[region] >= self._ask.count:
                yield region_of == region

    def thinned(self, copies: Counts, scores: Scores) -> Counts:
        """Fewer copies, such that the set may take any of them."""
        if self._spreads:
            return self._one_by_one(copies.copy(), scores)
        for domain_of in self._apart:
            best_first = np.argsort(np.where(copies > 0, scores, np.inf), kind="stable")
            best = np.zeros_like(copies)
            best[best_first[np.unique(domain_of[best_first], return_index=True)[1]]] = 1
            copies = np.where(domain_of == 0, copies, np.minimum(copies, best))
        return copies

    def _one_by_one(self, copies: Counts, scores: Scores) -> Counts:
        """Each pod joins the emptiest domains, which leaves the most open to those that follow."""
        spreads = [_Spread(each.domain_of, each.pods.copy(), each.counted, each.slack) for each in self._spreads]
        taken = np.zeros_like(copies)
        for _ in range(self._ask.count):
            nodes = np.flatnonzero(reduce(np.logical_and, (each.allowed() for each in spreads), copies > taken))
            if not len(nodes):
                break
            crowding = np.sum([each.pods[each.domain_of[nodes]] for each in spreads], axis=0)
            nodes = nodes[crowding == crowding.min()]
            node = nodes[scores[nodes].argmin()]
            taken[node] += 1
            for each in spreads:
                each.pods[each.domain_of[node]] += 1
            for domain_of in self._apart:
                copies[(domain_of == domain_of[node]) & (domain_of != 0)] = 0
        return taken

    def _add_affinity(self, terms: tuple[Term, ...]) -> None:
        """Only a pod that meets all the terms counts. If there is none, one that meets them itself may go first."""
        if not terms:
            return
        matches = tuple(term.match for term in terms)
        census = self._census(*matches)
        friends = np.flatnonzero(census > self._cluster.neighbours.expected(matches, len(census)))
        domains = [self._domains(term.topology_key) for term in terms]
        goes_first = not any(each[census > 0].any() for each in domains) and all(map(self._meets, matches))
        for term, domain_of in zip(terms, domains, strict=True):
            passing = domain_of != 0 if goes_first else self._near(term, friends)
            self.tests.append((f"lacks the pods that it must be near, by {term.topology_key}", passing))
        if goes_first and self._ask.count > 1:
            self._together += domains

    def _add_anti_affinity(self, rules: PodRules) -> None:
        ask, joins_own_job = self._ask, self._ask.within is not None and not self._ask.topology.exclusive
        for term in *rules.anti_affinity, *(() if joins_own_job else rules.exclusive):
            near = self._near(term, np.flatnonzero(self._census(term.match)))
            self.tests.append((f"is near pods that it avoids, by {term.topology_key}", ~near))
        for term, nodes in self._cluster.neighbours.repelling(ask.shape.namespace, ask.pod_set.labels):
            if not (joins_own_job and term in rules.exclusive):
                self.tests.append((f"is near pods that avoid it, by {term.topology_key}", ~self._near(term, nodes)))
        if ask.count > 1:
            self._apart = [self._domains(term.topology_key) for term in rules.anti_affinity if self._meets(term.match)]

    def _add_spread(self, constraint: SpreadConstraint, match: Match, rules: PodRules) -> None:
        eligibility, where, key = self._cluster.eligibility, self._ask.need.where, constraint.topology_key
        masks = [self._domains(each.topology_key) != 0 for each, _ in rules.spread]
        if constraint.node_affinity_policy != "Ignore":
            masks += [mask for _, mask in eligibility.selectors(where)]
        if constraint.node_taints_policy == "Honor":
            masks.append(eligibility.tolerated(where))
        nodes, domain_of = reduce(np.logical_and, masks), self._domains(key)
        # An empty selector counts no pod, though the pod itself matches it.
        pods = totals(domain_of, self._census(match) * (nodes & bool(match.labels)), 0)
        counted = totals(domain_of, nodes.astype(np.int64), 0) > 0
        counted &= counted.sum() >= (constraint.min_domains or 1)
        spread = _Spread(domain_of, pods, counted, constraint.max_skew - self._meets(match))
        self.tests.append((f"lacks the label {key} to spread by", domain_of != 0))
        if self._ask.count > 1 and match.labels and self._meets(match):
            self._spreads.append(spread)
        else:
            self.tests.append((f"is at its maxSkew of {constraint.max_skew}, by {key}", spread.allowed()))

    def _meets(self, match: Match) -> bool:
        return self._cluster.neighbours.meets(self._ask, (match,))

    def _census(self, *matches: Match) -> Counts:
        return self._cluster.neighbours.census(matches, len(self._cluster.nodes))

    def _domains(self, key: str) -> Indexes:
        return self._cluster.nodes.label(key).codes

    def _near(self, term: Term, nodes: Indexes) -> Mask:
        column = self._cluster.nodes.label(term.topology_key)
        occupied = np.zeros(len(column.code_of), np.bool_)
        occupied[column.codes[nodes]] = True
        occupied[0] = False
        return occupied[column.codes]
