"""What the view remembers of workloads, gangs and pods."""

from collections.abc import Iterator

from msgspec import Struct, structs

from berth.shared.client.rows import Phase
from berth.shared.clock import Instant
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.allocation import SetPlacement, SlotsMoved
from berth.shared.events.devices import SlotDevices
from berth.shared.events.edge import PodsStarted
from berth.shared.events.orchestration import GangRequested, PodSet, WorkloadChanged
from berth.shared.quantity import Amounts

ENDED_STATES = frozenset({"Completed", "Failed", "Deleted"})


class Workload(Struct, gc=False):
    status: WorkloadChanged
    arrived_at: Instant
    started_at: Instant | None = None
    finished_at: Instant | None = None
    queue: str = ""


class Ending(Struct, frozen=True, gc=False):
    time: Instant
    phase: Phase
    reason: str


class PodGroup(Struct, gc=False):
    """Pods of one pod set that started together. The maps are by rank."""

    position: int
    started_at: Instant
    started: PodsStarted
    pod_set: PodSet
    price: ShapePriced
    devices: tuple[SlotDevices, ...]
    allocatable: dict[str, Amounts]  # As it was at the start, and only if a downward value depends on it.
    ready_at: dict[int, Instant] = {}
    endings: dict[int, Ending] = {}
    resized: dict[int, Amounts] = {}

    @property
    def has_ended(self) -> bool:
        return len(self.endings) == len(self.started.ranks)


class Slots(Struct, gc=False):
    """A placed pod set."""

    pod_set: PodSet
    placement: SetPlacement
    price: ShapePriced
    running: dict[int, PodGroup] = {}
    vacated: set[int] = set()
    resized: dict[int, Amounts] = {}

    def held(self) -> Iterator[tuple[int, str]]:
        """The rank and the node of each slot that has not been given back."""
        return ((rank, node) for rank, node in enumerate(self.placement.node_by_rank()) if rank not in self.vacated)

    def move(self, moved: SlotsMoved) -> None:
        nodes, devices = self.placement.node_by_rank(), list(self.placement.devices)
        for rank, node in zip(moved.ranks, moved.nodes, strict=True):
            nodes[rank] = node
        for rank, granted in zip(moved.ranks, moved.devices, strict=False):
            devices[rank] = granted
        self.placement = structs.replace(
            self.placement, nodes=tuple(nodes), counts=(1,) * len(nodes), devices=tuple(devices)
        )


class Gang(Struct, gc=False):
    request: GangRequested
    queue: str = ""
    priority: int = 0
    slots: dict[str, Slots] | None = None  # By pod set, once it is placed.
