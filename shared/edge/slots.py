"""The slots that the edge has been granted, pooled by the Job or the Pod that they are for."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

from msgspec import Struct

from berth.shared.edge.jobs import JobId
from berth.shared.events import Event
from berth.shared.events.allocation import GangPlaced, NodeOverbooked, SetPlacement, SlotsMoved
from berth.shared.events.base import GangId
from berth.shared.events.devices import SlotDevices
from berth.shared.events.edge import GangVacated, NodeRefused, PodsEnded, PodsStarted, SlotsLost, SlotsVacated
from berth.shared.events.orchestration import MAIN, GangRequested, GangWithdrawn, PodSet
from berth.shared.kube.meta import Key

NO_INDEX = -1


class Grant:
    """A gang, from its request until it is vacated."""

    __slots__ = ("decided_at", "placed", "request", "shares", "slots_left", "withdrawn")

    def __init__(self, request: GangRequested, decided_at: int) -> None:
        self.request = request
        self.decided_at = decided_at  # A workload that arrived after this is not the one that asked.
        self.placed: GangPlaced | None = None
        self.withdrawn = False
        self.shares: dict[str, list[Share]] = {}  # By pod set, in rank order.
        self.slots_left = 0


class Share:
    """The slots of one pod set that are for one Job. Each is bound, busy, free or lost, until it is vacated."""

    __slots__ = (
        *("bound", "busy", "dismissed", "free", "gang", "hosts", "job", "lost", "moved_devices"),
        *("nodes", "placement", "pod_set", "ranks", "spoiled", "workload"),
    )

    def __init__(
        self, gang: GangId, pod_set: PodSet, placement: SetPlacement, nodes: list[str], holder: "Holder"
    ) -> None:
        self.gang, self.pod_set, self.placement = gang, pod_set, placement
        self.workload, self.job, self.ranks = holder.workload, holder.job, holder.ranks
        self.nodes = nodes  # By rank, for the whole pod set, and up to date with moves.
        self.hosts = set(nodes[self.ranks.start : self.ranks.stop])  # Every node that it has ever had a slot on.
        self.bound = set(self.ranks if pod_set.nodes else ())  # Their pods arrived bound, and are yet to be reported.
        self.free = set(() if pod_set.nodes else self.ranks)
        self.busy: dict[int, int] = {}  # By rank, the pod's completion index or NO_INDEX.
        self.lost: set[int] = set()
        self.moved_devices: dict[int, SlotDevices] = {}  # By rank, where they are no longer the placement's.
        self.spoiled: dict[int, str] = {}  # Free ranks that are to be reported lost, and why.
        self.dismissed = ""  # Why its pods are to be stopped and all its slots vacated.

    def __len__(self) -> int:
        return len(self.bound) + len(self.busy) + len(self.free) + len(self.lost)

    @property
    def held(self) -> list[int]:
        return [*self.bound, *self.busy, *self.free, *self.lost]

    def devices(self, rank: int) -> SlotDevices:
        placed = self.placement.devices
        return self.moved_devices.get(rank, placed[rank] if placed else ())

    @property
    def reusable(self) -> bool:
        """The devices of a pod that arrived bound are its own claims', and go with it."""
        return not (self.pod_set.nodes and self.pod_set.claims)


class Holder(Struct, frozen=True, gc=False):
    workload: Key
    job: JobId
    ranks: range


class Seating(NamedTuple):
    share: Share
    ranks: Sequence[int]
    indexes: Sequence[int]  # One for each rank.


Slots = tuple[Share, Collection[int]]


