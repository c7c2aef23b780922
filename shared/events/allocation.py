"""What allocation says. It alone grants slots, and only the edge gives them back."""

from itertools import chain, repeat
from typing import Literal

from berth.shared.events.base import BaseEvent, GangId, Value
from berth.shared.events.devices import SlotDevices
from berth.shared.quantity import Amounts

Cause = Literal[
    "rejected",  # It cannot be judged correctly, and its workload shows as Rejected.
    "missing",  # It refers to an object that does not exist.
    "queue",  # Its queue is missing, held or not open to it.
    "order",  # It is behind the head of a StrictFIFO queue.
    "quota",
    "nodes",  # No node is one that it may use.
    "room",
    "affinity",  # Other pods, or their absence, keep it off the nodes that have room.
    "topology",
    "devices",
    "compatibility",  # Devices are free, but not in a compatibility group that it can join.
    "selector",  # A CEL selector fails.
    "search",  # The search reached its bound, so it may yet fit.
]


class Obstacle(Value, frozen=True):
    cause: Cause
    message: str


class Charge(Value, frozen=True):
    """What each slot of a pod set takes from its queue."""

    flavor: str
    resource: str
    amount: int


class SetPlacement(Value, frozen=True):
    """In rank order, the first `counts[0]` slots are on `nodes[0]`, the next `counts[1]` on `nodes[1]`, and so on."""

    name: str
    nodes: tuple[str, ...]
    counts: tuple[int, ...]
    requests: Amounts  # Of each slot.
    charges: tuple[Charge, ...] = ()
    devices: tuple[SlotDevices, ...] = ()  # By rank, or empty.
    levels: tuple[str, ...] = ()  # Of the topology that it was placed in.

    def node_by_rank(self) -> list[str]:
        return list(chain.from_iterable(map(repeat, self.nodes, self.counts)))


class GangPlaced(BaseEvent, frozen=True, tag="gang.placed"):
    """Its slots are free to use now. Pod sets that cannot overlap in time may share room, quota and devices."""

    gang: GangId
    pod_sets: tuple[SetPlacement, ...]
    queue: str = ""


class GangReserved(BaseEvent, frozen=True, tag="gang.reserved"):
    """Room and quota that are this gang's as soon as others have left. `gang.placed` follows then."""

    gang: GangId
    pod_sets: tuple[SetPlacement, ...]
    waits_for: tuple[GangId, ...]
    queue: str = ""


class ReservationDropped(BaseEvent, frozen=True, tag="reservation.dropped"):
    """The gang waits in its queue again."""

    gang: GangId
    reason: str


class GangBlocked(BaseEvent, frozen=True, tag="gang.blocked"):
    """Logged when the cause changes, with the figures of that moment. `berth why` has today's."""

    gang: GangId
    obstacle: Obstacle


class GangEvicted(BaseEvent, frozen=True, tag="gang.evicted"):
    """Orchestration withdraws the gang and, if there is work left, requests another."""

    gang: GangId
    reason: str
    preemptor: GangId = ""


class SlotsMoved(BaseEvent, frozen=True, tag="slots.moved"):
    """The answer to `slots.lost`, unless the gang is evicted."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]
    nodes: tuple[str, ...]  # One for each rank.
    devices: tuple[SlotDevices, ...] = ()


class NodeOverbooked(BaseEvent, frozen=True, tag="node.overbooked"):
    """A fact took room that slots were holding. The edge reports those without a pod as lost."""

    node: str
