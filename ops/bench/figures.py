"""What a run measures, and how it is judged."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from ops.bench import scaled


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


class Part(Struct, omit_defaults=True):
    title: str
    load_before: float  # The machine's load average.
    figures: list[Figure] = []
    seconds: float = 0
    error: str = ""


class Result(Struct):
    scale: float
    machine: dict[str, str]
    parts: dict[str, Part] = {}


class Run(Struct):
    """What the parts of a run share."""

    scale: float
    scratch: Path
    contenders: list[str] = []  # Empty for the usual ones.
    k: float | None = None  # kube-scheduler's pods a second in the race `pods`, once that has run.

    def scaled(self, count: int, least: int = 1) -> int:
        return scaled(count, self.scale, least)

    def in_k(self, name: str, pods_per_s: float, target: float, details: dict[str, float]) -> Figure:
        return Figure(name, self.k and pods_per_s / self.k, "K", at_least(target), {"pods/s": pods_per_s} | details)
