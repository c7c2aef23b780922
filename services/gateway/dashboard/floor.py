"""The map of the cluster: blocks, racks, nodes and GPUs, and who holds what.

What there are tens of thousands of is sent as arrays, which keeps the page small.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from berth.services.gateway.devices import current_slices
from berth.services.gateway.records import Gang, Slots
from berth.services.gateway.view import View
from berth.shared.client.rows import Row
from berth.shared.events.base import workload_of
from berth.shared.events.devices import DeviceGrant
from berth.shared.events.inventory import NodeCached
from berth.shared.gpus import GpuSizes, drives_gpus, gpus_in
from berth.shared.kube.meta import Key
from berth.shared.kube.well_known import HOSTNAME_LABEL
from berth.shared.quantity import Amounts

MAX_CELLS = 64  # Of one node. Time slicing can make it claim any number of GPUs.
SEVENTHS = 7  # Extended resources are counted in these, the smallest part that MIG makes of a GPU.


class Part(Struct, array_like=True, omit_defaults=True, gc=False):
    owner: int  # Its place in `Floor.owners`.
    idle: bool = False  # Held, with no pod on it.
    share: float = 1.0
    device: str = ""


class Gpu(Struct, array_like=True, omit_defaults=True, gc=False):
    """One that is only counted, not published in a slice, has no name."""

    parts: list[Part]
    name: str = ""
    group: str = ""  # The compatibility group that its partitions have put it in.


class Node(Struct, omit_defaults=True, gc=False):
    name: str
    cpu: float  # The share that is held.
    gpus: list[Gpu]
    trouble: str = ""


class Rack(Row, frozen=True):
    name: str
    nodes: list[Node]


class Block(Row, frozen=True):
    name: str
    racks: list[Rack]


class Floor(Row, frozen=True):
    blocks: list[Block]
    owners: list[tuple[Key, str]]  # A workload and its queue.
    nodes: int
    nodes_out: int
    gpus: float
    gpus_used: float


def floor(view: View) -> Floor:
    holdings = _Holdings(view)
    topologies = sorted(view.topologies.values(), key=len, reverse=True) or [_guessed_levels(view.nodes.values())]
    places: defaultdict[str, defaultdict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for name in sorted(view.nodes, key=_natural):
        block, rack = _place(view.nodes[name], topologies)
        places[block][rack].append(holdings.node(view.nodes[name]))
    blocks = [
        Block(block, [Rack(rack, places[block][rack]) for rack in sorted(places[block], key=_natural)])
        for block in sorted(places, key=_natural)
    ]
    out = sum(node.cordoned or not node.ready for node in view.nodes.values())
    return Floor(blocks, holdings.owners, len(view.nodes), out, holdings.gpus, holdings.gpus_used)


class _Count(NamedTuple):
    """What a gang holds of a node's extended resources."""

    owner: int
    idle: bool
    sevenths: int


