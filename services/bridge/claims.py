"""Writes the devices of a slot into its pod's ResourceClaims, as kube-scheduler would."""

import asyncio
from collections.abc import Iterable
from itertools import islice
from typing import Any
from uuid import NAMESPACE_URL, uuid5
from weakref import WeakValueDictionary

from msgspec import Raw, json

from berth.services.bridge.api.client import MERGE, Api
from berth.services.bridge.api.resources import CLAIMS, PODS
from berth.services.bridge.chores import NotYet
from berth.services.bridge.live import DeviceId, LiveClaim, LivePod
from berth.services.bridge.mirror import Mirror
from berth.shared.digest import digest
from berth.shared.events.devices import ClaimGrant, DeviceGrant, SlotDevices
from berth.shared.kube.dra import DeviceClass
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.well_known import CLASS_AS_RESOURCE
from berth.shared.quantity import BILLION, amount

FINALIZER = "resource.kubernetes.io/delete-protection"
FENCE = "berth/fence"


Document = dict[str, Any]


def devices_in(grants: Iterable[ClaimGrant]) -> list[DeviceId]:
    return sorted((each.driver, each.pool, each.device) for grant in grants for each in grant.devices)


class ClaimWriter:
    def __init__(self, api: Api, mirror: Mirror) -> None:
        self._api, self._mirror = api, mirror
        self._turns: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()  # Pods can share a claim.

    async def grant(self, pod: LivePod, devices: SlotDevices) -> None:
        entries, names = {each.name for each in pod.whole.spec.resource_claims}, pod.claim_names()
        for grant in devices:
            if grant.claim in entries:
                claim = self._mirror.claims.get(key_of("ResourceClaim", pod.namespace, names.get(grant.claim, "")))
                if claim is None or claim.deleting:
                    raise NotYet(f"the ResourceClaim for {grant.claim} does not exist")
                await self._reserve(claim, pod, grant)
        if stand_ins := [grant for grant in devices if grant.claim not in entries]:
            await self._grant_extended(pod, stand_ins)

    async def take_back(self, pod: LivePod, fence: str) -> None:
        """Each claim is written to, so that no write for this pod that is still on its way can land."""
        for claim in filter(None, map(self._mirror.claims.get, pod.claim_keys())):
            async with self._turn(claim):
                document = _editable(claim)
                if claim.is_reserved_for(pod):
                    await self._release(claim, pod)
                else:
                    document["metadata"].setdefault("annotations", {})[FENCE] = fence
                    await self._put(claim, document)

    def _turn(self, claim: LiveClaim) -> asyncio.Lock:
        return self._turns.setdefault(claim.key, asyncio.Lock())

    async def _reserve(self, claim: LiveClaim, pod: LivePod, grant: ClaimGrant) -> None:
        async with self._turn(claim):
            if claim.status.allocation and claim.devices != devices_in([grant]):
                if any(each.uid != pod.uid for each in claim.status.reserved_for):
                    raise NotYet(f"ResourceClaim {claim.name} is in use, with other devices")
                await self._release(claim, pod)
            if claim.is_reserved_for(pod):
                return
            document = _editable(claim)
            if not claim.status.allocation:
                self._check_free(grant)
                if FINALIZER not in (finalizers := document["metadata"].setdefault("finalizers", [])):
                    finalizers.append(FINALIZER)
                    await self._put(claim, document)  # A write to the status would drop it.
                    document = _editable(claim)
            status = document["status"]
            status.setdefault("allocation", _allocation(claim, grant))
            status.setdefault("reservedFor", []).append({"resource": "pods", "name": pod.name, "uid": pod.uid})
            await self._put(claim, document, "/status")

    def _check_free(self, grant: ClaimGrant) -> None:
        """The claim of a slot's last pod is released a moment after that pod has ended."""
        for each in grant.devices:
            holders = self._mirror.claims.holding.get((each.driver, each.pool, each.device))
            if holders and not each.admin_access:
                raise NotYet(f"device {each.pool}/{each.device} is still allocated to another claim")

    async def _release(self, claim: LiveClaim, pod: LivePod) -> None:
        document = _editable(claim)
        others = [each for each in document["status"].get("reservedFor", ()) if each["uid"] != pod.uid]
        document["status"] = document["status"] | {"reservedFor": others} if others else {}
        await self._put(claim, document, "/status")

    async def _put(self, claim: LiveClaim, document: Document, subresource: str = "") -> None:
        path = CLAIMS.path(self._mirror.served[CLAIMS.kind], claim.namespace, claim.name) + subresource
        self._mirror.claims.refresh(claim, await self._api.call("PUT", path, document))

    async def _grant_extended(self, pod: LivePod, grants: list[ClaimGrant]) -> None:
        """Devices that stand in for extended resources get one claim, with a request for each container's part."""
        requests, mappings, results = [], [], []
        containers = (*pod.whole.spec.init_containers, *pod.whole.spec.containers)
        for number, grant in enumerate(grants):
            unused = iter(grant.devices)
            for place, container in enumerate(containers):
                count = amount(grant.claim, container.resources.requests.get(grant.claim, 0))
                name = f"container-{place}-request-{number}"
                if count and (place >= len(pod.whole.spec.init_containers) or container.is_sidecar):
                    exactly = {"deviceClassName": self._class_for(grant.claim), "count": count}
                    requests.append({"name": name, "exactly": exactly})
                    mappings.append({"containerName": container.name, "resourceName": grant.claim, "requestName": name})
                    results += [DeviceGrant(name, *_place(each), share=each.share) for each in islice(unused, count)]
        claim = await self._create_for(pod, requests)
        await self._reserve(claim, pod, ClaimGrant("", tuple(results), nodes=grants[0].nodes))
        status = {"extendedResourceClaimStatus": {"resourceClaimName": claim.name, "requestMappings": mappings}}
        path = PODS.path("", pod.namespace, pod.name) + "/status"
        answer = await self._api.call("PATCH", path, {"metadata": pod.preconditions, "status": status}, MERGE)
        self._mirror.pods.refresh(pod, answer)

    async def _create_for(self, pod: LivePod, requests: list[Document]) -> LiveClaim:
        name = f"{pod.name[:200]}-extended-{digest((pod.uid, requests))[:8]}"
        key = key_of("ResourceClaim", pod.namespace, name)
        if key not in self._mirror.claims:
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
            annotations = {"resource.kubernetes.io/extended-resource-claim": "true"}
            metadata = {"name": name, "annotations": annotations, "ownerReferences": [owner], "finalizers": [FINALIZER]}
            body = {"metadata": metadata, "spec": {"devices": {"requests": requests}}}
            path = CLAIMS.path(self._mirror.served[CLAIMS.kind], pod.namespace)
            self._mirror.claims.put(Raw(await self._api.call("POST", path, body)))
        return self._mirror.claims[key]

    def _class_for(self, resource: str) -> str:
        """Of several classes for one resource the newest counts, and then the first by name."""
        classes = (each for each in self._mirror.consulted.values() if isinstance(each, DeviceClass))
        named = (each.metadata for each in classes if each.spec.extended_resource_name == resource)
        by_name = sorted(named, key=lambda each: each.name)
        newest = max(by_name, key=lambda each: each.creation_timestamp or "", default=None)
        return newest.name if newest else resource.removeprefix(CLASS_AS_RESOURCE)


