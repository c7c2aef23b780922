"""Selects the node for a pod's volumes, and sees to it that those which exist can be reached from there."""

from collections.abc import Iterable, Iterator

from berth.services.bridge.api.client import MERGE, Api
from berth.services.bridge.api.resources import VOLUME_CLAIMS
from berth.services.bridge.chores import NotYet
from berth.services.bridge.live import LivePod
from berth.services.bridge.mirror import Mirror
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim, StorageClass
from berth.shared.kube.well_known import SELECTED_NODE


class VolumeWriter:
    def __init__(self, api: Api, mirror: Mirror) -> None:
        self._api, self._mirror = api, mirror

    def objection(self, pod: LivePod, node: str) -> str:
        """A claim that several pods share gets its volume near the first, after all of them were placed."""
        return self._out_of_reach(self._claims(pod, pod.volume_claims), node) if pod.volume_claims else ""

    async def select(self, pod: LivePod, node: str) -> None:
        """As with kube-scheduler, the pod is bound once its volumes are."""
        names = (*pod.volume_claims, *pod.ephemeral)
        for claim in filter(self._awaits_node, self._claims(pod, names)):
            version = self._mirror.volume_claims.versions[claim.key]  # Of two pods, the first to select wins.
            change = {"metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: node}}}
            await self._api.call("PATCH", VOLUME_CLAIMS.path("", pod.namespace, claim.metadata.name), change, MERGE)
        provided = {claim.metadata.name for claim in self._claims(pod, names) if self._volume(claim)}
        if lacking := [name for name in names if name not in provided]:
            raise NotYet(f"PersistentVolumeClaim {', '.join(lacking)} has no volume yet")
        if objection := self._out_of_reach(self._claims(pod, names), node):
            raise NotYet(objection)

    def _claims(self, pod: LivePod, names: Iterable[str]) -> Iterator[PersistentVolumeClaim]:
        return filter(None, (self._mirror.find(PersistentVolumeClaim, name, pod.namespace) for name in names))

    def _volume(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        return self._mirror.find(PersistentVolume, claim.spec.volume_name)

    def _awaits_node(self, claim: PersistentVolumeClaim) -> bool:
        storage = self._mirror.find(StorageClass, claim.spec.storage_class_name or "")
        is_settled = claim.spec.volume_name or SELECTED_NODE in claim.metadata.annotations
        return not is_settled and storage is not None and storage.volume_binding_mode == "WaitForFirstConsumer"

    def _out_of_reach(self, claims: Iterable[PersistentVolumeClaim], node: str) -> str:
        for volume in filter(None, map(self._volume, claims)):
            reach = volume.spec.node_affinity.required
            if reach and not reach.matches(node, self._mirror.nodes.labels_of(node)):
                return f"node {node} cannot reach PersistentVolume {volume.metadata.name}"
        return ""
