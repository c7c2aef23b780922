"""Dynamic Resource Allocation, as of resource.k8s.io/v1."""

from itertools import pairwise
from typing import Any

from msgspec import json

from berth.shared.cel import compile_fault
from berth.shared.manifests.faults import Steps
from berth.shared.manifests.limits import MAX_NESTING, TOO_DEEP
from berth.shared.manifests.schema.meta import TEMPLATE_METADATA, whole_object
from berth.shared.manifests.schema.placement import DEVICE_EFFECT, DEVICE_TOLERATION, node_selector, taint
from berth.shared.manifests.schema.resources import is_extended
from berth.shared.manifests.schema.rules import (
    ANYTHING,
    BOOLEAN,
    INT64,
    QUANTITY,
    TEXT,
    Document,
    Finding,
    Findings,
    Integer,
    ListOf,
    MapOf,
    Quantity,
    Record,
    Remembered,
    Rule,
    Text,
    Unsupported,
    Weight,
    either,
    one_of,
    quoted,
)
from berth.shared.manifests.schema.words import (
    ATTRIBUTE_NAME,
    DNS_LABEL,
    DNS_NAME,
    DRIVER_NAME,
    FULL_ATTRIBUTE_NAME,
    LABEL_KEY,
    POOL_NAME,
    fault_of,
    spelt,
)
from berth.shared.quantity import parse

_MOST = 32
_LONGEST_TEXT = 10 * 1024
_NUMBER = "(?:0|[1-9][0-9]*)"
_PRERELEASE = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = (
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_PRERELEASE}(?:\.{_PRERELEASE})*)?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_LISTS = ("ints", "bools", "strings", "versions")
_NODE_CHOICES = ("nodeName", "nodeSelector", "allNodes")
_NODES = {"nodeName": DNS_NAME, "nodeSelector": node_selector(most_terms=1), "allNodes": BOOLEAN}


def _expression_fault(expression: str) -> str | None:
    too_long = len(expression.encode()) > _LONGEST_TEXT
    return f"is longer than {_LONGEST_TEXT} bytes" if too_long else compile_fault(expression)


def _nests_deeper(value: Any, levels: int) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(levels <= 1 or _nests_deeper(child, levels - 1) for child in children)


class _Parameters(Rule):
    """A driver's own settings, which are passed on as they are."""

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if not isinstance(value, dict) or len(json.encode(value)) > _LONGEST_TEXT:
            found.append(Finding(at, f"must be a map of at most {_LONGEST_TEXT} bytes"))
        elif _nests_deeper(value, MAX_NESTING):
            found.append(Finding(at, TOO_DEEP))
        else:
            return value
        return None


_SELECTORS = ListOf(
    Record(
        {"cel": Record({"expression": Text(_expression_fault)}, required=("expression",))},
        required=("cel",),
        hints={"expression": "it belongs under cel"},
    ),
    most=_MOST,
)
_OPAQUE = Record({"driver": DRIVER_NAME, "parameters": _Parameters()}, required=("driver", "parameters"))


def _extended_fault(resource: str) -> str | None:
    return fault_of(LABEL_KEY, resource) if is_extended(resource) else "must have a domain, as example.com/gpu does"


DEVICE_CLASS = whole_object(
    {
        "spec": Record(
            {
                "selectors": _SELECTORS,
                "config": ListOf(Record({"opaque": _OPAQUE}, required=("opaque",)), most=_MOST),
                "extendedResourceName": Text(_extended_fault),
            }
        )
    }
)


def _valid_range(bounds: Document) -> Findings:
    if parse(bounds.get("max", bounds["min"])) < parse(bounds["min"]):
        yield Finding(("max",), "must be at least min")
    if not parse(bounds.get("step", 1)):
        yield Finding(("step",), "must be more than zero")