class Pool:
    """A fold of the events about slots."""

    def __init__(self) -> None:
        self.grants: dict[GangId, Grant] = {}
        self.dismissed: dict[Share, None] = {}
        self._by_workload: dict[Key, dict[JobId, list[Share]]] = {}
        self._by_node: dict[str, dict[Share, None]] = {}

    def of_workload(self, workload: Key) -> Mapping[JobId, Sequence[Share]]:
        """Oldest first, without those that are dismissed."""
        return self._by_workload.get(workload, {})

    def on_node(self, node: str) -> Collection[Share]:
        """The shares that have a slot on this node, or once had."""
        return self._by_node.get(node, ())

    def shares(self) -> Iterator[Share]:
        return (share for grant in self.grants.values() for shares in grant.shares.values() for share in shares)

    def split(self, gang: GangId, pod_set: str, ranks: Sequence[int]) -> list[tuple[Share, Sequence[int]]]:
        grant = self.grants.get(gang)
        shares = grant.shares.get(pod_set, ()) if grant else ()
        if len(shares) <= 1:
            return [(shares[0], ranks)] if shares else []
        parts: dict[Share, list[int]] = {}
        share = shares[0]
        for rank in ranks:
            if rank not in share.ranks:
                share = shares[bisect_right(shares, rank, key=lambda each: each.ranks.start) - 1]
            parts.setdefault(share, []).append(rank)
        return list(parts.items())

    def apply(self, event: Event, decided_at: int) -> Sequence[Share]:
        """Takes any event, with its batch's `decided_at`. Returns the shares that gained or lost a usable slot."""
        match event:
            case GangRequested():
                self.grants[event.gang] = Grant(event, decided_at)
            case GangPlaced():
                return self._place(event)
            case PodsStarted():
                self._occupy(event)
            case PodsEnded():
                return self._free(event)
            case GangVacated() if grant := self.grants.pop(event.gang, None):
                return [self._drop(share) for shares in grant.shares.values() for share in shares if len(share)]
            case SlotsVacated():
                return [
                    self._remove(share, ranks) for share, ranks in self.split(event.gang, event.pod_set, event.ranks)
                ]
            case GangWithdrawn():
                return self._withdraw(event)
            case SlotsLost():
                self._lose(event)
            case SlotsMoved():
                return self._move(event)
            case NodeOverbooked():
                return self._spoil(event.node, f"node {event.node} is overbooked")
            case NodeRefused():
                return self._spoil(event.node, f"node {event.node} refused a pod: {event.reason}")
        return ()

    def dismiss(self, share: Share, reason: str) -> None:
        """Withdrawal does this. The edge does it too, for a workload that is gone."""
        if len(share) and not share.dismissed:
            self._unlist(share)
            share.dismissed = reason
            self.dismissed[share] = None

    def vacate(self, slots: Iterable[Slots]) -> list[Event]:
        """The events that give back these slots. One batch has one call, so that a gang's last slot is noticed."""
        by_gang: dict[GangId, dict[str, list[int]]] = {}
        for share, ranks in slots:
            by_gang.setdefault(share.gang, {}).setdefault(share.pod_set.name, []).extend(ranks)
        events: list[Event] = []
        for gang, by_set in by_gang.items():
            if sum(map(len, by_set.values())) == self.grants[gang].slots_left:
                events.append(GangVacated(gang))
            else:
                events += [SlotsVacated(gang, name, tuple(sorted(ranks))) for name, ranks in by_set.items() if ranks]
        return events

    def _place(self, event: GangPlaced) -> list[Share]:
        grant = self.grants.get(event.gang)
        if grant is None:
            return []
        grant.placed = event
        placements = {placement.name: placement for placement in event.pod_sets}
        placed: list[Share] = []
        for pod_set in grant.request.pod_sets:
            placement = placements[pod_set.name]
            nodes = placement.node_by_rank()
            shares = [Share(event.gang, pod_set, placement, nodes, each) for each in _holders(grant.request, pod_set)]
            grant.shares[pod_set.name] = shares
            grant.slots_left += pod_set.count
            placed += shares
        for share in placed:
            self._by_workload.setdefault(share.workload, {}).setdefault(share.job, []).append(share)
            for node in share.hosts:
                self._by_node.setdefault(node, {})[share] = None
        return placed

    def _withdraw(self, event: GangWithdrawn) -> list[Share]:
        grant = self.grants.get(event.gang)
        if grant is None or grant.placed is None:
            self.grants.pop(event.gang, None)
            return []
        grant.withdrawn = True
        shares = [share for shares in grant.shares.values() for share in shares if len(share)]
        for share in shares:
            self.dismiss(share, event.reason or "its gang was withdrawn")
        return shares

    def _occupy(self, event: PodsStarted) -> None:
        index_at = dict(zip(event.ranks, event.indexes or repeat(NO_INDEX), strict=False))
        parts = self.split(event.gang, event.pod_set, event.ranks)
        for share, ranks in parts:
            share.bound.difference_update(ranks)
            share.free.difference_update(ranks)
            share.busy.update(index_at if len(parts) == 1 else {rank: index_at[rank] for rank in ranks})
            _unspoil(share, ranks)

    def _free(self, event: PodsEnded) -> list[Share]:
        parts = self.split(event.gang, event.pod_set, event.ranks)
        for share, ranks in parts:
            share.free.update([rank for rank in ranks if share.busy.pop(rank, None) is not None])
        return [share for share, _ in parts]

    def _lose(self, event: SlotsLost) -> None:
        for share, ranks in self.split(event.gang, event.pod_set, event.ranks):
            share.lost |= share.free.intersection(ranks)
            share.free.difference_update(ranks)
            _unspoil(share, ranks)

    def _move(self, event: SlotsMoved) -> list[Share]:
        node_at = dict(zip(event.ranks, event.nodes, strict=True))
        devices_at = dict(zip(event.ranks, event.devices or repeat(()), strict=False))
        parts = self.split(event.gang, event.pod_set, event.ranks)
        for share, ranks in parts:
            for rank in share.lost.intersection(ranks):
                share.lost.remove(rank)
                share.free.add(rank)
                share.nodes[rank], share.moved_devices[rank] = node_at[rank], devices_at[rank]
                share.hosts.add(node_at[rank])
                self._by_node.setdefault(node_at[rank], {})[share] = None
        return [share for share, _ in parts]

    def _spoil(self, node: str, reason: str) -> list[Share]:
        for share in self.on_node(node):
            share.spoiled |= {rank: reason for rank in share.free if share.nodes[rank] == node}
        return [share for share in self.on_node(node) if share.spoiled]

    def _remove(self, share: Share, ranks: Sequence[int]) -> Share:
        before = len(share)
        for state in (share.bound, share.free, share.lost):
            state.difference_update(ranks)
        for rank in share.busy.keys() & ranks:
            del share.busy[rank]
        _unspoil(share, ranks)
        self.grants[share.gang].slots_left -= before - len(share)
        return self._drop(share) if before and not len(share) else share

    def _drop(self, share: Share) -> Share:
        if share.dismissed:
            del self.dismissed[share]
        else:
            self._unlist(share)
        for node in share.hosts:
            neighbours = self._by_node[node]
            del neighbours[share]
            if not neighbours:
                del self._by_node[node]
        return share

    def _unlist(self, share: Share) -> None:
        jobs = self._by_workload[share.workload]
        jobs[share.job].remove(share)
        if not jobs[share.job]:
            del jobs[share.job]
            if not jobs:
                del self._by_workload[share.workload]


