"""What a pod wants of devices, with every class, template and claim looked up."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from berth.shared.events.devices import ClaimGrant
from berth.shared.kube.dra import DeviceClaim, DeviceClassSpec, ExactRequest
from berth.shared.kube.nodes import NodeSelector
from berth.shared.kube.pods import PodClaim
from berth.shared.quantity import Amounts

MAX_DEVICES = 32
"""Of one claim, in Kubernetes."""


class Ask(Struct, frozen=True):
    """A request or a subrequest."""

    name: str  # `main/sub` for a subrequest.
    request: ExactRequest
    device_class: DeviceClassSpec

    @property
    def takes_all(self) -> bool:
        return self.request.allocation_mode == "All"

    def expressions(self) -> Iterator[str]:
        return (each.cel.expression for each in (*self.device_class.selectors, *self.request.selectors))

    def is_among(self, names: tuple[str, ...]) -> bool:
        """As a constraint or a configuration names requests: none means all."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Want(Struct, frozen=True, dict=True):
    """A claim that has yet to be allocated."""

    key: str  # A digest of the rest.
    spec: DeviceClaim
    requests: tuple[tuple[Ask, ...], ...]  # Each with its alternatives, in order.

    def asks(self) -> Iterator[Ask]:
        return (ask for alternatives in self.requests for ask in alternatives)

    def narrowed(self, rank: int) -> "Want":
        """With only the subrequest of that rank in each request, or else its last."""
        requests = tuple((alternatives[min(rank, len(alternatives) - 1)],) for alternatives in self.requests)
        return Want(f"{self.key}/{rank}", self.spec, requests)

    @cached_property
    def most_by_class(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for alternatives in self.requests:
            most: Counter[str] = Counter()
            for ask in alternatives:
                if not ask.request.admin_access:
                    most |= {ask.request.device_class_name: MAX_DEVICES if ask.takes_all else ask.request.count}
            total += most
        return total


class Entry(NamedTuple):
    """A claim of the pod, or an extended resource."""

    names: tuple[str, ...]  # In the pod's `resourceClaims`, which can list one claim twice.
    shared: str  # The ResourceClaim's name, if other pods can name it too.
    want: Want
    is_extended: bool = False


class Source(NamedTuple):
    """What a demand was made from."""

    namespace: str
    claims: tuple[PodClaim, ...]
    requests: Amounts
    pods: tuple[str, ...]


class Demand(Struct, frozen=True, dict=True):
    key: str  # Equal for demands that get the same offers, whatever their claims are called.
    shared: bool  # It names a claim that is not yet allocated, so all of its pods should try one node.
    extended: frozenset[str]  # The extended resources that devices can stand in for.
    by_class: dict[str, int]  # The most devices that a pod's claims can take.
    entries: tuple[Entry, ...]
    allocated: tuple[ClaimGrant, ...]
    pins: tuple[NodeSelector, ...]  # Where the allocated claims can be reached.
    source: Source
    yields: bool = False  # A pod may pass over a subrequest that it could have, so that more of its gang fit.

    @property
    def is_private(self) -> bool:
        """Each pod has claims of its own, so several pods ask for just what one would with all of their claims."""
        return not (self.shared or self.allocated)

    @property
    def stand_ins(self) -> dict[str, str]:
        """By extended resource, the class whose devices can stand in for it."""
        return {each.names[0]: next(iter(each.want.most_by_class)) for each in self.entries if each.is_extended}

    @cached_property
    def choices(self) -> tuple["Demand", ...]:
        """If it has subrequests: the same with only the first of each request, with only the second, and so on."""
        ranks = max((len(alternatives) for each in self.entries for alternatives in each.want.requests), default=1)
        return tuple(map(self._narrowed, range(ranks))) if ranks > 1 else ()

    @property
    def as_yielding(self) -> "Demand":
        return replace(self, key=f"{self.key}/yielding", yields=True) if self.is_private and self.choices else self

    def _narrowed(self, rank: int) -> "Demand":
        entries = tuple(each._replace(want=each.want.narrowed(rank)) for each in self.entries)
        return replace(self, key=f"{self.key}/{rank}", entries=entries, yields=False)

    @property
    def takes_devices(self) -> bool:
        """Beyond those that are allocated already."""
        return any(each.want.requests for each in self.entries)
