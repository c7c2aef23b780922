"""What the kubelet charges for a pod.

Sums are taken in thousandths, as Kubernetes stores them, and are rounded up to whole units only at the end.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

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
