"""Which objects exist, and in what version, so that applying one again writes nothing."""

from typing import NamedTuple

from berth.shared import kube
from berth.shared.config import Config
from berth.shared.digest import digest
from berth.shared.edge.updates import Outline, outline_of
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.facts import ArrivalScheduled, ConfigChanged, EdgeSynced, ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key
from berth.shared.kube.workloads import Job, JobSet
from berth.shared.machine import Fold


class Version(NamedTuple):
    digest: str
    uid: str
    seq: int
    outline: Outline | None = None  # Of a Job or a JobSet.


class Catalog(Fold):
    hears = frozenset({ConfigChanged, EdgeSynced, ArrivalScheduled, *kube.KINDS.values()})

    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[Key, Version] = {}
        self.scheduled: dict[Key, dict[str, int]] = {}  # The seq of each version that has yet to arrive, by digest.
        self.config: Config | None = None
        self.mirrors_cluster = False
        self._author = Service.GATEWAY

    def fold(self, batch: Batch) -> None:
        self._author = batch.service
        if batch.service is Service.BRIDGE:  # A cluster's objects are changed in the cluster, so none is kept.
            self.mirrors_cluster, self.position, self.time = True, batch.last_seq, batch.time
        else:
            super().fold(batch)

    def apply(self, event: Event) -> None:
        match event:
            case ObjectApplied(applied):
                outline = outline_of(applied) if isinstance(applied, Job | JobSet) and not applied.fault else None
                key, version = applied.key, Version(digest(applied), applied.metadata.uid, self.position, outline)
                self.objects[key] = version
                if (versions := self.scheduled.get(key)) and versions.pop(version.digest, None) and not versions:
                    del self.scheduled[key]
            case ObjectDeleted(key, uid):
                if self.has(key, uid):
                    del self.objects[key]
                if self._author is not Service.SIMULATOR:  # A client's deletion also calls off what was to come.
                    self.scheduled.pop(key, None)
            case ArrivalScheduled(_, scheduled):
                self.scheduled.setdefault(scheduled.key, {})[digest(scheduled)] = self.position
            case ConfigChanged(config):
                self.config = config
            case EdgeSynced(edge):
                self.mirrors_cluster = edge is Service.BRIDGE

    def has(self, key: Key, uid: str = "") -> bool:
        return key in self.objects and uid in ("", self.objects[key].uid)

    def outline(self, key: Key) -> Outline | None:
        return self.objects[key].outline if key in self.objects else None

    def seq_of(self, submitted: kube.AnyObject) -> int:
        """Where the log has just this version, present or scheduled. 0 if it has not."""
        known, to_come = self.objects.get(submitted.key), self.scheduled.get(submitted.key, {})
        if not (known or to_come):
            return 0
        version = digest(submitted)
        return known.seq if known and known.digest == version else to_come.get(version, 0)
