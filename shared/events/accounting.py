"""What accounting says: what pods cost, how gangs rank, and the quota tree once it is checked."""

from berth.shared.events.base import BaseEvent, GangId, ShapeId, Value
from berth.shared.kube.kueue import FlavorFungibility, FlavorSpec, Preemption
from berth.shared.kube.meta import Labels
from berth.shared.kube.nodes import Toleration
from berth.shared.quantity import Amounts


class NodeShare(Value, frozen=True):
    """A downward value that is known only on a node: its allocatable, in divisors, rounded up."""

    resource: str
    divisor: int


class Downward(Value, frozen=True):
    """One container's `resourceFieldRef` variables, and such files by `volume/path`."""

    env: dict[str, str | NodeShare] = {}
    files: dict[str, str | NodeShare] = {}

    def on_node(self, allocatable: Amounts) -> dict[str, dict[str, str]]:
        def text(value: str | NodeShare) -> str:
            return value if isinstance(value, str) else str(-(-allocatable.get(value.resource, 0) // value.divisor))

        return {
            "env": {name: text(value) for name, value in self.env.items()},
            "files": {path: text(value) for path, value in self.files.items()},
        }


class ShapePriced(BaseEvent, frozen=True, tag="shape.priced"):
    """Logged again when a LimitRange or a RuntimeClass changes the price."""

    id: ShapeId
    requests: Amounts  # What the kubelet charges, apart from the pod's slot.
    downward: dict[str, Downward] = {}
    node_selector: Labels = {}  # What the RuntimeClass adds to the pod's own.
    tolerations: tuple[Toleration, ...] = ()
    missing: str = ""  # An object that must exist before such a pod can.
    fault: str = ""  # Why an API server would refuse such a pod.


class GangPriced(BaseEvent, frozen=True, tag="gang.priced"):
    """Logged again when any of this changes."""

    gang: GangId
    queue: str = ""  # A ClusterQueue, or none for a gang under no quota.
    priority: int = 0
    never_preempts: bool = False
    hold: str = ""  # Why it may not be admitted now.
    drain: bool = False  # It may not even keep running.


class SlotRepriced(BaseEvent, frozen=True, tag="slot.repriced"):
    """The pod in this slot was resized in place."""

    gang: GangId
    pod_set: str
    rank: int
    requests: Amounts


class Quota(Value, frozen=True):
    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class QuotaGroup(Value, frozen=True):
    """Resources that a pod set takes from one and the same flavor."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class QueueChecked(BaseEvent, frozen=True, tag="queue.checked"):
    queue: str
    cohort: str = ""  # Empty too while the cohort's parents form a loop.
    groups: tuple[QuotaGroup, ...] = ()
    quotas: tuple[Quota, ...] = ()
    flavors: dict[str, FlavorSpec] = {}
    strict: bool = False
    preemption: Preemption = Preemption()
    fungibility: FlavorFungibility = FlavorFungibility()
    hold: str = ""  # Why it admits nothing.


class QueueRemoved(BaseEvent, frozen=True, tag="queue.removed"):
    queue: str


class CohortChecked(Value, frozen=True):
    parent: str = ""
    quotas: tuple[Quota, ...] = ()


class CohortsChecked(BaseEvent, frozen=True, tag="cohorts.checked"):
    """Every Cohort object that leads to a root. A cohort that queues only name is a root without quota."""

    cohorts: dict[str, CohortChecked]
