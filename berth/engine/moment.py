"""The moment that a question is asked of."""

from typing import NamedTuple

from berth.services.gateway.history import instant_of, seq_of
from berth.shared.clock import Instant
from berth.shared.log.reader import Reader


class Moment(NamedTuple):
    seq: int | None  # The last event by then, or None for the log's end.
    time: Instant  # Later than that event if the moment is between two, but never in the future.


def moment_of(log: Reader, when: str) -> Moment:
    """`when` is as `--at` takes it, or empty for the present."""
    return Moment(seq_of(log, when), min(instant_of(log, when), log.now()) if when else log.now())
