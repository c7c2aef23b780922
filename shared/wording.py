"""Short phrases for people."""

from collections.abc import Iterable, Mapping

from berth.shared.clock import SECOND, spell_duration
from berth.shared.kube.meta import Key, split_key


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    """The first few that differ."""
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - most
    return ", ".join(distinct[:most]) + f" and {rest:,} more" if rest > 1 else ", ".join(distinct)


def pairs(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def seconds(value: float | None) -> str | None:
    return None if value is None else spell_duration(round(value * SECOND))


def titled(key: Key) -> str:
    kind, namespace, name = split_key(key)
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"
