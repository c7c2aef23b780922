"""The gangs that allocation knows of, and those among them that could be victims."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from berth.services.allocation.cluster.bookings import Booking
from berth.services.allocation.cluster.shapes import PricedShape
from berth.shared.events.accounting import GangPriced
from berth.shared.events.base import GangId
from berth.shared.events.orchestration import GangRequested


class Gang(Struct, eq=False):
    id: GangId
    request: GangRequested
    shapes: list[PricedShape]  # Of each pod set.
    asked_at: int  # The position that orchestration had reached when it asked.
    standing: GangPriced  # Its queue and priority stay as they are while it holds a booking.
    heir: bool = False  # It goes first, to have its predecessor's room.
    booking: Booking | None = None
    booked_at: int = 0
    waits_for: set[GangId] | None = None  # Set while its booking is only a reservation.
    evicted: bool = False


class Gangs:
    def __init__(self) -> None:
        self.known: dict[GangId, Gang] = {}
        self.reserved: dict[GangId, Gang] = {}
        self.leaving: dict[GangId, Gang] = {}  # Withdrawn or evicted, with pods that may still be there.
        self._evictable: dict[str, dict[int, dict[GangId, Gang]]] = {}  # By queue and priority, oldest first.

    def seat(self, gang: Gang) -> None:
        assert gang.booking
        if not (gang.request.protected or gang.request.admitted):
            self._evictable.setdefault(gang.booking.queue, {}).setdefault(gang.standing.priority, {})[gang.id] = gang

    def unseat(self, gang: Gang) -> None:
        assert gang.booking
        queue, priority = gang.booking.queue, gang.standing.priority
        by_priority = self._evictable.get(queue, {})
        if by_priority.get(priority, {}).pop(gang.id, None) and not by_priority[priority]:
            del by_priority[priority]
            if not by_priority:
                del self._evictable[queue]

    def has_evictable(self, queue: str, below: float) -> bool:
        return queue in self._evictable and min(self._evictable[queue]) < below

    def evictable(self, queue: str, below: float) -> Iterator[Gang]:
        """The lowest priority first, and then the most recently admitted."""
        by_priority = self._evictable.get(queue, {})
        for priority in sorted(by_priority):
            if priority < below:
                yield from reversed(by_priority[priority].values())


class Flux:
    """The gangs on their way out or in, with what a round has decided so far."""

    def __init__(self, gangs: Gangs, gone: Collection[Gang] = ()) -> None:
        self.gone = set(gone)  # They hold nothing any more, whatever their record says.
        self.leaving = {id: gang for id, gang in gangs.leaving.items() if gang not in self.gone}
        self.reserved = {
            gang: gang.booking for gang in gangs.reserved.values() if gang.booking and gang not in self.gone
        }
