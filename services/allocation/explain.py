"""Why a gang waits, and the smallest change that would start it, found by the code that decides."""

import pickle
from collections.abc import Iterable, Iterator

import numpy as np

from berth.services.allocation.admission.clearance import clear
from berth.services.allocation.admission.planner import Plan, Planner
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.cluster.gangs import Flux, Gang
from berth.services.allocation.growth import grow, nearness
from berth.services.allocation.ledger import Ledger
from berth.services.allocation.order.backlog import LASTING, Backlog, turn
from berth.services.allocation.order.parking import Parking
from berth.services.allocation.order.round import Round, behind
from berth.shared.events.allocation import GangBlocked, GangPlaced, GangReserved, Obstacle
from berth.shared.explanation import Explanation, Remedy
from berth.shared.kube.meta import Key, split_key

MAX_REHEARSALS = 8


def explain(ledger: Ledger, gang: Gang) -> Explanation:
    cluster, gangs, queue = ledger.cluster, ledger.gangs, gang.standing.queue
    if gang.waits_for is not None:
        leaving = _workloads(gangs.leaving[each] for each in sorted(gang.waits_for) if each in gangs.leaving)
        waiting = Obstacle("room", f"room is reserved for it, and is free once {_listed(leaving)} has stopped")
        return Explanation(waiting if leaving else None, queue=queue, holders=leaving)
    if gang not in ledger.backlog:
        return Explanation(None, queue=queue)
    ahead = _ahead(ledger, gang)
    with cluster.trial():
        planner = Planner(cluster, gangs, gang, Flux(gangs))
        plan = planner.plan()
        if isinstance(plan, Obstacle) and (plan.cause in LASTING or not planner.wish.blocks_queue):
            return Explanation(plan, plan.cause in ("rejected", "selector"), queue, len(ahead))
        strict = bool(planner.queue and planner.queue.strict and planner.account)
        blockers = [each for each in ahead if ledger.backlog.reason(each)[0] not in LASTING] if strict else []
        if not (blockers or isinstance(plan, Obstacle)):
            return Explanation(None, queue=queue, ahead=len(ahead))
        obstacle = behind(blockers[0], queue) if blockers else plan
        assert isinstance(obstacle, Obstacle)
        holders = _holders(ledger, planner, gang) if isinstance(plan, Obstacle) else []
    if holders is None:
        assert isinstance(plan, Obstacle)
        lasting = _on_an_idle_cluster(ledger, gang, plan)
        return Explanation(lasting, lasting.cause != "search", queue, len(ahead), (), _grown(ledger, gang, blockers))
    ending = _rehearsed(ledger, gang, holders, blockers)
    remedy = Remedy(f"it can start when {', and '.join(_endings(ending))}", _workloads(ending)) if ending else None
    return Explanation(obstacle, False, queue, len(ahead), _workloads(holders), remedy)


def restated(ledger: Ledger) -> list[GangBlocked]:
    """What those that wait would be told if they had only just come."""
    cluster, gangs, backlog = ledger.cluster, ledger.gangs, Backlog()
    for line in ledger.backlog.lines():
        for gang in line.gangs:
            backlog.add(gang)
    with cluster.trial():
        events = Round(cluster, gangs, backlog, Parking(cluster, gangs, backlog)).run()
    return [event for event in events if type(event) is GangBlocked]


def _on_an_idle_cluster(ledger: Ledger, gang: Gang, obstacle: Obstacle) -> Obstacle:
    """What would be left to stop it if all else ended, unless it needs other pods."""
    cluster = ledger.cluster
    with cluster.trial():
        for other in ledger.gangs.known.values():
            if other.booking:
                cluster.release(other.booking)
        idle = Planner(cluster, ledger.gangs, gang, None).plan()
    if not isinstance(idle, Obstacle) or idle == obstacle:
        return obstacle
    if idle.cause == "affinity" and any(shape.spec.affinity.pod_affinity.required for shape in gang.shapes):
        return obstacle
    return Obstacle(idle.cause, f"even with nothing else running, {idle.message}")


def _grown(ledger: Ledger, gang: Gang, blockers: list[Gang]) -> Remedy | None:
    """The least that would do in time or, if it needs pods that run now, the least that would do at once."""
    frozen = pickle.dumps((ledger, gang, blockers))
    return _grown_in(*pickle.loads(frozen), waiting=True) or _grown_in(*pickle.loads(frozen), waiting=False)


