"""Turns objects that have passed validation into facts, for a simulation and for the live gateway alike."""

from collections.abc import Sequence

from berth.shared.cel.trial import refusals
from berth.shared.clock import Duration, parse_duration
from berth.shared.events import Event
from berth.shared.events.facts import ArrivalScheduled, DeletionScheduled, ObjectApplied
from berth.shared.kube import AnyObject
from berth.shared.kube.well_known import APPLY_AT, DELETE_AT


def submission(objects: Sequence[AnyObject]) -> list[Event]:
    """One batch. It may take a moment, since new CEL selectors are tried in a child process."""
    return [*refusals(objects), *(fact for each in objects for fact in facts_of(each))]


def facts_of(submitted: AnyObject) -> list[Event]:
    """Scripted times count from the moment that the facts are logged."""
    arrives_after, leaves_after = _scripted(submitted, APPLY_AT), _scripted(submitted, DELETE_AT)
    arrival = ArrivalScheduled(arrives_after, submitted) if arrives_after else ObjectApplied(submitted)
    return [arrival] if leaves_after is None else [arrival, DeletionScheduled(leaves_after, submitted.key)]


def _scripted(submitted: AnyObject, annotation: str) -> Duration | None:
    text = submitted.metadata.annotations.get(annotation)
    try:
        return None if text is None else parse_duration(text)
    except ValueError:
        return None  # Only an object from an API server gets this far, and it carries its fault.
