"""How services talk: one small interface, in process (`local`) or over NATS (`nats`)."""

import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Struct

from berth.shared.errors import Failure

News = TypeVar("News")
Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Unavailable(Failure):
    """Nobody answered, or the one who did cannot do it now. The request may or may not have taken effect."""


class NobodyServes(Unavailable):
    """The request reached no server, so it has not taken effect."""


class Message(Struct, frozen=True, gc=False):
    """Travels as it is. Any other type travels as JSON between processes, and by reference within one."""

    data: bytes
    headers: Mapping[str, str] = {}


@dataclass(frozen=True)
class Topic(Generic[News]):
    subject: str
    news: type[News]


@dataclass(frozen=True)
class Route(Generic[Request, Reply]):
    subject: str
    request: type[Request]
    reply: type[Reply]
    max_bytes: int = 2**30  # Of a request.


class Stream(ABC):
    """Messages that the bus keeps in order, for clients to follow. Its methods raise Unavailable."""

    max_bytes: int  # Of a message.

    @abstractmethod
    async def resume(self) -> bytes | None:
        """The last message, after which `add` goes on. A missing stream is created."""

    @abstractmethod
    async def add(self, subject: str, data: bytes) -> None:
        """Adds a message, unless the stream has changed behind this writer's back."""

    @abstractmethod
    async def clear(self) -> None: ...


class Bus(ABC):
    """Promises nothing: a message may be lost, late or repeated."""

    def __init__(self) -> None:
        self.process = f"{socket.gethostname()}/{os.getpid()}"  # How the others know this one.
        self.stream: Stream | None = None

    @abstractmethod
    async def publish(self, topic: Topic[News], news: News) -> None:
        """Never fails: news that cannot be sent is lost."""

    @abstractmethod
    def subscribe(self, topic: Topic[News], hear: Callable[[News], None]) -> AbstractAsyncContextManager[None]: ...

    @abstractmethod
    async def request(self, route: Route[Request, Reply], request: Request, timeout: float) -> Reply:
        """Raises Unavailable."""

    @abstractmethod
    def serve(
        self, route: Route[Request, Reply], answer: Callable[[Request], Awaitable[Reply]]
    ) -> AbstractAsyncContextManager[None]:
        """Answers requests concurrently. If `answer` raises, the caller gets Unavailable.

        Every server of a route gets every request, so only a leader should serve. (Sharing the requests out would
        give some to a leader that is paused.)
        """

    @abstractmethod
    def pulse(self, topic: Topic[News], news: News, every: float) -> AbstractAsyncContextManager[None]:
        """Repeats the news to other processes while this one runs and its event loop is too busy to speak."""
