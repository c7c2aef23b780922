"""ResourceClaims, and what those hold that arrive allocated."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from berth.services.allocation.devices.capacity import billionths
from berth.services.allocation.devices.catalogue import Catalogue
from berth.services.allocation.devices.holdings import Amounts, Holdings, PoolId, Stage, share_in, tally
from berth.services.allocation.devices.shelf import draws_of
from berth.shared.clock import Instant
from berth.shared.events.devices import ClaimGrant, DeviceGrant
from berth.shared.kube.dra import DeviceResult, ResourceClaim
from berth.shared.kube.meta import Key
from berth.shared.kube.well_known import POD_CLAIM_NAME

Taken = tuple[str, str, str, Amounts | None]
"""Driver, pool, device and share."""


class Arrival(NamedTuple):
    grant: ClaimGrant
    time: Instant


class Claims:
    """An allocation that Berth made comes back from the cluster as an echo, and must not count twice."""

    def __init__(self, catalogue: Catalogue, holdings: Holdings) -> None:
        self.objects: dict[Key, ResourceClaim] = {}
        self._catalogue = catalogue
        self._holdings = holdings
        self._made_for: dict[tuple[str, str, str], Key] = {}
        self._arrivals: dict[Key, Arrival] = {}  # The claims that hold devices by themselves.
        self._arrivals_in: dict[PoolId, Counter[Key]] = {}
        self._echoes: dict[Taken, Counter[Key]] = {}  # Of pods' own claims.

    def put(self, key: Key, claim: ResourceClaim | None, time: Instant) -> None:
        before = self.objects.pop(key, None)
        if before and self._made_for.get(origin := _origin(before)) == key:
            del self._made_for[origin]
        if claim:
            self.objects[key] = claim
            if all(origin := _origin(claim)):
                self._made_for[origin] = key
        if before and claim and _identity(before) == _identity(claim):
            return
        self.hand_over(key)
        if before and before.status.allocation:
            self._count_echo(key, self.as_allocated(before), -1)
        if claim and claim.status.allocation:
            self._arrive(claim, time)

    def made_for(self, namespace: str, pod: str, entry: str) -> ResourceClaim | None:
        """The claim that the cluster made from a template, for this entry of a pod's `resourceClaims`."""
        claim = self.objects.get(self._made_for.get((namespace, pod, entry), ""))
        return None if claim is None or claim.metadata.deletion_timestamp else claim

    def allocation(self, key: Key) -> ClaimGrant | None:
        return self._arrivals[key].grant if key in self._arrivals else self._holdings.granted(key)

    def as_allocated(self, claim: ResourceClaim) -> ClaimGrant:
        """A claim's status has no counters or groups, so they are taken from the slices of the moment."""
        allocation, name = claim.status.allocation, claim.metadata.name
        assert allocation
        return ClaimGrant(name, tuple(map(self._grant, allocation.devices.results)), name, allocation.node_selector)

    def hand_over(self, key: Key) -> None:
        """From now on the claim holds nothing by itself."""
        if arrival := self._arrivals.pop(key, None):
            self._book(key, arrival.grant, -1)

    def note_slice(self, pool: PoolId, time: Instant) -> None:
        """A claim may come before its slices. What it is then found to consume stays, whatever is republished."""
        for key in list(self._arrivals_in.get(pool, ())):
            grant, arrived = self._arrivals[key]
            fresh = self.as_allocated(self.objects[key])
            if arrived != time:
                pairs = zip(grant.devices, fresh.devices, strict=True)
                fresh = replace(grant, devices=tuple(old if old.draws else new for old, new in pairs))
            if fresh != grant:
                self.hand_over(key)
                self._stand(key, Arrival(fresh, arrived))

    def _arrive(self, claim: ResourceClaim, time: Instant) -> None:
        grant, granted = self.as_allocated(claim), self._holdings.granted(claim.key)
        if granted and Counter(map(_taken, granted.devices)) == Counter(map(_taken, grant.devices)):
            return
        if _owning_pod(claim) and all(map(self._awaits_echo, grant.devices)):
            self._count_echo(claim.key, grant, 1)
        else:
            self._stand(claim.key, Arrival(grant, time))

    def _awaits_echo(self, device: DeviceGrant) -> bool:
        echoes = self._echoes.get(_taken(device), Counter()).total()
        return device.admin_access or echoes < self._holdings.unnamed(device)

    def _count_echo(self, key: Key, grant: ClaimGrant, count: int) -> None:
        for device in grant.devices:
            tally(self._echoes, _taken(device), key, count)

    def _stand(self, key: Key, arrival: Arrival) -> None:
        self._arrivals[key] = arrival
        self._book(key, arrival.grant, 1)

    def _book(self, key: Key, grant: ClaimGrant, count: int) -> None:
        for pool in self._holdings.book(key, Stage(), key, grant, count):
            tally(self._arrivals_in, pool, key, count)
            self._catalogue.restock(pool)

    def _grant(self, result: DeviceResult) -> DeviceGrant:
        pool = self._catalogue.pool((result.driver, result.pool))
        device = pool.devices.get(result.device) if pool else None
        share = {name: billionths(amount) for name, amount in result.consumed_capacity.items()}
        return DeviceGrant(
            *(result.request, result.driver, result.pool, result.device),
            draws=draws_of(device) if device and not result.admin_access else (),
            share=share if share or result.share_id else None,
            admin_access=result.admin_access,
        )


def _identity(claim: ResourceClaim) -> object:
    return claim.metadata.uid, claim.status.allocation


def _owning_pod(claim: ResourceClaim) -> str:
    return next((owner.name for owner in claim.metadata.owner_references if owner.kind == "Pod"), "")


def _origin(claim: ResourceClaim) -> tuple[str, str, str]:
    return claim.metadata.namespace, _owning_pod(claim), claim.metadata.annotations.get(POD_CLAIM_NAME, "")


def _taken(device: DeviceGrant) -> Taken:
    return device.driver, device.pool, device.device, share_in(device)