def _grown_in(ledger: Ledger, gang: Gang, blockers: list[Gang], *, waiting: bool) -> Remedy | None:
    cluster = ledger.cluster
    with cluster.trial():
        for other in ledger.gangs.known.values() if waiting else ():
            if other.booking and not other.request.protected:
                cluster.release(other.booking)
        growth = grow(cluster, Planner(cluster, ledger.gangs, gang, None), gang.id)
    if growth is None:
        return None
    with cluster.trial():
        planner = Planner(cluster, ledger.gangs, gang, None)
        holders = _holders(ledger, planner, gang) if isinstance(planner.plan(), Obstacle) else []
    ending = None if holders is None else _rehearsed(ledger, gang, holders, blockers)
    if ending is None:
        return None
    clauses = [*growth.clauses(cluster), *_endings(ending)]
    return Remedy(f"it can start if {', and '.join(clauses)}", _workloads(ending), growth.quota, growth.nodes)


class _Start:
    """The goal that the gang starts without evicting anyone."""

    def __init__(self, ledger: Ledger, gang: Gang, asks: list[Ask]) -> None:
        self._ledger, self._gang = ledger, gang
        self._is_local = not any(ask.demand or ask.shape.minds_neighbours for ask in asks)

    def is_affordable(self) -> bool:
        return True

    def reach(self) -> Plan | None:
        plan = Planner(self._ledger.cluster, self._ledger.gangs, self._gang, None).plan()
        return None if isinstance(plan, Obstacle) else plan

    def outlives(self, result: Plan, booking: Booking) -> bool:
        if not self._is_local or (result.queue and booking.queue) or any(each.shape.repels for each in booking.slots):
            return False
        return not any(np.isin(slots.nodes, booking.nodes()).any() for slots in result.slots)


def _holders(ledger: Ledger, planner: Planner, gang: Gang) -> list[Gang] | None:
    """Few gangs whose end would let it start, or None if there are none."""
    groups = planner.options()
    if isinstance(groups, Obstacle):
        return None
    asks = [ask for group in groups for option in group for ask in option]
    scores = np.max([nearness(ledger.cluster, ask) for ask in asks], axis=0)
    booked = [(each, each.booking) for each in ledger.gangs.known.values() if each.booking and each.booking.slots]
    friends = {slots for ask in asks for slots in _friends(ledger, ask)}

    def key(pair: tuple[Gang, Booking]) -> tuple[bool, bool, float, int]:
        other, booking = pair
        nodes = booking.nodes()
        return not friends.isdisjoint(booking.slots), other.request.protected, -scores[nodes].max(), -len(nodes)

    found = clear(ledger.cluster, (each for each, _ in sorted(booked, key=key)), _Start(ledger, gang, asks))
    return found and found.gangs


def _friends(ledger: Ledger, ask: Ask) -> Iterator[Slots]:
    neighbours = ledger.cluster.neighbours
    if terms := neighbours.rules(ask.shape, ask.pod_set.labels).affinity:
        yield from neighbours.matching(tuple(term.match for term in terms))


def _rehearsed(ledger: Ledger, gang: Gang, holders: list[Gang], blockers: list[Gang]) -> list[Gang] | None:
    """Adds those that wait ahead of it and would take what is freed. None if that leads to no end, or to its own."""
    cluster, gangs, ending = ledger.cluster, ledger.gangs, [*holders, *blockers]
    for _ in range(MAX_REHEARSALS):
        with cluster.trial():
            for each in holders:
                assert each.booking
                cluster.release(each.booking)
            events = Round(cluster, gangs, ledger.backlog, Parking(cluster, gangs, ledger.backlog), ending).run()
        started = [gangs.known[event.gang] for event in events if isinstance(event, GangPlaced | GangReserved)]
        if gang in started:
            return ending if set(_workloads(ending)).isdisjoint(_workloads([gang])) else None
        if not started:
            break
        ending += started
    return None


def _ahead(ledger: Ledger, gang: Gang) -> list[Gang]:
    lines = ledger.backlog.by_queue.get(gang.standing.queue, {}).values() if gang.standing.queue else ()
    waiting = {gang, *(each for line in lines for each in line.gangs)}
    in_order = sorted(waiting, key=lambda each: (not each.heir, -each.standing.priority, turn(each)))
    return in_order[: in_order.index(gang)]


def _workloads(gangs: Iterable[Gang]) -> tuple[Key, ...]:
    keys = (key for gang in gangs for pod_set in gang.request.pod_sets for key in gang.request.workloads_in(pod_set))
    return tuple(dict.fromkeys(keys))


def _endings(gangs: list[Gang]) -> Iterator[str]:
    if running := _workloads(gang for gang in gangs if gang.booking):
        yield f"{_listed(running)} {'ends' if len(running) == 1 else 'end'}"
    if waiting := _workloads(gang for gang in gangs if not gang.booking):
        fate = "has run or is deleted" if len(waiting) == 1 else "have run or are deleted"
        yield f"{_listed(waiting)}, which would go first, {fate}"


def _listed(keys: tuple[Key, ...]) -> str:
    names = [f"{parts.namespace}/{parts.name}" for parts in map(split_key, keys[:4])]
    if len(keys) > 4:
        return f"{', '.join(names[:3])} and {len(keys) - 3:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
