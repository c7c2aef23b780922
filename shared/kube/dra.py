"""Dynamic Resource Allocation, as of resource.k8s.io/v1. Older spellings are converted on the way in."""

from typing import Any

from msgspec import field

from berth.shared.kube.meta import NamespacedObject, Object, Part
from berth.shared.kube.nodes import NodeSelector, Taint, Toleration
from berth.shared.quantity import Quantity


class Cel(Part, frozen=True):
    expression: str = ""


class DeviceSelector(Part, frozen=True):
    cel: Cel = Cel()


class OpaqueConfig(Part, frozen=True):
    driver: str = ""
    parameters: Any = None


class DeviceConfig(Part, frozen=True):
    opaque: OpaqueConfig | None = None
    requests: tuple[str, ...] = ()


class DeviceClassSpec(Part, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Part, frozen=True):
    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Part, frozen=True):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Part, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Part, frozen=True):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counter(Part, frozen=True):
    value: Quantity = 0


class CounterSet(Part, frozen=True):
    name: str = ""
    counters: dict[str, Counter] = {}


class CounterConsumption(Part, frozen=True):
    counter_set: str = ""
    counters: dict[str, Counter] = {}
    compatibility_groups: tuple[str, ...] = ()


class Device(Part, frozen=True):
    name: str = ""
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()


class Pool(Part, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class ResourceSliceSpec(Part, frozen=True):
    driver: str = ""
    pool: Pool = Pool()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object, frozen=True):
    spec: ResourceSliceSpec = ResourceSliceSpec()


class CapacityRequirements(Part, frozen=True):
    requests: dict[str, Quantity] = {}


class ExactRequest(Part, frozen=True):
    """The `exactly` of a request or, with a name, one of its `firstAvailable` subrequests."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequirements = CapacityRequirements()


class DeviceRequest(Part, frozen=True):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Part, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Part, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class ResourceClaimSpec(Part, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class DeviceResult(Part, frozen=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}


class DeviceResults(Part, frozen=True):
    results: tuple[DeviceResult, ...] = ()


class ClaimAllocation(Part, frozen=True):
    devices: DeviceResults = DeviceResults()
    node_selector: NodeSelector | None = None


class ClaimConsumer(Part, frozen=True):
    resource: str = ""
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Part, frozen=True):
    allocation: ClaimAllocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()


class ResourceClaim(NamespacedObject, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Part, frozen=True):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(NamespacedObject, frozen=True):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
