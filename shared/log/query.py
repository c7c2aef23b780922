"""What events are about, and the index that finds them by it.

The index has a row for each span of seqs, which holds a checksum of every term in the span. That costs a writer far
less than a row for each mention, and a reader opens only the spans that may match.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from struct import pack
from typing import Any, get_args
from zlib import crc32

from msgspec import Struct

from berth.shared.clock import Instant
from berth.shared.events import Batch, Event, allocation, edge, facts
from berth.shared.events.devices import SlotDevices
from berth.shared.kube.dra import ResourceSlice
from berth.shared.kube.meta import Key
from berth.shared.log.records import Entry, encode

SPAN = 4096


class Query(Struct, frozen=True, omit_defaults=True):
    """Events that meet all the conditions that are set."""

    key: Key = ""  # A workload's events include those of its gangs.
    namespace: str = ""
    node: str = ""
    device: str = ""  # Its name alone.
    types: tuple[str, ...] = ()  # Any of these.
    since: Instant | None = None
    until: Instant | None = None

    def conditions(self) -> list[list[str]]:
        """An event must have one term from each list."""
        wanted = {"key": self.key, "namespace": self.namespace, "node": self.node, "device": self.device}
        conditions = [[f"{facet} {value}"] for facet, value in wanted.items() if value]
        return [*conditions, [f"type {tag}" for tag in self.types]] if self.types else conditions

    def clue(self) -> re.Pattern[bytes] | None:
        """What the JSON of any matching event holds, which is far quicker to look for than to decode."""
        names = [name for name in (self.key.rpartition("/")[2], self.node, self.device) if name][:1] or self.types
        if not names and self.namespace not in ("", "default"):  # An object leaves the default out.
            names = [self.namespace]
        return re.compile(b"|".join(re.escape(encode(name)[1:-1]) + b'["#/]' for name in names)) if names else None

    def matches(self, entry: Entry) -> bool:
        if (self.since is not None and entry.time < self.since) or (self.until is not None and entry.time > self.until):
            return False
        return meets(entry.event, self.conditions())


def meets(event: Event, conditions: list[list[str]]) -> bool:
    return not conditions or not any(map(Mentions([event]).terms().isdisjoint, conditions))


def _having(*fields: str) -> frozenset[type]:
    return frozenset(kind for kind in get_args(Event) if not set(fields).isdisjoint(kind.__struct_fields__))


# Going by field names, a new type of event is indexed as soon as it exists.
_HAVE_GANG, _HAVE_WORKLOAD, _HAVE_NODE = _having("gang"), _having("workload"), _having("node")
_HAVE_MORE = _having("object", "key", "nodes", "pod_sets", "preemptor")


class Mentions:
    """All that some events are about."""

    def __init__(self, events: Sequence[Event] = ()) -> None:
        self._kinds: set[Any] = set()
        self._gangs: set[str] = set()
        self._keys: set[Key] = set()
        self._nodes: set[str] = set()
        self._devices: set[str] = set()
        self.add(events)

    def add(self, events: Sequence[Any]) -> None:
        for event in events:
            kind = type(event)
            self._kinds.add(kind)
            if kind in _HAVE_GANG:
                self._gangs.add(event.gang)
            elif kind in _HAVE_WORKLOAD:
                self._keys.add(event.workload)
            elif kind in _HAVE_NODE:
                self._keys.add(f"Node//{event.node}")
            if kind in _HAVE_MORE:
                self._add_details(event)

    def terms(self) -> set[str]:
        keys = self._keys.union([gang.rpartition("#")[0] for gang in self._gangs])
        nodes = self._nodes.union([key.removeprefix("Node//") for key in keys if key.startswith("Node//")])
        namespaces = {key.partition("/")[2].partition("/")[0] for key in keys}
        return {
            *[f"key {key}" for key in keys],
            *[f"namespace {namespace}" for namespace in namespaces],
            *[f"node {node}" for node in nodes],
            *[f"device {device}" for device in self._devices],
            *[f"type {kind.__struct_config__.tag}" for kind in self._kinds],
        }

    def _add_details(self, event: Event) -> None:
        match event:
            case edge.PodsStarted():
                self._nodes.update(event.nodes)
            case facts.ObjectApplied() | facts.ArrivalScheduled():
                self._keys.add(event.object.key)
                if isinstance(event.object, ResourceSlice):
                    self._devices.update(device.name for device in event.object.spec.devices)
            case allocation.GangPlaced() | allocation.GangReserved():
                for pod_set in event.pod_sets:
                    self._add_slots(pod_set.nodes, pod_set.devices)
            case facts.ObjectDeleted() | facts.DeletionScheduled():
                self._keys.add(event.key)
            case allocation.SlotsMoved():
                self._add_slots(event.nodes, event.devices)
            case allocation.GangEvicted() if event.preemptor:
                self._gangs.add(event.preemptor)

    def _add_slots(self, nodes: Iterable[str], devices: Iterable[SlotDevices]) -> None:
        self._nodes.update(nodes)
        if devices:
            self._devices.update(grant.device for slot in devices for claim in slot for grant in claim.devices)


def checksums(terms: Iterable[str]) -> bytes:
    sums = sorted(map(crc32, map(str.encode, terms)))
    return pack(f"<{len(sums)}I", *sums)


class Indexer:
    """Turns batches into the rows of the index. A span that it sees only part of gets none, and is always searched."""

    def __init__(self, position: int = 0) -> None:
        self.position = self._start = position
        self._mentions = Mentions()

    def add(self, batch: Batch) -> Iterator[tuple[int, bytes]]:
        """The last seq and the checksums of each span that the batch completes."""
        while self.position < batch.last_seq:
            start = self.position + 1 - batch.seq
            events = batch.events[start : start + SPAN - self.position % SPAN]
            self._mentions.add(events)
            self.position += len(events)
            if self.position % SPAN == 0:
                if self.position - self._start >= SPAN:
                    yield self.position, checksums(self._mentions.terms())
                self._mentions = Mentions()
