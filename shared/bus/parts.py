"""Messages that are larger than the server allows travel in numbered parts."""

from collections.abc import Iterator
from uuid import uuid4

from berth.shared.bus import Message

PART = "Berth-Part"  # `ID INDEX COUNT`
MAX_UNFINISHED = 32  # Senders that died halfway must not fill the memory, so the oldest is given up.


class TooLarge(Exception):
    """The message is over its route's limit."""


def split(message: Message, part_bytes: int) -> Iterator[Message]:
    """The last part carries the message's own headers."""
    if len(message.data) <= part_bytes:
        yield message
        return
    name, starts = uuid4().hex, range(0, len(message.data), part_bytes)
    for index, start in enumerate(starts):
        headers = message.headers if start == starts[-1] else {}
        yield Message(message.data[start : start + part_bytes], {**headers, PART: f"{name} {index} {len(starts)}"})


class Joiner:
    """Parts of one message arrive in order. If one of them is missing, the message is lost."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unfinished: dict[str, tuple[int, bytearray | None]] = {}  # Parts so far, and their data unless too large.

    def join(self, part: Message) -> Message | None:
        """The whole message, given its last part. Raises TooLarge, and ValueError for a malformed part."""
        if PART not in part.headers:
            return self._whole(part.data, part)
        name, index, count = part.headers[PART].split()
        received, data = self._unfinished.pop(name, (0, bytearray()))
        if int(index) != received:
            return None
        if data is not None:
            data += part.data
        if received + 1 == int(count):
            return self._whole(data, part)
        self._unfinished[name] = received + 1, data if data is not None and len(data) <= self._max_bytes else None
        if len(self._unfinished) > MAX_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None

    def _whole(self, data: bytes | bytearray | None, last: Message) -> Message:
        if data is None or len(data) > self._max_bytes:
            raise TooLarge(f"the message is larger than the limit of {self._max_bytes:,} bytes")
        return Message(bytes(data), {name: value for name, value in last.headers.items() if name != PART})
