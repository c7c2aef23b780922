"""Spans, named everywhere else by their W3C traceparent: a plain string that fits in a header or a batch."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from berth.shared.telemetry.otlp import Exporter

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_exporter: "Exporter | None" = None


def trace_id(traceparent: str) -> str:
    return traceparent[3:35]


@contextmanager
def exporting() -> Iterator[None]:
    """Exports spans inside the block, if the standard variables ask for it."""
    global _exporter
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not endpoint or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        yield
        return

    from berth.shared.telemetry.otlp import Exporter

    exporter = _exporter = Exporter()
    try:
        yield
    finally:
        _exporter = None
        exporter.close()


def span(
    service: str,
    name: str,
    parent: str = "",
    *,
    links: Sequence[str] = (),
    began_ns: int | None = None,
    **attributes: str | int,
) -> AbstractContextManager[str]:
    """Times a block, and gives the traceparent that its effects are to carry.

    With no exporter that is the parent itself, so a client's trace id still reaches the log. A malformed parent is
    dropped.
    """
    if not _TRACEPARENT.fullmatch(parent):
        parent = ""
    if _exporter is None:
        return nullcontext(parent)
    return _exporter.span(service, name, parent, links, began_ns, attributes)
