"""What the kubelet charges for a pod.

Sums are taken in thousandths, as Kubernetes stores them, and are rounded up to whole units only at the end.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from berth.shared.kube.pods import PodSpec, Resources
from berth.shared.kube.policies import LimitRange, RuntimeClass
from berth.shared.quantity import Amounts, Quantity, charged, thousandths

Thousandths = dict[str, int]


class Allowance(NamedTuple):
    """The requests and limits of a container, or of a whole pod, with all defaults filled in."""

    name: str
    requests: Thousandths
    limits: Thousandths
    is_sidecar: bool = False


class AdmittedPod(NamedTuple):
    """A pod's resources as an API server would store them."""

    init_containers: list[Allowance]
    containers: list[Allowance]
    pod_level: Allowance
    overhead: Thousandths


class Phase(NamedTuple):
    """A stretch of a pod's life: one init container's turn, or the rest."""

    init_container: str | None
    running: list[Allowance]


def pod_requests(spec: PodSpec) -> Amounts:
    """Of a pod that an API server has admitted already."""
    return cost(admit(spec, (), None))


def admit(spec: PodSpec, limit_ranges: Sequence[LimitRange], runtime_class: RuntimeClass | None) -> AdmittedPod:
    """Limits stand in for requests first, and a LimitRange fills in only what is still empty after that.

    Kubernetes leaves open which of two LimitRanges gives a default. Here it is the first by name.
    """
    init_containers = [_allowance(each.name, each.resources, each.is_sidecar) for each in spec.init_containers]
    containers = [_allowance(each.name, each.resources) for each in spec.containers]
    pod_level = _pod_level(spec.resources or Resources(), init_containers, containers)
    by_name = sorted(limit_ranges, key=lambda each: each.metadata.name)
    for limit in (limit for each in by_name for limit in each.spec.limits if limit.type == "Container"):
        limits = in_thousandths(limit.max | limit.default)
        requests = in_thousandths(limit.min) | limits | in_thousandths(limit.default_request)
        for container in *init_containers, *containers:
            container.limits.update(limits | container.limits)
            container.requests.update(requests | container.requests)
    overhead = spec.overhead or (runtime_class.overhead.pod_fixed if runtime_class else {})
    return AdmittedPod(init_containers, containers, pod_level, in_thousandths(overhead))


def phases(init_containers: list[Allowance], containers: list[Allowance]) -> Iterator[Phase]:
    """A sidecar runs from its turn to the end, so it adds to all that follow it."""
    sidecars: list[Allowance] = []
    for container in init_containers:
        if container.is_sidecar:
            sidecars.append(container)
        else:
            yield Phase(container.name, [*sidecars, container])
    yield Phase(None, [*sidecars, *containers])


def highest(life: Iterable[Phase], of: Callable[[Allowance], Thousandths]) -> Thousandths:
    """For each resource apart, the most that any phase needs."""
    most: Thousandths = {}
    for phase in life:
        for resource, needed in total(map(of, phase.running)).items():
            most[resource] = max(needed, most.get(resource, 0))
    return most


def cost(pod: AdmittedPod) -> Amounts:
    containers = highest(phases(pod.init_containers, pod.containers), lambda container: container.requests)
    return in_units(total([containers | pod.pod_level.requests, pod.overhead]))


def total(parts: Iterable[Thousandths]) -> Thousandths:
    summed: Thousandths = {}
    for part in parts:
        for resource, value in part.items():
            summed[resource] = summed.get(resource, 0) + value
    return summed


def in_thousandths(quantities: Mapping[str, Quantity]) -> Thousandths:
    return {resource: thousandths(quantity) for resource, quantity in quantities.items()}


def in_units(values: Thousandths) -> Amounts:
    return {resource: charged(resource, value) for resource, value in sorted(values.items()) if value > 0}


def _allowance(name: str, resources: Resources, is_sidecar: bool = False) -> Allowance:
    limits = in_thousandths(resources.limits)
    return Allowance(name, limits | in_thousandths(resources.requests), limits, is_sidecar)


def _pod_level(resources: Resources, init_containers: list[Allowance], containers: list[Allowance]) -> Allowance:
    """A pod-level limit becomes the request only if no container requests that resource, or it is of hugepages."""
    requests, limits = in_thousandths(resources.requests), in_thousandths(resources.limits)
    life = list(phases(init_containers, containers))
    if requests or limits:
        of_containers = highest(life, lambda container: container.limits)
        limits = {r: v for r, v in of_containers.items() if r.startswith("hugepages-") and r not in requests} | limits
    if limits:
        of_containers = highest(life, lambda container: container.requests)
        requests = limits | {r: v for r, v in of_containers.items() if r in ("cpu", "memory")} | requests
    return Allowance("", _supported(requests), _supported(limits))


def _supported(values: Thousandths) -> Thousandths:
    return {r: v for r, v in values.items() if r in ("cpu", "memory") or r.startswith("hugepages-")}
