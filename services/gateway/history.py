"""Past moments: how users name them, and the view as of one."""

from contextlib import suppress

from berth.services.gateway.view import LiveView, View
from berth.shared.clock import Instant, parse_duration, parse_time
from berth.shared.errors import BadInput, NotFound
from berth.shared.log.folding import fold
from berth.shared.log.reader import Reader
from berth.shared.log.snapshots import code_version, collector_paused, name_of

_NEAR_EVENTS = 100_000


def seq_of(log: Reader, when: str) -> int | None:
    """The last event as of a sequence number, an RFC 3339 time or a duration from the start. None for no `when`."""
    if not when:
        return None
    if not is_seq(when):
        return log.seq_at(instant_of(log, when))
    if int(when) > (head := log.head().seq):
        raise NotFound(f"the log has no event {when}: it ends at {head}")
    return int(when)


def instant_of(log: Reader, when: str) -> Instant:
    if is_seq(when):
        seq = max(1, seq_of(log, when) or 0)
        return next((record.time for record in log.records(seq - 1, seq)), 0)
    with suppress(ValueError):
        return parse_duration(when) + log.start_time()
    with suppress(ValueError, OverflowError):
        return parse_time(when)
    raise BadInput(f"{when[:60]!r} is not a sequence number, an RFC 3339 time with a zone, or a duration such as 90s")


def is_seq(when: str) -> bool:
    return when.isascii() and when.isdigit() and len(when) <= 18


def view_at(log: Reader, seq: int | None = None, *, whole: bool = False) -> View:
    """From the nearest snapshot. Unless `whole`, it may lack workloads that were deleted long before."""
    if log.snapshot(name_of(LiveView), code_version(), seq):
        view = log.state(LiveView, seq)
        if view.is_whole or not whole:
            return view
    return log.state(View, seq)


def view_moved(log: Reader, earlier: View | None, seq: int) -> View:
    """As `view_at`, but it uses up a view of a little before, since that saves reading a snapshot."""
    if earlier is None or not 0 < seq - earlier.position <= _NEAR_EVENTS:
        return view_at(log, seq)
    with collector_paused():
        for batch in log.batches(earlier.position, seq):
            fold(earlier, batch, set())
    return earlier


def view_as_of(log: Reader, when: str, *, whole: bool = False) -> View:
    """As `view_at`, with its clock at a time that falls between two events."""
    view = view_at(log, seq_of(log, when), whole=whole)
    if when and view.position and not is_seq(when):
        view.time = max(view.time, min(instant_of(log, when), log.now()))
    return view
