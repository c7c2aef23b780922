"""Devices as their drivers publish them, and the rule of compatibility groups."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property

from berth.engine.verify.ledger import Account, Bearer, Holder
from berth.engine.verify.overlap import can_overlap
from berth.shared.cel import verdict
from berth.shared.events.devices import ClaimGrant, CounterDraw, DeviceGrant
from berth.shared.kube.dra import Device, ResourceClaim, ResourceSlice, ResourceSliceSpec
from berth.shared.kube.nodes import Node, untolerated
from berth.shared.quantity import Quantity, parse

Groups = frozenset[str | None]
"""None stands for "no groups", which matches only itself."""


class Pool:
    """The slices of a pool's newest generation."""

    def __init__(self, slices: dict[str, ResourceSliceSpec]) -> None:
        self.slices = slices

    @cached_property
    def current(self) -> list[ResourceSliceSpec]:
        newest = max((spec.pool.generation for spec in self.slices.values()), default=0)
        return [spec for spec in self.slices.values() if spec.pool.generation == newest]

    @cached_property
    def devices(self) -> dict[str, tuple[Device, ResourceSliceSpec]]:
        return {device.name: (device, spec) for spec in self.current for device in spec.devices}

    @cached_property
    def counters(self) -> dict[tuple[str, str], int]:
        return {
            (counter_set.name, name): _billionths(counter.value)
            for spec in self.current
            for counter_set in spec.shared_counters
            for name, counter in counter_set.counters.items()
        }


class Catalogue:
    def __init__(self) -> None:
        self._pools: defaultdict[tuple[str, ...], Pool] = defaultdict(lambda: Pool({}))
        self._pool_of: dict[str, tuple[str, str]] = {}
        self.refused: set[str] = set()  # CEL expressions that must never be run.

    def device(self, grant: DeviceGrant) -> Device | None:
        published = self._pools[grant.driver, grant.pool].devices.get(grant.device)
        return published[0] if published else None

    def selects(self, expression: str, grant: DeviceGrant) -> bool:
        device = self.device(grant)
        return bool(device and expression not in self.refused and verdict(expression, grant.driver, device) is True)

    def publish(self, name: str, resource_slice: ResourceSlice | None) -> None:
        if pool := self._pool_of.pop(name, None):
            del self._pools[pool].slices[name]
            self._pools[pool] = Pool(self._pools[pool].slices)
        if resource_slice:
            spec = resource_slice.spec
            pool = self._pool_of[name] = spec.driver, spec.pool.name
            self._pools[pool].slices[name] = spec
            self._pools[pool] = Pool(self._pools[pool].slices)

    def excess(self, account: Account, used: int) -> str:
        kind, driver, pool_name, *names = account
        pool, title = self._pools[driver, pool_name], f"{driver}/{pool_name}/{names[0]}"
        if kind == "device":
            return f"device {title} is given to {used} claims" if used > 1 else ""
        if kind == "counter":
            limit = pool.counters.get((names[0], names[1]), 0)
        else:
            capacities = pool.devices[names[0]][0].capacity if names[0] in pool.devices else {}
            capacity = capacities.get(names[1]) or capacities.get(names[1].removeprefix(f"{driver}/"))
            limit = _billionths(capacity.value) if capacity else 0
        if used <= limit:
            return ""
        return f"{Fraction(used, 10**9)} of {names[1]} is taken from {title}, which has {Fraction(limit, 10**9)}"

    def grant_fault(self, grant: DeviceGrant, node: Node) -> str:
        """Why this device cannot be given like this, whoever else holds it."""
        pool, title = self._pools[grant.driver, grant.pool], f"device {grant.driver}/{grant.pool}/{grant.device}"
        if grant.device not in pool.devices or len(pool.current) < pool.current[0].pool.resource_slice_count:
            return f"{title} is not in a complete pool"
        device, spec = pool.devices[grant.device]
        if not _reaches(device if spec.per_device_node_selection else spec, node):
            return f"{title} cannot be reached from node {node.metadata.name}"
        if taint := untolerated(device.taints, grant.tolerations):
            return f"{title} has the taint {taint}"
        if grant.admin_access:
            return ""
        if grant.share is not None and not device.allow_multiple_allocations:
            return f"{title} cannot be shared"
        if _comparable(grant.draws) != _comparable(_draws(device)):
            return f"{title} is recorded with other counters or groups than its slice gives it"
        return ""

    def as_allocated(self, claim: ResourceClaim) -> ClaimGrant:
        """What a claim holds that arrives with an allocation."""
        grants = []
        for result in claim.status.allocation.devices.results if claim.status.allocation else ():
            published = self._pools[result.driver, result.pool].devices.get(result.device)
            share = {name: _billionths(taken) for name, taken in result.consumed_capacity.items()}
            grant = DeviceGrant(
                *(result.request, result.driver, result.pool, result.device),
                draws=_draws(published[0]) if published else (),
                share=share if result.share_id or share else None,
                admin_access=result.admin_access,
            )
            grants.append(grant)
        return ClaimGrant(claim.metadata.name, tuple(grants), shared=claim.metadata.name)


def are_compatible(members: Iterable[tuple[Bearer, tuple[str, ...]]], newcomer: Bearer) -> bool:
    """Whether all that can be on a counter set together with the newcomer have a group in common."""
    held: dict[Holder, dict[str, Groups]] = defaultdict(dict)
    for (holder, pod_set), names in members:
        groups = frozenset(names or (None,))
        if holder is not newcomer[0] or can_overlap(pod_set, newcomer[1], holder.after):
            held[holder][pod_set] = held[holder].get(pod_set, groups) & groups
    outcomes = {held[newcomer[0]][newcomer[1]]}
    for holder, by_set in held.items():
        outcomes = {narrowed for common in outcomes for narrowed in _narrowings(common, holder, by_set)}
    return all(outcomes)


def _narrowings(common: Groups, holder: Holder, by_set: dict[str, Groups]) -> Iterator[Groups]:
    """What can be left of `common` while some of a holder's pod sets run. Each step narrows it, so few are taken."""
    yield common
    rest = {name: groups for name, groups in by_set.items() if not common <= groups}
    if rest and not holder.after:
        yield common.intersection(*rest.values())
        return
    while rest:
        name, groups = rest.popitem()
        beside = {other: theirs for other, theirs in rest.items() if can_overlap(name, other, holder.after)}
        yield from _narrowings(common & groups, holder, beside)


def _reaches(where: Device | ResourceSliceSpec, node: Node) -> bool:
    if where.node_selector:
        return where.node_selector.matches(node.metadata.name, node.metadata.labels)
    return where.all_nodes or where.node_name == node.metadata.name


def _draws(device: Device) -> tuple[CounterDraw, ...]:
    return tuple(
        CounterDraw(
            each.counter_set,
            {name: _billionths(counter.value) for name, counter in each.counters.items()},
            each.compatibility_groups,
        )
        for each in device.consumes_counters
    )


def _comparable(draws: tuple[CounterDraw, ...]) -> dict[str, tuple[dict[str, int], set[str]]]:
    return {draw.counter_set: (draw.counters, set(draw.groups)) for draw in draws}


def _billionths(quantity: Quantity) -> int:
    return int(parse(quantity) * 10**9)
