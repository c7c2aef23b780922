"""A pod that is being resized in place costs the larger of what it asks for and what it still has."""

from collections.abc import Iterable

from msgspec import ValidationError, convert
from msgspec.structs import replace

from berth.shared.kube.meta import Part
from berth.shared.kube.pods import Container, Pod, PodSpec, Resources
from berth.shared.quantity import Quantity, parse


class ContainerStatus(Part, frozen=True):
    name: str = ""
    resources: Resources = Resources()


class _Status(Part, frozen=True):
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


def as_enacted(pod: Pod, status: object) -> Pod:
    """`status` is as it was dumped. One that cannot be read says nothing."""
    try:
        known = convert(status, _Status)
        spec = at_least(pod.spec, (*known.container_statuses, *known.init_container_statuses))
    except (ValidationError, ValueError):
        return pod
    return pod if spec == pod.spec else replace(pod, spec=spec)


def at_least(spec: PodSpec, statuses: Iterable[ContainerStatus]) -> PodSpec:
    enacted = {each.name: each.resources.requests for each in statuses}

    def grown(container: Container) -> Container:
        asked, had = container.resources, enacted.get(container.name)
        if not had or had == asked.requests:
            return container
        limits = _raised(asked.limits, {name: each for name, each in had.items() if name in asked.limits})
        return replace(container, resources=Resources(_raised(asked.requests, had), limits))

    if not enacted:
        return spec
    return replace(
        spec, containers=tuple(map(grown, spec.containers)), init_containers=tuple(map(grown, spec.init_containers))
    )


def _raised(amounts: dict[str, Quantity], floors: dict[str, Quantity]) -> dict[str, Quantity]:
    return amounts | {name: floor for name, floor in floors.items() if parse(floor) > parse(amounts.get(name, 0))}
