"""Ties new slots to the domains that a gang's other slots have settled."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.arrays import Indexes, Mask
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Slots
from berth.services.allocation.cluster.state import Cluster


def tied(cluster: Cluster, ask: Ask, ranks: Sequence[int], others: Sequence[Slots]) -> Ask:
    """The ask for these ranks of its pod set. They are all of one slice and, if it has a domain to itself, one Job."""
    pod_set, request, levels = ask.pod_set, ask.topology, ask.need.where.levels
    ask = replace(ask, count=len(ranks))
    if not ask.wants_tree:
        return ask
    tree, job = cluster.tree(levels), job_of(ask, ranks[0])
    of_stage = [each for each in others if each.pod_set.stage == pod_set.stage]
    of_group = [each for each in others if request.group and (each.shape.topology or request).group == request.group]
    start = ranks[0] - ranks[0] % request.slice_size
    of_slice = _nodes((each, range(start, start + request.slice_size)) for each in others if each.pod_set is pod_set)
    of_job = _nodes((each, each.pod_set.ranks_by_job().get(job, range(0))) for each in of_stage)
    masks: dict[str, Mask | None] = {
        "required": tree.around(request.required, _nodes((each, None) for each in (*of_stage, *of_group))),
        "slice_level": tree.around(request.slice_level, of_slice),
        "exclusive": tree.around(request.exclusive, of_job),
    }
    settled = {field: mask for field, mask in masks.items() if mask is not None}
    if not settled:
        return ask
    request = replace(request, **dict.fromkeys(settled, ""))
    return replace(ask, topology=request, within=reduce(np.logical_and, settled.values()))


def preferred_domains(cluster: Cluster, ask: Ask, others: Sequence[Slots]) -> Iterator[Mask]:
    """Those that the rest of its pod set is in, from the level that it prefers up to the widest."""
    levels, preferred = ask.need.where.levels, ask.topology.preferred
    kin = _nodes((each, None) for each in others if each.pod_set is ask.pod_set)
    if preferred not in levels or not len(kin):
        return
    tree = cluster.tree(levels)
    places = tree.place[kin]
    for depth in range(levels.index(preferred), -1, -1):
        used = np.isin(tree.domains_of(depth, tree.place), tree.domains_of(depth, places[places >= 0]))
        yield used if ask.within is None else used & ask.within


def job_of(ask: Ask, rank: int) -> int:
    return next(job for job, ranks in ask.pod_set.ranks_by_job().items() if rank in ranks)


def _nodes(chosen: Iterable[tuple[Slots, range | None]]) -> Indexes:
    parts = [slots.nodes if ranks is None else slots.split(ranks)[0].nodes for slots, ranks in chosen]
    return np.concatenate([np.zeros(0, np.int64), *parts])
