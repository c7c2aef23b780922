"""What can be wrong with input, and how it is said."""

from collections.abc import Sequence

from msgspec import Struct

Steps = tuple[str | int, ...]
"""The keys and indexes that lead to a field."""


class Fault(Struct, frozen=True, kw_only=True):
    """An error or a warning. What is not known is empty, or 0 for the line."""

    file: str = ""
    line: int = 0
    kind: str = ""
    namespace: str = ""
    name: str = ""
    field: str = ""
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        name = "/".join(filter(None, (self.namespace, self.name)))
        text = ": ".join(filter(None, (place, f"{self.kind} {name}".strip(), self.field, self.message)))
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)  # It goes to terminals.


class InvalidInput(ValueError):
    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(map(str, faults)))
        self.faults = faults


class Unreadable(Exception):
    """The rest of a file cannot be parsed."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


def spell_field(steps: Steps) -> str:
    """As Kubernetes does: `spec.containers[0].resources.limits[nvidia.com/gpu]`."""
    text = "".join(f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step}]" for step in steps)
    return text.removeprefix(".")