class _Holdings:
    def __init__(self, view: View) -> None:
        self.owners: list[tuple[Key, str]] = []
        self.gpus = self.gpus_used = 0.0  # Of the nodes that have been asked for.
        self._millicpus: Counter[str] = Counter()
        self._counted: defaultdict[str, list[_Count]] = defaultdict(list)
        self._published: defaultdict[str, list[Gpu]] = defaultdict(list)
        self._by_name: dict[tuple[str, str, str], Gpu] = {}
        self._sizes = GpuSizes()
        self._shown: set[tuple[str, ...]] = set()
        self._note_slices(view)
        for gang in view.gangs.values():
            if gang.slots:
                self._note_gang(gang, gang.slots)

    def node(self, node: NodeCached) -> Node:
        name, published = node.node, self._published[node.node]
        offered = _sevenths(node.allocatable)
        self.gpus += offered / SEVENTHS + len(published)
        self.gpus_used += sum(count.sevenths for count in self._counted[name]) / SEVENTHS
        self.gpus_used += sum(min(1, sum(part.share for part in gpu.parts)) for gpu in published)
        return Node(
            name,
            round(self._millicpus[name] / (node.allocatable.get("cpu") or 1), 3),
            [*_cells(offered, self._counted[name]), *published][:MAX_CELLS],
            "not ready" if not node.ready else "cordoned" if node.cordoned else "",
        )

    def _note_slices(self, view: View) -> None:
        for published in sorted(view.slices.values(), key=lambda each: each.spec.pool.generation):
            self._sizes.note(published)
        for spec in (spec for spec in current_slices(view) if drives_gpus(spec.driver)):
            pool = spec.driver, spec.pool.name
            for device in spec.devices:
                for name in [use.counter_set for use in device.consumes_counters] or [device.name]:
                    if (*pool, name) not in self._by_name:
                        self._by_name[*pool, name] = gpu = Gpu([], name)
                        self._published[device.node_name or spec.node_name].append(gpu)

    def _note_gang(self, gang: Gang, pod_sets: dict[str, Slots]) -> None:
        owner = len(self.owners)
        self.owners.append((next(iter(gang.workloads), workload_of(gang.request.gang)), gang.queue))
        running: Counter[str] = Counter()
        for slots in pod_sets.values():
            self._note_devices(owner, slots)
            for rank, node in slots.held():
                if rank in slots.running:
                    running[node] += _counted_sevenths(slots, rank)
        for (node, resource), amount in gang.at_peak(_use).items():
            if resource == "cpu":
                self._millicpus[node] += amount
            elif amount:
                shares = {False: running[node], True: amount - running[node]}
                self._counted[node] += [_Count(owner, idle, share) for idle, share in shares.items() if share > 0]

    def _note_devices(self, owner: int, slots: Slots) -> None:
        for rank, claims in enumerate(slots.placement.devices):
            for claim in claims if rank not in slots.vacated else ():
                for grant in claim.devices:
                    # Pods that name one claim, and stages that take turns, hold a device once between them.
                    holder = claim.shared or f"{owner} {slots.pod_set.name} {rank}" if grant.share else ""
                    self._note_grant(owner, rank not in slots.running, grant, holder)

    def _note_grant(self, owner: int, idle: bool, grant: DeviceGrant, holder: str) -> None:
        seen = (identity := (grant.driver, grant.pool, grant.device, holder)) in self._shown
        for name, share in self._sizes.parts(grant).items():
            self._shown.add(identity)
            if (gpu := self._by_name.get((grant.driver, grant.pool, name))) is None:
                continue
            if not seen:
                gpu.parts.append(Part(owner, idle, float(share), grant.device))
                gpu.group = ", ".join(group for draw in grant.draws for group in draw.groups)
            elif not idle:
                next(part for part in gpu.parts if part.device == grant.device).idle = False


def _use(slots: Slots) -> dict[tuple[str, str], int]:
    """By node, thousandths of a CPU and sevenths of a GPU."""
    use: Counter[tuple[str, str]] = Counter()
    for rank, node in slots.held():
        use[node, "cpu"] += slots.resized.get(rank, slots.placement.requests).get("cpu", 0)
        use[node, "gpu"] += _counted_sevenths(slots, rank)
    return use


def _counted_sevenths(slots: Slots, rank: int) -> int:
    """Leaves out a resource that devices stand for, since those are shown."""
    requests = slots.placement.requests
    if slots.placement.devices:
        served = {claim.claim for claim in slots.placement.devices[rank]}
        requests = {resource: amount for resource, amount in requests.items() if resource not in served}
    return _sevenths(requests)


def _sevenths(amounts: Amounts) -> int:
    return sum(_size(resource) * amount for resource, amount in amounts.items())


@lru_cache(maxsize=1024)
def _size(resource: str) -> int:
    return int(SEVENTHS * gpus_in(resource))


def _cells(offered: int, counts: list[_Count]) -> Iterator[Gpu]:
    """Berth does not know which of a node's counted GPUs a pod has, so they fill from the left."""
    pending = counts[::-1]
    for _ in range(0, offered, SEVENTHS)[:MAX_CELLS]:
        parts, room = [], SEVENTHS
        while room and pending:
            owner, idle, sevenths = pending.pop()
            if sevenths > room:
                pending.append(_Count(owner, idle, sevenths - room))
            taken = min(room, sevenths)
            parts.append(Part(owner, idle) if taken == SEVENTHS else Part(owner, idle, taken / SEVENTHS))
            room -= taken
        yield Gpu(parts)


def _place(node: NodeCached, topologies: list[tuple[str, ...]]) -> tuple[str, str]:
    """Its block and its rack, by the deepest topology that it is in. Levels above the block join the block's name."""
    for levels in topologies:
        values = [node.labels.get(level, "") for level in levels if level != HOSTNAME_LABEL]
        if values and all(values):
            return " / ".join(values[:-1]), values[-1]
    return "", ""


def _guessed_levels(nodes: Iterable[NodeCached]) -> tuple[str, ...]:
    """Without a Topology, the labels whose names say what they are."""
    keys = sorted({key for node in nodes for key in node.labels})
    named = ([key for key in keys if key.endswith(word)][:1] for word in ("block", "rack"))
    return tuple(key for found in named for key in found)


def _natural(name: str) -> str:
    """Sorts n2 before n10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
