"""Moments in tables, written as `--at` takes them."""

from collections.abc import Callable
from functools import lru_cache

from berth.shared.clock import SECOND, Instant, spell_time
from berth.shared.wording import seconds

Clock = Callable[[float | None], str | None]
"""Spells a number of seconds from the log's start."""


def clock_of(start: Instant) -> Clock:
    """A simulation starts at 0 and has no date. Nobody remembers when a running Berth's log began."""

    def dated(value: float | None) -> str | None:
        return None if value is None else f"{spell_time(start + round(value * SECOND))[:19]}Z"

    return lru_cache(maxsize=4096)(dated if start else seconds)
