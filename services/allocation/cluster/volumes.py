"""Where a pod set's PersistentVolumeClaims let it run."""

from typing import NamedTuple

from berth.shared.events.allocation import Obstacle
from berth.shared.kube.meta import Key, Object, Requirement, key_of
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim, StorageClass

SELECTED_NODE = "volume.kubernetes.io/selected-node"


class Reach(NamedTuple):
    selectors: tuple[NodeSelector, ...] = ()
    unsettled: bool = False  # A volume is yet to be made near the first pod, so the others had best be there too.


class Volumes:
    def __init__(self, objects: dict[Key, Object]) -> None:
        self._objects = objects

    def reach(self, namespace: str, claim_names: tuple[str, ...], is_simulated: bool) -> Reach | Obstacle:
        selectors: list[NodeSelector | None] = []
        unsettled = False
        for name in claim_names:
            claim = self._objects.get(key_of("PersistentVolumeClaim", namespace, name))
            if not isinstance(claim, PersistentVolumeClaim):
                return Obstacle("missing", f"PersistentVolumeClaim {namespace}/{name} does not exist")
            storage = self._objects.get(key_of("StorageClass", "", claim.spec.storage_class_name or ""))
            if claim.spec.volume_name:
                volume = self._objects.get(key_of("PersistentVolume", "", claim.spec.volume_name))
                if not isinstance(volume, PersistentVolume):
                    return Obstacle("missing", f"PersistentVolume {claim.spec.volume_name} does not exist")
                selectors.append(volume.spec.node_affinity.required)
            elif node := claim.metadata.annotations.get(SELECTED_NODE):
                selectors.append(NodeSelector((NodeSelectorTerm((), (Requirement("metadata.name", "In", (node,)),)),)))
            elif isinstance(storage, StorageClass) and storage.volume_binding_mode == "WaitForFirstConsumer":
                selectors.append(_allowed_by(storage))
                unsettled = True
            elif not is_simulated:  # Which has no provisioner to wait for.
                return Obstacle("missing", f"PersistentVolumeClaim {namespace}/{name} has no volume yet")
        return Reach(tuple(filter(None, selectors)), unsettled)


def _allowed_by(storage: StorageClass) -> NodeSelector | None:
    terms = tuple(
        NodeSelectorTerm(tuple(Requirement(label.key, "In", label.values) for label in term.match_label_expressions))
        for term in storage.allowed_topologies
    )
    return NodeSelector(terms) if terms else None
