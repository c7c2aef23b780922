"""A gang from its request until its last slot is given back."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from berth.engine.verify.ledger import Account, Holder, Slot
from berth.engine.verify.overlap import order_of
from berth.shared.events.allocation import SetPlacement
from berth.shared.events.base import ShapeId, workload_of
from berth.shared.events.orchestration import GangRequested, Shape
from berth.shared.kube.meta import split_key
from berth.shared.kube.pods import PodSpec


class Gang(Holder):
    def __init__(self, request: GangRequested) -> None:
        self.workload = workload_of(request.gang)
        super().__init__(request.gang, split_key(self.workload).namespace, order_of(request.pod_sets))
        self.request = request
        self.pod_sets = {pod_set.name: pod_set for pod_set in request.pod_sets}
        self.bound = any(pod_set.nodes for pod_set in request.pod_sets)
        self.placements: dict[str, SetPlacement] = {}
        self.slots: dict[str, dict[int, Slot]] = {}  # By pod set and rank: granted or reserved, and not given back.
        self.specs: dict[str, PodSpec] = {}  # By pod set, once it has slots.
        self.placed_at = 0
        self.reserved = False
        self.leaving = False  # Evicted or withdrawn.

    def take(self, placements: tuple[SetPlacement, ...], queue: str, shapes: Mapping[ShapeId, Shape]) -> None:
        self.specs = {name: shapes[each.shape].spec for name, each in self.pod_sets.items() if each.shape in shapes}
        self.placements = {placement.name: placement for placement in placements}
        self.slots = {placement.name: dict(enumerate(_slots(placement, queue))) for placement in placements}

    def is_charged_as(self, placements: tuple[SetPlacement, ...]) -> bool:
        return [each.charges for each in placements] == [each.charges for each in self.placements.values()]

    def runs(self) -> Iterator[tuple[str, Slot, int]]:
        """Its slots, with a count for like neighbours."""
        for name, slots in self.slots.items():
            for slot, run in groupby(slots.values()):
                yield name, slot, len(list(run))


def _slots(placement: SetPlacement, queue: str) -> list[Slot]:
    quota: dict[Account, int] = {
        ("quota", queue, each.flavor, each.resource): each.amount for each in placement.charges
    }
    slots = []
    for node, count in zip(placement.nodes, placement.counts, strict=False):
        slots += [Slot(node, placement.requests, quota)] * count
    for rank, devices in enumerate(placement.devices[: len(slots)]):
        slots[rank] = slots[rank]._replace(devices=devices)
    return slots
