"""Requests and limits, of containers and of whole pods, and the downward API's references to them."""

from collections import Counter
from collections.abc import Iterator

from msgspec import convert

from berth.shared.cost import admit, highest, phases
from berth.shared.kube.pods import PodSpec
from berth.shared.manifests.faults import Steps
from berth.shared.manifests.schema.rules import (
    QUANTITY,
    TEXT,
    Document,
    Finding,
    Findings,
    ListOf,
    MapOf,
    Record,
    Remembered,
    Text,
    Weight,
    quoted,
    suggestion,
    under,
)
from berth.shared.manifests.schema.words import DNS_LABEL, LABEL_KEY, fault_of
from berth.shared.quantity import charged, parse, spell, thousandths

_HUGEPAGES = "hugepages-"
_STANDARD = ("cpu", "memory", "ephemeral-storage")


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_exact(resource: str) -> bool:
    """Whether a request of it must equal its limit."""
    return is_extended(resource) or resource.startswith(_HUGEPAGES)


def _page_size(resource: str) -> int:
    """In bytes, or 0 if the name has no proper size."""
    try:
        size = parse(resource.removeprefix(_HUGEPAGES))
    except ValueError:
        return 0
    return int(size) if size > 0 and size.denominator == 1 else 0


def _name_fault(resource: str) -> str | None:
    if fault := fault_of(LABEL_KEY, resource):
        return fault
    if "/" in resource:
        reserved = is_extended(resource) and resource.startswith("requests.")
        return f"{quoted(resource)} must not start with 'requests.'" if reserved else None
    if resource.startswith(_HUGEPAGES):
        return None if _page_size(resource) else f"{quoted(resource)} must end in a page size, as hugepages-2Mi does"
    if resource in _STANDARD:
        return None
    hint = suggestion(resource, (*_STANDARD, "hugepages-2Mi")) or ": others have a domain, as nvidia.com/gpu does"
    return f"{quoted(resource)} is not a standard resource of containers{hint}"


def _pod_level_name_fault(resource: str) -> str | None:
    supported = resource in ("cpu", "memory") or resource.startswith(_HUGEPAGES)
    return _name_fault(resource) if supported else "only cpu, memory and hugepages can be set for a whole pod"


def whole_units(quantities: Document) -> Findings:
    for resource, quantity in quantities.items():
        if (resource == "pods" or is_extended(resource)) and thousandths(quantity) % 1000:
            yield Finding((resource,), f"must be a whole number, not {quantity}")


def _whole_pages(quantities: Document) -> Findings:
    for resource, quantity in quantities.items():
        size = resource.startswith(_HUGEPAGES) and _page_size(resource)
        if size and charged(resource, thousandths(quantity)) % size:
            yield Finding((resource,), f"must be a whole number of pages, not {quantity}")


def _within_limits(resources: Document) -> Findings:
    limits = resources.get("limits", {})
    for resource, request in resources.get("requests", {}).items():
        exact = is_exact(resource)
        if resource not in limits:
            if exact:
                yield Finding(("limits", resource), "is required, since this resource cannot be overcommitted")
        elif exact and thousandths(request) != thousandths(limits[resource]):
            yield Finding(("requests", resource), f"must equal the limit, {limits[resource]}")
        elif thousandths(request) > thousandths(limits[resource]):
            yield Finding(("requests", resource), f"must be at most the limit, {limits[resource]}")


def _hugepages_not_alone(resources: Document) -> Findings:
    named = {*resources.get("requests", ()), *resources.get("limits", ())}
    if "cpu" not in named and "memory" not in named and any(each.startswith(_HUGEPAGES) for each in named):
        yield Finding((), "hugepages need a request or a limit of cpu or memory beside them")


