"""Rows for nodes and queues."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from berth.services.gateway.records import Slots
from berth.services.gateway.view import View
from berth.services.gateway.work import quantities
from berth.shared.client.rows import NodeRow, QueueRow, QuotaRow
from berth.shared.events.accounting import Quota
from berth.shared.events.allocation import SetPlacement
from berth.shared.events.inventory import NodeCached
from berth.shared.kube.meta import Key
from berth.shared.quantity import spell


def node_rows(view: View, nodes: Iterable[NodeCached]) -> Iterator[NodeRow]:
    used_on = room_used(view)
    for node in nodes:
        used = {resource: used_on[node.node, resource] for resource in node.allocatable}
        yield NodeRow(
            name=node.node,
            ready=node.ready,
            cordoned=node.cordoned,
            taints=list(map(str, node.taints)),
            allocatable=quantities(node.allocatable),
            used=quantities(used),
            free=quantities({resource: max(0, have - used[resource]) for resource, have in node.allocatable.items()}),
            labels=node.labels,
            labels_dropped=node.labels_dropped,
            bytes_saved=node.bytes_dropped,
        )


def room_used(view: View) -> Counter[tuple[str, str]]:
    """By node and resource."""
    used: Counter[tuple[str, str]] = Counter()
    for gang in view.gangs.values():
        used.update(gang.at_peak(_room_of))
    return used


def _room_of(slots: Slots) -> dict[tuple[str, str], int]:
    room: defaultdict[tuple[str, str], int] = defaultdict(int)
    for rank, node in slots.held():
        room[node, "pods"] += 1
        for resource, amount in slots.resized.get(rank, slots.placement.requests).items():
            room[node, resource] += amount
    return room


def queue_rows(view: View) -> Iterator[QueueRow]:
    used: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    workloads: defaultdict[tuple[str, bool], set[Key]] = defaultdict(set)  # By queue, and whether they are placed.
    for gang in view.gangs.values():
        if gang.queue:
            used[gang.queue].update(gang.held(charges))
            workloads[gang.queue, gang.slots is not None].update(gang.workloads)
    for name, queue in sorted(view.queues.items()):
        policy = view.stop_policies.get(name, "")
        yield QueueRow(
            name=name,
            cohort=queue.cohort or None,
            strategy="StrictFIFO" if queue.strict else "BestEffortFIFO",
            hold=queue.hold or (f"its stopPolicy is {policy}" if policy.startswith("Hold") else None),
            admitted=len(workloads[name, True]),
            pending=len(workloads[name, False]),
            quotas=[_quota_row(quota, used[name][quota.flavor, quota.resource]) for quota in queue.quotas],
        )


def charges(placement: SetPlacement) -> dict[tuple[str, str], int]:
    """Of one slot, by flavor and resource."""
    return {(charge.flavor, charge.resource): charge.amount for charge in placement.charges}


def _quota_row(quota: Quota, used: int) -> QuotaRow:
    resource, borrowing, lending = quota.resource, quota.borrowing_limit, quota.lending_limit
    return QuotaRow(
        flavor=quota.flavor,
        resource=resource,
        nominal=spell(resource, quota.nominal),
        used=spell(resource, used),
        borrowed=spell(resource, max(0, used - quota.nominal)),
        borrowing_limit=None if borrowing is None else spell(resource, borrowing),
        lending_limit=None if lending is None else spell(resource, lending),
    )
