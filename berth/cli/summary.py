"""A run, for people: the cluster, the timeline, and then the waits, the use and what is stuck."""

from collections import Counter
from collections.abc import Iterable
from statistics import median

from berth.cli.terminal import one_line, say, table
from berth.cli.timeline import print_timeline
from berth.services.gateway.view import View
from berth.services.gateway.work import holdup, quantities, workload_row
from berth.shared.client.rows import WorkloadRow
from berth.shared.clock import HOUR, SECOND, Duration, spell_duration
from berth.shared.events import Batch
from berth.shared.kube.meta import key_of
from berth.shared.wording import counted, listed, pairs, seconds, titled

_TIMELINE_LINES = 200
_MOST_ROWS = 20


def print_run(view: View, batches: Iterable[Batch], whole: bool) -> None:
    _print_cluster(view)
    say()
    print_timeline(batches, view.start, most=None if whole else _TIMELINE_LINES)
    say()
    _print_summary(view)


def _print_cluster(view: View) -> None:
    parts = [counted(len(view.nodes), "node")]
    if capacity := pairs(quantities({name: amount for name, amount in view.capacity().items() if name != "pods"})):
        parts[0] += f" ({capacity})"
    if devices := sum(len(each.spec.devices) for each in view.slices.values()):
        parts.append(counted(devices, "device"))
    if view.queues:
        parts.append(counted(len(view.queues), "queue"))
    say(f"Cluster: {', '.join(parts)}")
    if dropped := sum(node.labels_dropped for node in view.nodes.values()):
        kept = sum(len(node.labels) for node in view.nodes.values())
        say(f"The node cache keeps {kept:,} of {counted(kept + dropped, 'label')}.")


def _print_summary(view: View) -> None:
    rows = [workload_row(view, key) for key in view.workloads]
    now = (view.time - view.start) / SECOND
    states = Counter(row.state for row in rows)
    tally = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    say(f"Summary at {seconds(now)}: {tally or 'no workloads'}")
    if 0 < len(rows) <= _MOST_ROWS:
        header = ("WORKLOAD", "STATE", "WAITED", "RAN", "RESTARTS")
        table(header, [_outcome(row, now) for row in rows], indent="  ")
    _print_waits(rows, now)
    _print_use(view)
    _print_stuck(view, rows)


def _outcome(row: WorkloadRow, now: float) -> tuple[object, ...]:
    ran = None if row.started_at is None else (now if row.finished_at is None else row.finished_at) - row.started_at
    return _title(row), row.state, seconds(_waited(row, now)), seconds(ran), row.restarts


def _waited(row: WorkloadRow, now: float) -> float:
    until = next(time for time in (row.started_at, row.finished_at, now) if time is not None)
    return until - row.arrived_at


def _title(row: WorkloadRow) -> str:
    return titled(key_of(row.kind, row.namespace, row.name))


def _print_waits(rows: list[WorkloadRow], now: float) -> None:
    started = [row for row in rows if row.started_at is not None]
    if not started:
        return
    longest = max(started, key=lambda row: _waited(row, now))
    if not _waited(longest, now):
        say("Waits: all that started did so at once.")
        return
    middle = median(_waited(row, now) for row in started)
    say(f"Waits: median {seconds(middle)}, longest {seconds(_waited(longest, now))} ({_title(longest)}).")


def _print_use(view: View) -> None:
    """Of what pods requested while they ran, against what the nodes had meanwhile."""
    used: Counter[str] = Counter()
    device_time: Duration = 0
    for groups in view.pods.values():
        for group in groups:
            ends = {rank: ending.time for rank, ending in group.endings.items()}
            lives = {rank: ends.get(rank, view.time) - group.started_at for rank in group.started.ranks}
            lived = sum(lives.values())
            used.update({resource: amount * lived for resource, amount in group.price.requests.items()})
            if group.devices:
                device_time += sum(
                    life * len(claim.devices) for rank, life in lives.items() for claim in group.devices[rank]
                )
    parts = [f"{name} {_percent(used[name] / had)}" for name, had in view.capacity_time().items() if had and used[name]]
    if device_time:
        parts.append(f"{device_time / HOUR:,.2f} device-hours")
    if parts:
        say(f"Use over {spell_duration(view.time - view.start)}: {', '.join(parts)}.")


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _print_stuck(view: View, rows: list[WorkloadRow]) -> None:
    stuck: dict[str, list[str]] = {}
    for row in rows:
        if reason := holdup(view, row):
            stuck.setdefault(f"{row.state}: {reason}", []).append(_title(row))
    say("Stuck:" if stuck else "Nothing is stuck.")
    for reason, titles in list(stuck.items())[:_MOST_ROWS]:
        say(one_line(f"  {listed(titles, most=3)}"))
        say(one_line(f"    {reason}"))
    if len(stuck) > _MOST_ROWS:
        say(f"  ... and {len(stuck) - _MOST_ROWS:,} more reasons, which -o json lists.")
