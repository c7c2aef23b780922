"""What the edge says, whether it is the simulator or the bridge: what became of slots, pods and Jobs."""

from typing import Literal

from berth.shared.events.base import BaseEvent, GangId
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import PodSpec


class PodsStarted(BaseEvent, frozen=True, tag="pods.started"):
    """The tuples run in parallel, with an entry for each pod. Later events know a pod by its slot."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]
    names: tuple[str, ...]
    nodes: tuple[str, ...]
    job_indexes: tuple[int, ...] = ()  # Empty outside a JobSet.
    indexes: tuple[int, ...] = ()  # Empty outside an Indexed Job.
    ready: bool = False  # Ready at once.


class PodsReady(BaseEvent, frozen=True, tag="pods.ready"):
    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]


class PodsRestarted(BaseEvent, frozen=True, tag="pods.restarted"):
    """They failed, and run again in place, as `restartPolicy: OnFailure` has it."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]


class PodsEnded(BaseEvent, frozen=True, tag="pods.ended"):
    """Their slots stay booked, for the Job's next pods, until they are vacated."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]
    phase: Literal["Succeeded", "Failed", "Evicted"]
    reason: str = ""


class PodResized(BaseEvent, frozen=True, tag="pod.resized"):
    gang: GangId
    pod_set: str
    rank: int
    spec: PodSpec


class TemplateObserved(BaseEvent, frozen=True, tag="template.observed"):
    """A stage's real pods differ from its template, as when a webhook injects a sidecar."""

    workload: Key
    stage: str
    spec: PodSpec


class JobProgressed(BaseEvent, frozen=True, tag="job.progressed"):
    """The status that these Jobs of a stage now have."""

    workload: Key
    stage: str
    job_indexes: tuple[int, ...]
    attempt: int = 0
    ready: int = 0
    succeeded: int = 0
    outcome: Literal["", "Complete", "Failed"] = ""
    reason: str = ""  # Of a failure, as Kubernetes names it: BackoffLimitExceeded and the like.
    message: str = ""
    job_attempt: int = 0
    failed_indexes: int = 0  # How many have used up `backoffLimitPerIndex`, and will not run again.
    final: bool = False  # A failure that no policy may answer with a restart.


class SlotsVacated(BaseEvent, frozen=True, tag="slots.vacated"):
    """Their pods are really gone, and no other will use them."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]


class GangVacated(BaseEvent, frozen=True, tag="gang.vacated"):
    """The same for all the slots that it still had. The last word on every gang that was placed."""

    gang: GangId


class SlotsLost(BaseEvent, frozen=True, tag="slots.lost"):
    """Still needed, empty, and of no use where they are. The edge leaves them alone until they are moved."""

    gang: GangId
    pod_set: str
    ranks: tuple[int, ...]
    reason: str


class GangAbandoned(BaseEvent, frozen=True, tag="gang.abandoned"):
    """It could not be bound whole. Orchestration withdraws it, and asks again after a back-off."""

    gang: GangId
    reason: str


class DecisionDiffered(BaseEvent, frozen=True, tag="decision.differed"):
    """In shadow mode, the cluster's own scheduler decided otherwise. Nobody acts on it."""

    workload: Key
    message: str


class NodeRefused(BaseEvent, frozen=True, tag="node.refused"):
    """A kubelet turned a pod away, so allocation avoids the node for a while, and longer each time."""

    node: str
    reason: str
