"""A gang as its workload sees it, and what all who ask for gangs have in common."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from berth.shared.clock import SECOND, Instant, parse_time
from berth.shared.events.base import GangId
from berth.shared.events.edge import PodsEnded, PodsStarted
from berth.shared.events.orchestration import GangRequested, PodSet
from berth.shared.kube.meta import Key, Metadata
from berth.shared.kube.well_known import PRIORITY_CLASS_LABEL, QUEUE_LABEL
from berth.shared.kube.workloads import ADMITTED

if TYPE_CHECKING:
    from berth.services.orchestration.draft import Draft

FIRST_BACK_OFF = SECOND
LONGEST_BACK_OFF = 300 * SECOND

Order = tuple[int, int, int]
"""As in `GangRequested.order`."""

_CREATED_LAST = 2**62


class Terms(NamedTuple):
    """The queue and the priority that a workload asks with, and whether Kueue has admitted it."""

    local_queue: str
    priority_class: str
    admitted: bool


def terms_of(metadata: Metadata) -> Terms:
    labels = metadata.labels
    return Terms(labels.get(QUEUE_LABEL, ""), labels.get(PRIORITY_CLASS_LABEL, ""), ADMITTED in metadata.annotations)


def order_of(metadata: Metadata, arrival: Instant, turn: int) -> Order:
    """An object without a creation time is created as it arrives, which is after all that have one."""
    try:
        created = parse_time(metadata.creation_timestamp) if metadata.creation_timestamp else _CREATED_LAST
    except ValueError:
        created = _CREATED_LAST
    return arrival, created, turn


class Gang:
    __slots__ = ("bound", "id", "owner", "placed", "request", "running", "trouble", "vacated")

    def __init__(self, request: GangRequested, owner: "Applicant | None") -> None:
        self.id, self.request = request.gang, request
        self.owner = owner  # None once the workload is deleted.
        self.bound = request.arrives_bound
        self.placed = False
        self.running = 0  # Pods.
        self.trouble = ""  # Why it was evicted or abandoned.
        self.vacated: dict[str, list[int]] = {}  # By pod set, ascending.

    @property
    def waits(self) -> bool:
        """A gang of bound pods is as good as placed."""
        return not (self.placed or self.bound)

    def asks(self, pod_sets: tuple[PodSet, ...], terms: Terms) -> bool:
        request = self.request
        return request.pod_sets == pod_sets and (request.local_queue, request.priority_class, request.admitted) == terms

    def vacate(self, pod_set: str, ranks: Sequence[int]) -> None:
        vacated = self.vacated.setdefault(pod_set, [])
        vacated += ranks
        vacated.sort()

    def slots_by_job(self, pod_set: PodSet) -> Sequence[int]:
        """From the pod set's first Job on, how many slots each still has."""
        widths = pod_set.widths or (pod_set.count,)
        vacated = self.vacated.get(pod_set.name)
        if not vacated:
            return widths
        left, start = [], 0
        for width in widths:
            left.append(width - bisect_left(vacated, start + width) + bisect_left(vacated, start))
            start += width
        return left


class Applicant(ABC):
    """A Job, a JobSet, a bare Pod or a pod group."""

    def __init__(self, key: Key, born: int) -> None:
        self.key, self.born = key, born
        self.gangs: dict[GangId, Gang] = {}  # Neither withdrawn nor vacated.
        self.setback = ""  # Why it waits again, until it is placed.
        self.not_before: Instant | None = None
        self._abandoned = 0

    @abstractmethod
    def review(self, draft: "Draft") -> None:
        """Adds whatever is to be said about it now."""

    def requested(self, gang: Gang, decided_at: int) -> None:
        self.gangs[gang.id] = gang

    def disown_gangs(self) -> None:
        for gang in self.gangs.values():
            gang.owner = None

    def withdrawn(self, gang: Gang) -> None:
        self.gangs.pop(gang.id, None)

    def vacated(self, gang: Gang) -> None:
        """The last word on a gang, also on one that was never placed."""
        self.gangs.pop(gang.id, None)

    def slots_vacated(self, gang: Gang, pod_set: str, ranks: Sequence[int]) -> None:
        gang.vacate(pod_set, ranks)

    @abstractmethod
    def pods_changed(self, gang: Gang, event: PodsStarted | PodsEnded) -> bool:
        """Returns whether that calls for a review."""

    def back_off(self, now: Instant) -> None:
        self.not_before = now + min(FIRST_BACK_OFF << min(self._abandoned, 20), LONGEST_BACK_OFF)
        self._abandoned += 1

    def backs_off(self, now: Instant) -> bool:
        return self.not_before is not None and now < self.not_before

    def gangs_to_give_up(self) -> list[Gang]:
        """One gang in trouble takes the others with it, unless pods of another scheduler would go too."""
        gangs = self.gangs.values()
        troubled = [gang for gang in gangs if gang.trouble]
        if not troubled or any(gang.request.protected for gang in gangs):
            return troubled
        return [gang for gang in gangs if gang.placed or not gang.bound]
