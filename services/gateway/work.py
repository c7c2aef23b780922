"""Rows for workloads and pods."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from berth.services.gateway.records import PodGroup
from berth.services.gateway.view import View
from berth.shared.client.rows import Document, PodDevice, PodRow, Quantities, WorkloadRow
from berth.shared.clock import SECOND
from berth.shared.events.devices import SlotDevices
from berth.shared.kube.meta import Key
from berth.shared.quantity import Amounts, spell

_PLAIN_REASONS = {
    "Pending": "it waits for its turn",
    "Suspended": "it is suspended",
    "Failed": "it failed",
    "Deleted": "it was deleted",
    "Rejected": "it cannot be judged",
}


def document(view: View) -> Document:
    workloads = [workload_row(view, key) for key in view.workloads]
    groups = (group for groups in view.pods.values() for group in groups)
    return Document((view.time - view.start) / SECOND, workloads, list(pod_rows(view, groups)))


def workload_row(view: View, key: Key) -> WorkloadRow:
    workload = view.workloads[key]
    state, reason, cause = workload.status.state, workload.status.reason, None
    if state == "Pending" and (obstacles := view.obstacles.get(key)):
        obstacle = next(reversed(obstacles.values()))
        reason, cause = obstacle.message, obstacle.cause
        if cause == "rejected":
            state = "Rejected"
    kind, namespace, name = key.split("/", 2)
    return WorkloadRow(
        kind,
        namespace,
        name,
        state=state,
        restarts=workload.status.restarts,
        reason=(reason or _PLAIN_REASONS[state]) if state in _PLAIN_REASONS else None,
        cause=cause,
        queue=workload.queue or None,
        arrived_at=(workload.arrived_at - view.start) / SECOND,
        started_at=view.seconds(workload.started_at),
        finished_at=view.seconds(workload.finished_at),
    )


def holdup(view: View, row: WorkloadRow) -> str | None:
    """What it waits for, also if only part of it does."""
    if row.state == "Running" and (obstacles := view.obstacles.get(f"{row.kind}/{row.namespace}/{row.name}")):
        return f"part of it waits: {next(iter(obstacles.values())).message}"
    return row.reason if row.finished_at is None else None


def pod_rows(view: View, groups: Iterable[PodGroup]) -> Iterator[PodRow]:
    """In the order of starting."""
    spelt: dict[int, Quantities] = {}  # By the identity of a price, which like pods share.
    for group in sorted(groups, key=attrgetter("position")):
        if (price := id(group.price)) not in spelt:
            spelt[price] = quantities(group.price.requests)
        yield from _group_rows(view, group, spelt[price])


def quantities(amounts: Amounts) -> Quantities:
    return {resource: spell(resource, amount) for resource, amount in amounts.items()}


def _group_rows(view: View, group: PodGroup, requests: Quantities) -> Iterator[PodRow]:
    started = group.started
    kind, namespace, name = group.workload.split("/", 2)
    started_at = view.seconds(group.started_at)
    for place, (rank, pod, node) in enumerate(zip(started.ranks, started.names, started.nodes, strict=True)):
        ending = group.endings.get(rank)
        allocatable = group.allocatable.get(node, {})
        yield PodRow(
            namespace=namespace,
            name=pod,
            workload=f"{kind}/{name}",
            replicated_job=group.pod_set.stage if kind == "JobSet" else None,
            job_index=started.job_indexes[place] if started.job_indexes else None,
            index=started.indexes[place] if started.indexes else None,
            phase=ending.phase if ending else "Running",
            node=node,
            requests=quantities(group.resized[rank]) if rank in group.resized else requests,
            devices=_pod_devices(group.devices[rank]) if group.devices else [],
            downward={container: values.on_node(allocatable) for container, values in group.price.downward.items()},
            started_at=started_at,
            ready_at=started_at if started.ready else view.seconds(group.ready_at.get(rank)),
            finished_at=view.seconds(ending.time) if ending else None,
            reason=(ending.reason or None) if ending else None,
        )


def _pod_devices(claims: SlotDevices) -> list[PodDevice]:
    return [
        PodDevice(claim.claim, grant.request, grant.driver, grant.pool, grant.device)
        for claim in claims
        for grant in claim.devices
    ]
