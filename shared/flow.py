"""Who must answer what before allocation may go on, so that no gang overtakes a fact that came before it.

An event's topic is its class or, for an object that is applied or deleted, the object's class.
"""

from typing import NamedTuple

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


class Gist(NamedTuple):
    topics: list[type]  # Of each event.
    distinct: set[type]
    addressees: list[Service]  # Those that must answer it.


_last_asked: tuple[Batch, Gist] | None = None


def topic(event: Event) -> type:
    if type(event) is ObjectApplied:
        return type(event.object)
    if type(event) is ObjectDeleted:
        return kube.KINDS[event.key.partition("/")[0]]
    return type(event)


def gist(batch: Batch) -> Gist:
    """The last answer is remembered, since every fold in a process asks in turn."""
    global _last_asked
    last = _last_asked
    if last is None or last[0] is not batch:
        topics = list(map(topic, batch.events))
        distinct = set(topics)
        last = _last_asked = batch, Gist(topics, distinct, _addressees(batch, distinct))
    return last[1]


def must_answer(service: Service, batch: Batch) -> bool:
    return service in gist(batch).addressees


def _addressees(batch: Batch, topics: set[type]) -> list[Service]:
    # The simulator's own batch can hold a scripted arrival, which it has yet to react to.
    found = [service for service, inputs in INPUTS.items() if not inputs.isdisjoint(topics)]
    if batch.service is Service.BRIDGE and Service.SIMULATOR in found:
        found.remove(Service.SIMULATOR)
    # Pods that arrive bound can make inventory keep a label that it dropped, for their anti-affinity.
    if GangRequested in topics and Service.INVENTORY not in found and any(map(_arrives_bound, batch.events)):
        found.append(Service.INVENTORY)
    return found


def _arrives_bound(event: Event) -> bool:
    return type(event) is GangRequested and event.arrives_bound
