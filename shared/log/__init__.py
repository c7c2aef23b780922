"""The log: its records, its SQL store, and how services reach it through the journal."""

from berth.shared.errors import Failure


class LogError(Failure):
    """The log cannot be opened, read or written. The message is for the user, and holds no secret."""
