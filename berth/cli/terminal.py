"""Writes to a terminal. Users' text passes through here, and comes out without control characters."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, zip_longest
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


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "", widths: Sequence[int] = ()
) -> list[int]:
    """Returns the widths of its columns, so that later rows can line up with them."""
    columns = [_cells(column) for column in zip(*filter(None, (header, *rows)), strict=True)]
    widths = [max(pair) for pair in zip_longest(widths, (max(map(len, each)) for each in columns), fillvalue=0)]
    layout = indent + "   ".join(f"%-{width}s" for width in widths)
    sys.stdout.write("".join([f"{(layout % line).rstrip()}\n" for line in zip(*columns, strict=True)]))
    return widths


def _cells(column: Sequence[object]) -> list[str]:
    cells = ["-" if value is None or value == "" else str(value) for value in column]
    return cells if "".join(cells).isprintable() else list(map(one_line, cells))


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
