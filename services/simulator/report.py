"""The batch that the simulator is writing. Like news of one pod set is one event, however many Jobs it is of."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from berth.shared.clock import Instant
from berth.shared.edge.slots import NO_INDEX, Pool, Share, Slots
from berth.shared.events import Event
from berth.shared.events.edge import JobProgressed, PodsEnded, PodsReady, PodsRestarted, PodsStarted, SlotsLost

Phase = Literal["Succeeded", "Failed", "Evicted"]


class Report:
    def __init__(self, now: Instant) -> None:
        self.now = now
        self.failures: dict[Hashable, int] = {}  # By template, the scripted failures in this batch.
        self.spent: list[Slots] = []  # To be vacated.
        self.stalled: set[str] = set()  # Workloads that may be ending, and so start no pod in this batch.
        self._starts: dict[tuple[str, str, bool], tuple[list[Any], ...]] = {}
        self._ranks: dict[tuple[Any, ...], list[int]] = {}  # By an event's class and its other fields.
        self._jobs: dict[JobProgressed, list[int]] = {}

    def start(
        self, share: Share, ranks: Sequence[int], names: Iterable[str], indexes: Sequence[int], ready: bool
    ) -> None:
        key = share.gang, share.pod_set.name, ready
        if key not in self._starts:
            self._starts[key] = [], [], [], [], []
        all_ranks, all_names, nodes, job_indexes, all_indexes = self._starts[key]
        all_ranks += ranks
        all_names += names
        nodes += map(share.nodes.__getitem__, ranks)
        if share.workload.startswith("JobSet/"):
            job_indexes += [share.job[1]] * len(ranks)
        if indexes and indexes[0] != NO_INDEX:
            all_indexes += indexes

    def ready(self, share: Share, ranks: Collection[int]) -> None:
        self._add(PodsReady, share, ranks)

    def restart(self, share: Share, ranks: Collection[int]) -> None:
        self._add(PodsRestarted, share, ranks)

    def end(self, share: Share, ranks: Collection[int], phase: Phase, reason: str = "") -> None:
        self._add(PodsEnded, share, ranks, phase, reason)

    def lose(self, share: Share, ranks: Collection[int], reason: str) -> None:
        self._add(SlotsLost, share, ranks, reason)

    def progress(self, status: JobProgressed, job_index: int) -> None:
        self._jobs.setdefault(status, []).append(job_index)

    def _add(self, kind: type, share: Share, ranks: Collection[int], *details: str) -> None:
        if ranks:
            self._ranks.setdefault((kind, share.gang, share.pod_set.name, *details), []).extend(ranks)

    def events(self, pool: Pool) -> list[Event]:
        """A Job's status comes before the slots that it gives back, or orchestration would ask for them again."""
        events: list[Event] = []
        for (gang, pod_set, ready), (ranks, names, nodes, jobs, indexes) in self._starts.items():
            events.append(
                PodsStarted(gang, pod_set, tuple(ranks), tuple(names), tuple(nodes), tuple(jobs), tuple(indexes), ready)
            )
        for (kind, gang, pod_set, *details), ranks in self._ranks.items():
            events.append(kind(gang, pod_set, tuple(sorted(ranks)), *details))
        events += [replace(status, job_indexes=tuple(indexes)) for status, indexes in self._jobs.items()]
        if self.spent:
            events += pool.vacate(self.spent)
        return events
