"""The gateway as a service. Every replica answers over HTTP; the one that leads writes, and answers on the bus."""

import asyncio
import logging
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import DecodeError, Struct, json

from berth.services.gateway import dashboard
from berth.services.gateway.access import Access
from berth.services.gateway.calls import query_of, refusal_for, submission_of
from berth.services.gateway.catalog import Catalog
from berth.services.gateway.intake import CONFIGURE, Intake, Submission
from berth.services.gateway.metrics import Metrics
from berth.services.gateway.reads import LiveReads, Why
from berth.services.gateway.view import LiveView
from berth.services.gateway.web import build_app
from berth.shared.bus import Bus, Message, Route, Unavailable
from berth.shared.client import api
from berth.shared.client.errors import decode_reply
from berth.shared.clock import SECOND
from berth.shared.config import Config
from berth.shared.events.base import Service
from berth.shared.log.client import TIMEOUT
from berth.shared.log.protocol import BRIDGE_LAG
from berth.shared.shell import Follower, Leader, Term, wall_clock

log = logging.getLogger(__name__)

FORWARD = Route("berth.gateway.submit", Submission, Message)
"""How a standby hands the leader what came to it over HTTP. Clients cannot reach it, so `by` can be trusted."""


class Gateway(Leader):
    """`config`, if there is one, is logged before the first request of each term."""

    def __init__(self, bus: Bus, why: Why, config: Config | None = None) -> None:
        super().__init__(bus, Service.GATEWAY, Follower(bus, LiveView, Metrics, Catalog), self._serve)
        self.reads = LiveReads(bus, self.follower, why)
        self.serving = asyncio.Event()
        self._config = config
        self._intake: Intake | None = None
        self._bridge_current_at = wall_clock()  # The bridge has dealt with all that came before.

    async def run(self) -> None:
        async with self._bus.subscribe(BRIDGE_LAG, self._hear_bridge):
            await super().run()

    def _hear_bridge(self, lag_seconds: float) -> None:
        self._bridge_current_at = wall_clock() - round(lag_seconds * SECOND)

    async def takes_work(self) -> None:
        """A leader is ready a moment before it has subscribed."""
        while self.term and not self.serving.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.serving.wait(), 0.1)

    def app(self, access: Access) -> web.Application:
        app = build_app(self.reads, access, self._submit)
        app.router.add_get("/metrics", self._metrics)
        dashboard.mount(app, self.reads)
        return app

    async def _serve(self, term: Term) -> None:
        intake = Intake(term, self.follower)
        while self._config:
            with suppress(Unavailable):
                await intake.configure(self._config)
                break
            await asyncio.sleep(1)
        try:
            async with AsyncExitStack() as routes:
                self._intake = intake
                await routes.enter_async_context(self._bus.serve(CONFIGURE, intake.configure))
                await routes.enter_async_context(self._bus.serve(FORWARD, lambda each: _reply(intake.submit(each))))
                for call in api.CALLS.values():
                    await routes.enter_async_context(self._bus.serve(call.route, partial(self._answer, intake, call)))
                self.serving.set()
                await self._log_filter_warnings()
        finally:
            self._intake = None
            self.serving.clear()

    async def _log_filter_warnings(self) -> None:
        """For as long as the term lasts. Inventory, which finds them, does no I/O."""
        told: tuple[str, ...] = ()
        while True:
            warnings = self.follower[LiveView].label_filter.warnings
            for warning in (each for each in warnings if each not in told):
                log.warning(warning)
            told = warnings
            await self.follower.moved()

    async def _answer(self, intake: Intake, call: api.Call[Any, Any], request: Message) -> Message:
        if call.writes:
            submission = submission_of(call, request.data, request.headers, _credential(request.headers))
            return await _reply(intake.submit(submission))
        return await _reply(self._read(call, request.data))

    async def _read(self, call: api.Call[Any, Any], body: bytes) -> object:
        return await self.reads.answer(call, query_of(call, body))

    async def _submit(self, submission: Submission) -> api.Receipt:
        if self._intake:
            return await self._intake.submit(submission)
        return decode_reply((await self._bus.request(FORWARD, submission, TIMEOUT)).data, api.Receipt)

    async def _metrics(self, _: web.Request) -> web.Response:
        from prometheus_client import CONTENT_TYPE_LATEST

        from berth.services.gateway.exposition import render

        follower = self.follower
        page = render(self.reads.view, follower[Metrics], wall_clock(), follower.silence, self._bridge_current_at)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _reply(answer: Awaitable[object]) -> Message:
    try:
        return Message(json.encode(await answer))
    except Exception as error:
        return Message(json.encode(refusal_for(error)))


class _RequestInfo(Struct):
    user: str = ""


def _credential(headers: Mapping[str, str]) -> str:
    """The NATS server names the user of a request that comes from another account."""
    if info := headers.get("Nats-Request-Info"):
        with suppress(DecodeError, UnicodeError, RecursionError):
            return f"nats/{json.decode(info, type=_RequestInfo).user[:64]}".removesuffix("/")
    return "nats"
