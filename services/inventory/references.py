"""Who refers to which label keys."""

from collections import Counter
from collections.abc import Hashable

from berth.shared.kube.dra import ResourceClaim, ResourceSlice
from berth.shared.kube.kueue import ResourceFlavor, Topology
from berth.shared.kube.meta import Object
from berth.shared.kube.nodes import NodeSelector
from berth.shared.kube.policies import PersistentVolume, RuntimeClass, StorageClass


class References:
    def __init__(self) -> None:
        self._keys: dict[Hashable, set[str]] = {}
        self.counts: Counter[str] = Counter()

    def __contains__(self, referrer: Hashable) -> bool:
        return referrer in self._keys

    def put(self, referrer: Hashable, keys: set[str]) -> bool:
        """Whether this changes the keys that are referred to."""
        before = self._keys.pop(referrer, set())
        if keys:
            self._keys[referrer] = keys
        changed = not keys <= self.counts.keys()
        self.counts.update(keys)
        self.counts.subtract(before)
        for key in before:
            if not self.counts[key]:
                del self.counts[key]
                changed = True
        return changed


def keys_needed_by(item: Object) -> set[str]:
    selectors: list[NodeSelector | None] = []
    match item:
        case Topology():
            return {level.node_label for level in item.spec.levels}
        case ResourceFlavor():
            return set(item.spec.node_labels)
        case RuntimeClass():
            return set(item.scheduling.node_selector)
        case StorageClass():
            return {label.key for term in item.allowed_topologies for label in term.match_label_expressions}
        case PersistentVolume():
            selectors = [item.spec.node_affinity.required]
        case ResourceSlice():
            selectors = [item.spec.node_selector, *(device.node_selector for device in item.spec.devices)]
        case ResourceClaim() if item.status.allocation:
            selectors = [item.status.allocation.node_selector]
    return {key for selector in selectors if selector for key in selector.label_keys()}
