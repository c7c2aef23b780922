"""What orchestration says: which gangs want room, which stages may run, and how workloads stand."""

from typing import Literal

from berth.shared.events.base import BaseEvent, GangId, ShapeId, Value
from berth.shared.kube.meta import Key, Labels
from berth.shared.kube.pods import PodClaim, PodSpec

WorkloadState = Literal["Pending", "Running", "Suspended", "Completed", "Failed", "Deleted", "Rejected"]


class TopologyRequest(Value, frozen=True):
    """Kueue's `podset-…` annotations and JobSet's exclusive topology. Levels are node label keys."""

    required: str = ""
    preferred: str = ""
    slice_level: str = ""
    slice_size: int = 1
    group: str = ""  # The pod sets of one group share one domain.
    exclusive: str = ""  # Each Job has a domain of this level, with no other JobSet's Job in it.


class Shape(Value, frozen=True):
    """What like pods have in common. Their node, claims, volume claims and gates are taken out of `spec`."""

    namespace: str
    spec: PodSpec
    topology: TopologyRequest | None = None  # An empty request is Kueue's "unconstrained".


class PodSet(Value, frozen=True):
    """`count` slots of one shape, ranked from 0. A slot holds one pod at a time."""

    name: str  # Unique in its gang. A JobSet's replicated job, or else `main`.
    shape: ShapeId
    count: int
    widths: tuple[int, ...] = ()  # By job index, how many of the ranks each Job has, in order.
    labels: Labels = {}  # Those that all of its pods have.
    claims: tuple[PodClaim, ...] = ()
    volumes: tuple[str, ...] = ()  # Names of PersistentVolumeClaims.
    after: tuple[str, ...] = ()  # All the pod sets that are sure to have ended before this one starts.
    pods: tuple[str, ...] = ()  # By rank, the names of Pod objects that exist already.
    nodes: tuple[str, ...] = ()  # By rank, where pods are bound already. For all of a gang's sets or none.


class ShapeDefined(BaseEvent, frozen=True, tag="shape.defined"):
    id: ShapeId
    shape: Shape


class ShapeForgotten(BaseEvent, frozen=True, tag="shape.forgotten"):
    """No gang that waits or holds a slot has this shape."""

    id: ShapeId


class GangRequested(BaseEvent, frozen=True, tag="gang.requested"):
    """Asks for all of these slots or none. A gang of bound pods is a fact, and is placed whatever it costs.

    A request never changes. A workload that needs more asks for another gang.
    """

    gang: GangId
    pod_sets: tuple[PodSet, ...]
    order: tuple[int, int, int]  # Among equal priorities: arrival, creation time, position in the log.
    local_queue: str = ""
    priority_class: str = ""  # A WorkloadPriorityClass.
    protected: bool = False  # Never a victim, as with another scheduler's pods.
    admitted: bool = False  # By a running Kueue: it counts against its queue, and waits only for room.
    succeeds: tuple[GangId, ...] = ()  # Withdrawn gangs of this workload, to whose room it has the first right.
    joins: GangId = ""  # A gang that this one adds slots to, and whose required domains it must share.


class GangWithdrawn(BaseEvent, frozen=True, tag="gang.withdrawn"):
    """The edge stops its pods and vacates it. A placement that is logged after this is void."""

    gang: GangId
    reason: str


class StageStarted(BaseEvent, frozen=True, tag="stage.started"):
    """The edge is to create or resume the Jobs of a replicated job, or a plain Job (`main`).

    Pods that are workloads themselves have no stage: the edge starts them when they are placed.
    """

    workload: Key
    stage: str
    attempt: int = 0  # The Jobs of an earlier attempt are deleted first.


class StageStopped(BaseEvent, frozen=True, tag="stage.stopped"):
    """The edge is to suspend the stage's unfinished Jobs, which keep what they have completed."""

    workload: Key
    stage: str
    reason: str


class WorkloadChanged(BaseEvent, frozen=True, tag="workload.changed"):
    """While it is Pending, its gang's latest obstacle is the better reason."""

    workload: Key
    state: WorkloadState
    reason: str = ""
    restarts: int = 0
