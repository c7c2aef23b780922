"""Judges the edge: a pod starts only in a granted slot, alone, and in its stage's turn."""

from collections.abc import Iterator

from berth.engine.verify.auditor import Auditor, Report
from berth.shared.events import Event
from berth.shared.events.allocation import GangPlaced, SlotsMoved
from berth.shared.events.base import GangId, Service, workload_of
from berth.shared.events.edge import GangVacated, PodsEnded, PodsStarted, SlotsVacated
from berth.shared.events.orchestration import GangRequested, GangWithdrawn, PodSet, StageStarted
from berth.shared.kube.meta import Key


class Slots:
    """Those of one pod set."""

    def __init__(self, pod_set: PodSet) -> None:
        self.pod_set = pod_set
        self.nodes: dict[int, str] = {}
        self.running: set[int] = set()


class Pods(Auditor):
    services = frozenset({Service.SIMULATOR, Service.BRIDGE})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self._waiting: dict[GangId, dict[str, Slots]] = {}
        self._placed: dict[GangId, dict[str, Slots]] = {}
        self._started: dict[Key, set[str]] = {}

    def observe(self, event: Event) -> None:
        match event:
            case GangRequested():
                self._waiting[event.gang] = {pod_set.name: Slots(pod_set) for pod_set in event.pod_sets}
            case GangWithdrawn():
                self._waiting.pop(event.gang, None)
            case GangPlaced() if event.gang in self._waiting:
                sets = self._placed[event.gang] = self._waiting.pop(event.gang)
                for placement in event.pod_sets:
                    if placement.name in sets:
                        sets[placement.name].nodes = dict(enumerate(placement.node_by_rank()))
            case GangVacated():
                self._placed.pop(event.gang, None)
            case StageStarted() if event.workload.startswith("JobSet/"):
                self._started.setdefault(event.workload, set()).add(event.stage)
            case PodsStarted() | PodsEnded() | SlotsVacated() | SlotsMoved():
                if slots := self._slots(event.gang, event.pod_set):
                    _update(slots, event)

    def judge(self, event: Event) -> None:
        if type(event) is PodsStarted:
            for fault in self._start_faults(event):
                self.report("slot", f"{event.gang}: {fault}")
        elif type(event) is SlotsVacated:
            slots = self._slots(event.gang, event.pod_set)
            if slots and not slots.running.isdisjoint(event.ranks):
                self.report("slot", f"{event.gang}: a slot of {event.pod_set} is given back with its pod still in it")

    def _slots(self, gang: GangId, pod_set: str) -> Slots | None:
        return self._placed.get(gang, {}).get(pod_set)

    def _start_faults(self, event: PodsStarted) -> Iterator[str]:
        slots = self._slots(event.gang, event.pod_set)
        if slots is None:
            yield f"pods of {event.pod_set} start, but it is not placed"
            return
        for rank, name, node in zip(event.ranks, event.names, event.nodes, strict=False):
            if slots.nodes.get(rank) != node:
                yield f"pod {name} starts on node {node}, where it has no slot"
        if len(set(event.ranks) - slots.running) < len(event.ranks):
            yield f"two pods of {event.pod_set} are in one slot"
        for name in slots.pod_set.after:
            if (earlier := self._slots(event.gang, name)) and earlier.running:
                yield f"pods of {event.pod_set} start while those of {name}, whose room they share, still run"
        workload = workload_of(event.gang)
        has_stages = workload.startswith("JobSet/") and not slots.pod_set.nodes
        if has_stages and slots.pod_set.stage not in self._started.get(workload, ()):
            yield f"pods of {event.pod_set} start before their stage"


def _update(slots: Slots, event: PodsStarted | PodsEnded | SlotsVacated | SlotsMoved) -> None:
    match event:
        case PodsStarted():
            slots.running.update(event.ranks)
        case PodsEnded():
            slots.running.difference_update(event.ranks)
        case SlotsVacated():
            for rank in event.ranks:
                slots.nodes.pop(rank, None)
        case SlotsMoved():
            moves = zip(event.ranks, event.nodes, strict=False)
            slots.nodes.update((rank, node) for rank, node in moves if rank in slots.nodes)
