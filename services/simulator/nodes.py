"""The simulated nodes, and what their changes mean for the slots on them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import msgpack

from berth.shared.edge.jobs import same_object
from berth.shared.edge.slots import Pool, Share
from berth.shared.kube.nodes import Node


class _Closure(NamedTuple):
    """A node has stopped taking pods, or some of them."""

    former_bars: frozenset[Hashable]
    shares: set[Share]  # That had slots on it then.


class Nodes(Mapping[str, Node]):
    """Marks slots as spoiled, which ends their pods and then reports them as lost."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._packed: dict[str, bytes] = {}  # Their many labels are seldom needed.
        self._closed: dict[str, _Closure] = {}

    def __getitem__(self, name: str) -> Node:
        return msgpack.decode(self._packed[name], type=Node)

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)

    def put(self, node: Node) -> list[Share]:
        """Returns the shares that it spoils. A NotReady, cordoned or tainted node keeps the pods that it has."""
        name = node.metadata.name
        former = self[name] if name in self._packed else None
        spoiled = self.remove(name, "") if former and not same_object(former.metadata.uid, node.metadata.uid) else []
        self._packed[name] = msgpack.encode(node)
        if former:
            self._note_bars(name, _bars(former), _bars(node))
        return spoiled

    def _note_bars(self, name: str, before: frozenset[Hashable], now: frozenset[Hashable]) -> None:
        closure = self._closed.get(name)
        if closure and now <= closure.former_bars:
            del self._closed[name]
        if not now <= before and (shares := self._pool.on_node(name)):
            self._closed[name] = _Closure(closure.former_bars & before if closure else before, set(shares))

    def remove(self, name: str, uid: str) -> list[Share]:
        node = self.get(name)
        if node is None or not same_object(node.metadata.uid, uid):
            return []
        del self._packed[name]
        self._closed.pop(name, None)
        shares = list(self._pool.on_node(name))
        for share in shares:
            self.check(share, [rank for rank in (*share.busy, *share.free) if share.nodes[rank] == name])
        return [share for share in shares if share.spoiled]

    def check(self, share: Share, ranks: Iterable[int]) -> None:
        """A decision can be logged after its node has gone."""
        if not self._packed.keys() >= share.hosts:
            lost = (rank for rank in ranks if share.nodes[rank] not in self._packed)
            share.spoiled |= {rank: f"node {share.nodes[rank]} was lost" for rank in lost}

    def approve(self, share: Share, nodes: Iterable[str]) -> None:
        """Allocation has chosen these nodes for it as they are now."""
        for name in nodes:
            if name in self._closed:
                self._closed[name].shares.discard(share)

    def closed_to(self, share: Share) -> Collection[tuple[int, str]]:
        """Its empty slots on nodes that have stopped taking pods since they were granted, and why."""
        if not self._closed or not share.free:
            return ()
        closed = {name for name in self._closed.keys() & share.hosts if share in self._closed[name].shares}
        ranks = [rank for rank in share.free if share.nodes[rank] in closed] if closed else ()
        return [(rank, f"node {share.nodes[rank]} takes no new pods") for rank in ranks]


def _bars(node: Node) -> frozenset[Hashable]:
    """Whatever may keep a new pod off it."""
    troubles = ["NotReady"] * (not node.ready) + ["cordoned"] * node.spec.unschedulable
    return frozenset((*troubles, *(taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")))
