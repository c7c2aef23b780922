"""Rows for devices and claims."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from berth.services.gateway.view import View
from berth.shared.client.rows import ClaimRow, DeviceRow, Holder, Quantities
from berth.shared.events.devices import ClaimGrant, DeviceGrant
from berth.shared.kube.dra import DeviceResult, ResourceClaim, ResourceSliceSpec
from berth.shared.kube.meta import key_of, split_key
from berth.shared.quantity import BILLION, spell


class _Use(NamedTuple):
    """A claim in a slot that is held."""

    namespace: str
    name: str
    grant: ClaimGrant
    workload: str
    pod: str | None


def device_rows(view: View) -> Iterator[DeviceRow]:
    holders = _holders(view)
    for spec in current_slices(view):
        for device in spec.devices:
            draws = device.consumes_counters
            yield DeviceRow(
                driver=spec.driver,
                pool=spec.pool.name,
                device=device.name,
                node=spec.node_name or device.node_name or None,
                counter_sets=[draw.counter_set for draw in draws],
                groups=list(dict.fromkeys(group for draw in draws for group in draw.compatibility_groups)),
                holders=holders.get(f"{spec.driver}/{spec.pool.name}/{device.name}", []),
            )


def claim_rows(view: View) -> list[ClaimRow]:
    uses: defaultdict[tuple[str, str], list[_Use]] = defaultdict(list)
    for use in _uses(view):
        uses[use.namespace, use.name].append(use)
    declared = {(claim.metadata.namespace, claim.metadata.name): claim for claim in view.claims.values()}
    return [_claim_row(*name, declared.get(name), uses[name]) for name in sorted(uses.keys() | declared)]


def _claim_row(namespace: str, name: str, claim: ResourceClaim | None, uses: list[_Use]) -> ClaimRow:
    devices = uses[0].grant.devices if uses else _results(claim)
    return ClaimRow(
        namespace=namespace,
        name=name,
        state="Allocated" if uses or devices else "Pending",
        devices=list(map(_title, devices)),
        workloads=list(dict.fromkeys(use.workload for use in uses)),
        pods=[use.pod for use in uses if use.pod],
    )


def current_slices(view: View) -> list[ResourceSliceSpec]:
    """A pool is its newest generation."""
    specs = sorted((each.spec for each in view.slices.values()), key=lambda spec: spec.pool.generation)
    newest = {(spec.driver, spec.pool.name): spec.pool.generation for spec in specs}
    current = (spec for spec in specs if spec.pool.generation == newest[spec.driver, spec.pool.name])
    return sorted(current, key=lambda spec: (spec.driver, spec.pool.name))


def _holders(view: View) -> dict[str, list[Holder]]:
    holders, granted = defaultdict(list), set()
    for use in _uses(view):
        granted.add(key_of("ResourceClaim", use.namespace, use.name))
        for grant in use.grant.devices:
            holders[_title(grant)].append(Holder(use.namespace, use.name, use.workload, use.pod, _share(grant)))
    for key, claim in view.claims.items():
        for result in _results(claim) if key not in granted else ():
            share = {name: str(amount) for name, amount in result.consumed_capacity.items()} or None
            holders[_title(result)].append(Holder(claim.metadata.namespace, claim.metadata.name, None, None, share))
    return holders


def _uses(view: View) -> Iterator[_Use]:
    for gang in view.gangs.values():
        for slots in (gang.slots or {}).values():
            if not slots.placement.devices:
                continue
            workloads, pods = gang.request.workloads_in(slots.pod_set), slots.pod_names()
            for rank, _ in slots.held():
                kind, namespace, name = split_key(workloads[rank if len(workloads) > 1 else 0])
                pod = pods.get(rank)
                owner = pod or f"{name}-{slots.pod_set.name}-{rank}"
                for grant in slots.placement.devices[rank]:
                    yield _Use(namespace, grant.shared or f"{owner}-{grant.claim}", grant, f"{kind}/{name}", pod)


def _results(claim: ResourceClaim | None) -> tuple[DeviceResult, ...]:
    """What the cluster itself says that it has."""
    return claim.status.allocation.devices.results if claim and claim.status.allocation else ()


def _title(device: DeviceGrant | DeviceResult) -> str:
    return f"{device.driver}/{device.pool}/{device.device}"


def _share(grant: DeviceGrant) -> Quantities | None:
    if grant.share is None:
        return None
    return {name: f"{n}n" if n % BILLION else spell(name, n // BILLION) for name, n in grant.share.items()}
