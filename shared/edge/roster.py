"""Which Pods, Jobs and JobSets are workloads, and which only belong to one."""

from abc import abstractmethod
from typing import Generic, TypeVar

from berth.shared.edge.jobs import JOBSET_LABEL, JOBSET_UID_LABEL, JobId, Stage, controller_of, job_id_of, same_object
from berth.shared.edge.updates import outline_of
from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.facts import ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key, key_of
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job, JobSet
from berth.shared.machine import Machine

Workload = Pod | Job | JobSet


class Entry:
    """One workload, from its arrival to its deletion. Another of the same name is another entry."""

    def __init__(self, key: Key, uid: str, born: int) -> None:
        self.key, self.uid = key, uid
        self.born = born  # Its position in the log. What was decided before this is about a namesake.
        self.stages: dict[str, Stage] = {}  # A Pod has none.

    def accepts(self, update: Workload) -> bool:
        return True


class BatchEntry(Entry):
    workload: Job | JobSet

    def accepts(self, update: Workload) -> bool:
        """The gateway refuses the others, unless they were scheduled to arrive before it could know."""
        if isinstance(update, Pod) or self.workload.fault or update.fault:
            return True
        return outline_of(update) == outline_of(self.workload)


Kept = TypeVar("Kept", bound=Entry)


class Roster(Machine, Generic[Kept]):
    """An object belongs to an owner that came in the same batch or before. Otherwise it is a workload for good."""

    def __init__(self) -> None:
        super().__init__()
        self.workloads: dict[Key, Kept] = {}
        self.author = Service.GATEWAY  # Of the batch at hand.
        self.decided_at = 0
        self._batch_start = 0
        self._dependents: dict[Key, Kept] = {}
        self._families: dict[Kept, dict[Key, str]] = {}  # The uid of each dependent.
        self._unsorted: dict[Key, tuple[Job | Pod, int]] = {}

    @abstractmethod
    def arrived(self, key: Key, workload: Workload, turn: int) -> Kept:
        """`turn` is its place in the input."""

    @abstractmethod
    def updated(self, entry: Kept, workload: Workload) -> None: ...

    @abstractmethod
    def left(self, entry: Kept) -> None: ...

    @abstractmethod
    def dependent_applied(self, entry: Kept, job: JobId, dependent: Job | Pod, is_new: bool) -> None: ...

    @abstractmethod
    def dependent_left(self, entry: Kept, key: Key) -> None: ...

    def fold(self, batch: Batch) -> None:
        self.author, self.decided_at, self._batch_start = batch.service, batch.decided_at, batch.seq
        super().fold(batch)
        if self._unsorted:
            unsorted, self._unsorted = self._unsorted, {}
            for key, (owned, turn) in sorted(unsorted.items(), key=lambda item: type(item[1][0]) is Pod):
                if not self._join_owner(key, owned):
                    self._enrol(key, owned, turn)

    def meant(self, key: Key) -> Kept | None:
        """The workload that the batch at hand means by this key. The bridge logs arrivals and their news in order."""
        entry = self.workloads.get(key)
        return entry if entry and (entry.born <= self.decided_at or self.author is Service.BRIDGE) else None

    def object_applied(self, workload: Workload, event: ObjectApplied) -> None:
        key, metadata = workload.key, workload.metadata
        if entry := self.workloads.get(key):
            if same_object(entry.uid, metadata.uid):
                entry.uid = entry.uid or metadata.uid
                if self.author is Service.BRIDGE or entry.born >= self._batch_start or entry.accepts(workload):
                    self.updated(entry, workload)
                return
            self._strike(entry)
        if metadata.owner_references and not isinstance(workload, JobSet) and _has_batch_owner(workload):
            self._unsorted[key] = workload, event.order or self.position
        else:
            self._unsorted.pop(key, None)  # The last copy counts.
            self._enrol(key, workload, event.order or self.position)

    def object_deleted(self, event: ObjectDeleted) -> None:
        self._unsorted.pop(event.key, None)
        if entry := self.workloads.get(event.key):
            if same_object(entry.uid, event.uid):
                self._strike(entry)
        elif (entry := self._dependents.get(event.key)) and same_object(self._families[entry][event.key], event.uid):
            self._disown(entry, event.key)
            self.dependent_left(entry, event.key)

    def _enrol(self, key: Key, workload: Workload, turn: int) -> None:
        if former := self._dependents.get(key):
            self._disown(former, key)
        self.workloads[key] = self.arrived(key, workload, turn)

    def _strike(self, entry: Kept) -> None:
        del self.workloads[entry.key]
        for key in self._families.pop(entry, ()):
            del self._dependents[key]
        self.left(entry)

    def _disown(self, entry: Kept, key: Key) -> None:
        del self._dependents[key], self._families[entry][key]

    def _join_owner(self, key: Key, owned: Job | Pod) -> bool:
        entry = self._owner_of(owned)
        job = entry and job_id_of(owned, entry.key, entry.stages)
        if not entry or not job:
            return False
        former = self._dependents.get(key)
        is_new = former is not entry or not same_object(self._families[entry][key], owned.metadata.uid)
        if former:
            self._disown(former, key)
        self._dependents[key] = entry
        self._families.setdefault(entry, {})[key] = owned.metadata.uid
        self.dependent_applied(entry, job, owned, is_new)
        return True

    def _owner_of(self, owned: Job | Pod) -> Kept | None:
        key, uid = controller_of(owned)
        if key in self._dependents:
            return self._dependents[key]
        if key not in self.workloads:  # A pod names its JobSet, which is enough where the Job is left out.
            labels = owned.metadata.labels
            key = key_of("JobSet", owned.metadata.namespace, labels.get(JOBSET_LABEL, ""))
            uid = labels.get(JOBSET_UID_LABEL, "")
        entry = self.workloads.get(key)
        return entry if entry and same_object(entry.uid, uid) else None


def _has_batch_owner(owned: Job | Pod) -> bool:
    return controller_of(owned)[0].startswith("Job/" if isinstance(owned, Pod) else "JobSet/")