def _holders(request: GangRequested, pod_set: PodSet) -> list[Holder]:
    if request.of_pods:
        keys = request.workloads_in(pod_set)
        return [Holder(key, (MAIN, 0), range(rank, rank + 1)) for rank, key in enumerate(keys)]
    (workload,) = request.workloads_in(pod_set)
    return [Holder(workload, (pod_set.stage, job), ranks) for job, ranks in pod_set.ranks_by_job().items()]


def _unspoil(share: Share, ranks: Sequence[int]) -> None:
    for rank in ranks if share.spoiled else ():
        share.spoiled.pop(rank, None)


def seat(usable: Sequence[Slots], indexes: Sequence[int]) -> list[Seating]:
    """Gives free slots of one Job to as many as possible of these pods, by ascending index (or all NO_INDEX).

    A pod takes the slot of its own rank, as a replacement must if ranks are to stay contiguous by domain.
    Where that cannot be, pods and slots are matched in order.
    """
    seatings = []
    for share, free in usable:
        if not indexes or not free:
            continue
        here, indexes = indexes[: len(free)], indexes[len(free) :]
        ranks = sorted(free)[: len(here)]
        if len(here) < len(free) and here[0] != NO_INDEX:
            homes = [share.ranks.start + index for index in here]
            ranks = homes if all(home in free for home in homes) else ranks
        seatings.append(Seating(share, ranks, here))
    return seatings


def surplus(shares: Sequence[Share], needed: int, seatings: Iterable[Seating] = ()) -> list[Slots]:
    """The empty slots that one Job should give back, if it needs so many in all and these are about to be taken."""
    extra = -needed
    spent: list[Slots] = []
    for share in shares:
        extra += len(share)
        if share.free and not share.reusable:
            spent.append((share, share.free))
            extra -= len(share.free)
    if extra > 0:
        taken = {seating.share: seating.ranks for seating in seatings}
        reusable = [share for share in reversed(shares) if share.reusable]
        lost = [(share, share.lost) for share in reusable]
        for share, empty in lost + [(share, share.free.difference(taken.get(share, ()))) for share in reusable]:
            if empty and extra > 0:
                spent.append((share, sorted(empty)[-extra:]))
                extra -= len(empty)
    return spent
