"""One pass over the lines that are due. Each gang is settled before the next, so a batch is the serial result."""

from collections.abc import Collection, Iterable
from heapq import heapify, heappop, heappush
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from berth.services.allocation.admission.planner import Plan, Planner
from berth.services.allocation.admission.wishes import ANY_POD, Wish, references
from berth.services.allocation.cluster.bookings import Booking
from berth.services.allocation.cluster.gangs import Flux, Gang, Gangs
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.order.backlog import Backlog, Line, told, turn
from berth.services.allocation.order.parking import Parking
from berth.shared.events import Event
from berth.shared.events.allocation import (
    GangBlocked,
    GangEvicted,
    GangPlaced,
    GangReserved,
    Obstacle,
    ReservationDropped,
)
from berth.shared.events.base import workload_of
from berth.shared.wording import titled

MAX_EFFORT = 1000
"""Plans in one batch, so that the first decisions take effect while the rest are being made.

A preemption counts for more with each gang that is leaving, since it must reckon with them all.
"""

_BEHIND = Wish()


class _Turn(Struct, frozen=True, order=True, gc=False):
    borrows: bool  # As in Kueue, a queue whose head would borrow waits for those whose heads would not.
    rank: tuple[bool, int]
    turn: tuple[tuple[int, int, int], str]
    line: Line
    at: int


