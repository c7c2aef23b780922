"""A workload's stages over time."""

from collections import defaultdict
from collections.abc import Iterator

from berth.services.gateway.records import PodGroup
from berth.services.gateway.view import View
from berth.shared.client.rows import Row
from berth.shared.clock import SECOND, Instant
from berth.shared.kube.meta import Key

_OPEN: Instant = 2**63
_LAYERS = ("Succeeded", "Evicted", "Failed", "Running", "Starting")  # Each is drawn over those before it.


class Span(Row, frozen=True):
    """Seconds from the log's start in which some pod was Starting, or was ready and is now in this phase."""

    phase: str
    start: float
    end: float | None


class Stage(Row, frozen=True):
    name: str
    pods: int  # Starts, so a restart counts again.
    spans: list[Span]


def stages(view: View, key: Key) -> list[Stage]:
    """Those that have started, in that order, and then those that its gangs have asked room for."""
    groups: defaultdict[str, list[PodGroup]] = defaultdict(list)
    for group in view.pods.get(key, ()):
        groups[group.pod_set.stage].append(group)
    prefix = f"{key}#"
    asked = (
        each.stage for name, gang in view.gangs.items() if name.startswith(prefix) for each in gang.request.pod_sets
    )
    return [
        Stage(name, sum(len(group.started.ranks) for group in groups[name]), list(_spans(view, groups[name])))
        for name in dict.fromkeys([*groups, *asked])
    ]


def _spans(view: View, groups: list[PodGroup]) -> Iterator[Span]:
    periods = sorted({period for group in groups for period in _periods(group)})
    for phase in _LAYERS:
        merged: list[list[Instant]] = []
        for _, start, end in (period for period in periods if period[0] == phase):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        for start, end in merged:
            yield Span(phase, (start - view.start) / SECOND, None if end == _OPEN else view.seconds(end))


def _periods(group: PodGroup) -> Iterator[tuple[str, Instant, Instant]]:
    for rank in group.started.ranks:
        ending = group.endings.get(rank)
        end = ending.time if ending else _OPEN
        ready = group.started_at if group.started.ready else group.ready_at.get(rank, end)
        if ready > group.started_at:
            yield "Starting", group.started_at, ready
        if ready < _OPEN:
            yield ending.phase if ending else "Running", ready, end
