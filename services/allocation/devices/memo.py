"""A cache of bounded size that no snapshot includes."""

from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """It forgets everything when it is full, which keeps a hit as cheap as a dict's."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._limit,)

    def keep(self, key: Key, value: Value) -> Value:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value
