"""Turns a pod's claims and extended resources into a demand."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from berth.services.allocation.devices.claims import Claims
from berth.services.allocation.devices.demand import Ask, Demand, Entry, Source, Want
from berth.services.allocation.devices.memo import Memo
from berth.shared.cel import compile_fault, quoted
from berth.shared.digest import digest, lasting_digest
from berth.shared.events.allocation import Obstacle
from berth.shared.events.devices import ClaimGrant
from berth.shared.kube.dra import (
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
    ResourceClaimTemplate,
)
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import PodClaim
from berth.shared.kube.well_known import CLASS_AS_RESOURCE


class Unmet(Exception):
    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


class Lookup:
    def __init__(self, claims: Claims) -> None:
        self.templates: dict[Key, ResourceClaimTemplate] = {}
        self._claims = claims
        self._classes: dict[str, DeviceClass] = {}
        self._refused: dict[str, str] = {}
        self._wants: Memo[str, Want] = Memo(8192)

    @property
    def has_classes(self) -> bool:
        return bool(self._classes)

    def put_class(self, name: str, device_class: DeviceClass | None) -> None:
        self._classes.pop(name, None)
        if device_class:
            self._classes[name] = device_class
        self._wants.clear()
        vars(self).pop("_class_by_resource", None)

    def refuse(self, expression: str, reason: str) -> None:
        self._refused[expression] = reason
        self._wants.clear()

    def demand(self, source: Source) -> Demand | Obstacle | None:
        extended = sorted(name for name, count in source.requests.items() if count and name in self._class_by_resource)
        if not (source.claims or extended):
            return None
        try:
            entries, allocated, by_class = self._look_up(source)
            entries += [self._stand_in(name, source.requests[name]) for name in extended]
        except Unmet as unmet:
            return unmet.obstacle
        pins = tuple(grant.nodes for grant in allocated if grant.nodes)
        key = digest(([(each.want.key, bool(each.shared), each.is_extended) for each in entries], extended, pins))
        shared = any(each.shared for each in entries)
        return Demand(key, shared, frozenset(extended), by_class, tuple(entries), tuple(allocated), pins, source)

    def _look_up(self, source: Source) -> tuple[list[Entry], list[ClaimGrant], dict[str, int]]:
        names_by_claim: dict[str, list[PodClaim]] = {}
        for each in source.claims:
            names_by_claim.setdefault(each.resource_claim_name or f"/{each.name}", []).append(each)
        entries, allocated, by_class = [], [], Counter[str]()
        for alike in names_by_claim.values():
            found, names = self._find(source, alike[0]), tuple(each.name for each in alike)
            if grant := self._claims.allocation(found.key):
                adopted = isinstance(found, ResourceClaim) and _is_reserved_for(found, source.pods)
                allocated += [replace(grant, claim=name, adopted=adopted) for name in names]
                by_class.update(_classes_of(found, grant))
            else:
                want = self._want(_spec_of(found))
                entries.append(Entry(names, alike[0].resource_claim_name, want))
                by_class.update(want.most_by_class)
        return entries, allocated, dict(by_class)

    def _find(self, source: Source, entry: PodClaim) -> ResourceClaim | ResourceClaimTemplate:
        found: ResourceClaim | ResourceClaimTemplate | None
        if entry.resource_claim_name:
            kind, name = "ResourceClaim", entry.resource_claim_name
            found = self._claims.objects.get(key_of(kind, source.namespace, name))
        else:
            kind, name = "ResourceClaimTemplate", entry.resource_claim_template_name
            found = self._made_for(source, entry) or self.templates.get(key_of(kind, source.namespace, name))
        if found is None:
            raise Unmet(Obstacle("missing", f"{kind} {name} does not exist in namespace {source.namespace}"))
        if found.fault:
            raise Unmet(Obstacle("rejected", f"{kind} {name} cannot be judged: {found.fault}"))
        if isinstance(found, ResourceClaim) and found.metadata.deletion_timestamp:
            raise Unmet(Obstacle("missing", f"{kind} {name} is being deleted"))
        return found

    def _made_for(self, source: Source, entry: PodClaim) -> ResourceClaim | None:
        """One pod's claim speaks for other pods only in what it asks for."""
        made = self._claims.made_for(source.namespace, source.pods[0], entry.name) if source.pods else None
        return ResourceClaim(spec=made.spec) if made and len(source.pods) > 1 else made

    def _stand_in(self, resource: str, count: int) -> Entry:
        request = ExactRequest(device_class_name=self._class_by_resource[resource], count=count)
        return Entry((resource,), "", self._want(DeviceClaim((DeviceRequest("devices", request),))), is_extended=True)

    def _want(self, spec: DeviceClaim) -> Want:
        name = digest(spec)
        if name not in self._wants:
            requests = tuple(
                (self._ask(each.name, each.exactly),)
                if each.exactly
                else tuple(self._ask(f"{each.name}/{sub.name}", sub) for sub in each.first_available)
                for each in spec.requests
                if each.exactly or each.first_available
            )
            self._wants.keep(name, Want(lasting_digest((spec, requests)), spec, requests))
        return self._wants[name]

    def _ask(self, name: str, request: ExactRequest) -> Ask:
        device_class = self._classes.get(request.device_class_name)
        if device_class is None:
            raise Unmet(Obstacle("missing", f"DeviceClass {request.device_class_name} does not exist"))
        if device_class.fault:
            message = f"DeviceClass {request.device_class_name} cannot be judged: {device_class.fault}"
            raise Unmet(Obstacle("rejected", message))
        ask = Ask(name, request, device_class.spec)
        for expression in ask.expressions():
            if fault := self._refused.get(expression) or compile_fault(expression):
                raise Unmet(Obstacle("selector", f"the selector {quoted(expression)} cannot be run: {fault}"))
        return ask

    @cached_property
    def _class_by_resource(self) -> dict[str, str]:
        """Where classes vie for a name, the newest has it, and of those the first by name."""
        by_name = sorted(self._classes.items(), reverse=True)
        by_age = sorted(by_name, key=lambda item: item[1].metadata.creation_timestamp or "")
        named = {each.spec.extended_resource_name: name for name, each in by_age if each.spec.extended_resource_name}
        return named | {CLASS_AS_RESOURCE + name: name for name in self._classes}


def _is_reserved_for(claim: ResourceClaim, pods: tuple[str, ...]) -> bool:
    """For some of these pods, and for nobody else."""
    consumers = claim.status.reserved_for
    return bool(consumers) and all(each.resource == "pods" and each.name in pods for each in consumers)


def _spec_of(found: ResourceClaim | ResourceClaimTemplate) -> DeviceClaim:
    return found.spec.devices if isinstance(found, ResourceClaim) else found.spec.spec.devices


def _classes_of(found: ResourceClaim | ResourceClaimTemplate, grant: ClaimGrant) -> list[str]:
    """Of each device that an allocated claim holds."""
    classes: dict[str, str] = {}
    for request in _spec_of(found).requests:
        classes |= {f"{request.name}/{sub.name}": sub.device_class_name for sub in request.first_available}
        if request.exactly:
            classes[request.name] = request.exactly.device_class_name
    return [classes[each.request] for each in grant.devices if each.request in classes and not each.admin_access]
