"""The bus between processes. What is served or heard in this process is still passed by reference."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import count
from typing import Any, TypeVar

from msgspec import json
from nats.aio.client import Client
from nats.aio.msg import Msg

from berth.shared.bus import Message, News, NobodyServes, Reply, Request, Route, Topic, Unavailable
from berth.shared.bus.connection import NATS_ERRORS, cancellable, connected
from berth.shared.bus.jetstream import JetStream
from berth.shared.bus.local import LocalBus, answer_safely
from berth.shared.bus.parts import Joiner, TooLarge, split
from berth.shared.bus.pulse import Pulse
from berth.shared.errors import Failure

Body = TypeVar("Body")

ERROR = "Berth-Error"  # Marks a reply that is no answer. Its body is `{"errors": [{"message": …}]}`.
HEADER_ROOM = 4096  # The server counts headers against its limit, and closes the connection of whoever exceeds it.
MAX_BYTES = 2**30
MAX_REQUESTS_AT_ONCE = 50_000  # For a route. More wait their turn.
DRAIN_SECONDS = 5

_MALFORMED = ValueError, RecursionError  # ValueError takes in msgspec's errors and Unicode's.
_NO_RESPONDERS = "503"

log = logging.getLogger(__name__)


@asynccontextmanager
async def connect(urls: str, patience: float = 10) -> AsyncIterator["NatsBus"]:
    """`urls` has commas between servers, and each may hold `user:password@` or `token@`. Raises Unavailable."""
    async with connected(urls, patience) as client:
        bus = NatsBus(client, urls)
        async with bus.hearing_replies():
            yield bus


class NatsBus(LocalBus):
    def __init__(self, client: Client, urls: str) -> None:
        super().__init__()
        self.client = client
        self.stream = JetStream(client, client.max_payload - HEADER_ROOM)
        self._urls = urls
        self._inbox = client.new_inbox()
        self._request_numbers = count()
        self._awaited: dict[str, asyncio.Future[Message]] = {}  # By reply subject.

    async def publish(self, topic: Topic[News], news: News) -> None:
        await super().publish(topic, news)
        with suppress(Unavailable):
            await self._send(topic.subject, _encode(news))

    @asynccontextmanager
    async def subscribe(self, topic: Topic[News], hear: Callable[[News], None]) -> AsyncIterator[None]:
        async def receive(message: Message, _: Msg) -> None:
            hear(_decode(message, topic.news))

        async with super().subscribe(topic, hear), self._receiving(topic.subject, receive):
            yield

    async def request(self, route: Route[Request, Reply], request: Request, timeout: float) -> Reply:
        if self._servers[route.subject]:
            return await super().request(route, request, timeout)
        reply_to = f"{self._inbox}.{next(self._request_numbers)}"
        awaited = self._awaited[reply_to] = asyncio.get_running_loop().create_future()
        try:
            await self._send(route.subject, _encode(request), reply_to)
            async with asyncio.timeout(timeout):
                reply = await awaited
            if reply.headers.get("Status") == _NO_RESPONDERS:
                raise NobodyServes(f"nobody serves {route.subject}")
            if ERROR in reply.headers:
                raise Unavailable(json.decode(reply.data)["errors"][0]["message"])
            return _decode(reply, route.reply)
        except TimeoutError:
            raise Unavailable(f"no answer on {route.subject} within {timeout:.3g} s") from None
        except _MALFORMED as error:
            raise Unavailable(f"the answer on {route.subject} is malformed: {error}") from None
        finally:
            del self._awaited[reply_to]

    @asynccontextmanager
    async def serve(
        self, route: Route[Request, Reply], answer: Callable[[Request], Awaitable[Reply]]
    ) -> AsyncIterator[None]:
        answering: set[asyncio.Task[None]] = set()

        async def respond(request: Request, reply_to: str) -> None:
            try:
                reply = _encode(await answer_safely(route.subject, answer, request))
            except Unavailable as error:
                reply = _refusal(error)
            await self._reply(reply_to, reply)

        async def receive(message: Message, last_part: Msg) -> None:
            task = asyncio.create_task(respond(_decode(message, route.request), last_part.reply))
            answering.add(task)
            task.add_done_callback(answering.discard)
            if len(answering) >= MAX_REQUESTS_AT_ONCE:
                await asyncio.wait(answering)

        try:
            async with super().serve(route, answer), self._receiving(route.subject, receive, route.max_bytes):
                yield
        finally:
            await _finish(answering)

    def pulse(self, topic: Topic[News], news: News, every: float) -> AbstractAsyncContextManager[None]:
        return Pulse(self._urls, topic.subject, _encode(news).data, every).beating()

    def hearing_replies(self) -> AbstractAsyncContextManager[None]:
        async def receive(message: Message, last_part: Msg) -> None:
            if (awaited := self._awaited.get(last_part.subject)) and not awaited.done():
                awaited.set_result(message)

        return self._receiving(f"{self._inbox}.*", receive)

    async def _send(self, subject: str, message: Message, reply_to: str = "") -> None:
        if self.client.is_closed:  # For good, as when credentials are revoked. Trying again would hide that.
            raise Failure(f"NATS has closed the connection: {self.client.last_error}")
        if not self.client.is_connected:  # The library would keep the message, and send it when it is stale.
            raise Unavailable("the connection to NATS is down")
        parts = list(split(message, self.client.max_payload - HEADER_ROOM))
        try:
            for part in parts:
                reply = reply_to if part is parts[-1] else ""
                with cancellable():
                    await self.client.publish(subject, part.data, reply, dict(part.headers) or None)
        except NATS_ERRORS as error:
            raise Unavailable(f"cannot send on {subject}: {error}") from None

    async def _reply(self, reply_to: str, reply: Message) -> None:
        if reply_to:
            with suppress(Unavailable):
                await self._send(reply_to, reply)

    @asynccontextmanager
    async def _receiving(
        self, subject: str, receive: Callable[[Message, Msg], Awaitable[None]], max_bytes: int = MAX_BYTES
    ) -> AsyncIterator[None]:
        joiner = Joiner(max_bytes)

        async def receive_part(part: Msg) -> None:
            try:
                if message := joiner.join(Message(part.data, part.headers or {})):
                    await receive(message, part)
            except (TooLarge, *_MALFORMED) as error:
                log.warning("dropped a message on %s: %s", subject, error)
                await self._reply(part.reply, _refusal(error))

        subscription = await self.client.subscribe(subject, cb=receive_part, pending_bytes_limit=MAX_BYTES)
        try:
            with suppress(*NATS_ERRORS):  # If the connection is down, the subscription is made when it is back.
                for _ in range(2):  # The library lets the first ping overtake the subscription.
                    with cancellable():
                        await self.client.flush(2)
            yield
        finally:
            with suppress(*NATS_ERRORS):
                await subscription.unsubscribe()


async def _finish(tasks: set[asyncio.Task[None]]) -> None:
    try:
        if tasks:
            await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
    finally:
        for task in tasks:
            task.cancel()


def _encode(body: object) -> Message:
    return body if isinstance(body, Message) else Message(json.encode(body))


def _decode(message: Message, kind: type[Body]) -> Body:
    body: Any = message if kind is Message else json.decode(message.data, type=kind)
    return body  # type: ignore[no-any-return]


def _refusal(error: Exception) -> Message:
    return Message(json.encode({"errors": [{"message": str(error)}]}), {ERROR: type(error).__name__})
