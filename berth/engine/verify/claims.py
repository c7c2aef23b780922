"""A claim is given what it asks for: enough devices for each request, of the right kind, within its constraints."""

from collections.abc import Iterator

from berth.engine.verify.devices import Catalogue
from berth.engine.verify.facts import Objects
from berth.shared.events.devices import ClaimGrant, DeviceGrant
from berth.shared.kube.dra import (
    Attribute,
    DeviceClaim,
    DeviceClass,
    DeviceConstraint,
    DeviceRequest,
    ResourceClaim,
    ResourceClaimTemplate,
)
from berth.shared.kube.pods import PodClaim


def claim_faults(
    grant: ClaimGrant, source: PodClaim, namespace: str, objects: Objects, catalogue: Catalogue
) -> Iterator[str]:
    asked = _asked(source, namespace, objects)
    if asked is None:
        yield f"claim {grant.claim} is given devices, but what it refers to does not exist"
        return
    for request in asked.requests:
        if fault := _request_fault(request, grant.devices, objects, catalogue):
            yield f"request {request.name} of claim {grant.claim} {fault}"
    for constraint in asked.constraints:
        if not _holds(constraint, grant.devices, catalogue):
            name = constraint.match_attribute or constraint.distinct_attribute
            yield f"the devices of claim {grant.claim} break its constraint on {name}"


def _asked(source: PodClaim, namespace: str, objects: Objects) -> DeviceClaim | None:
    if source.resource_claim_name:
        claim = objects.get(ResourceClaim, source.resource_claim_name, namespace)
        return claim.spec.devices if claim else None
    template = objects.get(ResourceClaimTemplate, source.resource_claim_template_name, namespace)
    return template.spec.spec.devices if template else None


def _request_fault(
    request: DeviceRequest, grants: tuple[DeviceGrant, ...], objects: Objects, catalogue: Catalogue
) -> str:
    options = {f"{request.name}/{each.name}": each for each in request.first_available}
    if request.exactly:
        options[request.name] = request.exactly
    given = [grant for grant in grants if grant.request in options]
    if len({grant.request for grant in given}) != 1:
        return "is not answered by exactly one of its options"
    wanted = options[given[0].request]
    if wanted.allocation_mode == "ExactCount" and len(given) != wanted.count:
        return f"is given {len(given)} of {wanted.count} devices"
    if any(grant.admin_access != wanted.admin_access or grant.tolerations != wanted.tolerations for grant in given):
        return "is recorded with access or tolerations other than its own"
    device_class = objects.get(DeviceClass, wanted.device_class_name)
    if device_class is None:
        return f"is of the class {wanted.device_class_name}, which does not exist"
    for selector in (*device_class.spec.selectors, *wanted.selectors):
        if stranger := next((each for each in given if not catalogue.selects(selector.cel.expression, each)), None):
            return f"is given {stranger.device}, which {selector.cel.expression} does not select"
    return ""


def _holds(constraint: DeviceConstraint, grants: tuple[DeviceGrant, ...], catalogue: Catalogue) -> bool:
    name = constraint.match_attribute or constraint.distinct_attribute
    values = [
        _attribute(grant, name, catalogue)
        for grant in grants
        if not constraint.requests or {grant.request, grant.request.partition("/")[0]} & set(constraint.requests)
    ]
    if None in values:
        return False
    return len(set(values)) <= 1 if constraint.match_attribute else len(set(values)) == len(values)


def _attribute(grant: DeviceGrant, name: str, catalogue: Catalogue) -> Attribute | None:
    device = catalogue.device(grant)
    attributes = device.attributes if device else {}
    return attributes.get(name) or attributes.get(name.removeprefix(f"{grant.driver}/"))
