"""Folding a log in such a way that one poisonous event stalls nobody."""

import logging

from msgspec import structs

from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.facts import InputAcknowledged
from berth.shared.events.shell import EventSkipped
from berth.shared.machine import Fold, Machine

log = logging.getLogger(__name__)


class FoldAgain(Exception):
    """The state has heard an event that its service later chose to skip."""


def snapshot_limit(skipped: set[int], at: int | None = None) -> int | None:
    """The latest seq to start from, for a fold that must not hear these events."""
    return min(skipped) - 1 if skipped else at


def fold(state: Fold, batch: Batch, skipped: set[int]) -> None:
    """An event that it fails to apply is passed over, as it is by every other replica.

    `skipped` has the seqs that this state is not to hear. Raises FoldAgain, after adding one that it has heard.
    """
    if type(skip := batch.events[0]) is EventSkipped:  # It is logged alone.
        if skip.skipped not in skipped and _is_author(state, batch):
            skipped.add(skip.skipped)
            raise FoldAgain
        batch = structs.replace(batch, service=Service.JOURNAL)  # It answers none of the service's input.
    if skipped:
        batch = _without(batch, skipped)
    try:
        state.fold(batch)
    except Exception:
        _fold_rest(state, batch)


def _is_author(state: Fold, batch: Batch) -> bool:
    return isinstance(state, Machine) and state.service is batch.service


def _without(batch: Batch, skipped: set[int]) -> Batch:
    if skipped.isdisjoint(range(batch.seq, batch.last_seq + 1)):
        return batch
    events = [InputAcknowledged() if seq in skipped else event for seq, event in enumerate(batch.events, batch.seq)]
    return structs.replace(batch, events=events)


def _fold_rest(state: Fold, batch: Batch) -> None:
    log.exception("%s failed on the event at seq %d, and goes on", type(state).__name__, max(state.position, batch.seq))
    for seq in range(max(state.position + 1, batch.seq), batch.last_seq + 1):
        try:
            Fold.fold(state, structs.replace(batch, seq=seq, events=[batch.events[seq - batch.seq]]))
        except Exception as error:
            log.error("%s failed on the event at seq %d too: %r", type(state).__name__, seq, error)
    state.position = batch.last_seq
