"""Reading a log, wherever it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from berth.shared.clock import Instant
from berth.shared.events import Batch
from berth.shared.log import LogError
from berth.shared.log.folding import FoldAgain, fold, snapshot_limit
from berth.shared.log.query import Query
from berth.shared.log.records import Entry, Head, Record
from berth.shared.log.snapshots import Snapshot, State, code_version, collector_paused, name_of, thaw


class Reader(ABC):
    """A batch takes effect whole, so `until` and `at` take in all of the batch that holds that seq."""

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def page(self, after: int) -> list[Record]:
        """Some thousands of events, from the batch that holds the one after `after`. Empty at the end."""

    @abstractmethod
    def seq_at(self, time: Instant) -> int:
        """The last event logged at or before that time, or 0."""

    @abstractmethod
    def snapshot(self, name: str, version: str, at: int | None = None) -> Snapshot | None:
        """The latest one, or the latest at or before a seq."""

    @abstractmethod
    def events(self, query: Query, after: int = 0) -> Iterator[Entry]: ...

    def now(self) -> Instant:
        return self.head().time

    def records(self, after: int = 0, until: int | None = None) -> Iterator[Record]:
        until = self.head().seq if until is None else until
        while after < until and (page := self.page(after)):
            for record in page:
                if record.seq > until:
                    return
                if record.last_seq <= after or record.seq > after + 1:
                    raise LogError(f"the event at seq {after + 1} is missing")
                after = record.last_seq
                yield record

    def batches(self, after: int = 0, until: int | None = None) -> Iterator[Batch]:
        return (record.batch for record in self.records(after, until))

    def start_time(self) -> Instant:
        """When the first event was logged."""
        return next((record.time for record in self.records(until=1)), 0)

    def state(self, kind: type[State], at: int | None = None) -> State:
        """A fold as of a seq, or of the end."""
        at = self.head().seq if at is None else min(at, self.head().seq)
        skipped: set[int] = set()
        while True:
            with collector_paused(), suppress(FoldAgain):
                state = thaw(kind, self.snapshot(name_of(kind), code_version(), snapshot_limit(skipped, at)))
                for batch in self.batches(state.position, at):
                    fold(state, batch, skipped)
                return state

    def check(self) -> list[str]:
        """What is wrong with the hash chain, from the first event to the head."""
        head, reached = self.head(), Head()
        try:
            for record in self.records(until=head.seq):
                reached = record.follow(reached)
        except LogError as error:
            return [str(error)]
        return [] if reached == head else [f"the batches end at seq {reached.seq} and do not match the log's head"]
