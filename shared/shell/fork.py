"""Long work on a frozen copy of the process, while the process itself goes on."""

import asyncio
import gc
import os
import signal
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn, TypeVar

Result = TypeVar("Result")

_NICENESS = 10
_WAITER = ThreadPoolExecutor(1, "fork")
_children: set[int] = set()


def is_forked() -> bool:
    """A child soon has its own copy of the memory that it reads, so callers take turns."""
    return bool(_children)


def in_fork(work: Callable[[], Result]) -> asyncio.Future[Result]:
    """`work` sees memory as it is now, and may use no file, socket or lock. The future has EOFError if it fails."""
    receiver, sender = Pipe(duplex=False)
    with sender, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of other threads' locks.
        if not (child := os.fork()):
            _be_the_child(work, sender)
    _children.add(child)
    answer: asyncio.Future[Result] = asyncio.get_running_loop().run_in_executor(_WAITER, receiver.recv)
    answer.add_done_callback(lambda _: _end(child))
    return answer


def _be_the_child(work: Callable[[], object], sender: Connection) -> NoReturn:
    try:
        gc.disable()
        signal.set_wakeup_fd(-1)
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - {2, sender.fileno()}:  # noqa: PTH208
            with suppress(OSError):
                os.close(descriptor)  # Or a port would stay taken after the parent's death.
        os.nice(_NICENESS)
        sender.send(work())
    except BrokenPipeError:
        pass
    except Exception:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(0)


def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    _WAITER.submit(os.waitpid, child, 0).add_done_callback(lambda _: _children.remove(child))
