"""Instants and durations as whole microseconds, so that sums of them are exact. Nothing here reads a clock."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import lru_cache

Instant = int
"""Microseconds since 1970. The virtual clock starts at 0."""

Duration = int

SECOND: Duration = 1_000_000
HOUR: Duration = 3600 * SECOND
MAX_DURATION: Duration = 2**63 // 1000  # Go's own limit, about 292 years.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_TERM = re.compile(r"([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(ns|us|µs|ms|s|m|h)")


@lru_cache(maxsize=4096)
def parse_duration(text: str) -> Duration:
    """A duration as Go writes it, not negative. Raises ValueError."""
    if text != "0" and (not text or _TERM.sub("", text)):
        raise ValueError(f"{text[:40]!r} is not a duration, such as 90s or 1h30m")
    duration = round(sum(Fraction(number) * _NANOSECONDS[unit] / 1000 for number, unit in _TERM.findall(text)))
    if duration > MAX_DURATION:
        raise ValueError(f"{text[:40]!r} is longer than the limit of 292 years")
    return duration


def spell_duration(duration: Duration) -> str:
    minutes, micros = divmod(duration, 60 * SECOND)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{micros / SECOND:.3f}".rstrip("0").rstrip(".")
    terms = (f"{hours}h", f"{minutes}m", f"{seconds}s")
    return "".join(term for term in terms if term[:-1] != "0") or "0s"


def parse_time(text: str) -> Instant:
    """An RFC 3339 time. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone: end it with Z or an offset")
    return (moment - _EPOCH) // timedelta(microseconds=1)


def spell_time(instant: Instant) -> str:
    return (_EPOCH + timedelta(microseconds=instant)).isoformat(timespec="microseconds").replace("+00:00", "Z")
