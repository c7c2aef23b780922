"""What an API server does to a pod's resources before a scheduler sees them, in its order."""

from collections.abc import Iterator, Sequence

from berth.services.accounting.cost import AdmittedPod, Allowance, Thousandths, highest, in_thousandths, phases
from berth.shared.kube.pods import PodSpec, Resources
from berth.shared.kube.policies import Limit, LimitRange, RuntimeClass
from berth.shared.quantity import charged, parse, spell


def admit(spec: PodSpec, limit_ranges: Sequence[LimitRange], runtime_class: RuntimeClass | None) -> AdmittedPod:
    """Limits stand in for requests first, and a LimitRange fills in only what is still empty after that."""
    init_containers = [_allowance(each.name, each.resources, each.is_sidecar) for each in spec.init_containers]
    containers = [_allowance(each.name, each.resources) for each in spec.containers]
    pod_level = _pod_level(spec.resources or Resources(), init_containers, containers)
    for limit in (limit for each in limit_ranges for limit in each.spec.limits if limit.type == "Container"):
        limits = in_thousandths(limit.max | limit.default)
        requests = in_thousandths(limit.min) | limits | in_thousandths(limit.default_request)
        for container in *init_containers, *containers:
            container.limits.update(limits | container.limits)
            container.requests.update(requests | container.requests)
    overhead = spec.overhead or (runtime_class.overhead.pod_fixed if runtime_class else {})
    return AdmittedPod(init_containers, containers, pod_level, in_thousandths(overhead))


def violations(pod: AdmittedPod, limit_ranges: Sequence[LimitRange]) -> Iterator[str]:
    """Why these LimitRanges would make an API server refuse the pod."""
    containers = {f"container {each.name}": each for each in (*pod.init_containers, *pod.containers)}
    life = list(phases(pod.init_containers, pod.containers))
    whole = Allowance(
        "",
        highest(life, lambda container: container.requests) | pod.pod_level.requests,
        highest(life, lambda container: container.limits) | pod.pod_level.limits,
    )
    subjects = {"Container": containers, "Pod": {"the pod": whole}}
    for limit_range in limit_ranges:
        for limit in limit_range.spec.limits:
            for subject, allowance in subjects.get(limit.type, {}).items():
                for breach in _breaches(allowance, limit):
                    yield f"under LimitRange {limit_range.metadata.name}, {subject} {breach}"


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


def _breaches(allowance: Allowance, limit: Limit) -> Iterator[str]:
    def spelt(resource: str, value: int) -> str:
        return f"{spell(resource, charged(resource, value))} of {resource}"

    requests, limits = allowance.requests, allowance.limits
    for resource, least in in_thousandths(limit.min).items():
        if min(requests.get(resource, 0), limits.get(resource, least)) < least:
            yield f"must request at least {spelt(resource, least)}"
    for resource, most in in_thousandths(limit.max).items():
        if resource not in limits or max(limits[resource], requests.get(resource, 0)) > most:
            yield f"must have a limit of at most {spelt(resource, most)}"
    for resource, ratio in limit.max_limit_request_ratio.items():
        if not 0 < limits.get(resource, 0) <= requests.get(resource, 0) * parse(ratio):
            yield f"must have a {resource} limit of at most {ratio} times its request"
    if limit.type == "Container":
        for resource, request in requests.items():
            if request > limits.get(resource, request):
                yield f"requests {spelt(resource, request)}, more than its limit of {spelt(resource, limits[resource])}"
