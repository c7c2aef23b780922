"""Consumable capacity: what a request is charged for its share of a device."""

from functools import lru_cache

from berth.shared.kube.dra import Capacity, Device, RequestPolicy
from berth.shared.quantity import BILLION, Quantity, parse


@lru_cache(maxsize=8192, typed=True)
def billionths(quantity: Quantity) -> int:
    return max(0, int(parse(quantity) * BILLION))


def share_of(device: Device, asked: dict[str, Quantity]) -> dict[str, int] | None:
    """By capacity, or None if even an idle device would refuse. Of one that cannot be shared, nothing is charged."""
    if not asked.keys() <= device.capacity.keys():
        return None
    share = {}
    for name, capacity in sorted(device.capacity.items()) if asked or device.allow_multiple_allocations else ():
        charge = _charge(capacity, asked.get(name))
        if charge is None or charge > billionths(capacity.value):
            return None
        share[name] = charge
    return share if device.allow_multiple_allocations else {}


def _charge(capacity: Capacity, asked: Quantity | None) -> int | None:
    policy = capacity.request_policy or RequestPolicy()
    if asked is None:
        return billionths(capacity.value if policy.default is None else policy.default)
    amount = billionths(asked)
    if policy.valid_values:
        return min((valid for valid in map(billionths, policy.valid_values) if valid >= amount), default=None)
    if bounds := policy.valid_range:
        least, step = billionths(bounds.min or 0), billionths(bounds.step or 0)
        amount = max(amount, least)
        amount += (least - amount) % step if step else 0
        if bounds.max is not None and amount > billionths(bounds.max):
            return None
    return amount
