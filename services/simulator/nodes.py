"""The simulated nodes, and what their changes mean for the slots on them."""

from collections.abc import Collection, Iterable

from berth.shared.edge.jobs import same_object
from berth.shared.edge.slots import Pool, Share
from berth.shared.kube.nodes import Node


class Nodes:
    """Marks slots as spoiled, which ends their pods and then reports them as lost."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.by_name: dict[str, Node] = {}
        self._closed: dict[str, set[Share]] = {}  # By node, who had slots there when it stopped taking pods.

    def put(self, node: Node) -> list[Share]:
        """Returns the shares that it spoils. A node that is NotReady or cordoned keeps the pods that it has."""
        name = node.metadata.name
        former = self.by_name.get(name)
        spoiled = self.remove(name, "") if former and not same_object(former.metadata.uid, node.metadata.uid) else []
        self.by_name[name] = node
        if _is_open(node):
            self._closed.pop(name, None)
        elif name not in self._closed and (shares := self._pool.on_node(name)):
            self._closed[name] = set(shares)
        return spoiled

    def remove(self, name: str, uid: str) -> list[Share]:
        node = self.by_name.get(name)
        if node is None or not same_object(node.metadata.uid, uid):
            return []
        del self.by_name[name]
        self._closed.pop(name, None)
        shares = list(self._pool.on_node(name))
        for share in shares:
            self.check(share, [rank for rank in (*share.busy, *share.free) if share.nodes[rank] == name])
        return [share for share in shares if share.spoiled]

    def check(self, share: Share, ranks: Iterable[int]) -> None:
        """A decision can be logged after its node has gone."""
        if not self.by_name.keys() >= share.hosts:
            lost = (rank for rank in ranks if share.nodes[rank] not in self.by_name)
            share.spoiled |= {rank: f"node {share.nodes[rank]} was lost" for rank in lost}

    def approve(self, share: Share, nodes: Iterable[str]) -> None:
        """Allocation has chosen these nodes for it as they are now."""
        for name in nodes:
            self._closed.get(name, set()).discard(share)

    def closed_to(self, share: Share) -> Collection[int]:
        """Its empty slots on nodes that have stopped taking pods since they were granted."""
        if not self._closed or not share.free:
            return ()
        closed = {name for name in self._closed.keys() & share.hosts if share in self._closed[name]}
        return [rank for rank in share.free if share.nodes[rank] in closed] if closed else ()


def _is_open(node: Node) -> bool:
    return node.ready and not node.spec.unschedulable