def _request_policy(policy: Document) -> Findings:
    values, bounds = [parse(each) for each in policy.get("validValues", ())], policy.get("validRange")
    if values and bounds:
        yield Finding(("validRange",), "cannot be combined with validValues")
    if any(first >= second for first, second in pairwise(values)):
        yield Finding(("validValues",), "must be in ascending order, each once")
    if "default" not in policy:
        if values or bounds:
            yield Finding(("default",), "is required with validValues or validRange")
        return
    default = parse(policy["default"])
    if values and default not in values:
        yield Finding(("default",), "must be one of validValues")
    if bounds and not parse(bounds["min"]) <= default <= parse(bounds.get("max", policy["default"])):
        yield Finding(("default",), "must be within validRange")


_ATTRIBUTE = Record(
    {
        "int": INT64,
        "bool": BOOLEAN,
        "string": Text(lambda text: "is longer than 64 bytes" if len(text.encode()) > 64 else None).even_if_blank(),
        "version": spelt(_SEMVER, 64, "a semantic version, such as 1.2.3").even_if_blank(),
    }
    | dict.fromkeys(_LISTS, Unsupported("ignored: Berth has no list attributes")),
    exactly_one=("int", "bool", "string", "version", *_LISTS),
)
_VALUE = {"value": Quantity(signed=True)}
_VALID_RANGE = Record(dict.fromkeys(("min", "max", "step"), QUANTITY), _valid_range, required=("min",))
_REQUEST_POLICY = Record(
    {"default": QUANTITY, "validValues": ListOf(QUANTITY, most=10), "validRange": _VALID_RANGE}, _request_policy
)


def _not_empty(counters: Document) -> Findings:
    if not counters:
        yield Finding((), "must not be empty", Weight.FORMAL)


_COUNTERS = MapOf(DNS_LABEL, Record(_VALUE), _not_empty)
_CONSUMPTION = Record(
    {"counterSet": DNS_LABEL, "counters": _COUNTERS, "compatibilityGroups": ListOf(TEXT, unique=True)},
    required=("counterSet",),
    formally_required=("counters",),
)


def _device(device: Document) -> Findings:
    if (count := len(device.get("attributes", ())) + len(device.get("capacity", ()))) > _MOST:
        yield Finding((), f"must have at most {_MOST} attributes and capacities together, not {count}")
    for name, capacity in device.get("capacity", {}).items():
        if "requestPolicy" in capacity and not device.get("allowMultipleAllocations"):
            yield Finding(("capacity", name, "requestPolicy"), "needs allowMultipleAllocations: true")


_DEVICE = Record(
    {
        "name": DNS_LABEL,
        "attributes": MapOf(ATTRIBUTE_NAME, Remembered(_ATTRIBUTE)),
        "capacity": MapOf(ATTRIBUTE_NAME, Record(_VALUE | {"requestPolicy": _REQUEST_POLICY})),
        "consumesCounters": ListOf(Remembered(_CONSUMPTION), unique="counterSet"),
        "taints": ListOf(taint(DEVICE_EFFECT), most=16),
        "allowMultipleAllocations": BOOLEAN,
        "bindsToNode": BOOLEAN,
        "bindingConditions": Unsupported(
            "Berth has no binding conditions, so this device is never granted", ListOf(TEXT)
        ),
        "bindingFailureConditions": ANYTHING,
        "nodeAllocatableResourceMappings": Unsupported("ignored: Berth does not charge devices to a node's resources"),
        **_NODES,
    },
    _device,
    required=("name",),
    hints={"basic": "it is v1beta1's, and later versions have its fields beside name"},
)


def _node_choice(spec: Document) -> Findings:
    def chooses_once(owner: Document, choices: tuple[str, ...], at: Steps) -> Findings:
        if sum(bool(owner.get(choice)) for choice in choices) != 1:
            yield Finding(at, f"must have exactly one of {either(choices, 'and')}")

    yield from chooses_once(spec, (*_NODE_CHOICES, "perDeviceNodeSelection"), ())
    for index, device in enumerate(spec.get("devices", ())):
        if spec.get("perDeviceNodeSelection"):
            yield from chooses_once(device, _NODE_CHOICES, ("devices", index))
        elif chosen := [choice for choice in _NODE_CHOICES if device.get(choice)]:
            yield Finding(("devices", index, chosen[0]), "needs perDeviceNodeSelection: true")


