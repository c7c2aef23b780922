"""A circle is some pod sets of a gang that required pod affinity ties to each other."""

from collections import defaultdict
from collections.abc import Sequence

from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.pod_rules import Term
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.tree import Tree


def circles(cluster: Cluster, asks: Sequence[Ask]) -> list[list[Ask]]:
    by_terms = defaultdict(set)
    for ask in asks:
        if terms := _terms(cluster, ask):
            by_terms[terms].add(ask)
    found: list[set[Ask]] = []
    for terms, followers in by_terms.items():
        matches = tuple(term.match for term in terms)
        leaders = {ask for ask in asks if cluster.neighbours.meets(ask, matches)}
        circle = followers | leaders
        if leaders and len(circle) > 1:
            apart = [each for each in found if each.isdisjoint(circle)]
            found = [*apart, circle.union(*(each for each in found if each not in apart))]
    return [[ask for ask in asks if ask in circle] for circle in found]


def are_separable(tied: Sequence[Sequence[Ask]], asks: Sequence[Ask]) -> bool:
    """Whether each circle may be placed as if those before it were running already."""
    minds_turns = (ask.shape.spec.topology_spread_constraints or (ask.demand and ask.demand.shared) for ask in asks)
    if any(ask.pod_set.after for ask in asks) and any(minds_turns):
        return False
    return not any(_splits_a_group(set(circle), asks) for circle in tied)


def meeting_grounds(cluster: Cluster, circle: Sequence[Ask]) -> list[Tree]:
    """The domains of each key that ties the circle. The narrowest come first, since they satisfy the wider too."""
    keys = sorted({term.topology_key for ask in circle for term in _terms(cluster, ask)})
    return sorted((cluster.tree((key,)) for key in keys), key=lambda tree: -len(tree.starts[0]))


def _terms(cluster: Cluster, ask: Ask) -> tuple[Term, ...]:
    return cluster.neighbours.rules(ask.shape, ask.pod_set.labels).affinity


def _splits_a_group(circle: set[Ask], asks: Sequence[Ask]) -> bool:
    groups = {ask.group for ask in circle}
    return any(ask.group in groups and ask not in circle for ask in asks)
