"""Tries costly selectors in a child process, under limits, before any service runs them."""

import resource
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

from berth.shared.cel import Visible, compiled
from berth.shared.events.facts import SelectorRefused
from berth.shared.kube.dra import Attribute, DeviceClass, ResourceClaim, ResourceClaimTemplate

HARMLESS_WORK = 1_000_000
"""A selector whose estimate is lower needs no trial. Nearly all are."""

MAX_CPU_SECONDS = 0.25
MAX_EXTRA_BYTES = 128 * 2**20

_DRIVER = "trial.example.com"


def refusals(objects: Iterable[object]) -> list[SelectorRefused]:
    """For those selectors of these objects that must never be run. Log them before the objects."""
    expressions = dict.fromkeys(expression for each in objects for expression in _expressions(each))
    return [SelectorRefused(each, reason) for each in expressions if (reason := _objection(each))]


def _expressions(applied: object) -> Iterator[str]:
    if isinstance(applied, DeviceClass):
        yield from (each.cel.expression for each in applied.spec.selectors)
    elif isinstance(applied, ResourceClaim | ResourceClaimTemplate):
        spec = applied.spec if isinstance(applied, ResourceClaim) else applied.spec.spec
        for request in spec.devices.requests:
            for option in filter(None, (request.exactly, *request.first_available)):
                yield from (each.cel.expression for each in option.selectors)


@lru_cache(maxsize=8192)
def _objection(expression: str) -> str:
    selector = compiled(expression)
    if isinstance(selector, str) or selector.work <= HARMLESS_WORK:
        return ""
    return selector.excess or _try_in_child(expression)


def _try_in_child(expression: str) -> str:
    # -P keeps the working directory off the child's import path.
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=expression.encode(), capture_output=True)
    if child.returncode == -signal.SIGPROF:
        return f"it took more than {MAX_CPU_SECONDS} s of CPU in a trial"
    return f"it crashed or took more than {MAX_EXTRA_BYTES >> 20} MiB in a trial" if child.returncode else ""


def _run_under_limits(expression: str) -> None:
    """The limits are on CPU time and memory, so that a busy machine does not change the verdict."""
    selector = compiled(expression)
    assert not isinstance(selector, str)
    attributes = tuple((name, Attribute(string="x" * 64)) for name in sorted(selector.reads or ()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    before = _peak_bytes()
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    selector.run(_DRIVER, Visible(False, attributes, ()))
    signal.setitimer(signal.ITIMER_PROF, 0)
    sys.exit(_peak_bytes() - before > MAX_EXTRA_BYTES)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    _run_under_limits(sys.stdin.buffer.read().decode())
