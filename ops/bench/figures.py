"""What a run measures, and how it is judged."""

from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from ops.bench import scaled

RATE = "pods/s"


class Target(Struct, frozen=True):
    side: Literal["at least", "at most"]
    bound: float


def at_least(bound: float) -> Target:
    return Target("at least", bound)


def at_most(bound: float) -> Target:
    return Target("at most", bound)


class Figure(Struct, frozen=True, omit_defaults=True):
    name: str
    value: float | None  # None for a ratio whose yardstick was not in the run.
    unit: str
    target: Target | None = None
    details: dict[str, float] = {}  # By unit.

    @property
    def verdict(self) -> Literal["met", "missed", "not measured", ""]:
        if self.value is None:
            return "not measured"
        if self.target is None:
            return ""
        met = self.value >= self.target.bound if self.target.side == "at least" else self.value <= self.target.bound
        return "met" if met else "missed"


def in_k(name: str, pods_per_s: float, target: float, details: dict[str, float]) -> Figure:
    """Its value is filled in when it is loaded beside the run's K."""
    return Figure(name, None, "K", at_least(target), {RATE: pods_per_s} | details)


class Setting(NamedTuple):
    """What all parts of a run have in common."""

    scale: float
    hardware: str
    software: str


class Part(Struct, omit_defaults=True):
    setting: Setting
    commit: str
    busy_cores: float  # With other work, as it began.
    figures: list[Figure] = []
    seconds: float = 0
    error: str = ""


Result = dict[str, Part]


class Run(NamedTuple):
    """What a part is given."""

    scale: float
    scratch: Path
    contenders: list[str]  # Empty for the usual ones.
    traces: Path | None

    def scaled(self, count: int, least: int = 1) -> int:
        return scaled(count, self.scale, least)