QUANTITIES = MapOf(Text(_name_fault), QUANTITY, whole_units, _whole_pages)
_CLAIM = Record({"name": TEXT, "request": DNS_LABEL}, required=("name",))
RESOURCES = Remembered(
    Record(
        {"requests": QUANTITIES, "limits": QUANTITIES, "claims": ListOf(_CLAIM)}, _within_limits, _hugepages_not_alone
    )
)
_POD_QUANTITIES = MapOf(Text(_pod_level_name_fault), QUANTITY, _whole_pages)
POD_RESOURCES = Record(
    {"requests": _POD_QUANTITIES, "limits": _POD_QUANTITIES},
    _within_limits,
    hints={"claims": "claims are named by containers"},
)


def containers_of(spec: Document) -> Iterator[tuple[Steps, Document]]:
    for field in "containers", "initContainers":
        for index, container in enumerate(spec.get(field, ())):
            yield (field, index), container


def _containers_need(spec: Document) -> Counter[str]:
    """In thousandths, the most that they request at one time."""
    pod = admit(convert({field: spec.get(field, ()) for field in ("containers", "initContainers")}, PodSpec), (), None)
    return Counter(highest(phases(pod.init_containers, pod.containers), lambda container: container.requests))


def pod_covers_containers(spec: Document) -> Findings:
    if not (resources := spec.get("resources")):
        return
    need, limits = _containers_need(spec), resources.get("limits", {})
    for side in "requests", "limits":
        for resource, quantity in resources.get(side, {}).items():
            if thousandths(quantity) < need[resource]:
                least = spell(resource, charged(resource, need[resource]))
                yield Finding(("resources", side, resource), f"must be at least what the containers request, {least}")
    for index, container in enumerate(spec["containers"]):
        for resource, limit in container.get("resources", {}).get("limits", {}).items():
            if resource in limits and thousandths(limit) > thousandths(limits[resource]):
                steps = ("containers", index, "resources", "limits", resource)
                yield Finding(steps, f"must be at most the pod's limit, {limits[resource]}")
    # A pod with limits takes the requests that it lacks from its containers.
    if not (limits and (need["cpu"] or need["memory"])):
        yield from under(("resources",), _hugepages_not_alone(resources))


def template_hugepages(template: Document) -> Findings:
    """Unlike a Pod, a template is checked before it has taken any request from its containers."""
    for finding in _hugepages_not_alone(template["spec"].get("resources", {})):
        yield Finding(("spec", "resources"), finding.message, Weight.FORMAL)


def _reference_fault(reference: str) -> str | None:
    side, _, resource = reference.partition(".")
    if side in ("limits", "requests") and (resource in _STANDARD or resource.startswith(_HUGEPAGES)):
        return None
    hint = suggestion(
        reference, (f"{side}.{resource}" for side in ("limits", "requests") for resource in _STANDARD), 0.85
    )
    return (
        f"{quoted(reference)} must be limits. or requests., then cpu, memory, ephemeral-storage or hugepages-SIZE{hint}"
    )


def _divisor(reference: Document) -> Findings:
    """Kubernetes compares canonical spellings, in which 1024 is not 1Ki and 1e3 is not 1k."""
    text = str(reference.get("divisor", 0)).strip()
    value = parse(text)
    if value in (0, 1):
        return
    has_exponent = "e" in text.lower() and text[-1].isdigit()
    if reference["resource"].endswith(".cpu"):
        if has_exponent or value * 1000 != 1:
            yield Finding(("divisor",), f"must be 1m or 1 for cpu, not {text}")
    elif has_exponent or value not in ((1024 if text[-1] == "i" else 1000) ** power for power in range(1, 7)):
        yield Finding(("divisor",), f"must be 1, 1k, 1M, 1G, 1T, 1P, 1E, 1Ki, 1Mi, 1Gi, 1Ti, 1Pi or 1Ei, not {text}")


def resource_reference(*required: str) -> Record:
    fields = {"resource": Text(_reference_fault), "containerName": TEXT, "divisor": QUANTITY}
    return Record(fields, _divisor, required=("resource", *required))
