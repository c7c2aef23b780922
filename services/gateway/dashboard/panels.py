"""What the page shows of one moment."""

from collections import Counter, deque
from heapq import nsmallest

from msgspec import Raw, json

from berth.services.gateway.cluster import queue_rows
from berth.services.gateway.dashboard.floor import Floor, floor
from berth.services.gateway.feed import spelt_events
from berth.services.gateway.view import View
from berth.services.gateway.work import workload_row
from berth.shared.client.api import EventsQuery
from berth.shared.client.rows import QueueRow, QuotaRow, Row, WorkloadRow
from berth.shared.gpus import gpus_in
from berth.shared.kube.meta import Key
from berth.shared.log.reader import Reader
from berth.shared.quantity import parse

PAGE_ROWS = 50
FEED_EVENTS = 60
MAX_FIELD_BYTES = 2**13

_URGENCY = {"Rejected": 0, "Pending": 1, "Running": 2, "Suspended": 3}


class Bar(Row, frozen=True):
    """The shares are of the quota or of the use, whichever is larger."""

    quota: QuotaRow
    own: float
    borrowed: float


class Queue(Row, frozen=True):
    row: QueueRow
    bars: list[Bar]


class Cause(Row, frozen=True):
    """How many workloads one kind of obstacle holds up, and what it is for the first of them."""

    cause: str
    count: int
    oldest: Key
    message: str


class Cluster(Row, frozen=True):
    seq: int
    states: dict[str, int]  # How many workloads are in each.
    causes: list[Cause]
    queues: list[Queue]
    floor: Floor


class Page(Row, frozen=True):
    rows: list[WorkloadRow]
    total: int
    offset: int
    size: int


def cluster(view: View) -> Cluster:
    queues = [Queue(row, list(map(_bar, sorted(row.quotas, key=_gpus_first)))) for row in queue_rows(view)]
    return Cluster(view.position, Counter(_states(view).values()), _causes(view), queues, floor(view))


def page(view: View, search: str, state: str, offset: int) -> Page:
    """Those whose kind, namespace, name or queue has each word. The longest waits lead, and then the newest work."""
    states = _states(view)
    found = [key for key, its_state in states.items() if state in ("", its_state)]
    for word in search.lower().split():
        found = [key for key in found if word in key.lower() or word in view.workloads[key].queue]

    def rank(key: Key) -> tuple[int, int]:
        workload = view.workloads[key]
        since = workload.finished_at or workload.started_at or workload.arrived_at
        return _URGENCY.get(states[key], len(_URGENCY)), workload.arrived_at if states[key] == "Pending" else -since

    offset = min(offset, max(0, len(found) - 1)) // PAGE_ROWS * PAGE_ROWS
    keys = nsmallest(offset + PAGE_ROWS, found, key=rank)[offset:]
    return Page([workload_row(view, key) for key in keys], len(found), offset, PAGE_ROWS)


def feed(log: Reader, head: int, workload: Key) -> list[Raw]:
    """The last events up to `head`, newest first: of one workload, or of all."""
    query = EventsQuery(key=workload) if workload else EventsQuery(after=max(0, head - 2 * FEED_EVENTS))
    spelt = (event for _, event in spelt_events(log, query, head) if b'"type":"input.acknowledged"' not in event)
    return [_abridged(event) for event in reversed(deque(spelt, FEED_EVENTS))]


def _abridged(event: bytes) -> Raw:
    """An event of a large gang lists thousands of nodes."""
    fields = json.decode(event, type=dict[str, Raw])
    return Raw(json.encode({name: raw if len(raw) <= MAX_FIELD_BYTES else "…" for name, raw in fields.items()}))


def _states(view: View) -> dict[Key, str]:
    states: dict[Key, str] = {key: workload.status.state for key, workload in view.workloads.items()}
    for key, obstacles in view.obstacles.items():
        if key in states and any(obstacle.cause == "rejected" for obstacle in obstacles.values()):
            states[key] = workload_row(view, key).state
    return states


def _causes(view: View) -> list[Cause]:
    counts: Counter[str] = Counter()
    oldest: dict[str, tuple[Key, str]] = {}
    for key, obstacles in view.obstacles.items():
        obstacle = next(reversed(obstacles.values()))
        counts[obstacle.cause] += 1
        oldest.setdefault(obstacle.cause, (key, obstacle.message))
    return [Cause(cause, count, *oldest[cause]) for cause, count in counts.most_common()]


def _gpus_first(quota: QuotaRow) -> bool:
    return not gpus_in(quota.resource)


def _bar(quota: QuotaRow) -> Bar:
    used, nominal = float(parse(quota.used)), float(parse(quota.nominal))
    whole = max(used, nominal) or 1.0
    return Bar(quota, min(used, nominal) / whole, max(0.0, used - nominal) / whole)
