"""Reads all that a simulation needs from a cluster."""

from pathlib import Path

from msgspec.structs import replace

from berth.services.bridge.api.client import Api, ApiError
from berth.services.bridge.api.resources import KUEUE_WORKLOADS, WATCHED
from berth.services.bridge.api.watch import pages, served_version
from berth.services.bridge.reading import read
from berth.shared.errors import Failure
from berth.shared.kube import KINDS, AnyObject
from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate


async def read_cluster(kubeconfig: Path | None) -> list[AnyObject]:
    """Trimmed objects, which have no field for a command, an environment value or a foreign annotation."""
    objects = []
    async with Api(kubeconfig) as api:
        for resource in (each for each in WATCHED if each is not KUEUE_WORKLOADS):
            try:
                if version := await served_version(api, resource):
                    async for page in pages(api, resource.path(version)):
                        objects += [_unconfigured(read(KINDS[resource.kind], raw)) for raw in page.items or ()]
            except ApiError as error:
                raise Failure(f"cannot list {resource.plural}: {error}") from None
    return objects


def _unconfigured(whole: AnyObject) -> AnyObject:
    """A driver's opaque parameters can be anything at all, and change no decision."""

    def bare(spec: ResourceClaimSpec) -> ResourceClaimSpec:
        return replace(spec, devices=replace(spec.devices, config=()))

    match whole:
        case DeviceClass():
            return replace(whole, spec=replace(whole.spec, config=()))
        case ResourceClaim():
            return replace(whole, spec=bare(whole.spec))
        case ResourceClaimTemplate():
            return replace(whole, spec=replace(whole.spec, spec=bare(whole.spec.spec)))
    return whole
