"""What to add to a queue or a node so that a gang could start that otherwise never would."""

import numpy as np

from berth.services.allocation.asks import Ask
from berth.services.allocation.cluster import Cluster
from berth.services.allocation.gangs import Gang
from berth.services.allocation.placer import Placer
from berth.services.allocation.planner import Planner
from berth.services.allocation.room import HOST_PORT
from berth.shared.events.allocation import Obstacle
from berth.shared.explanation import Remedy
from berth.shared.quantity import Amounts, spell


def more_quota(cluster: Cluster, planner: Planner, gang: Gang) -> Remedy | None:
    """For the first choice of flavors that has room now."""
    groups, account = planner.options(), planner.account
    if isinstance(groups, Obstacle) or not account:
        return None
    for asks, usage in planner.choices(groups):
        if account.shortfall(usage) and not isinstance(Placer(cluster, gang.id, quiet=True).place(asks), Obstacle):
            quota: dict[str, Amounts] = {}
            for (flavor, resource), amount in usage.items():
                if (lacking := amount - account.available((flavor, resource))) > 0:
                    quota.setdefault(flavor, {})[resource] = lacking
            more = "; ".join(f"{_spelt(amounts)} of flavor {flavor}" for flavor, amounts in quota.items())
            return Remedy(f"raise the nominal quota of ClusterQueue {account.name} by {more}", quota=quota)
    return None


def more_room(cluster: Cluster, planner: Planner) -> Remedy | None:
    """Only for a single pod set that more of a node's resources are sure to satisfy."""
    groups = planner.options()
    for asks, usage in () if isinstance(groups, Obstacle) else planner.choices(groups):
        ask, need = asks[0], asks[0].need
        if (
            len(asks) > 1
            or not _needs_only_room(cluster, ask)
            or (planner.account and planner.account.shortfall(usage))
        ):
            continue
        copies, among = cluster.fits.of(ask).copies, need.eligible.mask
        if level := ask.topology.required:
            tree, depth = cluster.tree(need.where.levels), need.where.levels.index(level)
            room = tree.sums(depth, copies) + (tree.sums(depth, among.astype(np.int64)) > 0)
            among = among & tree.mask(depth, int(room.argmax()))
        missing = ask.count - int(copies[among].sum())
        lacks = {
            node: _lacking(cluster, need.footprint, node, int(copies[node]) + missing)
            for node in np.flatnonzero(among).tolist()
        }
        node = min(lacks, key=lambda each: sum(amount / need.footprint[key] for key, amount in lacks[each].items()))
        name = cluster.nodes.names[node]
        return Remedy(f"it would fit if node {name} had {_spelt(lacks[node])} more", nodes={name: lacks[node]})
    return None


def _needs_only_room(cluster: Cluster, ask: Ask) -> bool:
    minds_others = ask.shape.minds_neighbours or cluster.neighbours.repellers or ask.within is not None
    has_ports = any(resource.startswith(HOST_PORT) for resource in ask.need.footprint)
    return bool(ask.need.eligible.mask.any()) and not (
        minds_others or has_ports or ask.demand or ask.topology.slice_level
    )


def _lacking(cluster: Cluster, footprint: Amounts, node: int, pods: int) -> Amounts:
    lacking = {key: amount * pods - int(cluster.room.row(key).free[node]) for key, amount in footprint.items()}
    return {key: amount for key, amount in lacking.items() if amount > 0}


def _spelt(amounts: Amounts) -> str:
    return " and ".join(f"{spell(resource, amount)} {resource}" for resource, amount in amounts.items())