class Round:
    """Runs inside a trial, since only `apply` may change the cluster for good."""

    def __init__(
        self, cluster: Cluster, gangs: Gangs, backlog: Backlog, parking: Parking, gone: Collection[Gang] = ()
    ) -> None:
        self._cluster, self._gangs, self._backlog, self._parking = cluster, gangs, backlog, parking
        self._flux = Flux(gangs, gone)
        self._settled = set(gone)
        self._borrowing: set[str] = set()
        self._strict_heads: dict[str, Gang] = {}
        self._repelled: set[Line] = set()
        self._planners: dict[Line, Planner] = {}  # The last of each line.
        self._evicted_priority = -inf
        self._effort = 0
        self._turns: list[_Turn] = []
        self.events: list[Event] = []

    def run(self) -> list[Event]:
        self._turns = [_Turn(False, line.rank, turn(line.gangs[0]), line, 0) for line in self._due()]
        heapify(self._turns)
        while self._turns and (self._effort < MAX_EFFORT or not self.events):  # Only a batch brings the next round.
            self._take(heappop(self._turns))
        for each in self._turns:
            self._parking.wake(each.line)
        return self.events

    def _due(self) -> Iterable[Line]:
        lines = dict.fromkeys(self._parking.due())
        for queue in {line.queue for line in lines if line.queue and self._is_strict(line.queue)}:
            lines |= dict.fromkeys(self._backlog.by_queue[queue].values())
        return lines

    def _is_strict(self, queue: str) -> bool:
        checked = self._cluster.quotas.queues.get(queue)
        return bool(checked and checked.strict)

    def _take(self, each: _Turn) -> None:
        line, parking = each.line, self._parking
        gang, wish = line.gangs[each.at], parking.wishes.get(line)
        if gang in self._settled:
            self._advance(each)
        elif line.queue in self._borrowing and not each.borrows:
            heappush(self._turns, replace(each, borrows=True))
        elif gang.standing.priority <= self._evicted_priority:  # A victim is about to queue again, maybe ahead of it.
            parking.wake(line)
        elif wish and wish is not _BEHIND and line.queue not in self._strict_heads and not parking.is_granted(line):
            self._close_behind(gang, line, wish)
        elif line.queue in self._strict_heads and not (wish and not wish.blocks_queue) and not gang.standing.hold:
            self._fall_in(line)
        else:
            self._plan(each, gang)

    def _plan(self, each: _Turn, gang: Gang) -> None:
        planner = Planner(self._cluster, self._gangs, gang, self._flux, self._planners.get(each.line))
        self._planners[each.line] = planner
        plan = planner.plan()
        self._effort += 1 + (len(self._flux.leaving) * 4 if isinstance(plan, Plan) and plan.victims else 0)
        if isinstance(plan, Obstacle):
            self._block(each, gang, plan, planner.wish)
        elif plan.borrows and not each.borrows and not gang.heir and self._turns:
            self._borrowing.add(each.line.queue)
            heappush(self._turns, replace(each, borrows=True))
        else:
            self._grant(gang, plan)
            self._advance(each)

    def _advance(self, each: _Turn) -> None:
        line, at = each.line, each.at + 1
        if at < len(line.gangs):
            if line not in self._repelled:
                self._parking.wake(line)
            heappush(self._turns, _Turn(each.borrows, line.rank, turn(line.gangs[at]), line, at))
        elif line in self._repelled:
            self._parking.park(line, Wish(news={ANY_POD, *references(line.gangs[0])}))

    def _grant(self, gang: Gang, plan: Plan) -> None:
        waits_for = []
        for victim in plan.victims:
            assert victim.booking
            reason = f"preempted by {_name(gang)}, {_ground(gang, victim, plan.queue)}"
            if victim.waits_for is not None:
                self.events.append(ReservationDropped(victim.id, reason))
                self._cluster.release(victim.booking)
                self._flux.gone.add(victim)
                del self._flux.reserved[victim]
            else:
                waits_for.append(victim.id)
            if victim.id not in self._flux.leaving:
                self._evicted_priority = max(
                    self._evicted_priority, min(victim.standing.priority, gang.standing.priority - 1)
                )
                if victim.waits_for is None:
                    self.events.append(GangEvicted(victim.id, reason, gang.id))
                    self._flux.leaving[victim.id] = victim
        self._cluster.hold(booking := Booking(gang.id, plan.slots, plan.queue, is_reservation=bool(waits_for)))
        self._settled.add(gang)
        by_name = {slots.pod_set.name: slots.placement(self._cluster.nodes.names) for slots in plan.slots}
        placed = tuple([by_name[each.name] for each in gang.request.pod_sets])
        if waits_for:
            self._flux.reserved[gang] = booking
            self.events.append(GangReserved(gang.id, placed, tuple(waits_for), plan.queue))
        else:
            self.events.append(GangPlaced(gang.id, placed, plan.queue))

    def _block(self, each: _Turn, gang: Gang, obstacle: Obstacle, wish: Wish) -> None:
        line = each.line
        closed = self._close_behind(gang, line, wish)
        # Other pods' anti-affinity goes by labels, which the gangs of a line need not have in common.
        alone = obstacle.cause == "affinity" and not any(shape.minds_neighbours for shape in gang.shapes)
        if closed or alone:
            self._settled.add(gang)
            if self._backlog.reason(gang) != told(obstacle) or gang.heir:
                self.events.append(GangBlocked(gang.id, obstacle))
        if closed:
            self._fall_in(line)
        elif alone:
            self._repelled.add(line)
            self._advance(each)
            return
        else:
            self._tell(line, gang, obstacle)
        if line in self._repelled:
            wish.news.add(ANY_POD)
        self._parking.park(line, wish)

    def _close_behind(self, gang: Gang, line: Line, wish: Wish) -> bool:
        closes = wish.blocks_queue and self._is_strict(line.queue)
        if closes:
            self._strict_heads.setdefault(line.queue, gang)
        return closes

    def _fall_in(self, line: Line) -> None:
        self._tell(line, None, behind(self._strict_heads[line.queue], line.queue))
        self._parking.park(line, _BEHIND)

    def _tell(self, line: Line, head: Gang | None, obstacle: Obstacle) -> None:
        gangs = (gang for gang in line.to_tell(head, obstacle) if gang not in self._settled)
        self.events += (GangBlocked(gang.id, obstacle) for gang in sorted(gangs, key=turn))


def behind(head: Gang, queue: str) -> Obstacle:
    return Obstacle("order", f"it is behind {_name(head)} in ClusterQueue {queue}, which is StrictFIFO")


def _name(gang: Gang) -> str:
    return titled(workload_of(gang.id))


def _ground(gang: Gang, victim: Gang, queue: str) -> str:
    if victim.booking and victim.booking.queue != queue:
        return f"which takes back quota that ClusterQueue {victim.booking.queue} had borrowed"
    if gang.standing.priority == victim.standing.priority:
        return "which has the same priority and came first"
    return f"whose priority is {gang.standing.priority} against {victim.standing.priority}"
