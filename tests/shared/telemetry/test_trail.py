from contextlib import contextmanager

import pytest

from berth.shared.events import Batch
from berth.shared.events.allocation import GangPlaced
from berth.shared.events.base import Service
from berth.shared.events.facts import InputAcknowledged, ObjectApplied
from berth.shared.kube.meta import Metadata
from berth.shared.kube.workloads import Job
from berth.shared.telemetry import Trail, running, span, trace_id
from tests.support.otlp import Receiver

CLIENT = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        yield receiver


@contextmanager
def allocation_that_heard(*names):
    """Gives its trail, and the trace in which each Job was applied."""
    with running():
        trail, traces = Trail(Service.ALLOCATION), {}
        for name in names:
            with span("gateway", "apply") as trace:
                job = Job(metadata=Metadata(name=name, namespace="default"))
                trail.heard(Batch(1, 0, Service.GATEWAY, 0, [ObjectApplied(job)], trace=trace))
                traces[name] = trace_id(trace)
        yield trail, traces


def placed(name):
    return GangPlaced(f"Job/default/{name}#1", ())


def test_a_batch_that_serves_two_workloads_has_a_span_in_each_trace_and_links_them(receiver):
    with allocation_that_heard("a", "b") as (trail, traces), trail.deciding([placed("a"), placed("b")]) as carried:
        assert trace_id(carried) == traces["a"]

    for name, other in ("ab", "ba"):
        applied, decided = sorted(receiver.spans(traces[name]), key=lambda span: span.service, reverse=True)
        assert (decided.service, decided.parent, decided.links) == ("berth-allocation", applied.id, [traces[other]])
        assert decided.attributes["berth.workloads"] == f"Job/default/{name}"


def test_a_workload_that_waited_is_placed_in_its_own_trace(receiver):
    with allocation_that_heard("patient", "later") as (trail, traces):
        with trail.deciding([placed("later")]):
            pass
        with trail.deciding([placed("patient")]) as carried:
            assert trace_id(carried) == traces["patient"]


def test_a_decision_that_nobody_caused_starts_no_trace(receiver):
    with allocation_that_heard() as (trail, _), trail.deciding([InputAcknowledged()]) as carried:
        assert carried == ""
    assert receiver.spans() == []


def test_a_workload_that_comes_from_a_cluster_starts_a_trace_of_its_own(receiver):
    with running():
        trail, traces = Trail(Service.BRIDGE), []
        for name, news in (("old", []), ("new", [placed("old")])):
            events = [ObjectApplied(Job(metadata=Metadata(name=name, namespace="default"))), *news]
            with trail.deciding(events) as trace:
                trail.heard(Batch(1, 0, Service.BRIDGE, 0, events, trace=trace))
            traces.append(trace_id(trace))

    (root,) = receiver.spans(traces[1])
    assert (root.name, root.parent, root.links) == ("apply", "", traces[:1])
    assert {span.name for span in receiver.spans(traces[0])} == {"apply", "bridge decide"}


def test_a_failed_span_does_not_quote_its_error(receiver):
    with running(), pytest.raises(OSError), span("gateway", "apply"):
        raise OSError("hunter2")
    assert len(receiver.spans()) == 1
    assert b"hunter2" not in b"".join(receiver.bodies)


@pytest.mark.parametrize(("header", "carried"), [(CLIENT, CLIENT), (CLIENT + "\n", ""), ("<script>", "")])
def test_without_an_exporter_a_well_formed_traceparent_still_passes(header, carried):
    with span("gateway", "apply", header) as trace:
        assert trace == carried
