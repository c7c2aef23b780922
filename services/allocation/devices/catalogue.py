"""ResourceSlices, gathered into pools, and the nodes that reach them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from berth.services.allocation.devices.holdings import Holdings, PoolId
from berth.services.allocation.devices.shelf import Listing, Shelf
from berth.shared.events.inventory import NodeCached
from berth.shared.kube.dra import CounterSet, Device, ResourceSlice, ResourceSliceSpec
from berth.shared.kube.meta import Labels
from berth.shared.kube.nodes import NodeSelector

Reach = Device | ResourceSliceSpec

RECENT_CHANGES = 2**16
"""A reader that is further behind is told that all nodes have changed."""


def _reaches(reach: Reach, node: str, labels: Labels) -> bool:
    if reach.node_selector:
        return reach.node_selector.matches(node, labels)
    return reach.all_nodes or reach.node_name == node


class Pool:
    """The slices of the newest generation. A pool that changes is replaced."""

    def __init__(self, pool: PoolId, slices: dict[str, ResourceSlice], holdings: Holdings) -> None:
        self.id = pool
        newest = max(each.spec.pool.generation for each in slices.values())
        self._slices = [each for _, each in sorted(slices.items()) if each.spec.pool.generation == newest]
        self._holdings = holdings
        specs = [each.spec for each in self._slices]
        self.listings = [
            Listing(device, device if spec.per_device_node_selection else spec)
            for spec in specs
            for device in spec.devices
        ]
        self.reaches: list[Reach] = [
            each for spec in specs for each in (spec.devices if spec.per_device_node_selection else (spec,))
        ]
        self.shelves: dict[tuple[int, ...], Shelf] = {}

    @cached_property
    def devices(self) -> dict[str, Device]:
        return {device.name: device for device, _ in self.listings}

    @cached_property
    def counter_sets(self) -> dict[str, CounterSet]:
        return {each.name: each for published in self._slices for each in published.spec.shared_counters}

    @cached_property
    def flaw(self) -> str:
        expected = self._slices[0].spec.pool.resource_slice_count
        if len(self._slices) != expected:
            return f"has {len(self._slices)} of its {expected} slices"
        if fault := next((each.fault for each in self._slices if each.fault), ""):
            return f"has a slice that cannot be judged: {fault}"
        if len(self.devices) < len(self.listings):
            return "lists a device twice"
        if len(self.counter_sets) < sum(len(each.spec.shared_counters) for each in self._slices):
            return "lists a counter set twice"
        for device in self.devices.values():
            for draw in device.consumes_counters:
                counter_set = self.counter_sets.get(draw.counter_set)
                if counter_set is None or not draw.counters.keys() <= counter_set.counters.keys():
                    return f"lacks counters of {draw.counter_set} that {device.name} consumes"
        return ""

    def shelf(self, node: str, labels: Labels) -> Shelf | None:
        """Nodes that reach the same devices have the same shelf."""
        reached = tuple(id(reach) for reach in self.reaches if _reaches(reach, node, labels))
        if reached and reached not in self.shelves:
            within = set(reached)
            # Berth does not wait for binding conditions, so it must not grant a device that has any.
            listings = [e for e in self.listings if id(e.reach) in within and not e.device.binding_conditions]
            self.shelves[reached] = Shelf(self.id, listings, self.counter_sets, self.flaw, self._holdings)
        return self.shelves.get(reached)


class Catalogue:
    def __init__(self, holdings: Holdings) -> None:
        self.nodes: dict[str, NodeCached] = {}
        self._holdings = holdings
        self._slices: dict[PoolId, dict[str, ResourceSlice]] = {}
        self._pool_of: dict[str, PoolId] = {}
        self._mark = 0
        self._start_over()

    def _start_over(self) -> None:
        """All of this follows from nodes and slices, and is worked out when it is first needed."""
        self._pools: dict[PoolId, Pool] = {}
        self._stale = set(self._slices)  # The pools whose nodes have yet to be found.
        self._nodes_of: dict[PoolId, set[str]] = {}
        self._pools_of: dict[str, set[PoolId]] = defaultdict(set)
        self._everywhere: set[PoolId] = set()
        self._selecting: set[PoolId] = set()
        self._by_label: dict[str, dict[str | None, list[str]]] = {}
        self._shelves: dict[str, tuple[Shelf, ...]] = {}
        self._touched: list[str] = []  # The nodes that have changed of late, up to `_mark`.
        self._touch(None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("nodes", "_holdings", "_slices", "_pool_of", "_mark")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_over()

    def put_node(self, name: str, node: NodeCached | None) -> None:
        before = self.nodes.pop(name, None)
        if node:
            self.nodes[name] = node
        self._touch([name])
        if not (before and node and before.labels == node.labels):
            self._by_label.clear()
            self._shelves.pop(name, None)
            for pool in self._selecting:
                if self._pools[pool].shelf(name, self.labels(name)):
                    self._link(pool, [name])
                elif name in self._nodes_of.get(pool, ()):
                    self._nodes_of[pool].remove(name)
                    self._unlink(pool, name)

    def put_slice(self, name: str, published: ResourceSlice | None) -> None:
        if pool := self._pool_of.pop(name, None):
            del self._slices[pool][name]
            if not self._slices[pool]:
                del self._slices[pool]
            self._drop(pool)
        if published:
            pool = self._pool_of[name] = published.spec.driver, published.spec.pool.name
            self._slices.setdefault(pool, {})[name] = published
            self._drop(pool)

    def restock(self, pool: PoolId) -> None:
        """What is held of this pool has changed."""
        for shelf in self._pools[pool].shelves.values() if pool in self._pools else ():
            shelf.restock()
        self._touch(None if pool in self._everywhere else self._nodes_of.get(pool, ()))

    def changes_after(self, mark: int) -> tuple[int, set[str] | None]:
        self._refresh()
        start = len(self._touched) - (self._mark - mark)
        return self._mark, None if start < 0 else set(self._touched[start:])

    def pool(self, pool: PoolId) -> Pool | None:
        if pool not in self._pools and pool in self._slices:
            self._pools[pool] = Pool(pool, self._slices[pool], self._holdings)
        return self._pools.get(pool)

    def shelves(self, node: str) -> tuple[Shelf, ...]:
        if self._stale:
            self._refresh()
        if node not in self._shelves:
            pools = sorted(self._everywhere.union(self._pools_of.get(node, ())))
            shelves = (self._pools[pool].shelf(node, self.labels(node)) for pool in pools)
            self._shelves[node] = tuple(filter(None, shelves))
        return self._shelves[node]

    def labels(self, node: str) -> Labels:
        return self.nodes[node].labels if node in self.nodes else {}

    def _touch(self, nodes: Collection[str] | None) -> None:
        """None is all of them."""
        if nodes is None:
            self._touched.clear()
            self._mark += 1
            return
        self._touched += nodes
        self._mark += len(nodes)
        if len(self._touched) > 2 * (keep := len(self.nodes) + RECENT_CHANGES):
            del self._touched[:-keep]

    def _drop(self, pool: PoolId) -> None:
        self._pools.pop(pool, None)
        self._selecting.discard(pool)
        self._stale.add(pool)
        if pool in self._everywhere:
            self._everywhere.remove(pool)
            self._shelves.clear()
            self._touch(None)
        for node in self._nodes_of.pop(pool, ()):
            self._unlink(pool, node)

    def _refresh(self) -> None:
        while self._stale:
            if pool := self.pool(self._stale.pop()):
                self._find_nodes(pool)

    def _find_nodes(self, pool: Pool) -> None:
        if any(reach.all_nodes for reach in pool.reaches):
            self._everywhere.add(pool.id)
            self._shelves.clear()
            self._touch(None)
            return
        self._link(pool.id, {reach.node_name for reach in pool.reaches if reach.node_name})
        for selector in {reach.node_selector for reach in pool.reaches if reach.node_selector}:
            self._selecting.add(pool.id)
            self._link(pool.id, [node for node in self._likely(selector) if selector.matches(node, self.labels(node))])

    def _link(self, pool: PoolId, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._nodes_of.setdefault(pool, set()).add(node)
            self._pools_of[node].add(pool)
            self._shelves.pop(node, None)
            self._touch([node])

    def _unlink(self, pool: PoolId, node: str) -> None:
        self._pools_of[node].remove(pool)
        if not self._pools_of[node]:
            del self._pools_of[node]
        self._shelves.pop(node, None)
        self._touch([node])

    def _likely(self, selector: NodeSelector) -> Iterable[str]:
        """At least the nodes that match, so that a pool for each rack does not cost racks times nodes."""
        for term in selector.node_selector_terms:
            wanted = next((each for each in term.match_expressions if each.operator == "In"), None)
            if wanted is None:
                yield from self.nodes
                continue
            if wanted.key not in self._by_label:
                self._by_label[wanted.key] = defaultdict(list)
                for name, node in self.nodes.items():
                    self._by_label[wanted.key][node.labels.get(wanted.key)].append(name)
            for value in wanted.values:
                yield from self._by_label[wanted.key].get(value, ())
