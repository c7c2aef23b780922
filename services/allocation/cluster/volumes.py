"""Where a pod set's PersistentVolumeClaims let it run."""

from operator import attrgetter
from typing import NamedTuple

from berth.services.allocation.cache import Cache
from berth.services.allocation.cluster.shapes import PricedShape
from berth.shared.events.allocation import Obstacle
from berth.shared.events.orchestration import PodSet
from berth.shared.kube.meta import Key, Object, Requirement, key_of
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, StorageClass
from berth.shared.kube.well_known import IS_DEFAULT_CLASS, SELECTED_NODE


class Reach(NamedTuple):
    selectors: tuple[NodeSelector, ...] = ()
    unsettled: bool = False  # A volume is yet to be made near the first pod, so the others had best be there too.


class Volumes:
    def __init__(self, objects: dict[Key, Object]) -> None:
        self._objects = objects
        self._default_class: Cache[None, StorageClass | None] = Cache(1)

    def classes_changed(self) -> None:
        self._default_class.clear()

    def reach(self, shape: PricedShape, pod_set: PodSet, is_simulated: bool) -> Reach | Obstacle:
        selectors: list[NodeSelector | None] = []
        unsettled = False
        for name, template in claims_of(shape, pod_set).items():
            claim = self._objects.get(key_of("PersistentVolumeClaim", shape.namespace, name))
            if not isinstance(claim, PersistentVolumeClaim):
                if template is None:
                    return Obstacle("missing", f"PersistentVolumeClaim {shape.namespace}/{name} does not exist")
                claim = PersistentVolumeClaim(spec=template)
            if claim.spec.volume_name:
                volume = self._objects.get(key_of("PersistentVolume", "", claim.spec.volume_name))
                if not isinstance(volume, PersistentVolume):
                    return Obstacle("missing", f"PersistentVolume {claim.spec.volume_name} does not exist")
                selectors.append(volume.spec.node_affinity.required)
            elif node := claim.metadata.annotations.get(SELECTED_NODE):
                selectors.append(NodeSelector((NodeSelectorTerm((), (Requirement("metadata.name", "In", (node,)),)),)))
            else:
                storage = self._class_of(claim) or StorageClass()
                follows_pod = storage.volume_binding_mode == "WaitForFirstConsumer"
                # A simulation has no provisioner to wait for, and a pod that is yet to be made has no claim.
                if not (follows_pod or is_simulated) and (template is None or pod_set.pods):
                    return Obstacle("missing", f"PersistentVolumeClaim {shape.namespace}/{name} has no volume yet")
                selectors.append(_allowed_by(storage))
                unsettled |= follows_pod and template is None
        return Reach(tuple(dict.fromkeys(filter(None, selectors))), unsettled)

    def _class_of(self, claim: PersistentVolumeClaim) -> StorageClass | None:
        if claim.spec.storage_class_name is None:
            return self._default_class.fetch(None, self._newest_default)
        storage = self._objects.get(key_of("StorageClass", "", claim.spec.storage_class_name))
        return storage if isinstance(storage, StorageClass) else None

    def _newest_default(self, _: None) -> StorageClass | None:
        classes = sorted(
            (each for each in self._objects.values() if isinstance(each, StorageClass)), key=attrgetter("key")
        )
        defaults = (each for each in classes if each.metadata.annotations.get(IS_DEFAULT_CLASS) == "true")
        return max(defaults, key=lambda each: each.metadata.creation_timestamp or "", default=None)


def claims_of(shape: PricedShape, pod_set: PodSet) -> dict[str, PersistentVolumeClaimSpec | None]:
    """By name, with the template of each that is one pod's own. A pod that is yet to be made has no name."""
    claims: dict[str, PersistentVolumeClaimSpec | None] = dict.fromkeys(pod_set.volumes)
    for pod in (pod_set.pods or ("",)) if shape.has_own_claims else ():
        claims |= shape.spec.own_claims(pod)
    return claims


def _allowed_by(storage: StorageClass) -> NodeSelector | None:
    terms = tuple(
        NodeSelectorTerm(tuple(Requirement(label.key, "In", label.values) for label in term.match_label_expressions))
        for term in storage.allowed_topologies
    )
    return NodeSelector(terms) if terms else None
