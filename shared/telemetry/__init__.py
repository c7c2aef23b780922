"""Traces and structured logs. OpenTelemetry is not even imported unless an OTLP endpoint is set."""

from collections.abc import Iterator
from contextlib import contextmanager

from berth.shared.telemetry.logs import conceal, json_logs, redact
from berth.shared.telemetry.spans import exporting, span, trace_id
from berth.shared.telemetry.trail import Trail

__all__ = ["Trail", "conceal", "redact", "running", "span", "trace_id"]


@contextmanager
def running() -> Iterator[None]:
    """Logs to standard error and exports spans for the life of a server, and flushes them at its end."""
    with json_logs(), exporting():
        yield
