"""Which objects exist, and in what version, so that applying one again writes nothing."""

from typing import NamedTuple

from berth.shared import kube
from berth.shared.config import Config
from berth.shared.digest import digest
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.facts import ArrivalScheduled, ConfigChanged, EdgeSynced, ObjectApplied, ObjectDeleted
from berth.shared.kube.meta import Key
from berth.shared.machine import Fold


class Version(NamedTuple):
    digest: str
    uid: str
    seq: int


class Catalog(Fold):
    hears = frozenset({ConfigChanged, EdgeSynced, ArrivalScheduled, *kube.KINDS.values()})

    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[Key, Version] = {}
        self.scheduled: dict[str, int] = {}  # By digest, the seq of each version that has yet to arrive.
        self.config: Config | None = None
        self.mirrors_cluster = False

    def fold(self, batch: Batch) -> None:
        if batch.service is Service.BRIDGE:  # A cluster's objects are changed in the cluster, so none is kept.
            self.mirrors_cluster, self.position, self.time = True, batch.last_seq, batch.time
        else:
            super().fold(batch)

    def apply(self, event: Event) -> None:
        match event:
            case ObjectApplied(applied):
                version = Version(digest(applied), applied.metadata.uid, self.position)
                self.objects[applied.key] = version
                self.scheduled.pop(version.digest, None)
            case ObjectDeleted(key, uid) if key in self.objects and uid in ("", self.objects[key].uid):
                del self.objects[key]
            case ArrivalScheduled(_, scheduled):
                self.scheduled[digest(scheduled)] = self.position
            case ConfigChanged(config):
                self.config = config
            case EdgeSynced(edge):
                self.mirrors_cluster = edge is Service.BRIDGE

    def seq_of(self, submitted: kube.AnyObject) -> int:
        """Where the log has just this version, present or scheduled. 0 if it has not."""
        known = self.objects.get(submitted.key)
        if known is None and not self.scheduled:
            return 0
        version = digest(submitted)
        return known.seq if known and known.digest == version else self.scheduled.get(version, 0)
