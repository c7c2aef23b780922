"""How a service is judged: by what it could know when it decided."""

from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, Literal

from msgspec import Struct

from berth.shared.events import Batch, Event
from berth.shared.events.base import Service

Rule = Literal[
    "log", "cost", "gang", "node", "room", "affinity", "topology", "device", "quota", "preemption", "stage", "slot"
]

Fault = tuple[Rule, str]


class Violation(Struct, frozen=True):
    seq: int | None  # Of the event at fault, unless the hash chain is broken.
    rule: Rule
    message: str


class Report(Struct):
    events: int = 0
    violations: list[Violation] = []


class Auditor(ABC):
    """Follows the log as one service did: others' batches count only once a `decided_at` has passed them."""

    services: ClassVar[frozenset[Service]]

    def __init__(self, report: Report) -> None:
        self.position = 0  # The event at hand.
        self.unseen: deque[Batch] = deque()
        self._report = report

    def hear(self, batch: Batch) -> None:
        if batch.service not in self.services:
            if self.concerns(batch):
                self.unseen.append(batch)
            return
        self.catch_up(batch.decided_at)
        for self.position, event in enumerate(batch.events, batch.seq):
            self.judge(event)
            self.observe(event)

    def catch_up(self, position: int) -> None:
        while self.unseen and self.unseen[0].seq <= position:
            self.see(self.unseen.popleft())

    def see(self, batch: Batch) -> None:
        for self.position, event in enumerate(batch.events, batch.seq):
            self.observe(event)

    def concerns(self, batch: Batch) -> bool:
        """An auditor of a service that is often silent says no to most batches, so that they do not pile up."""
        return True

    def report(self, rule: Rule, message: str) -> None:
        self._report.violations.append(Violation(self.position, rule, message))

    @abstractmethod
    def observe(self, event: Event) -> None:
        """Takes note of anyone's event."""

    @abstractmethod
    def judge(self, event: Event) -> None:
        """Reports what is wrong with one of the service's own."""
