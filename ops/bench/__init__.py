"""Berth's benchmarks: `python -m ops.bench --help`. docs/performance.md has the method."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Manifest = dict[str, Any]

ROOT = Path(__file__).parents[2]


class BenchError(Exception):
    """A measurement cannot go on, or its work was not done right."""


def scaled(count: int, scale: float, least: int = 1) -> int:
    return max(least, round(count * scale))


async def each(items: Iterable[Item], action: Callable[[Item], Awaitable[object]], at_once: int) -> None:
    """Awaits `action` on every item, in order, so many at a time."""
    pending = iter(items)

    async def work() -> None:
        for item in pending:
            await action(item)

    await asyncio.gather(*(work() for _ in range(at_once)))
