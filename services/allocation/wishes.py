"""What would have to change before a blocked gang is worth another try."""

from dataclasses import dataclass, field

from berth.services.allocation.asks import Need
from berth.services.allocation.bookings import Stake
from berth.services.allocation.quota import Account


@dataclass(slots=True)
class Wish:
    """Any one of these will do. So will a change of the nodes or the queues, which wakes everything."""

    quota: list[tuple[Account, Stake, int]] = field(default_factory=list)  # That so much is available.
    room: list[Need] = field(default_factory=list)  # That such a pod fits on a node where room was freed.
    objects: bool = False  # That devices are freed, or that a claim, slice or volume changes.
    neighbours: bool = False  # That any pod comes or goes.
    own_victims: float | None = None  # That a pod goes while its own queue runs some below this priority.
    cohort_victims: Account | None = None  # That the use of this cohort changes.
    blocks_queue: bool = True  # Under StrictFIFO.
