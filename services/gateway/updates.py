"""Finds the copies of Jobs and JobSets that an API server would refuse as updates."""

from collections.abc import Callable, Iterable, Iterator

from berth.services.gateway.submission import facts_of
from berth.shared.edge.updates import Outline, first_difference, outline_of
from berth.shared.events.facts import ArrivalScheduled, DeletionScheduled
from berth.shared.kube import AnyObject
from berth.shared.kube.meta import Key, split_key
from berth.shared.kube.workloads import Job, JobSet
from berth.shared.manifests import Fault

_FROZEN = "cannot be changed: delete the workload first, or give this one another name"


def refused_updates(
    objects: Iterable[AnyObject], existing: Callable[[Key], Outline | None] = lambda _: None
) -> list[Fault]:
    copies: dict[Key, list[Job | JobSet]] = {}
    for each in objects:
        if isinstance(each, Job | JobSet):
            copies.setdefault(each.key, []).append(each)
    faults = []
    for key, alike in copies.items():
        if (present := existing(key)) or len(alike) > 1:
            kind, namespace, name = split_key(key)
            fields = dict.fromkeys(_frozen_fields(alike, present))
            faults += [Fault(kind=kind, namespace=namespace, name=name, field=each, message=_FROZEN) for each in fields]
    return faults


def _frozen_fields(copies: list[Job | JobSet], present: Outline | None) -> Iterator[str]:
    """Of the copies that arrive at one time, the last counts."""
    arrivals, deletions = {}, []
    for copy in copies:
        arrival, *rest = facts_of(copy)
        arrives = arrival.after if isinstance(arrival, ArrivalScheduled) else 0
        arrivals[arrives] = copy
        # One that is deleted no later than it arrives goes just after that.
        deletions += [max(each.after, arrives + 1) for each in rest if isinstance(each, DeletionScheduled)]
    since = -1
    for arrives, copy in sorted(arrivals.items()):
        outline = outline_of(copy)
        # An object that came from an API server never fails the input.
        if present and not copy.metadata.uid and not any(since < each <= arrives for each in deletions):
            yield from filter(None, [first_difference(present, outline)])
        present, since = None if copy.fault else outline, arrives
