"""Decisions about gangs that hold a booking, or must: bound pods, lost slots and reservations that have come due."""

from collections.abc import Collection, Iterator
from itertools import groupby

from msgspec.structs import replace

from berth.services.allocation.admission.flavors import ask_for, charges_on, look_up
from berth.services.allocation.arrays import tally
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.cluster.gangs import Gang
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.devices import Demand
from berth.services.allocation.search.placer import Placer
from berth.services.allocation.search.ties import job_of, tied
from berth.shared.events import Event
from berth.shared.events.allocation import (
    GangEvicted,
    GangPlaced,
    Obstacle,
    ReservationDropped,
    SetPlacement,
    SlotsMoved,
)


def place_bound(cluster: Cluster, gang: Gang) -> GangPlaced:
    queue, placements = cluster.quotas.queues.get(gang.standing.queue), []
    for pod_set, shape in zip(gang.request.pod_sets, gang.shapes, strict=True):
        requests, claims = shape.price.requests, pod_set.claims
        nodes, counts = zip(*((node, len(list(run))) for node, run in groupby(pod_set.nodes)), strict=True)
        devices = cluster.devices.of_bound_pod(shape.namespace, claims) if claims else ()
        demand = cluster.devices.demand(shape.namespace, claims, requests, pod_set.pods) if queue else None
        charges = (
            charges_on(cluster, shape, demand if isinstance(demand, Demand) else None, queue, nodes[0]) if queue else ()
        )
        by_rank = (devices,) * len(pod_set.nodes) if devices else ()
        placements.append(SetPlacement(pod_set.name, nodes, counts, requests, charges, by_rank))
    return GangPlaced(gang.id, tuple(placements), queue.queue if queue else "")


def confirm(cluster: Cluster, gang: Gang) -> Event:
    """Turns a reservation that is not held into a placement that is, if it still fits where it was made."""
    reserved = gang.booking
    assert reserved
    asks = [_ask_again(cluster, gang, slots) for slots in reserved.slots]
    found = next((ask for ask in asks if isinstance(ask, Obstacle)), None) or Placer(cluster, gang.id).place(
        [
            replace(ask, limit=tally(slots.nodes, len(cluster.nodes)))
            for ask, slots in zip(asks, reserved.slots, strict=True)
            if isinstance(ask, Ask)
        ]
    )
    if isinstance(found, Obstacle):
        return ReservationDropped(gang.id, "the place that was cleared for it no longer fits")
    account, queue = cluster.quotas.account(reserved.queue), cluster.quotas.queues.get(reserved.queue)
    held = (gang.standing.hold or (queue and queue.hold)) and (gang.standing.drain or not gang.heir)
    if reserved.queue and not gang.request.admitted and (held or not account or account.shortfall(reserved.usage)):
        return ReservationDropped(gang.id, "the quota that was cleared for it is no longer there")
    cluster.hold(Booking(gang.id, found, reserved.queue))
    return GangPlaced(gang.id, tuple(slots.placement(cluster.nodes.names) for slots in found), reserved.queue)


def repair(cluster: Cluster, gang: Gang, lost: dict[str, set[int]], reason: str) -> list[Event]:
    """Moves lost slots within the domains that the rest of the gang is in, or else evicts the gang."""
    booking = gang.booking
    assert booking
    kept, missing = booking, list[Slots]()
    for pod_set, ranks in lost.items():
        chosen, others = kept.split(pod_set, ranks)
        kept, missing = Booking(gang.id, others), missing + chosen
    placed, events = list(kept.slots), []
    with cluster.trial():
        cluster.release(booking)
        for slots in missing:
            for moved in _replacements(cluster, gang, slots, placed):
                if isinstance(moved, Obstacle):
                    return [GangEvicted(gang.id, f"{reason}, and its pods cannot be replaced: {moved.message}")]
                placed.append(moved)
                nodes = tuple(cluster.nodes.names[node] for node in moved.nodes.tolist())
                events.append(
                    SlotsMoved(gang.id, moved.pod_set.name, tuple(moved.ranks), nodes, tuple(moved.each_devices()))
                )
    cluster.swap(booking, Booking(gang.id, placed, booking.queue))
    return list(events)


def _replacements(cluster: Cluster, gang: Gang, lost: Slots, placed: Collection[Slots]) -> Iterator[Slots | Obstacle]:
    """Slice by slice and Job by Job, where those have domains. Each must join `placed` before the next."""
    whole = _ask_again(cluster, gang, lost)
    if isinstance(whole, Obstacle):
        yield whole
        return
    request = whole.topology

    def part(rank: int) -> tuple[int, int]:
        return job_of(whole, rank) if request.exclusive else 0, rank // request.slice_size if request.slice_level else 0

    for _, run in groupby(sorted(lost.ranks), part):
        ranks, others = list(run), list(placed)
        found = Placer(cluster, gang.id).place_beside(tied(cluster, whole, ranks, others), others)
        if isinstance(found, Obstacle):
            yield found
        else:
            devices = dict(zip(ranks, found[0].each_devices(), strict=False))
            yield replace(found[0], ranks=ranks, devices=devices or None)


def _ask_again(cluster: Cluster, gang: Gang, slots: Slots) -> Ask | Obstacle:
    """In the flavors, and at the price, that these slots were granted."""
    wanted = look_up(cluster, gang, slots.pod_set, slots.shape)
    if isinstance(wanted, Obstacle):
        return wanted
    known, names = cluster.quotas.flavors, dict.fromkeys(charge.flavor for charge in slots.charges)
    ask = ask_for(cluster, wanted, [known[name] for name in names if name in known], slots.charges)
    need = cluster.need(ask.need.where, slots.shape.footprint(slots.requests), ask.need.optional)
    return replace(ask, need=need, requests=slots.requests)
