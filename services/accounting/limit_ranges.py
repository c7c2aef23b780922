"""The bounds that LimitRanges set, as an API server checks them."""

from collections.abc import Iterator, Sequence

from berth.shared.cost import AdmittedPod, Allowance, highest, in_thousandths, phases
from berth.shared.kube.policies import Limit, LimitRange
from berth.shared.quantity import charged, parse, spell


def violations(pod: AdmittedPod, limit_ranges: Sequence[LimitRange]) -> Iterator[str]:
    """Why these LimitRanges would make an API server refuse the pod."""
    if not limit_ranges:
        return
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
