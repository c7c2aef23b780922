"""Applies what the log says of the cluster itself: nodes, devices, volumes, queues and settings."""

from berth.services.allocation.admission.wishes import ANY_CLAIM, ANY_VOLUME
from berth.services.allocation.ledger import Ledger
from berth.shared.clock import Instant
from berth.shared.events import Event
from berth.shared.events.accounting import CohortsChecked, QueueChecked, QueueRemoved
from berth.shared.events.edge import NodeRefused
from berth.shared.events.facts import ConfigChanged, ObjectApplied, ObjectDeleted, SelectorRefused
from berth.shared.events.flow import topic
from berth.shared.events.inventory import LabelsFiltered, NodeCached, NodeRemoved, TopologiesCached
from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from berth.shared.kube.meta import Key, Object, split_key
from berth.shared.kube.policies import (
    Namespace,
    PersistentVolume,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    StorageClass,
)

_OF_DEVICES = DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate, SelectorRefused
_OF_VOLUMES = PersistentVolume, PersistentVolumeClaim, StorageClass

# These change all the time, and so wake only those that they concern.
_NEWS: dict[type, str | None] = {
    ResourceSlice: None,
    ResourceClaim: ANY_CLAIM,
    ResourceClaimTemplate: None,
    PersistentVolumeClaim: None,
    PersistentVolume: ANY_VOLUME,
    StorageClass: ANY_VOLUME,
}

TOPICS = frozenset[type](
    {*_OF_DEVICES, *_OF_VOLUMES, Namespace, PodDisruptionBudget, ConfigChanged, NodeRefused}
    | {NodeCached, NodeRemoved, LabelsFiltered, TopologiesCached, QueueChecked, QueueRemoved, CohortsChecked}
)


def apply(ledger: Ledger, event: Event, time: Instant) -> None:
    cluster, kind = ledger.cluster, topic(event)
    cluster.devices.apply(event, time)
    match event:
        case ObjectApplied() if kind not in _OF_DEVICES:
            _put(ledger, event.object.key, event.object)
        case ObjectDeleted() if (known := cluster.objects.get(event.key)) and event.uid in ("", known.metadata.uid):
            _put(ledger, event.key, None)
        case NodeCached():
            cluster.put_node(event.node, event)
        case NodeRemoved() if event.node in cluster.nodes.index:
            cluster.put_node(event.node, None)
            cluster.eligibility.pardon(event.node)
        case NodeRefused() if event.node in cluster.nodes.index:
            cluster.eligibility.back_off(event.node, time)
            cluster.forget()
        case LabelsFiltered():
            cluster.excluded_labels = event.excluded
        case TopologiesCached():
            cluster.topologies = event.levels
        case ConfigChanged():
            cluster.settings = event.config.resources
        case QueueChecked() | QueueRemoved():
            cluster.quotas.put_queue(event.queue, event if isinstance(event, QueueChecked) else None)
        case CohortsChecked():
            cluster.quotas.put_cohorts(event.cohorts)
    if isinstance(event, ObjectApplied | ObjectDeleted) and kind in _NEWS:
        ledger.parking.hear(event.key if isinstance(event, ObjectDeleted) else event.object.key)
        ledger.parking.hear(_NEWS[kind])
        if kind in (ResourceSlice, ResourceClaim):
            ledger.parking.devices_changed()
    else:
        ledger.parking.wake_all()


def _put(ledger: Ledger, key: Key, item: Object | None) -> None:
    cluster, (kind, _, name) = ledger.cluster, split_key(key)
    if item:
        cluster.objects[key] = item
    else:
        del cluster.objects[key]
    if isinstance(item, PodDisruptionBudget):
        cluster.budgets[key] = item
    elif kind == "StorageClass":
        cluster.volumes.classes_changed()
    elif isinstance(item, Namespace):
        cluster.neighbours.namespaces[name] = item.metadata.labels
    elif kind == "Namespace":
        del cluster.neighbours.namespaces[name]
    else:
        cluster.budgets.pop(key, None)
