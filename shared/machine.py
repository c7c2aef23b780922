"""The one kind of service: a pure state machine over the log, with no I/O, clock or randomness."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import compress
from typing import Any, ClassVar, TypeVar

from berth.shared.clock import Instant
from berth.shared.events import Batch, Event
from berth.shared.events.base import Service
from berth.shared.events.facts import InputAcknowledged

Item = TypeVar("Item", bound=Hashable)


class Fold:
    """State that is a function of the log alone. It can be pickled, which is what a snapshot is."""

    hears: ClassVar[frozenset[type] | None] = None  # The topics of the events that it applies, or None for all.
    handlers: ClassVar[Mapping[type, Callable[[Any, Any], object]]] = {}  # By class of event, in place of `apply`.

    def __init__(self) -> None:
        self.position = 0  # The last event applied or, while it applies one, the one at hand.
        self.time: Instant = 0  # When that event was logged.

    def fold(self, batch: Batch) -> None:
        self.time, hears, gist = batch.time, self.hears, batch.gist
        if hears is None or not hears.isdisjoint(gist.distinct):
            heard: Iterator[tuple[int, Event]] = enumerate(batch.events, batch.seq)
            if hears is not None and not hears >= gist.distinct:
                heard = compress(heard, map(hears.__contains__, gist.topics))
            handler_of, apply = self.handlers.get, type(self).apply
            for self.position, event in heard:
                handler_of(type(event), apply)(self, event)
        self.position = batch.last_seq

    def apply(self, event: Event) -> None:
        """Only this and the handlers change state for good. They accept a decision that has just gone stale."""


class Machine(Fold, ABC):
    """A fold that decides. Its last batch is always folded before it is asked for the next."""

    service: ClassVar[Service]

    def __init__(self) -> None:
        super().__init__()
        self._last_input = 0
        self.last_decided_at = 0  # It has answered all input up to this position.

    def fold(self, batch: Batch) -> None:
        if batch.service is self.service:
            self.last_decided_at = batch.decided_at
            self.settle(batch.decided_at)
        if self.service in batch.gist.addressees:
            self._last_input = batch.last_seq
        super().fold(batch)

    def step(self, now: Instant) -> list[Event]:
        """The next batch's events, if there are any."""
        return self.decide(now) or ([InputAcknowledged()] if self._last_input > self.last_decided_at else [])

    @abstractmethod
    def decide(self, now: Instant) -> list[Event]:
        """Looks at state, not at the last event, and is cheap when idle.

        It may fill caches. If its events are not logged, the machine is thrown away and folded again.
        """

    def settle(self, decided_at: int) -> None:
        """A batch of this machine is about to be applied, and answers all that was logged up to `decided_at`."""

    def next_deadline(self) -> Instant | None:
        """When `decide` will have something to say even if nothing is logged."""
        return None


class Agenda(dict[Item, int]):
    """What `decide` has yet to look at. An item that changes again while a batch is in flight stays on it."""

    def add(self, item: Item, position: int) -> None:
        self[item] = position

    def settle(self, decided_at: int) -> None:
        if self:
            later = [entry for entry in self.items() if entry[1] > decided_at]
            self.clear()
            self.update(later)
