"""What counts as a GPU in reports, and how much of one a partition is. No decision depends on this."""

import re
from fractions import Fraction
from functools import lru_cache

from berth.shared.events.devices import DeviceGrant
from berth.shared.kube.dra import Capacity, Counter, ResourceSlice
from berth.shared.quantity import BILLION, parse

_WHOLE_GPU = re.compile(r".+/gpu|gpu\.intel\.com/(i915|xe)")
_MIG_SLICES = re.compile(r"nvidia\.com/mig-([1-7])g\..+")


@lru_cache(maxsize=1024)
def gpus_in(resource: str) -> Fraction:
    """In one unit of an extended resource."""
    if mig := _MIG_SLICES.fullmatch(resource):
        return Fraction(int(mig[1]), 7)
    return Fraction(bool(_WHOLE_GPU.fullmatch(resource)))


def drives_gpus(driver: str) -> bool:
    return "gpu" in driver


class GpuSizes:
    """The counters and the shareable capacities that slices have published."""

    def __init__(self) -> None:
        self._counters: dict[tuple[str, str, str], dict[str, Counter]] = {}
        self._capacities: dict[tuple[str, str, str], dict[str, Capacity]] = {}

    def note(self, published: ResourceSlice) -> None:
        spec = published.spec
        for counter_set in spec.shared_counters:
            self._counters[spec.driver, spec.pool.name, counter_set.name] = counter_set.counters
        for device in spec.devices:
            if device.allow_multiple_allocations:
                self._capacities[spec.driver, spec.pool.name, device.name] = device.capacity

    def parts(self, grant: DeviceGrant) -> dict[str, Fraction]:
        """How much it takes of each GPU, which is a counter set or else the device itself."""
        if grant.admin_access or not drives_gpus(grant.driver):
            return {}
        pool = grant.driver, grant.pool
        share = _largest_share(grant.driver, grant.share or {}, self._capacities.get((*pool, grant.device), {}))
        return {
            name: share * _largest_share(grant.driver, taken, self._counters.get((*pool, name), {}))
            for name, taken in [(draw.counter_set, draw.counters) for draw in grant.draws] or [(grant.device, {})]
        }


def _largest_share(driver: str, taken: dict[str, int], wholes: dict[str, Counter] | dict[str, Capacity]) -> Fraction:
    """A name may have its driver's domain in front."""
    sizes = {name.removeprefix(f"{driver}/"): parse(whole.value) for name, whole in wholes.items()}
    pairs = ((amount, sizes.get(name.removeprefix(f"{driver}/"))) for name, amount in taken.items())
    return max((amount / (size * BILLION) for amount, size in pairs if size), default=Fraction(1))
