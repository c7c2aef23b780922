"""A cluster's devices: which are published, and with what taints."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.shared.edge.jobs import same_object
from berth.shared.edge.slots import Share
from berth.shared.events.devices import DeviceGrant
from berth.shared.kube.dra import ResourceSlice
from berth.shared.kube.nodes import Taint, untolerated

PoolId = tuple[str, str]
"""Driver and pool."""


class _Slice(NamedTuple):
    uid: str
    generation: int
    taints: dict[str, tuple[Taint, ...]]  # Of each of its devices.


class Devices:
    def __init__(self) -> None:
        self._pools: dict[PoolId, dict[str, _Slice]] = {}
        self._pool_of: dict[str, PoolId] = {}

    def put(self, published: ResourceSlice) -> None:
        name, spec = published.metadata.name, published.spec
        self.remove(name, "")
        pool = self._pool_of[name] = spec.driver, spec.pool.name
        taints = {device.name: device.taints for device in spec.devices}
        self._pools.setdefault(pool, {})[name] = _Slice(published.metadata.uid, spec.pool.generation, taints)

    def remove(self, name: str, uid: str) -> None:
        if (pool := self._pool_of.get(name)) and same_object(self._pools[pool][name].uid, uid):
            del self._pool_of[name], self._pools[pool][name]
            if not self._pools[pool]:
                del self._pools[pool]

    def taints(self, pool: PoolId, device: str) -> tuple[Taint, ...] | None:
        """By the newest slice that lists it, or None if none does."""
        listing = (each for each in self._pools.get(pool, {}).values() if device in each.taints)
        newest = max(listing, key=lambda each: each.generation, default=None)
        return newest and newest.taints[device]

    def closed_to(self, share: Share) -> Iterator[tuple[int, str]]:
        """Its empty slots whose devices no new claim could have, and why."""
        for rank in share.free if share.placement.devices or share.moved_devices else ():
            if objection := self.objection(share, rank):
                yield rank, objection

    def objection(self, share: Share, rank: int) -> str:
        """A claim that arrived allocated keeps its devices, whatever has become of them."""
        for claim in share.devices(rank):
            for grant in () if claim.shared or claim.adopted else claim.devices:
                taints = self.taints((grant.driver, grant.pool), grant.device)
                if taints is None or (taints and untolerated(taints, grant.tolerations)):
                    return f"{title(grant)} {'is gone' if taints is None else 'has been tainted'}"
        return ""


def own_devices(share: Share, rank: int) -> Iterator[DeviceGrant]:
    """Those of a claim that other pods can name stay that claim's, whichever pod comes or goes."""
    return (device for claim in share.devices(rank) if not claim.shared for device in claim.devices)


def title(grant: DeviceGrant) -> str:
    return f"device {grant.driver}/{grant.pool}/{grant.device}"
