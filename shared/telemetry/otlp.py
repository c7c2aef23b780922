"""The OpenTelemetry SDK, which reads the standard OTEL_* variables by itself."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, StatusCode, Tracer, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()


class Exporter:
    """Each service is a resource of its own, so a viewer shows the same picture whether or not they share a process."""

    def __init__(self) -> None:
        if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf") != "http/protobuf":
            logging.getLogger(__name__).warning("OTEL_EXPORTER_OTLP_PROTOCOL is ignored: Berth sends http/protobuf")
        self._processor = BatchSpanProcessor(OTLPSpanExporter())
        self._tracers: dict[str, Tracer] = {}

    def close(self) -> None:
        self._processor.shutdown()  # type: ignore[no-untyped-call]

    @contextmanager
    def span(
        self,
        service: str,
        name: str,
        parent: str,
        links: Sequence[str],
        began_ns: int | None,
        attributes: Mapping[str, str | int],
    ) -> Iterator[str]:
        span = self._tracer(service).start_span(
            name,
            _context(parent),
            attributes={f"berth.{key}": value for key, value in attributes.items()},
            links=[Link(get_current_span(_context(link)).get_span_context()) for link in links],
            start_time=began_ns,
        )
        headers: dict[str, str] = {}
        _W3C.inject(headers, set_span_in_context(span))
        try:
            yield headers.get("traceparent", parent)
        except Exception as error:
            span.set_status(StatusCode.ERROR, type(error).__name__)  # Its message could quote a secret.
            raise
        finally:
            span.end()

    def _tracer(self, service: str) -> Tracer:
        if service not in self._tracers:
            name = os.environ.get("OTEL_SERVICE_NAME") or f"berth-{service}"
            resource = Resource.create({"service.name": name, "berth.service": str(service)})
            provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            provider.add_span_processor(self._processor)
            self._tracers[service] = provider.get_tracer("berth")
        return self._tracers[service]


def _context(traceparent: str) -> Context:
    return _W3C.extract({"traceparent": traceparent})
