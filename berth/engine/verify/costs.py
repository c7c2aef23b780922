"""What the kubelet charges for a pod."""

from collections import Counter
from collections.abc import Iterable, Mapping

from berth.shared.kube.pods import Container, PodSpec
from berth.shared.kube.policies import LimitRange, RuntimeClass
from berth.shared.quantity import Amounts, Quantity, charged, thousandths


def pod_cost(spec: PodSpec, limit_ranges: Iterable[LimitRange], runtime_class: RuntimeClass | None) -> Amounts:
    cost = _containers_peak(spec, _default_requests(limit_ranges))
    if spec.resources:
        asked = {name for container in (*spec.containers, *spec.init_containers) for name in _asks(container)}
        limits = {
            name: limit
            for name, limit in spec.resources.limits.items()
            if name not in asked or name.startswith("hugepages-")
        }
        cost = Counter({**cost, **_exact(limits | spec.resources.requests)})
    cost += _exact(spec.overhead or (runtime_class.overhead.pod_fixed if runtime_class else {}))
    return {name: charged(name, milli) for name, milli in cost.items()}


def _containers_peak(spec: PodSpec, defaults: dict[str, Quantity]) -> Counter[str]:
    """On counters, `+` is the sum and `|` the maximum, resource by resource."""
    peak: Counter[str] = Counter()
    running: Counter[str] = Counter()
    for container in spec.init_containers:
        with_it = running + _exact(defaults | _asks(container))
        peak |= with_it
        if container.is_sidecar:
            running = with_it
    for container in spec.containers:
        running += _exact(defaults | _asks(container))
    return peak | running


def _asks(container: Container) -> dict[str, Quantity]:
    return container.resources.limits | container.resources.requests


def _default_requests(limit_ranges: Iterable[LimitRange]) -> dict[str, Quantity]:
    """The first LimitRange by name that has a default gives it. Within one, the last entry does."""
    defaults: dict[str, Quantity] = {}
    for limit_range in sorted(limit_ranges, key=lambda each: each.metadata.name, reverse=True):
        for limit in limit_range.spec.limits:
            if limit.type == "Container":
                defaults |= limit.min | limit.max | limit.default | limit.default_request
    return defaults


def _exact(quantities: Mapping[str, Quantity]) -> Counter[str]:
    return Counter({name: thousandths(quantity) for name, quantity in quantities.items()})
