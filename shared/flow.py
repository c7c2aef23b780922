"""Who must answer what before allocation may go on, so that no gang overtakes a fact that came before it.

An event's topic is its class or, for an object that is applied or deleted, the object's class.
"""

from berth.shared import kube
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.edge import PodResized
from berth.shared.events.facts import ConfigChanged, ObjectApplied, ObjectDeleted
from berth.shared.events.orchestration import GangRequested, ShapeDefined
from berth.shared.kube.dra import ResourceClaim, ResourceSlice
from berth.shared.kube.kueue import ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass
from berth.shared.kube.nodes import Node
from berth.shared.kube.pods import Pod
from berth.shared.kube.policies import (
    LimitRange,
    Namespace,
    PersistentVolume,
    PriorityClass,
    RuntimeClass,
    StorageClass,
)
from berth.shared.kube.workloads import DaemonSet, Deployment, Job, JobSet, ReplicaSet, StatefulSet

# In the order of flow. Only facts and orchestration's requests are inputs, so every chain of answers ends.
INPUTS: dict[Service, frozenset[type]] = {
    Service.SIMULATOR: frozenset({Node, Deployment, ReplicaSet, StatefulSet, DaemonSet}),
    Service.ORCHESTRATION: frozenset({Pod, Job, JobSet}),
    Service.INVENTORY: frozenset(
        {ConfigChanged, Node, Topology, ShapeDefined, RuntimeClass}
        | {ResourceFlavor, ResourceSlice, ResourceClaim, PersistentVolume, StorageClass}
    ),
    Service.ACCOUNTING: frozenset(
        {ShapeDefined, GangRequested, PodResized, LimitRange, RuntimeClass, PriorityClass, WorkloadPriorityClass}
        | {Namespace, LocalQueue, ClusterQueue, Cohort, ResourceFlavor, Topology}
    ),
}

_last_asked: tuple[list[Event], list[type]] = [], []


def topic(event: Event) -> type:
    if type(event) is ObjectApplied:
        return type(event.object)
    if type(event) is ObjectDeleted:
        return kube.KINDS[event.key.partition("/")[0]]
    return type(event)


def topics(batch: Batch) -> list[type]:
    """Of each event. The last answer is remembered, since every fold in a process asks in turn."""
    global _last_asked
    asked, answer = _last_asked
    if asked is not batch.events:
        answer = list(map(topic, batch.events))
        _last_asked = batch.events, answer
    return answer


def must_answer(service: Service, batch: Batch) -> bool:
    inputs = INPUTS.get(service)
    if inputs is None or (service is Service.SIMULATOR and batch.service is Service.BRIDGE):
        return False
    # The simulator's own batch can hold a scripted arrival, which it has yet to react to.
    if not inputs.isdisjoint(topics(batch)):
        return True
    # Pods that arrive bound can make inventory keep a label that it dropped, for their anti-affinity.
    return service is Service.INVENTORY and GangRequested in topics(batch) and any(map(_arrives_bound, batch.events))


def _arrives_bound(event: Event) -> bool:
    return type(event) is GangRequested and event.arrives_bound
