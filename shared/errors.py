"""Errors whose message is meant for the user. Any other exception is a fault of Berth's own."""


class Failure(Exception):
    """The operation failed."""

    exit_status = 1


class BadInput(Failure):
    """The request itself is wrong, so trying it again cannot help."""

    exit_status = 2


class NotFound(Failure):
    """The request names something that the log does not have."""
