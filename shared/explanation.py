"""Allocation's answer to "why does this gang wait?", worked out afresh by the code that decides."""

from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import Value
from berth.shared.kube.meta import Key
from berth.shared.quantity import Amounts


class Remedy(Value, frozen=True):
    """A change after which the gang starts. One of the fields after `message` says it for programs."""

    message: str
    end: tuple[Key, ...] = ()  # Workloads that must end or be deleted.
    quota: dict[str, Amounts] = {}  # By flavor, the nominal quota to add to the gang's ClusterQueue.
    nodes: dict[str, Amounts] = {}  # By node, the allocatable to add.


class Explanation(Value, frozen=True):
    obstacle: Obstacle | None  # None if it is about to be placed.
    never: bool = False  # It would not start even if everything else ended.
    queue: str = ""
    ahead: int = 0  # Gangs before it in that queue.
    holders: tuple[Key, ...] = ()  # Workloads that hold what it needs.
    remedy: Remedy | None = None
