"""What the view remembers of workloads, gangs and pods."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct, structs

from berth.shared.client.rows import Phase
from berth.shared.clock import Instant
from berth.shared.events.accounting import ShapePriced
from berth.shared.events.allocation import SetPlacement, SlotsMoved
from berth.shared.events.base import workload_of
from berth.shared.events.devices import SlotDevices
from berth.shared.events.edge import PodsStarted
from berth.shared.events.orchestration import POD_GROUP, GangRequested, PodSet, WorkloadChanged
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.peak import Item, peak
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

    workload: Key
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
    def is_bygone(self) -> bool:
        """It had ended when it arrived, so its times say nothing of how long it ran."""
        return not self.started.gang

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

    def pod_names(self) -> dict[int, str]:
        """By rank, of the pods that run."""
        starts = sorted({id(group): group for group in self.running.values()}.values(), key=attrgetter("position"))
        named = (pair for group in starts for pair in zip(group.started.ranks, group.started.names, strict=True))
        return {rank: name for rank, name in named if rank in self.running}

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

    @property
    def workloads(self) -> Iterable[Key]:
        """One, unless it is a pod group."""
        return dict.fromkeys(key for each in self.request.pod_sets for key in self.request.workloads_in(each))

    def held(self, per_slot: Callable[[SetPlacement], dict[Item, int]]) -> dict[Item, int]:
        """What its slots take together, wherever they are."""

        def use(slots: Slots) -> dict[Item, int]:
            count = slots.pod_set.count - len(slots.vacated)
            return {item: amount * count for item, amount in per_slot(slots.placement).items()}

        return self.at_peak(use)

    def at_peak(self, use: Callable[[Slots], dict[Item, int]]) -> dict[Item, int]:
        """Pod sets that cannot overlap in time share."""
        pod_sets = self.slots or {}
        uses = {name: use(slots) for name, slots in pod_sets.items()}
        if len(uses) == 1:
            return uses.popitem()[1]
        return peak(uses, {name: slots.pod_set.after for name, slots in pod_sets.items()})


def by_workload(started: PodsStarted) -> list[tuple[Key, PodsStarted]]:
    """The event itself or, since each pod of a pod group is a workload, one for each pod."""
    if not started.gang.startswith(POD_GROUP):
        return [(workload_of(started.gang), started)]
    namespace = split_key(started.gang).namespace
    return [
        (key_of("Pod", namespace, name), structs.replace(started, ranks=(rank,), names=(name,), nodes=(node,)))
        for rank, name, node in zip(started.ranks, started.names, started.nodes, strict=True)
    ]
