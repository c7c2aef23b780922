"""Values that can be worked out again, and so are no part of the state."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Cache(dict[Key, Value], Generic[Key, Value]):
    """Forgets its oldest entries when it is full, and all of them when it is pickled."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.limit,)

    def fetch(self, key: Key, make: Callable[[Key], Value]) -> Value:
        value = self.get(key)
        if value is None:
            value = make(key)
            while len(self) >= self.limit:
                del self[next(iter(self))]
            self[key] = value
        return value
