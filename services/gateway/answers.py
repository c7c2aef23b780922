"""The answers that a view holds, whether it is the present or a past moment."""

from collections.abc import Callable, Iterator
from typing import Any

from berth.services.gateway.cluster import node_rows, queue_rows
from berth.services.gateway.devices import claim_rows, device_rows
from berth.services.gateway.history import view_as_of
from berth.services.gateway.records import PodGroup
from berth.services.gateway.selectors import parse_selector
from berth.services.gateway.view import View
from berth.services.gateway.work import document, pod_rows, workload_row
from berth.shared.client import api
from berth.shared.client.api import Call, ListQuery
from berth.shared.clock import SECOND, spell_time
from berth.shared.errors import BadInput
from berth.shared.log.reader import Reader


def answer_from_view(view: View, call: Call[Any, Any], query: Any) -> Any:
    return _ANSWERS[call](view, query)


def answer_from_log(log: Reader, call: Call[Any, Any], query: Any) -> Any:
    view = view_as_of(log, getattr(query, "at", ""), whole=call is api.REPLAY)
    return answer_from_view(view, call, query)


def _status(view: View, _: api.StatusQuery) -> api.Status:
    return api.Status(view.position, spell_time(view.start), (view.time - view.start) / SECOND)


def _workloads(view: View, query: ListQuery) -> api.Workloads:
    selector, rows = parse_selector(query.selector), []
    for key in view.workloads:
        kind, namespace, name = key.split("/", 2)
        named = query.name in ("", name, f"{kind}/{name}") and query.namespace in ("", namespace)
        if named and (not query.selector or selector.matches(view.labels.get(key, {}))):
            rows.append(workload_row(view, key))
    return api.Workloads(view.position, rows)


def _pods(view: View, query: ListQuery) -> api.Pods:
    rows = pod_rows(view, _pod_groups(view, query))
    return api.Pods(view.position, [row for row in rows if query.name in ("", row.name, row.workload)])


def _pod_groups(view: View, query: ListQuery) -> Iterator[PodGroup]:
    """A pod is selected by its own labels and its workload's."""
    selector = parse_selector(query.selector)
    for key, groups in view.pods.items():
        if query.namespace in ("", key.split("/")[1]):
            for group in groups:
                if not query.selector or selector.matches(view.labels.get(key, {}) | group.pod_set.labels):
                    yield group


def _nodes(view: View, query: ListQuery) -> api.Nodes:
    selector = parse_selector(query.selector)
    nodes = (view.nodes[name] for name in sorted(view.nodes) if query.name in ("", name))
    return api.Nodes(view.position, list(node_rows(view, (node for node in nodes if selector.matches(node.labels)))))


def _queues(view: View, query: ListQuery) -> api.Queues:
    _refuse_selector(query, "queues")
    return api.Queues(view.position, [row for row in queue_rows(view) if query.name in ("", row.name)])


def _devices(view: View, query: ListQuery) -> api.Devices:
    _refuse_selector(query, "devices")
    return api.Devices(view.position, [row for row in device_rows(view) if query.name in ("", row.device, row.node)])


def _claims(view: View, query: ListQuery) -> api.Claims:
    _refuse_selector(query, "claims")
    rows = (row for row in claim_rows(view) if query.namespace in ("", row.namespace))
    return api.Claims(view.position, [row for row in rows if query.name in ("", row.name)])


def _refuse_selector(query: ListQuery, listed: str) -> None:
    if query.selector:
        raise BadInput(f"{listed} cannot be selected by label: only workloads, pods and nodes can")


_ANSWERS: dict[Call[Any, Any], Callable[[View, Any], object]] = {
    api.STATUS: _status,
    api.WORKLOADS: _workloads,
    api.PODS: _pods,
    api.NODES: _nodes,
    api.QUEUES: _queues,
    api.DEVICES: _devices,
    api.CLAIMS: _claims,
    api.REPLAY: lambda view, _: document(view),
}
