"""The fewest gangs, taken in a given order, whose leaving lets something fit."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

from berth.services.allocation.cluster.bookings import Booking
from berth.services.allocation.cluster.gangs import Gang
from berth.services.allocation.cluster.state import Cluster

Result = TypeVar("Result")


class Goal(Protocol[Result]):
    def is_affordable(self) -> bool:
        """A quick test that must pass for `reach` to be worth trying."""

    def reach(self) -> Result | None: ...

    def outlives(self, result: Result, booking: Booking) -> bool:
        """Whether the result is sure to hold with this booking back in place, as long as it is affordable."""


class Clearance(NamedTuple, Generic[Result]):
    gangs: list[Gang]
    result: Result


def clear(cluster: Cluster, candidates: Iterable[Gang], goal: Goal[Result]) -> Clearance[Result] | None:
    """Lifts candidates until the goal is reached, and then puts back, last first, all that it can do without."""
    with cluster.trial():
        lifted: list[tuple[Gang, Booking]] = []
        result, tried_with, stride = None, 0, 1
        for gang in candidates:
            assert gang.booking
            cluster.release(gang.booking)
            lifted.append((gang, gang.booking))
            # Lifting too many changes nothing, since they are the first to be put back.
            if len(lifted) >= tried_with + stride and goal.is_affordable():
                if (result := goal.reach()) is not None:
                    break
                tried_with, stride = len(lifted), 2 * stride
        if result is None and len(lifted) > tried_with and goal.is_affordable():
            result = goal.reach()
        if result is None:
            return None
        needed = []
        for gang, booking in reversed(lifted):
            cluster.hold(booking)
            again = (result if goal.outlives(result, booking) else goal.reach()) if goal.is_affordable() else None
            if again is None:
                cluster.release(booking)
                needed.append(gang)
            else:
                result = again
        return Clearance(needed[::-1], result)
