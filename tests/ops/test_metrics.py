"""The figures that Prometheus gets, against stories whose numbers can be worked out by hand."""

from prometheus_client.parser import text_string_to_metric_families

from berth.services.gateway.exposition import render
from berth.services.gateway.metrics import Metrics
from berth.services.gateway.view import LiveView
from berth.shared.clock import SECOND
from berth.shared.events import Batch
from berth.shared.events.base import Service
from berth.shared.events.edge import NodeRefused
from berth.shared.events.facts import EdgeLost
from tests.services.allocation.devices.rig import device, partitioned, where
from tests.support.objects import (
    DRIVER,
    GPU,
    at,
    claim_template,
    device_class,
    flavor,
    job,
    node,
    priority_class,
    queue,
)
from tests.support.run import run


def scrape(batches, seconds):
    """By name, or by name and the labels' values."""
    view, metrics = LiveView(), Metrics()
    for batch in batches:
        view.fold(batch)
        metrics.fold(batch)
    families = text_string_to_metric_families(render(view, metrics, seconds * SECOND, 0, 0).decode())
    return {
        " ".join([sample.name.removeprefix("berth_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def assert_has(page, expected):
    assert {name: page.get(name) for name in expected} == expected


def test_backlog_waits_and_use():
    cluster = node(cpu=8, gpus=4), flavor(), queue(quota={"cpu": 3, GPU: 4})
    work = [job(name, 2, gpus=1, queue="q", run_for="100s") for name in ("first", "second", "third")]
    huge = at("20s", job("huge", 5, gpus=1))
    page = scrape(run(cluster, work, huge, until="150s").batches, 150)

    assert_has(page, {"backlog_gangs": 2, "backlog_pods": 7, "oldest_wait_seconds": 150})
    assert_has(page, {"blocked_gangs quota": 1, "blocked_gangs room": 1})
    assert_has(page, {"wait_seconds_count": 2, "wait_seconds_sum": 100, "wait_seconds_bucket 60.0": 1})
    assert_has(page, {"decision_seconds_count": 4, "decision_seconds_sum": 0})
    assert_has(page, {"quota_nominal default q cpu": 3, "quota_used default q cpu": 2})
    assert_has(page, {f"resource_allocatable {GPU}": 4, f"resource_used {GPU}": 2, "resource_used pods": 2})
    assert {value for name, value in page.items() if name.startswith("service_lag")} == {0}


def test_a_refusal_by_a_compatibility_group_stays_counted_after_the_wait_is_over():
    kinds = "mig", "vgpu"
    gpu = partitioned([device(kind, on="gpu", groups=[kind], kind=kind) for kind in kinds], gpu=2)
    claims = [claim_template(kind, expression=where("kind", kind)) for kind in kinds]
    story = node(), device_class(), gpu, claims, [job(kind, claim=kind, run_for="60s") for kind in kinds]
    during, after = (scrape(run(story, until=f"{seconds}s").batches, seconds) for seconds in (30, 200))

    assert_has(during, {"compatibility_refusals_total": 1, "blocked_gangs compatibility": 1})
    assert_has(during, {f"devices {DRIVER}": 2, f"devices_used {DRIVER}": 1})
    assert_has(after, {"compatibility_refusals_total": 1, "blocked_gangs compatibility": None})
    assert_has(after, {f"devices_used {DRIVER}": 0})


def test_preemptions_and_what_the_edge_reports():
    urgent = at("10s", job("urgent", cpu=8, priorityClassName="high"))
    batches = run(node(cpu=8), priority_class("high", 10), job("a", cpu=4), job("b", cpu=4), urgent).batches
    last = batches[-1]
    news = Batch(
        last.last_seq + 1, last.time, Service.BRIDGE, last.last_seq, [NodeRefused("n1", "OutOfcpu"), EdgeLost("gone")]
    )

    assert_has(scrape(batches, 200), {"preemptions_total": 2, "kubelet_refusals_total": 0, "edge_synced": 1})
    assert_has(scrape([*batches, news], 200), {"kubelet_refusals_total": 1, "edge_synced": 0})
    assert_has(scrape([*batches, news], 200), {"events_total": news.last_seq, "compatibility_refusals_total": 0})


def test_the_cache_counts_what_the_label_filter_keeps_and_drops():
    nodes = [node(name, labels={"cloud.google.com/noise": "x"}) for name in "abc"]
    page = scrape(run(nodes).batches, 0)

    assert_has(page, {"cache_nodes": 3, "cache_labels": 3, "cache_labels_dropped": 3})
    assert page["cache_dropped_bytes"] >= 3 * len("cloud.google.com/noise")


def test_the_lag_of_a_service_grows_until_it_answers():
    batches = run(node(), at("10s", job(run_for="1s"))).batches
    for service in (Service.ORCHESTRATION, Service.INVENTORY, Service.ACCOUNTING, Service.ALLOCATION):
        answer = next(
            index for index, each in enumerate(batches) if each.time == 10 * SECOND and each.service is service
        )
        assert scrape(batches[:answer], 55)[f"service_lag_seconds {service}"] == 45
        assert scrape(batches, 55)[f"service_lag_seconds {service}"] == 0
