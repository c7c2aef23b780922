"""Serves the page, and answers what it asks. Every answer is as of `at`: seconds from the log's start, or else now."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Raw, Struct, ValidationError, convert

from berth.services.gateway.dashboard import panels
from berth.services.gateway.dashboard.timeline import Stage, stages
from berth.services.gateway.history import view_moved
from berth.services.gateway.reads import LiveReads, Reads
from berth.services.gateway.view import View
from berth.services.gateway.web import respond
from berth.services.gateway.work import workload_row
from berth.shared.client.rows import Row, WorkloadRow
from berth.shared.clock import SECOND, Instant
from berth.shared.errors import BadInput
from berth.shared.kube.meta import Key
from berth.shared.shell import wall_clock

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
}


class Question(Struct, frozen=True):
    at: Annotated[float, Meta(ge=0, le=10**10)] | None = None
    workload: Key = ""
    search: str = ""
    state: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0


class Log(Row, frozen=True):
    seq: int
    start: float  # Seconds since 1970, or 0 for a simulation.
    seconds: float
    live: bool
    trace_url: str  # Has `{trace}` where the id goes.


class Detail(Row, frozen=True):
    key: Key
    row: WorkloadRow | None
    stages: list[Stage]


def mount(app: web.Application, reads: Reads) -> None:
    """Behind whatever guards the application."""
    desk = _Desk(reads)
    app.router.add_get("/", partial(_file, _STATIC / "index.html"))
    for path in _STATIC.iterdir():
        if path.suffix in _TYPES:
            app.router.add_get(f"/ui/{path.name}", partial(_file, path))
    for answer in (desk.log, desk.cluster, desk.workloads, desk.workload, desk.events):
        app.router.add_get(f"/ui/data/{answer.__name__}", partial(_answer, answer))


async def _file(path: Path, _: web.Request) -> web.Response:
    return web.Response(text=path.read_text("utf-8"), content_type=_TYPES[path.suffix], headers=_PAGE_HEADERS)


async def _answer(answer: Callable[[Question], Awaitable[object]], request: web.Request) -> web.Response:
    try:
        question = convert(dict(request.query), Question, strict=False)
    except ValidationError as error:
        raise BadInput(f"the page's address is wrong: {error}") from None
    return respond(await answer(question))


class _Desk:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        # The panels ask about one past moment at once, and share one fold of it.
        self._past: View | None = None
        self._folding = asyncio.Lock()

    async def log(self, _: Question) -> Log:
        view, live = self._reads.view, isinstance(self._reads, LiveReads)
        end = max(view.time, wall_clock()) if live and view.position else view.time
        trace_url = os.environ.get("BERTH_TRACE_URL", "")
        return Log(view.position, view.start / SECOND, (end - view.start) / SECOND, live, trace_url)

    async def cluster(self, question: Question) -> panels.Cluster:
        return panels.cluster(await self._view(question))

    async def workloads(self, question: Question) -> panels.Page:
        return panels.page(await self._view(question), question.search, question.state, question.offset)

    async def workload(self, question: Question) -> Detail:
        view, key = await self._view(question), question.workload
        if key not in view.workloads:
            return Detail(key, None, [])
        return Detail(key, workload_row(view, key), stages(view, key))

    async def events(self, question: Question) -> list[Raw]:
        head = (await self._view(question)).position
        return await self._reads.on_log(lambda log: panels.feed(log, head, question.workload))

    async def _view(self, question: Question) -> View:
        if question.at is None or (instant := self._instant(question.at)) >= self._reads.view.time:
            return self._reads.view
        async with self._folding:
            seq = await self._reads.on_log(lambda log: log.seq_at(instant))
            if self._past is None or self._past.position != seq:
                earlier, self._past = self._past, None
                self._past = await self._reads.on_log(lambda log: view_moved(log, earlier, seq))
            return self._past

    def _instant(self, seconds: float) -> Instant:
        return self._reads.view.start + round(seconds * SECOND)
