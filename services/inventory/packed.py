"""Nodes with all their labels, packed small and unindexed, so that a dropped label can be brought back."""

import zlib
from typing import NamedTuple

from msgspec import Struct, msgpack

from berth.shared.kube.meta import Labels
from berth.shared.kube.nodes import Node, Taint
from berth.shared.quantity import Quantity


class NodeFacts(Struct, frozen=True, array_like=True):
    labels: Labels
    allocatable: dict[str, Quantity]
    taints: tuple[Taint, ...]
    ready: bool
    cordoned: bool


class Layout(NamedTuple):
    """Shared by the nodes that have the same label keys. They are compressed against the first of them."""

    keys: tuple[str, ...]
    specimen: bytes


class PackedNode(NamedTuple):
    layout: Layout
    data: bytes
    uid: str


_encode = msgpack.Encoder(order="deterministic").encode
_decode = msgpack.Decoder(NodeFacts).decode
_WINDOW_BITS = -13  # Raw deflate, with a window that holds a specimen.


class PackedNodes:
    def __init__(self) -> None:
        self.nodes: dict[str, PackedNode] = {}
        self._layouts: dict[tuple[str, ...], tuple[Layout, int]] = {}

    def put(self, node: Node) -> bool:
        """Whether anything that scheduling needs has changed."""
        name, labels, spec = node.metadata.name, node.metadata.labels, node.spec
        plain = _encode(NodeFacts(labels, node.status.allocatable, spec.taints, node.ready, spec.unschedulable))
        keys = tuple(sorted(labels))
        layout, users = self._layouts.get(keys) or (Layout(keys, plain), 0)
        self._layouts[layout.keys] = layout, users + 1
        packer = zlib.compressobj(level=3, wbits=_WINDOW_BITS, memLevel=5, zdict=layout.specimen)
        packed = PackedNode(layout, packer.compress(plain) + packer.flush(), node.metadata.uid)
        before = self.remove(name)
        self.nodes[name] = packed
        return packed != before

    def remove(self, name: str) -> PackedNode | None:
        if packed := self.nodes.pop(name, None):
            layout, users = self._layouts.pop(packed.layout.keys)
            if users > 1:
                self._layouts[layout.keys] = layout, users - 1
        return packed

    def unpack(self, name: str) -> NodeFacts:
        layout, data, _ = self.nodes[name]
        return _decode(zlib.decompressobj(_WINDOW_BITS, layout.specimen).decompress(data))

    def having(self, keys: set[str]) -> list[str]:
        layouts = {id(layout) for layout, _ in self._layouts.values() if not keys.isdisjoint(layout.keys)}
        return [name for name, node in self.nodes.items() if id(node.layout) in layouts] if layouts else []

    def label_keys(self) -> set[str]:
        return {key for keys in self._layouts for key in keys}
