"""The page that Prometheus scrapes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from berth.services.gateway.cluster import charges
from berth.services.gateway.devices import device_rows
from berth.services.gateway.metrics import Histogram, Metrics
from berth.services.gateway.view import View
from berth.shared.clock import SECOND, Instant
from berth.shared.events.allocation import SetPlacement


def render(view: View, metrics: Metrics, now: Instant, silence_seconds: float, bridge_current_at: Instant) -> bytes:
    families = [*_backlog(metrics, now), *_quota(view), *_room(view), *_devices(view), *_cache(view)]
    return generate_latest(_Collector([*families, *_health(metrics, now, silence_seconds, bridge_current_at)]))


class _Collector(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def _backlog(metrics: Metrics, now: Instant) -> Iterator[Metric]:
    waiting = metrics.waiting.values()
    oldest = next((gang.since for gang in waiting), now)
    causes = Counter((gang.cause,) for gang in waiting if gang.cause)
    yield _gauge("backlog_gangs", "Gangs that wait to be placed.", len(waiting))
    yield _gauge("backlog_pods", "Pods of the gangs that wait.", sum(gang.pods for gang in waiting))
    yield _gauge("oldest_wait_seconds", "The longest current wait.", max(0, now - oldest) / SECOND)
    yield _gauges("blocked_gangs", "Waiting gangs, by what blocks them.", ["cause"], causes)
    yield _histogram("wait_seconds", "From a gang's request to its placement.", metrics.wait)
    yield _histogram("decision_seconds", "From a gang's request to the first decision on it.", metrics.decision)
    yield _counter("preemptions", "Gangs evicted for another.", metrics.preemptions)
    yield _counter("compatibility_refusals", "Gangs kept out by a compatibility group.", metrics.compatibility_refusals)


def _quota(view: View) -> Iterator[Metric]:
    nominal = {
        (name, quota.flavor, quota.resource): quota.nominal
        for name, queue in view.queues.items()
        for quota in queue.quotas
    }
    used: Counter[tuple[str, str, str]] = Counter(dict.fromkeys(nominal, 0))
    for gang in view.gangs.values():
        used.update({(gang.queue, *key): amount for key, amount in gang.held(charges).items()})
    labels = ["queue", "flavor", "resource"]
    yield _gauges("quota_nominal", "A ClusterQueue's own quota.", labels, _in_cores(nominal))
    yield _gauges("quota_used", "Quota that placed gangs hold.", labels, _in_cores(used))


def _room(view: View) -> Iterator[Metric]:
    allocatable: Counter[tuple[str]] = Counter()
    for node in view.nodes.values():
        for resource, amount in node.allocatable.items():
            allocatable[resource,] += amount
    used = Counter(dict.fromkeys(allocatable, 0))
    for gang in view.gangs.values():
        used.update(gang.held(_requests))
    yield _gauges("resource_allocatable", "What all nodes offer.", ["resource"], _in_cores(allocatable))
    yield _gauges("resource_used", "What placed gangs hold.", ["resource"], _in_cores(used))


def _requests(placement: SetPlacement) -> dict[tuple[str], int]:
    return {(resource,): amount for resource, amount in (placement.requests | {"pods": 1}).items()}


def _devices(view: View) -> Iterator[Metric]:
    total: Counter[tuple[str]] = Counter()
    used: Counter[tuple[str]] = Counter()
    for device in device_rows(view):
        total[device.driver,] += 1
        used[device.driver,] += bool(device.holders)
    yield _gauges("devices", "Devices in ResourceSlices.", ["driver"], total)
    yield _gauges("devices_used", "Devices that are granted, wholly or in part.", ["driver"], used)


def _cache(view: View) -> Iterator[Metric]:
    nodes = view.nodes.values()
    yield _gauge("cache_nodes", "Nodes in the cache.", len(nodes))
    yield _gauge("cache_labels", "Node labels in the cache.", sum(len(node.labels) for node in nodes))
    yield _gauge("cache_labels_dropped", "Node labels filtered out.", sum(node.labels_dropped for node in nodes))
    yield _gauge("cache_dropped_bytes", "The size of those labels.", sum(node.bytes_dropped for node in nodes))


def _health(metrics: Metrics, now: Instant, silence_seconds: float, bridge_current_at: Instant) -> Iterator[Metric]:
    lags = {(service.value,): lag / SECOND for service, lag in metrics.lags(now, bridge_current_at).items()}
    yield _gauges("service_lag_seconds", "The age of a service's oldest unanswered input.", ["service"], lags)
    yield _gauge("journal_silence_seconds", "Since this gateway last heard the journal.", silence_seconds)
    yield _gauge("edge_synced", "Whether the log holds the whole cluster.", metrics.synced)
    yield _counter("kubelet_refusals", "Pods that a kubelet turned away.", metrics.kubelet_refusals)
    yield _counter("events", "Events in the log.", metrics.position)


def _counter(name: str, meaning: str, value: int) -> Metric:
    return CounterMetricFamily(f"berth_{name}", meaning, value)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"berth_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"berth_{name}", meaning, labels=labels)
    for key, value in sorted(values.items()):
        family.add_metric(key, value)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    buckets = zip([*map(str, histogram.bounds_seconds), "+Inf"], accumulate(histogram.counts), strict=True)
    return HistogramMetricFamily(f"berth_{name}", meaning, list(buckets), histogram.total / SECOND)


def _in_cores(amounts: Mapping[Any, int]) -> dict[Any, float]:
    """Each key ends with a resource. The log counts CPU in thousandths, and Prometheus' custom is whole units."""
    return {key: amount / 1000 if key[-1] == "cpu" else amount for key, amount in amounts.items()}
