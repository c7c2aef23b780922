"""Where to allocate a claim that several pods of a gang name, since all of them must then reach its devices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Slots
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.devices import Demand
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.events.devices import SlotDevices


def anchors(cluster: Cluster, asks: Sequence[Ask]) -> Iterator[SlotDevices]:
    """Allocations of the first such pod's claims, one for each reach that has room for the sets that name them."""
    sharers = [(ask, ask.demand) for ask in asks if ask.demand and ask.demand.shared]
    if sum(ask.count for ask, _ in sharers) < 2:
        return
    first, demand = sharers[0]
    rooms = [(ask, cluster.fits.of(ask).copies.copy()) for ask, each in sharers if _names(each) >= _names(demand)]
    if any(copies.sum() < ask.count for ask, copies in rooms):
        return
    untried = rooms[0][1] > 0 if first.within is None else (rooms[0][1] > 0) & first.within
    for node in np.argsort(-sum(copies for _, copies in rooms), kind="stable").tolist():
        chosen = cluster.devices.choose(demand, cluster.nodes.names[node]) if untried[node] else ()
        if isinstance(chosen, Obstacle) or not chosen:
            continue
        grants, reach = tuple(grant for grant in chosen if grant.shared), cluster.nodes.present()
        for selector in filter(None, (grant.nodes for grant in grants)):
            reach &= cluster.nodes.selected_by(selector)
        untried &= ~reach
        if all(copies[reach].sum() >= ask.count for ask, copies in rooms):
            yield grants


@contextmanager
def claims_kept(cluster: Cluster, gang: GangId, ask: Ask, others: Sequence[Slots]) -> Iterator[None]:
    """Holds those of the other stages' claims that it names too, since a claim has one allocation for all stages."""
    named = _names(ask.demand) if ask.demand else set()
    with cluster.devices.trial(gang) as hold:
        for slots in others if named else ():
            hold(tuple(grant for grant in next(slots.each_devices(), ()) if grant.shared in named), slots.pod_set)
        yield


def looked_up_again(cluster: Cluster, ask: Ask) -> Ask:
    """Once claims that it names are allocated."""
    demand = ask.demand and ask.demand.shared and cluster.devices.demand(*ask.demand.source)
    return replace(ask, demand=demand) if isinstance(demand, Demand) else ask


def _names(demand: Demand) -> set[str]:
    return {each.shared for each in demand.entries if each.shared}
