"""Names for objects that have only a `generateName`."""

from berth.shared.digest import digest

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own, which spells no words.
_STRIDE = 174_549_618_857  # Not a multiple of 3, so that it visits every suffix before it repeats one.
_MAX_NAME = 63
_SUFFIX = 5


def sample_name(prefix: str) -> str:
    """Valid just if the names that an API server would make are."""
    return prefix[: _MAX_NAME - _SUFFIX] + "x" * _SUFFIX


class NameMaker:
    """The same names for the same salt, and never the same name twice."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._length = 8 if salt else _SUFFIX  # Names made under different salts are kept apart by chance alone.
        self._next: dict[str, int] = {}

    def make(self, prefix: str) -> str:
        prefix = prefix[: _MAX_NAME - self._length]
        number = self._next.get(prefix) or int(digest((self._salt, prefix)), 16)
        self._next[prefix] = number + _STRIDE
        base = len(_ALPHABET)
        return prefix + "".join(_ALPHABET[number // base**place % base] for place in range(self._length))
