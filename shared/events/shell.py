"""What the shell says on behalf of the machine that it runs."""

from berth.shared.events.base import BaseEvent


class EventSkipped(BaseEvent, frozen=True, tag="event.skipped"):
    """An earlier event made this service fail, so it goes on as if it had never heard that event."""

    skipped: int  # Its seq.
    reason: str
