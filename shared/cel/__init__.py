"""Device selectors, in Kubernetes' dialect of CEL. The CEL library is loaded when the first one is compiled."""

from functools import lru_cache
from textwrap import shorten
from typing import TYPE_CHECKING, NamedTuple

from berth.shared.kube.dra import Attribute, Device
from berth.shared.quantity import Quantity

if TYPE_CHECKING:
    from berth.shared.cel.selector import Selector

Reads = frozenset[str] | None
"""Names of attributes and capacities, without their domains. None is all of them."""


class Visible(NamedTuple):
    """As much of a device as a selector can see."""

    shareable: bool
    attributes: tuple[tuple[str, Attribute], ...]
    capacity: tuple[tuple[str, Quantity], ...]


def visible(device: Device, reads: Reads) -> Visible:
    def is_read(name: str) -> bool:
        return reads is None or name.rpartition("/")[2] in reads

    return Visible(
        device.allow_multiple_allocations,
        tuple(item for item in device.attributes.items() if is_read(item[0])),
        tuple((name, capacity.value) for name, capacity in device.capacity.items() if is_read(name)),
    )


@lru_cache(maxsize=8192)
def compiled(expression: str) -> "Selector | str":
    """The selector, or why an API server would refuse it."""
    from berth.shared.cel.selector import Selector

    try:
        return Selector(expression)
    except ValueError as fault:
        return str(fault)


def compile_fault(expression: str) -> str | None:
    selector = compiled(expression)
    return selector if isinstance(selector, str) else None


def reads_of(expression: str) -> Reads:
    selector = compiled(expression)
    return frozenset() if isinstance(selector, str) else selector.reads


def verdict(expression: str, driver: str, device: Device) -> bool | str:
    """Whether the device matches, or why the selector fails on it. It runs once for each distinct input."""
    return _verdict(expression, driver, visible(device, reads_of(expression)))


@lru_cache(maxsize=2**16)
def _verdict(expression: str, driver: str, device: Visible) -> bool | str:
    selector = compiled(expression)
    return selector if isinstance(selector, str) else selector.run(driver, device)


def quoted(expression: str) -> str:
    """For a message."""
    return f"`{shorten(expression, 160, placeholder=' …')}`"
