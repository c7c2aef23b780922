"""The inventory service."""

from collections.abc import Iterator
from functools import cache

from berth.services.inventory.label_filter import dropped_by_default, excluding_setting
from berth.services.inventory.packed import PackedNodes
from berth.services.inventory.references import References, keys_needed_by
from berth.shared.clock import Instant
from berth.shared.config import ResourceSettings
from berth.shared.events import Event
from berth.shared.events.base import Service, ShapeId
from berth.shared.events.edge import GangVacated
from berth.shared.events.facts import ConfigChanged, ObjectApplied, ObjectDeleted
from berth.shared.events.flow import INPUTS, topic
from berth.shared.events.inventory import LabelsFiltered, NodeCached, NodeRemoved, TopologiesCached
from berth.shared.events.orchestration import GangRequested, ShapeDefined, ShapeForgotten
from berth.shared.kube.kueue import Topology
from berth.shared.kube.meta import Object, split_key
from berth.shared.kube.nodes import Node
from berth.shared.label_keys import label_keys, repelling_keys
from berth.shared.machine import Agenda, Machine
from berth.shared.quantity import amounts


class Inventory(Machine):
    """Caches each node with the labels that matter.

    A label that a topology, a flavor or the like *needs* is kept whatever the settings say. One that a workload *wants*
    is kept unless the operator's own settings drop it. Any other is left to the filter.
    """

    service = Service.INVENTORY
    hears = INPUTS[service] | {ShapeForgotten, GangRequested, GangVacated, LabelsFiltered, TopologiesCached}

    def __init__(self) -> None:
        super().__init__()
        self._settings = ResourceSettings()
        self._nodes = PackedNodes()
        self._levels: dict[str, tuple[str, ...]] = {}
        self._needed = References()
        self._wanted = References()
        self._repelling: dict[ShapeId, set[str]] = {}
        self._overrides: set[str] = set()  # The keys that are kept although the settings would drop them.
        self._logged_filter = LabelsFiltered()
        self._logged_levels: dict[str, tuple[str, ...]] = {}
        self._stale_nodes: Agenda[str] = Agenda()
        self._stale_filter = 0

    def apply(self, event: Event) -> None:
        match event:
            case GangRequested() if self._repelling and event.arrives_bound:
                self._need(event.gang, {key for each in event.pod_sets for key in self._repelling.get(each.shape, ())})
            case GangVacated() if event.gang in self._needed:
                self._need(event.gang, set())
            case ObjectApplied(object=Node() as node):
                if self._nodes.put(node):
                    self._stale_nodes.add(node.metadata.name, self.position)
            case ObjectApplied():
                self._note(event.object)
            case ObjectDeleted():
                self._delete(event)
            case ShapeDefined():
                if keys := repelling_keys(event.shape):
                    self._repelling[event.id] = keys
                self._want(event.id, label_keys(event.shape))
            case ShapeForgotten():
                self._repelling.pop(event.id, None)
                self._want(event.id, set())
            case ConfigChanged():
                self._refilter(event.config.resources)
            case LabelsFiltered():
                self._logged_filter = event
            case TopologiesCached():
                self._logged_levels = event.levels

    def settle(self, decided_at: int) -> None:
        self._stale_nodes.settle(decided_at)
        if self._stale_filter <= decided_at:
            self._stale_filter = 0

    def decide(self, now: Instant) -> list[Event]:
        events = list(self._cache_nodes()) if self._stale_nodes else []
        if self._stale_filter:
            if (filtered := self._filtered()) != self._logged_filter:
                events.append(filtered)
            if self._levels != self._logged_levels:
                events.append(TopologiesCached(dict(self._levels)))
        return events

    def _note(self, item: Object) -> None:
        if isinstance(item, Topology):
            self._levels[item.metadata.name] = tuple(level.node_label for level in item.spec.levels)
            self._stale_filter = self.position
        self._need(item.key, keys_needed_by(item))

    def _delete(self, event: ObjectDeleted) -> None:
        kind, name = topic(event), split_key(event.key).name
        if kind is Node:
            if name in self._nodes.nodes and event.uid in ("", self._nodes.nodes[name].uid):
                self._nodes.remove(name)
                self._stale_nodes.add(name, self.position)
            return
        if kind is Topology:
            self._levels.pop(name, None)
            self._stale_filter = self.position
        self._need(event.key, set())

    def _need(self, referrer: str, keys: set[str]) -> None:
        if self._needed.put(referrer, keys):
            self._refilter(self._settings)

    def _want(self, shape: ShapeId, keys: set[str]) -> None:
        if self._wanted.put(shape, keys):
            self._refilter(self._settings)

    def _refilter(self, settings: ResourceSettings) -> None:
        """Marks the nodes that have a label whose fate has changed."""
        before = self._settings, self._overrides
        allowed = {key for key in self._wanted.counts if not excluding_setting(key, settings)}
        self._overrides = {key for key in (*self._needed.counts, *allowed) if not _keeps(key, settings, set())}
        doubtful = self._overrides ^ before[1] if settings == self._settings else self._nodes.label_keys()
        self._settings, self._stale_filter = settings, self.position
        if changed := {key for key in doubtful if _keeps(key, *before) != _keeps(key, settings, self._overrides)}:
            for name in self._nodes.having(changed):
                self._stale_nodes.add(name, self.position)

    def _cache_nodes(self) -> Iterator[Event]:
        dropped_among = cache(lambda keys: [key for key in keys if not _keeps(key, self._settings, self._overrides)])
        for name in self._stale_nodes:
            if name not in self._nodes.nodes:
                yield NodeRemoved(name)
                continue
            node = self._nodes.unpack(name)
            dropped = dropped_among(self._nodes.nodes[name].layout.keys)
            bytes_dropped = sum(len(key) + len(node.labels.pop(key)) for key in dropped)
            allocatable = amounts(node.allocatable)
            yield NodeCached(
                name, node.labels, allocatable, node.taints, node.ready, node.cordoned, len(dropped), bytes_dropped
            )

    def _filtered(self) -> LabelsFiltered:
        return LabelsFiltered(
            excluded={
                key: setting
                for key in sorted(self._wanted.counts.keys() - self._needed.counts.keys())
                if (setting := excluding_setting(key, self._settings))
            },
            warnings=tuple(
                f"{setting} would drop {key}, which is kept because it is a level of Topology {name}"
                for name, levels in self._levels.items()
                for key in levels
                if (setting := excluding_setting(key, self._settings))
            ),
        )


def _keeps(key: str, settings: ResourceSettings, overrides: set[str]) -> bool:
    return key in overrides or not (excluding_setting(key, settings) or dropped_by_default(key, settings))