def _place(device: DeviceGrant) -> DeviceId:
    return device.driver, device.pool, device.device


def _editable(claim: LiveClaim) -> Document:
    """With its resourceVersion, so the write is refused if the claim has changed. The server keeps managedFields."""
    parts = json.decode(claim.raw, type=dict[str, Raw])
    metadata = json.decode(parts["metadata"], type=dict[str, Raw])
    metadata.pop("managedFields", None)
    editable = {name: json.decode(value) for name, value in metadata.items()}
    return {"metadata": editable, "spec": parts["spec"], "status": json.decode(parts.get("status", b"{}"))}


def _allocation(claim: LiveClaim, grant: ClaimGrant) -> Document:
    devices: Document = {"results": [_result(claim, place, each) for place, each in enumerate(grant.devices)]}
    if grant.config:
        devices["config"] = grant.config
    return {"devices": devices, "nodeSelector": grant.nodes} if grant.nodes else {"devices": devices}


def _result(claim: LiveClaim, place: int, grant: DeviceGrant) -> Document:
    result: Document = {"request": grant.request, "driver": grant.driver, "pool": grant.pool, "device": grant.device}
    if grant.admin_access:
        result["adminAccess"] = True
    if grant.tolerations:
        result["tolerations"] = grant.tolerations
    if grant.share is not None:
        result["shareID"] = str(uuid5(NAMESPACE_URL, f"{claim.uid}/{place}"))
        result["consumedCapacity"] = {name: _quantity(billionths) for name, billionths in grant.share.items()}
    return result


def _quantity(billionths: int) -> str:
    return f"{billionths}n" if billionths % BILLION else str(billionths // BILLION)
