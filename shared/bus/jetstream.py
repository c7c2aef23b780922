"""The JetStream stream in which clients follow events."""

from collections.abc import Iterator
from contextlib import contextmanager

from nats.aio.client import Client
from nats.js.api import Header
from nats.js.errors import APIError, NotFoundError

from berth.shared.bus import Stream, Unavailable
from berth.shared.bus.connection import NATS_ERRORS, cancellable

NAME = "BERTH_EVENTS"
SUBJECTS = "berth.events.*"
KEPT_BYTES = 2**30  # The oldest messages go. A stream that an operator has made or changed is taken as it is.
_NOT_CLUSTERED = 10074


class JetStream(Stream):
    def __init__(self, client: Client, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._context = client.jetstream(timeout=3)
        self._last = 0  # The stream's own sequence number.

    async def resume(self) -> bytes | None:
        with _translated():
            try:
                state = (await self._context.stream_info(NAME)).state
            except NotFoundError:
                await self._create()
                state = (await self._context.stream_info(NAME)).state
            self._last = state.last_seq
            return (await self._context.get_msg(NAME, state.last_seq)).data if state.messages else None

    async def add(self, subject: str, data: bytes) -> None:
        with _translated():
            expectation = {Header.EXPECTED_LAST_SEQUENCE.value: str(self._last)}
            self._last = (await self._context.publish(subject, data, headers=expectation)).seq

    async def clear(self) -> None:
        with _translated():
            await self._context.purge_stream(NAME)

    async def _create(self) -> None:
        try:
            await self._context.add_stream(name=NAME, subjects=[SUBJECTS], max_bytes=KEPT_BYTES, num_replicas=3)
        except APIError as error:
            if error.err_code != _NOT_CLUSTERED:
                raise
            await self._context.add_stream(name=NAME, subjects=[SUBJECTS], max_bytes=KEPT_BYTES)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        with cancellable():
            yield
    except NATS_ERRORS as error:
        raise Unavailable(f"JetStream failed: {str(error) or type(error).__name__}") from None
