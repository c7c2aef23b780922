"""The gangs that wait, in lines of those that are alike: one failure answers for a whole line."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter

from berth.services.allocation.cluster.gangs import Gang
from berth.shared.events.allocation import Obstacle

Told = tuple[str, str]
"""What the log says of a gang: a cause and, if that is a lasting one, its message. Both are empty for a newcomer."""

LASTING = frozenset({"rejected", "missing", "queue", "selector"})
"""Causes that do not come and go with other work."""

turn: Callable[[Gang], tuple[tuple[int, int, int], str]] = attrgetter("request.order", "id")
"""Among those of equal rank."""

_UNTOLD = "", ""
_minds_neighbours = attrgetter("minds_neighbours")


def told(obstacle: Obstacle) -> Told:
    return obstacle.cause, obstacle.message if obstacle.cause in LASTING else ""


class Line:
    __slots__ = "by_told", "gangs", "queue", "rank", "signature"

    def __init__(self, signature: Hashable, first: Gang) -> None:
        self.signature = signature
        self.queue = "" if first.request.admitted else first.standing.queue
        self.rank = not first.heir, -first.standing.priority
        self.gangs: list[Gang] = []
        self.by_told: dict[Told, dict[Gang, None]] = {}

    def to_tell(self, head: Gang | None, obstacle: Obstacle) -> Iterator[Gang]:
        """Whose reason is worth an event. While causes only come and go, that is the head's alone.

        Those that wait for quota or for their turn are always told, or an autoscaler would add nodes for them.
        """
        news = told(obstacle)
        for before, gangs in self.by_told.items():
            if before == news:
                continue
            if before == _UNTOLD or {before[0], news[0]} & (LASTING | {"nodes"}) or news[0] in ("quota", "order"):
                yield from gangs
            elif head in gangs:
                assert head
                yield head


class Backlog:
    def __init__(self) -> None:
        self.by_queue: dict[str, dict[Hashable, Line]] = {}
        self._places: dict[Gang, tuple[Line, Told]] = {}

    def __contains__(self, gang: Gang) -> bool:
        return gang in self._places

    def lines(self) -> Iterator[Line]:
        return (line for lines in self.by_queue.values() for line in lines.values())

    def add(self, gang: Gang, reason: Told = _UNTOLD) -> Line:
        signature = _signature(gang)
        lines = self.by_queue.setdefault("" if gang.request.admitted else gang.standing.queue, {})
        line = lines.get(signature) or lines.setdefault(signature, Line(signature, gang))
        if line.gangs and turn(gang) < turn(line.gangs[-1]):
            insort(line.gangs, gang, key=turn)
        else:
            line.gangs.append(gang)
        line.by_told.setdefault(reason, {})[gang] = None
        self._places[gang] = line, reason
        return line

    def remove(self, gang: Gang) -> tuple[Line, Told]:
        line, reason = self._places.pop(gang)
        del line.gangs[0 if line.gangs[0] is gang else bisect_left(line.gangs, turn(gang), key=turn)]
        _drop(line, gang, reason)
        if not line.gangs:
            del self.by_queue[line.queue][line.signature]
            if not self.by_queue[line.queue]:
                del self.by_queue[line.queue]
        return line, reason

    def tell(self, gang: Gang, obstacle: Obstacle) -> None:
        line, before = self._places[gang]
        _drop(line, gang, before)
        line.by_told.setdefault(reason := told(obstacle), {})[gang] = None
        self._places[gang] = line, reason

    def reason(self, gang: Gang) -> Told:
        return self._places[gang][1]


def _drop(line: Line, gang: Gang, reason: Told) -> None:
    del line.by_told[reason][gang]
    if not line.by_told[reason]:
        del line.by_told[reason]


def _signature(gang: Gang) -> Hashable:
    """Labels are left out unless its own rules look at them, or no two Jobs would be alike."""
    request, standing = gang.request, gang.standing
    labelled = any(map(_minds_neighbours, gang.shapes))
    pod_sets = [
        (
            *(each.name, each.shape, each.count, each.widths, each.after, each.volumes),
            each.claims and (each.claims, each.pods if any(claim.resource_claim_name for claim in each.claims) else ()),
            shape.has_own_claims and each.pods,
            labelled and tuple(each.labels.items()),
        )
        for each, shape in zip(request.pod_sets, gang.shapes, strict=True)
    ]
    return (
        standing.queue,  # What Kueue has admitted is in no queue's order, but still has its queue's flavors.
        standing.priority,
        standing.never_preempts,
        standing.hold,
        gang.heir,
        request.admitted,
        request.joins,
        *pod_sets,
    )
