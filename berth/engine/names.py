"""Finds the workload that a name stands for, or says what was probably meant."""

from collections.abc import Iterator
from itertools import takewhile

from berth.services.gateway.history import view_at
from berth.shared.clock import spell_duration
from berth.shared.edge.jobs import controller_of, job_name, stages_of
from berth.shared.errors import NotFound
from berth.shared.events.edge import PodsStarted
from berth.shared.events.facts import ObjectApplied
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.kube.workloads import JobSet
from berth.shared.log.query import Query
from berth.shared.log.reader import Reader
from berth.shared.log.records import Entry
from berth.shared.wording import listed, titled

_OWNER_KINDS = {"Pod": ("Job", "JobSet"), "Job": ("JobSet",)}


def entries_about(log: Reader, key: Key, seq: int, *types: str) -> Iterator[Entry]:
    return takewhile(lambda entry: entry.seq <= seq, log.events(Query(key=key, types=types)))


def owner_of(log: Reader, key: Key, seq: int) -> Key | None:
    """Of a Job's pod or a JobSet's Job. A simulated one is no object, but its name starts with its owner's."""
    kind, namespace, name = split_key(key)
    kinds = _OWNER_KINDS.get(kind, ())
    for entry in entries_about(log, key, seq, "object.applied") if kinds else ():
        assert isinstance(entry.event, ObjectApplied)
        if (owner := controller_of(entry.event.object)[0]).partition("/")[0] in kinds:
            return owner
    while name := name.rpartition("-")[0]:
        for owner in (key_of(each, namespace, name) for each in kinds):
            if any(key in _made(entry) for entry in entries_about(log, owner, seq, "object.applied", "pods.started")):
                return owner
    return None


def _made(entry: Entry) -> Iterator[Key]:
    match entry.event:
        case PodsStarted(gang=gang, names=names):
            yield from (key_of("Pod", split_key(gang).namespace, name) for name in names)
        case ObjectApplied(object=JobSet() as jobset):
            for name, stage in stages_of(jobset).items():
                for index in range(stage.replicas):
                    yield key_of("Job", jobset.metadata.namespace, job_name(jobset, name, index))


def not_found(log: Reader, key: Key, seq: int) -> NotFound:
    if arrival := next(iter(log.events(Query(key=key, types=("workload.changed",)), seq)), None):
        since_start = spell_duration(arrival.time - log.start_time())
        return NotFound(f"{titled(key)} is not there yet: it arrives at {since_start}, which is event {arrival.seq}")
    suffix = f"/{split_key(key).name}"
    namesakes = listed(titled(other) for other in view_at(log, seq).workloads if other.endswith(suffix))
    return NotFound(f"{titled(key)} is not a workload in this log" + (namesakes and f", which has {namesakes}"))
