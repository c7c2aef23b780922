"""The writes that put a pod on its node, and take it off again."""

from functools import partial
from uuid import uuid4

from berth.services.bridge.api.client import MERGE, Api, ApiError, Withheld
from berth.services.bridge.api.resources import PODS
from berth.services.bridge.chores import Chore, Chores, NotYet
from berth.services.bridge.claims import FENCE, ClaimWriter
from berth.services.bridge.live import LivePod, Plan
from berth.services.bridge.mirror import Mirror
from berth.services.bridge.volumes import VolumeWriter
from berth.shared.edge.slots import Share
from berth.shared.kube.kueue import ResourceFlavor
from berth.shared.kube.meta import Key
from berth.shared.kube.nodes import CORDON, Node, Taint, Toleration, untolerated

_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")


class Binder:
    def __init__(self, api: Api, mirror: Mirror, writes: Chores, evictions: Chores) -> None:
        self._api, self._mirror, self._writes, self._evictions = api, mirror, writes, evictions
        self._claims, self._volumes = ClaimWriter(api, mirror), VolumeWriter(api, mirror)

    def objection(self, pod: LivePod, share: Share, rank: int) -> str:
        """Why the pod can no longer have the node and the devices that were chosen for it."""
        name = share.nodes[rank]
        node = self._mirror.find(Node, name)
        if node is None:
            return f"node {name} is gone"
        taints = (*node.spec.taints, *[CORDON] * node.spec.unschedulable, *[_NOT_READY] * (not node.ready))
        if taint := taints and untolerated(taints, (*pod.whole.spec.tolerations, *self._flavors_tolerations(share))):
            return f"node {name} has the taint {taint}"
        return self._mirror.slices.devices.objection(share, rank) or self._volumes.objection(pod, name)

    def bind(self, pod: LivePod, plan: Plan) -> None:
        self._writes.add(Chore(pod.uid, plan.share.workload, partial(self._bind, pod, plan), 0))

    def fence(self, pod: LivePod, workload: Key) -> None:
        self._writes.add(Chore((pod.uid, FENCE), workload, partial(self._fence, pod), 0))

    def evict(self, pod: LivePod, workload: Key) -> None:
        self._evictions.add(Chore(pod.uid, workload, partial(self._evict, pod)))

    async def _bind(self, pod: LivePod, plan: Plan) -> None:
        if pod.plan is not plan or plan.share.dismissed or pod.doubtful:
            return
        pod.writing = True
        try:
            await self._bind_prepared(pod, plan)
        except NotYet as reason:
            pod.trouble = str(reason)
            raise
        except Withheld:
            raise
        except ApiError as error:
            pod.trouble = str(error)
            pod.refusals += error.refused
            pod.doubtful = not (error.refused or error.stale)
            raise
        finally:
            pod.writing = False

    async def _bind_prepared(self, pod: LivePod, plan: Plan) -> None:
        cost = pod.cost
        if pod.volume_claims or pod.ephemeral:
            await self._volumes.select(pod, plan.node)
        if devices := plan.share.devices(plan.rank):
            await self._claims.grant(pod, devices)
        if plan.share.placement.charges:
            await self._tolerate(pod, plan)
        if plan.share.dismissed or pod.cost != cost:
            return
        binding = {"metadata": {"name": pod.name, **pod.preconditions}, "target": {"kind": "Node", "name": plan.node}}
        await self._api.call("POST", _path(pod, "/binding"), binding)
        pod.node = plan.node

    async def _tolerate(self, pod: LivePod, plan: Plan) -> None:
        """A kubelet minds only NoExecute taints, so a flavor's tolerations are written only for those."""
        node, own = self._mirror.find(Node, plan.node), pod.whole.spec.tolerations
        if node and untolerated((each for each in node.spec.taints if each.effect == "NoExecute"), own):
            tolerations = list(dict.fromkeys((*own, *self._flavors_tolerations(plan.share))))
            await self._patch(pod, {"metadata": pod.preconditions, "spec": {"tolerations": tolerations}})

    def _flavors_tolerations(self, share: Share) -> list[Toleration]:
        flavors = (self._mirror.find(ResourceFlavor, each.flavor) for each in share.placement.charges)
        return [toleration for flavor in flavors if flavor for toleration in flavor.spec.tolerations]

    async def _fence(self, pod: LivePod) -> None:
        """Every binding names the version of its pod, so a new version voids those that are still on their way."""
        if pod.doubtful and not pod.node and self._mirror.pods.get(pod.key) is pod:
            fence = uuid4().hex
            await self._patch(pod, {"metadata": {**pod.preconditions, "annotations": {FENCE: fence}}})
            await self._claims.take_back(pod, fence)
        pod.doubtful = False

    async def _patch(self, pod: LivePod, change: object) -> None:
        self._mirror.pods.refresh(pod, await self._api.call("PATCH", _path(pod), change, MERGE))

    async def _evict(self, pod: LivePod) -> None:
        if not (pod.deleting or pod.ended):
            options = {"preconditions": {"uid": pod.uid}}
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
            await self._api.call("POST", _path(pod, "/eviction"), eviction | {"deleteOptions": options})


def _path(pod: LivePod, subresource: str = "") -> str:
    return PODS.path("", pod.namespace, pod.name) + subresource
