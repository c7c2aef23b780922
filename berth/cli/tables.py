"""The columns of `berth get`. Those whose title ends in `+` are for `-o wide`."""

from collections.abc import Callable, Sequence
from typing import Any

from berth.cli.terminal import table
from berth.cli.times import clock_of
from berth.shared.client.rows import DeviceRow, NodeRow, QueueRow
from berth.shared.clock import Instant
from berth.shared.wording import listed, pairs

Columns = dict[str, Callable[[Any], Any]]

_PLAIN_RESOURCES = ("cpu", "memory", "pods")
_TIMES = {"ARRIVED", "STARTED", "READY", "FINISHED"}


class Table:
    """Printed at once or, for a watch, a few rows at a time under one header."""

    def __init__(self, listing: str, start: Callable[[], Instant], wide: bool, namespaces: bool, header: bool) -> None:
        self._columns = {
            title.removesuffix("+"): cell
            for title, cell in COLUMNS[listing].items()
            if (wide or not title.endswith("+")) and (namespaces or title != "NAMESPACE")
        }
        self._start = start
        self._header = list(self._columns) if header else []
        self._widths: list[int] = []

    def print(self, rows: Sequence[object]) -> None:
        columns = {title: map(cell, rows) for title, cell in self._columns.items()}
        if times := _TIMES.intersection(columns):
            clock = clock_of(self._start())
            columns |= {title: map(clock, columns[title]) for title in times}
        self._widths = table(self._header, zip(*columns.values(), strict=True), widths=self._widths)
        self._header = []


def _node_status(node: NodeRow) -> str:
    return ("Ready" if node.ready else "NotReady") + (",SchedulingDisabled" if node.cordoned else "")


def _use(node: NodeRow, resource: str) -> str | None:
    return f"{node.used[resource]}/{node.allocatable[resource]}" if resource in node.allocatable else None


def _other_use(node: NodeRow) -> str:
    others = (name for name, have in node.allocatable.items() if name not in _PLAIN_RESOURCES and have != "0")
    return ", ".join(f"{name}={_use(node, name)}" for name in others)


def _quota_use(queue: QueueRow) -> str:
    several = len({quota.flavor for quota in queue.quotas}) > 1
    return ", ".join(
        f"{quota.flavor + ':' if several else ''}{quota.resource}={quota.used}/{quota.nominal}"
        for quota in queue.quotas
    )


def _held_by(device: DeviceRow) -> str:
    return listed(f"{holder.namespace}/{holder.pod or holder.workload or holder.claim}" for holder in device.holders)


COLUMNS: dict[str, Columns] = {
    "workloads": {
        "NAMESPACE": lambda row: row.namespace,
        "NAME": lambda row: f"{row.kind.lower()}/{row.name}",
        "STATE": lambda row: row.state,
        "QUEUE": lambda row: row.queue,
        "RESTARTS": lambda row: row.restarts,
        "ARRIVED+": lambda row: row.arrived_at,
        "STARTED+": lambda row: row.started_at,
        "FINISHED+": lambda row: row.finished_at,
        "REASON": lambda row: row.reason,
    },
    "pods": {
        "NAMESPACE": lambda row: row.namespace,
        "NAME": lambda row: row.name,
        "WORKLOAD": lambda row: row.workload,
        "PHASE": lambda row: row.phase,
        "NODE": lambda row: row.node,
        "STARTED": lambda row: row.started_at,
        "READY+": lambda row: row.ready_at,
        "FINISHED": lambda row: row.finished_at,
        "REQUESTS+": lambda row: pairs(row.requests),
        "DEVICES+": lambda row: listed(device.device for device in row.devices),
        "REASON+": lambda row: row.reason,
    },
    "nodes": {
        "NAME": lambda row: row.name,
        "STATUS": _node_status,
        "CPU": lambda row: _use(row, "cpu"),
        "MEMORY": lambda row: _use(row, "memory"),
        "PODS": lambda row: _use(row, "pods"),
        "OTHER": _other_use,
        "LABELS-KEPT": lambda row: len(row.labels),
        "DROPPED": lambda row: row.labels_dropped,
        "SAVED": lambda row: f"{row.bytes_saved:,} B",
        "FREE+": lambda row: pairs(row.free),
        "TAINTS+": lambda row: ", ".join(row.taints),
        "LABELS+": lambda row: pairs(row.labels),
    },
    "queues": {
        "NAME": lambda row: row.name,
        "COHORT": lambda row: row.cohort,
        "STRATEGY+": lambda row: row.strategy,
        "ADMITTED": lambda row: row.admitted,
        "PENDING": lambda row: row.pending,
        "USED/QUOTA": _quota_use,
        "HOLD": lambda row: row.hold,
    },
    "devices": {
        "NODE": lambda row: row.node,
        "DRIVER": lambda row: row.driver,
        "POOL+": lambda row: row.pool,
        "DEVICE": lambda row: row.device,
        "COUNTER-SETS+": lambda row: ", ".join(row.counter_sets),
        "GROUPS": lambda row: ", ".join(row.groups),
        "HELD-BY": _held_by,
    },
    "claims": {
        "NAMESPACE": lambda row: row.namespace,
        "NAME": lambda row: row.name,
        "STATE": lambda row: row.state,
        "DEVICES": lambda row: listed(row.devices),
        "WORKLOADS": lambda row: listed(row.workloads),
        "PODS+": lambda row: listed(row.pods),
    },
}
