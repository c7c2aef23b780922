"""Writes to a terminal. Users' text passes through here, and comes out without control characters."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelt out, but for line ends."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text))


def note(text: str) -> None:
    """A warning or an error, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    lines = [[_cell(value) for value in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print((indent + "   ".join(map(str.ljust, line, widths))).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else one_line(str(value))


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Counts the seconds of long work, if someone is watching."""
    done = Event()

    def tick() -> None:
        for seconds in count(1):
            if done.wait(1):
                break
            print(f"\r{doing}: {seconds}s", end="", file=sys.stderr, flush=True)
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield
        return
    ticker = Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
