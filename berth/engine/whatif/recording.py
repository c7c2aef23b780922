"""What the world did after a fork, as opposed to what came of Berth's decisions: arrivals and run times."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from statistics import median_high

from msgspec import structs

from berth.engine.whatif.future import Arrival, RunTimes
from berth.services.gateway.view import View
from berth.shared.clock import Duration, Instant
from berth.shared.edge.jobs import controller_of
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.facts import (
    ArrivalScheduled,
    ConfigChanged,
    DeletionScheduled,
    ObjectApplied,
    ObjectDeleted,
    SelectorRefused,
)
from berth.shared.events.orchestration import WorkloadChanged
from berth.shared.kube import AnyObject
from berth.shared.kube.dra import ResourceClaim, ResourceClaimStatus
from berth.shared.kube.meta import Key
from berth.shared.kube.pods import Pod
from berth.shared.kube.workloads import Job, JobSet, JobSetStatus, JobStatus

_FACTS = (ObjectApplied, ObjectDeleted, ArrivalScheduled, DeletionScheduled, ConfigChanged, SelectorRefused)


def arrivals(batches: Iterable[Batch]) -> Iterator[Arrival]:
    """The simulator's own are left out, since a fork has their script and makes them again."""
    tidying = _Tidying()
    for batch in batches:
        events: Iterable[Event] = batch.events
        if batch.service is Service.BRIDGE:
            events = filter(None, map(_as_submitted, events))
        elif batch.service is Service.ORCHESTRATION:
            tidying.note(events)
        if batch.service in (Service.GATEWAY, Service.BRIDGE):
            facts = [fact for event in events if isinstance(event, _FACTS) for fact in tidying.instead_of(event)]
            if facts:
                yield batch.time, facts


class _Tidying:
    """Deleting finished work must not cancel it in a future where it runs later, unless its name is needed again."""

    def __init__(self) -> None:
        self._finished: set[Key] = set()
        self._put_off: dict[Key, Event] = {}

    def note(self, events: Iterable[Event]) -> None:
        changes = (event for event in events if type(event) is WorkloadChanged)
        self._finished.update(change.workload for change in changes if change.state in ("Completed", "Failed"))

    def instead_of(self, fact: Event) -> list[Event]:
        if type(fact) is ObjectDeleted and fact.key in self._finished:
            self._finished.remove(fact.key)
            self._put_off[fact.key] = fact
            return []
        return [deletion, fact] if (deletion := self._put_off.pop(_subject(fact), None)) else [fact]


def but_for(keys: Collection[Key], recorded: Iterable[Arrival]) -> list[Arrival]:
    """A later copy of an object would undo the change that is being tried."""
    return [(time, [fact for fact in facts if _subject(fact) not in keys]) for time, facts in recorded]


def run_times(view: View, log_end: Instant, run_for: Duration) -> RunTimes:
    """A stage takes the median of its pods that exited. If none has, what runs gets `run_for` beyond the log's end."""
    times: RunTimes = {}
    for key, groups in view.pods.items():
        exited: defaultdict[str, list[Duration]] = defaultdict(list)
        unfinished: dict[str, Duration] = {}
        for group in (each for each in groups if not each.is_bygone):
            if exits := [end.time - group.started_at for end in group.endings.values() if end.phase != "Evicted"]:
                exited[group.pod_set.stage] += exits
            elif not group.has_ended and not key.startswith("Pod"):
                unfinished.setdefault(group.pod_set.stage, log_end - group.started_at + run_for)
        times[key] = unfinished | {stage: median_high(spans) for stage, spans in exited.items()}
    return times


def _as_submitted(fact: Event) -> Event | None:
    """A real cluster's objects also carry the results of the decisions that a fork is to make again."""
    if type(fact) is not ObjectApplied:
        return fact
    submitted = _without_results(fact.object)
    return structs.replace(fact, object=submitted) if submitted else None


def _without_results(applied: AnyObject) -> AnyObject | None:
    owner_kind = controller_of(applied)[0].partition("/")[0]
    match applied:
        case Pod() if owner_kind == "Job":
            return None
        case Job():
            return None if owner_kind == "JobSet" else structs.replace(applied, status=JobStatus())
        case JobSet():
            return structs.replace(applied, status=JobSetStatus())
        case ResourceClaim():
            return None if owner_kind == "Pod" else structs.replace(applied, status=ResourceClaimStatus())
    return applied


def _subject(fact: Event) -> Key:
    return fact.object.key if isinstance(fact, ObjectApplied | ArrivalScheduled) else getattr(fact, "key", "")
