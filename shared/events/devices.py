"""Devices as a placement grants them. What is recorded here holds until release, whatever is republished."""

from berth.shared.events.base import Value
from berth.shared.kube.dra import OpaqueConfig
from berth.shared.kube.nodes import NodeSelector, Toleration


class CounterDraw(Value, frozen=True):
    counter_set: str
    counters: dict[str, int]  # In billionths, the finest that a quantity can be.
    groups: tuple[str, ...] = ()


class DeviceGrant(Value, frozen=True):
    request: str  # `main/sub` for a subrequest.
    driver: str
    pool: str
    device: str
    draws: tuple[CounterDraw, ...] = ()
    share: dict[str, int] | None = None  # Of a device that can be shared, the capacity taken, in billionths.
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()


class GrantedConfig(Value, frozen=True):
    source: str  # FromClass or FromClaim.
    opaque: OpaqueConfig
    requests: tuple[str, ...] = ()


class ClaimGrant(Value, frozen=True):
    claim: str  # The name in the pod's `resourceClaims`, or the extended resource that the devices stand for.
    devices: tuple[DeviceGrant, ...]
    shared: str = ""  # The ResourceClaim's name, if the pod names one. Its pods all have the same devices.
    nodes: NodeSelector | None = None  # Where the devices can be reached; None is everywhere.
    config: tuple[GrantedConfig, ...] = ()
    adopted: bool = False  # The claim arrived allocated for this pod, and holds nothing once its pods have gone.


SlotDevices = tuple[ClaimGrant, ...]
