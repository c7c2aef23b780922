"""What processes cost, in CPU time and memory. Linux only."""

import asyncio
import os
import resource
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ops.bench import BenchError

Result = TypeVar("Result")

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
COMMAND_SECONDS = 300


class Usage(NamedTuple):
    cpu_s: float
    peak_mib: float


class Timing(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mib: float

    @property
    def details(self) -> dict[str, float]:
        return {"CPU s": self.cpu_s, "MiB": self.peak_mib}


def usage(*pids: int) -> Usage:
    """Of these processes and all their descendants, so far. Memory is the sum of their peaks."""
    children, cpu_s = defaultdict(list), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(pid)
            cpu_s[pid] = sum(map(int, fields[11:15])) / TICKS_PER_SECOND  # With the children that it has reaped.
    family = list(pids)
    for pid in family:
        family += children[pid]
    return Usage(sum(cpu_s.get(pid, 0) for pid in family), sum(map(peak_mib, family)))


def peak_mib(pid: int) -> float:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0


async def cores_used(pids: Sequence[int], seconds: float) -> float:
    before = usage(*pids).cpu_s
    await asyncio.sleep(seconds)
    return (usage(*pids).cpu_s - before) / seconds


async def settle(pids: Sequence[int], seconds: float) -> None:
    """Waits until these use under a fifth of a core, but no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    while await cores_used(pids, 1.5) >= 0.2 and time.monotonic() < deadline:
        pass


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """So that its memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_command(command: Sequence[object], output: Path) -> Timing:
    """From launch to exit. A small process launches it, since a child's peak memory starts at its parent's."""
    return in_new_process(_time_command, [str(word) for word in command], output)


def _time_command(command: list[str], output: Path) -> Timing:
    with output.open("wb") as stdout:
        began = time.monotonic()
        ended = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=COMMAND_SECONDS)
        seconds = time.monotonic() - began
    if ended.returncode:
        raise BenchError(f"{' '.join(command)} exited with {ended.returncode}: {ended.stderr[-2000:]}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Timing(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
