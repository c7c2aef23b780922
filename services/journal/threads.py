"""The journal's own threads. In the loop's default pool it could wait behind work that is itself waiting for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_WRITERS = ThreadPoolExecutor(2, "journal-writer")
_READERS = ThreadPoolExecutor(3, "journal-reader")


async def in_writer(work: Callable[..., Result], *arguments: object) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_WRITERS, work, *arguments)


async def in_reader(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_READERS, work)
