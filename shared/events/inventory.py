"""What inventory says: the nodes as the scheduler needs them."""

from berth.shared.events.base import BaseEvent
from berth.shared.kube.meta import Labels
from berth.shared.kube.nodes import Taint
from berth.shared.quantity import Amounts


class NodeCached(BaseEvent, frozen=True, tag="node.cached"):
    node: str
    labels: Labels  # Only those that the filter keeps.
    allocatable: Amounts
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    cordoned: bool = False
    labels_dropped: int = 0
    bytes_dropped: int = 0


class NodeRemoved(BaseEvent, frozen=True, tag="node.removed"):
    node: str


class LabelsFiltered(BaseEvent, frozen=True, tag="labels.filtered"):
    """Where the filter meets the labels that something refers to. Replaces the last such event."""

    excluded: dict[str, str] = {}  # Key, and the operator's setting that keeps it out.
    warnings: tuple[str, ...] = ()


class TopologiesCached(BaseEvent, frozen=True, tag="topologies.cached"):
    levels: dict[str, tuple[str, ...]]  # Of every Topology, widest first.
