"""What orchestration says: which gangs want room, which stages may run, and how workloads stand."""

from itertools import accumulate
from typing import Literal

from berth.shared.events.base import BaseEvent, GangId, ShapeId, Value, workload_of
from berth.shared.kube.meta import Key, Labels, key_of
from berth.shared.kube.pods import PodClaim, PodSpec

WorkloadState = Literal["Pending", "Running", "Suspended", "Completed", "Failed", "Deleted", "Rejected"]

MAIN = "main"
"""The one stage of a plain Job, and the pod set of Pods that are workloads themselves."""

POD_GROUP = "PodGroup"
"""The kind in the id of a gang of Kueue's pod group. The workloads are its Pods."""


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
    admitted: bool = False  # An API server has applied LimitRanges and the RuntimeClass to `spec` already.


class PodSet(Value, frozen=True):
    """`count` slots of one shape, ranked from 0. A slot holds one pod at a time."""

    name: str  # Unique in its gang. Its stage, and then `/1`, `/2`… if the stage's pods are not all alike.
    shape: ShapeId
    count: int
    widths: tuple[int, ...] = ()  # By job index, how many of the ranks each Job has, in order.
    labels: Labels = {}  # Those that all of its pods have.
    claims: tuple[PodClaim, ...] = ()
    volumes: tuple[str, ...] = ()  # Names of PersistentVolumeClaims.
    after: tuple[str, ...] = ()  # All the pod sets that are sure to have ended before this one starts.
    pods: tuple[str, ...] = ()  # By rank, the names of Pod objects that exist already.
    nodes: tuple[str, ...] = ()  # By rank, where pods are bound already. For all of a gang's sets or none.
    first_job: int = 0  # The job index that `widths` starts at.

    @property
    def stage(self) -> str:
        """A JobSet's replicated job, or else `main`."""
        return self.name.partition("/")[0]

    def ranks_by_job(self) -> dict[int, range]:
        """By job index, for the Jobs that have any. Without `widths`, one Job has them all."""
        if not self.widths:
            return {self.first_job: range(self.count)}
        stops = zip(self.widths, accumulate(self.widths), strict=True)
        return {job: range(stop - width, stop) for job, (width, stop) in enumerate(stops, self.first_job) if width}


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

    @property
    def arrives_bound(self) -> bool:
        """Whether its pods are on their nodes already."""
        return bool(self.pod_sets[0].nodes)

    @property
    def of_pods(self) -> bool:
        """Whether its pods are workloads themselves: a bare Pod, or a pod group."""
        return self.gang.startswith(("Pod/", POD_GROUP))

    def workloads_in(self, pod_set: PodSet) -> list[Key]:
        """Whom a pod set is for: one workload or, in a pod group, one for each rank."""
        if not self.gang.startswith(POD_GROUP):
            return [workload_of(self.gang)]
        namespace = self.gang.split("/")[1]
        return [key_of("Pod", namespace, name) for name in pod_set.pods]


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


class JobSetRestarted(BaseEvent, frozen=True, tag="jobset.restarted"):
    """The edge is to delete all its Jobs. Its stages then start again, in order."""

    workload: Key
    attempt: int
    reason: str
    counted: bool = True  # Towards `maxRestarts`.


class JobRestarted(BaseEvent, frozen=True, tag="job.restarted"):
    """The edge is to delete one failed Job of a JobSet, and create it afresh."""

    workload: Key
    stage: str
    job_index: int
    job_attempt: int  # As in JobSet, it is not reset when the whole JobSet restarts.
    reason: str
    counted: bool = True


class WorkloadChanged(BaseEvent, frozen=True, tag="workload.changed"):
    """While it is Pending, its gang's latest obstacle is the better reason."""

    workload: Key
    state: WorkloadState
    reason: str = ""
    restarts: int = 0
