"""Snapshots of folds. They are only a cache: one that is damaged or of other code is passed over."""

import gc
import io
import logging
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

import berth
from berth.shared.clock import SECOND, Instant
from berth.shared.machine import Fold

State = TypeVar("State", bound=Fold)

MIN_EVENTS_BETWEEN = 20_000
CALM_EVENTS_BETWEEN = 70_000  # What a past moment may have to fold, unless the state is huge,
MAX_EVENTS_BETWEEN = 150_000  # or the moment is in a burst of work.
BYTES_PER_EVENT = 64  # Of pickling, which bounds what snapshots add to the cost of an event.
REST = 300 * SECOND  # Of the log's time. A burst of work is not interrupted by the smaller intervals.

log = logging.getLogger(__name__)

# What a snapshot may name, beside the classes of state. None of it does anything but build a value.
_HARMLESS = {
    "builtins": {"dict", "list", "set", "frozenset", "tuple", "int", "float", "str", "bytearray", "range", "slice"},
    "collections": {"defaultdict", "deque", "Counter", "OrderedDict"},
    "array": {"array", "_array_reconstructor"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "msgspec._core": {"_rebuild"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}
_STATE_PACKAGES = ("berth.services.", "berth.shared.", "berth.engine.")
_IO_PACKAGES = (
    *("berth.services.journal", "berth.services.bridge.api", "berth.engine.up", "berth.shared.telemetry"),
    *(f"berth.shared.{name}" for name in ("bus", "log", "shell", "client.home", "client.http", "client.nats")),
)


class Snapshot(Struct, frozen=True):
    name: str
    version: str
    seq: int
    data: bytes

    @classmethod
    def of(cls, state: Fold) -> "Snapshot":
        return freeze(state)[0]


class Pace:
    """Spaces the snapshots of one fold in proportion to their size."""

    def __init__(self, is_asked_of_the_past: bool = True) -> None:
        self._calm_gap = CALM_EVENTS_BETWEEN if is_asked_of_the_past else MAX_EVENTS_BETWEEN
        self.size = 0  # Of the last one's pickle.
        self._position = 0
        self._rested_at: Instant | None = None

    def due(self, state: Fold) -> bool:
        if self._rested_at is None:
            self._rested_at = state.time + REST
        paid_for = self.size // BYTES_PER_EVENT
        calm_gap = min(max(MIN_EVENTS_BETWEEN, paid_for), self._calm_gap)
        gap = max(calm_gap if state.time >= self._rested_at else MAX_EVENTS_BETWEEN, paid_for // 4)
        return state.position >= self._position + gap

    def count_from(self, state: Fold) -> None:
        self._position, self._rested_at = state.position, state.time + REST

    def take(self, state: Fold) -> Snapshot:
        self.count_from(state)
        snapshot, self.size = freeze(state)
        return snapshot


def freeze(state: Fold) -> tuple[Snapshot, int]:
    """With the size of its pickle."""
    with collector_paused():
        pickled = pickle.dumps(state, protocol=5)
    return Snapshot(name_of(type(state)), code_version(), state.position, zlib.compress(pickled, 1)), len(pickled)


def name_of(kind: type[Fold]) -> str:
    return kind.__name__


@cache
def code_version() -> str:
    """Changes with any line of Berth that a fold could depend on."""
    hasher = sha256(str(sys.version_info[:2]).encode())
    for package in ("engine", "services", "shared"):
        for path in sorted((Path(berth.__file__).parent / package).rglob("*.py")):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()[:24]


def thaw(kind: type[State], snapshot: Snapshot | None, pace: Pace | None = None) -> State:
    """The state in the snapshot or, failing that, the state before any event."""
    if snapshot is None:
        return kind()
    try:
        pickled = zlib.decompress(snapshot.data)
        with collector_paused():
            state = _Unpickler(pickled, kind).load()
        if type(state) is not kind or state.position != snapshot.seq:
            raise pickle.UnpicklingError("it holds something else")
    except Exception as error:  # Unpickling can raise anything.
        log.warning("passing over the snapshot of %s at seq %d: %s", snapshot.name, snapshot.seq, error)
        return kind()
    if pace:
        pace.count_from(state)
        pace.size = len(pickled)
    return state


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building a large state makes no garbage, yet the collector would walk it again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Unpickler(pickle.Unpickler):
    """A recorded log may come from anyone, so its snapshots may name only containers and the classes of state."""

    def __init__(self, pickled: bytes, kind: type[Fold]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._home = kind.__module__

    def find_class(self, module: str, name: str) -> Any:
        if name in _HARMLESS.get(module, ()):
            return super().find_class(module, name)
        ours = module == self._home or (module.startswith(_STATE_PACKAGES) and not module.startswith(_IO_PACKAGES))
        if ours and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed in a snapshot")
