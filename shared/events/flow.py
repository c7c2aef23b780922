"""Who must answer what before allocation may go on, so that no gang overtakes a fact that came before it.

An event's topic is its class or, for an object that is applied or deleted, the object's class.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from berth.shared import kube
from berth.shared.events.base import BaseEvent, Service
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


class Gist(Struct, frozen=True, gc=False):
    """What every fold asks of a batch."""

    topics: list[type]  # Of each event.
    distinct: frozenset[type]
    addressees: tuple[Service, ...]  # Those that must answer it.


def topic(event: BaseEvent) -> type:
    if type(event) is ObjectApplied:
        return type(event.object)
    if type(event) is ObjectDeleted:
        return kube.KINDS[event.key.partition("/")[0]]
    return type(event)


def gist_of(author: Service, events: Sequence[BaseEvent]) -> Gist:
    topics: list[type] = list(map(type, events))
    if ObjectApplied in topics or ObjectDeleted in topics:
        topics = list(map(topic, events))
    distinct = frozenset(topics)
    has_bound_pods = GangRequested in distinct and any(map(_arrives_bound, events))
    return Gist(topics, *_addressed(author, distinct, has_bound_pods))


@lru_cache(maxsize=1024)
def _addressed(
    author: Service, topics: frozenset[type], has_bound_pods: bool
) -> tuple[frozenset[type], tuple[Service, ...]]:
    """Returns the topics too, so that like batches share one set."""
    # The simulator's own batch can hold a scripted arrival, which it has yet to react to.
    found = [service for service, inputs in INPUTS.items() if not inputs.isdisjoint(topics)]
    if author is Service.BRIDGE and Service.SIMULATOR in found:
        found.remove(Service.SIMULATOR)
    # Pods that arrive bound can make inventory keep a label that it dropped, for their anti-affinity.
    if has_bound_pods and Service.INVENTORY not in found:
        found.append(Service.INVENTORY)
    return topics, tuple(found)


def _arrives_bound(event: BaseEvent) -> bool:
    return type(event) is GangRequested and event.arrives_bound
