"""The bus of a single process, which passes objects by reference."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from berth.shared.bus import Bus, News, NobodyServes, Reply, Request, Route, Topic, Unavailable
from berth.shared.errors import Failure

log = logging.getLogger(__name__)


async def answer_safely(subject: str, answer: Callable[[Request], Awaitable[Reply]], request: Request) -> Reply:
    try:
        return await answer(request)
    except Failure as failure:
        raise Unavailable(str(failure)) from None
    except Exception as error:
        log.exception("a request on %s failed", subject)
        raise Unavailable(f"the request on {subject} failed with {type(error).__name__}") from error


class LocalBus(Bus):
    def __init__(self) -> None:
        super().__init__()
        self._listeners: defaultdict[str, list[Callable[[Any], None]]] = defaultdict(list)
        self._servers: defaultdict[str, list[Callable[[Any], Awaitable[Any]]]] = defaultdict(list)
        self._server_added = asyncio.Event()

    async def publish(self, topic: Topic[News], news: News) -> None:
        for hear in self._listeners[topic.subject]:
            hear(news)

    @asynccontextmanager
    async def subscribe(self, topic: Topic[News], hear: Callable[[News], None]) -> AsyncIterator[None]:
        self._listeners[topic.subject].append(hear)
        try:
            yield
        finally:
            self._listeners[topic.subject].remove(hear)

    async def request(self, route: Route[Request, Reply], request: Request, timeout: float) -> Reply:
        """Nothing gets lost here, so the time-out is only for a server to appear."""
        servers = self._servers[route.subject]
        if not servers:
            try:
                async with asyncio.timeout(timeout):
                    while not servers:
                        self._server_added.clear()
                        await self._server_added.wait()
            except TimeoutError:
                raise NobodyServes(f"nobody serves {route.subject}") from None
        reply: Reply = await answer_safely(route.subject, servers[-1], request)
        return reply

    @asynccontextmanager
    async def serve(
        self, route: Route[Request, Reply], answer: Callable[[Request], Awaitable[Reply]]
    ) -> AsyncIterator[None]:
        self._servers[route.subject].append(answer)
        self._server_added.set()
        try:
            yield
        finally:
            self._servers[route.subject].remove(answer)

    def pulse(self, topic: Topic[News], news: News, every: float) -> AbstractAsyncContextManager[None]:
        return nullcontext()  # There is no other process.
