"""The domains that are worth trying for pod sets that must share one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.arrays import Mask
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.tree import Tree
from berth.shared.peak import peak

MAX_DOMAINS = 16  # For a topology group, from each end.


def shared_domains(cluster: Cluster, group: Sequence[Ask]) -> Iterator[Mask]:
    """For a group's topology: those of its level, and for a preference those above them."""
    request, levels = group[0].topology, group[0].need.where.levels
    if (level := request.required or request.preferred) not in levels:
        return
    tree = cluster.tree(levels)
    for depth in range(levels.index(level), -1, -1):
        for domain in both_ends(roomy_domains(cluster, group, tree, depth), MAX_DOMAINS):
            yield tree.mask(depth, domain)
        if request.required:
            return


def roomy_domains(cluster: Cluster, asks: Sequence[Ask], tree: Tree, depth: int) -> list[int]:
    """Those with room for each kind of pod by itself, tightest first."""
    if not len(tree.order):
        return []
    by_need = defaultdict(list)
    for ask in asks:
        by_need[ask.need].append(ask)
    shares = [tree.sums(depth, cluster.fits.of(ask).copies) / ask.count for ask in map(_as_one, by_need.values())]
    spare = np.stack(shares).min(axis=0)
    for ask in asks:
        for bound in ask.within, ask.limit:
            spare *= bound is None or tree.sums(depth, bound.astype(np.int64)) > 0
    return list(np.argsort(spare, kind="stable")[np.count_nonzero(spare < 1) :].tolist())


def both_ends(domains: list[int], count: int) -> list[int]:
    """The tightest pack best, and the roomiest are the likeliest to do."""
    return list(dict.fromkeys(domains[:count] + domains[::-1][:count]))


def _as_one(alike: Sequence[Ask]) -> Ask:
    """For as many of their pods as can run at one time."""
    pods = {ask.pod_set.name: {"pods": ask.count} for ask in alike}
    return replace(alike[-1], count=peak(pods, {ask.pod_set.name: ask.pod_set.after for ask in alike})["pods"])