_POOL = Record(
    {"name": POOL_NAME, "generation": Integer(0, 2**63 - 1), "resourceSliceCount": Integer(1, 2**63 - 1)},
    required=("name", "resourceSliceCount"),
)
_COUNTER_SET = Record({"name": DNS_LABEL, "counters": _COUNTERS}, required=("name",), formally_required=("counters",))
RESOURCE_SLICE = whole_object(
    {
        "spec": Record(
            {
                "driver": DRIVER_NAME,
                "pool": _POOL,
                "perDeviceNodeSelection": BOOLEAN,
                "devices": ListOf(Remembered(_DEVICE), most=128, unique="name"),
                "sharedCounters": ListOf(_COUNTER_SET, unique="name"),
                **_NODES,
            },
            _node_choice,
            required=("driver", "pool"),
        )
    }
)


def _count(request: Document) -> Findings:
    if request.get("count") == 0:
        del request["count"]  # Go cannot tell it from no count, which stands for one.
    if "count" in request and request.get("allocationMode") == "All":
        yield Finding(("count",), "cannot be set with allocationMode: All")


_WANTED = {
    "deviceClassName": DNS_NAME,
    "selectors": _SELECTORS,
    "allocationMode": one_of("ExactCount", "All"),
    "count": Integer(0, 2**63 - 1),
    "tolerations": ListOf(DEVICE_TOLERATION, most=16),
    "capacity": Record({"requests": MapOf(ATTRIBUTE_NAME, QUANTITY)}),
}
_SUBREQUEST = Record(_WANTED | {"name": DNS_LABEL}, _count, required=("name", "deviceClassName"))
_REQUEST = Record(
    {
        "name": DNS_LABEL,
        "exactly": Record(_WANTED | {"adminAccess": BOOLEAN}, _count, required=("deviceClassName",)),
        "firstAvailable": ListOf(_SUBREQUEST, most=8, unique="name"),
    },
    required=("name",),
    exactly_one=("exactly", "firstAvailable"),
    hints=dict.fromkeys(_WANTED, "since v1beta2, it belongs under exactly"),
)
_REQUEST_NAMES = ListOf(TEXT, most=_MOST, unique=True)
_CONSTRAINT = Record(
    {"requests": _REQUEST_NAMES, "matchAttribute": FULL_ATTRIBUTE_NAME, "distinctAttribute": FULL_ATTRIBUTE_NAME},
    exactly_one=("matchAttribute", "distinctAttribute"),
)


def _requests_exist(devices: Document) -> Findings:
    requests = devices.get("requests", ())
    known = {each["name"] for each in requests}
    known |= {f"{each['name']}/{sub['name']}" for each in requests for sub in each.get("firstAvailable", ())}
    for field in "constraints", "config":
        for position, entry in enumerate(devices.get(field, ())):
            for index, name in enumerate(entry.get("requests", ())):
                if name not in known:
                    yield Finding((field, position, "requests", index), f"there is no request {quoted(name)}")


_CLAIM_CONFIG = Record({"requests": _REQUEST_NAMES, "opaque": _OPAQUE}, required=("opaque",))
_CLAIM_SPEC = Record(
    {
        "devices": Record(
            {
                "requests": ListOf(_REQUEST, most=_MOST, unique="name"),
                "constraints": ListOf(_CONSTRAINT, most=_MOST),
                "config": ListOf(_CLAIM_CONFIG, most=_MOST),
            },
            _requests_exist,
        )
    }
)
_RESULT = Record({"consumedCapacity": MapOf(TEXT, QUANTITY)}, unchecked=None)
_ALLOCATION = Record({"devices": Record({"results": ListOf(_RESULT)}, unchecked="config")}, unchecked=None)
RESOURCE_CLAIM = whole_object(
    {"spec": _CLAIM_SPEC, "status": Record({"allocation": _ALLOCATION}, unchecked="reservedFor devices")}
)
RESOURCE_CLAIM_TEMPLATE = whole_object({"spec": Record({"metadata": TEMPLATE_METADATA, "spec": _CLAIM_SPEC})})
