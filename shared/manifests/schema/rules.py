"""The language that the schemas are written in.

A rule reads one value of a document. It notes all that is wrong with it, and returns what can still be used, so that
a fault hides no other, and a bound pod takes its room however invalid it is. As in Go, null and "" mean "not set".
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import json

from berth.shared import quantity
from berth.shared.manifests.faults import Steps

Document = dict[str, Any]


class Weight(Enum):
    """What a finding means for an object that a person wrote, and for one that an API server has stored."""

    ERROR = auto()  # Refused; rejected.
    UNKNOWN = auto()  # Refused; a warning, since the server may be newer than Berth.
    FORMAL = auto()  # Refused, as an API server would; nothing, since Berth can do without.
    WARNING = auto()


class Finding(NamedTuple):
    steps: Steps
    message: str
    weight: Weight = Weight.ERROR


class Unusable(Finding):
    """Nothing could be read at this place, so what else is found at or under it is only a consequence."""


Findings = Iterator[Finding]
Check = Callable[[Any], Iterable[Finding]]
"""Compares the parts of a value that has been read. Its steps start from that value."""


def under(steps: Steps, findings: Iterable[Finding]) -> Findings:
    return (each._replace(steps=steps + each.steps) for each in findings)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 70 else text[:67] + "...")


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """The end of a message, or nothing if no known word is close."""
    by_lower_case = {each.lower(): each for each in known}
    close = get_close_matches(word[:100].lower(), by_lower_case, 1, cutoff)
    return f": did you mean {by_lower_case[close[0]]}?" if close else ""


def either(words: Sequence[str], conjunction: str = "or") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def repeats(keyed: Iterable[tuple[Steps, object]]) -> Findings:
    """Finds each value that has come before."""
    seen = set()
    for steps, value in keyed:
        if value in seen:
            yield Finding(steps, f"{quoted(str(value))} is given twice")
        elif value:
            seen.add(value)


_TYPE_NAMES = {str: "text", bool: "a boolean", int: "a number", float: "a fraction", dict: "a map"}


def _mistyped(value: object, wanted: str, at: Steps, found: list[Finding]) -> None:
    """The value itself is not shown: it may be a secret."""
    hint = ": put it in quotes" if wanted == "text" and isinstance(value, int | float) else ""
    found.append(Unusable(at, f"must be {wanted}, not {_TYPE_NAMES.get(type(value), 'a list')}{hint}"))


class Rule:
    """Takes anything."""

    blank_is_unset = False

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        """None if nothing of the value can be used."""
        return value

    def zero(self) -> Any:
        """What null stands for in a list or a map."""
        return None


class Boolean(Rule):
    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if type(value) is bool:
            return value
        _mistyped(value, "true or false", at, found)
        return None


class Integer(Rule):
    def __init__(self, least: int = -(2**31), most: int = 2**31 - 1) -> None:
        self._least, self._most = least, most

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not int:
            _mistyped(value, "a whole number", at, found)
        elif value < self._least:
            found.append(Finding(at, f"must be at least {self._least}"))
        elif value > self._most:
            found.append(Finding(at, f"must be at most {self._most}"))
        else:
            return value
        return None

    def zero(self) -> int:
        return 0


class Text(Rule):
    def __init__(self, fault: Callable[[str], str | None] | None = None, *, blank_is_unset: bool = True) -> None:
        self.fault = lru_cache(maxsize=4096)(fault) if fault else None
        self.blank_is_unset = blank_is_unset

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if type(value) is not str:
            _mistyped(value, "text", at, found)
            return None
        if self.fault and (fault := self.fault(value)):
            found.append(Finding(at, fault))
        return value

    def zero(self) -> str:
        return ""

    def even_if_blank(self) -> "Text":
        """For a field that is a pointer in Go."""
        return Text(self.fault, blank_is_unset=False)


class Parsed(Text):
    """Text that a service will parse, so that it must not get through if it cannot be."""

    def __init__(self, parse: Callable[[str], object]) -> None:
        def fault(text: str) -> str | None:
            try:
                parse(text)
            except ValueError as error:
                return str(error)
            return None

        super().__init__(fault)

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        before = len(found)
        text = super().read(value, at, found)
        return text if len(found) == before else None


def one_of(*words: str, instead: Mapping[str, str] | None = None) -> Text:
    """`instead` has the word to suggest for known mistakes."""

    def fault(word: str) -> str | None:
        if word in words:
            return None
        hint = f": did you mean {instead[word]}?" if instead and word in instead else suggestion(word, words)
        return f"must be {either(words)}, not {quoted(word)}{hint}"

    return Text(fault)


class Quantity(Rule):
    def __init__(self, *, signed: bool = False) -> None:
        self._signed = signed

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if type(value) not in (str, int, float):
            _mistyped(value, "a quantity, such as 500m, 2 or 16Gi", at, found)
            return None
        try:
            if quantity.thousandths(value) > 0 or self._signed or quantity.parse(value) == 0:
                return value
            found.append(Finding(at, "must not be negative"))
        except ValueError as error:
            found.append(Finding(at, str(error)))
        return None

    def zero(self) -> int:
        return 0


class ListOf(Rule):
    def __init__(self, item: Rule, *, least: int = 0, most: int | None = None, unique: str | bool = False) -> None:
        """`unique` is the field in which items must differ, or True for the items themselves."""
        self._item, self._least, self._most, self._unique = item, least, most, unique

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if not isinstance(value, list | tuple):
            _mistyped(value, "a list", at, found)
            return None
        if len(value) < self._least:
            found.append(Finding(at, "must not be empty"))
        elif self._most is not None and len(value) > self._most:
            found.append(Finding(at, f"must have at most {self._most} entries, not {len(value)}"))
        rule, items = self._item, []
        for index, each in enumerate(value):
            item = rule.read(rule.zero() if each is None else each, (*at, index), found)
            items.append(rule.read(rule.zero(), at, []) if item is None else item)  # The rest keep their indexes.
        if len(items) > 1 and (key := self._unique):
            found += repeats(
                ((*at, index), item) if key is True else ((*at, index, key), item.get(key))
                for index, item in enumerate(items)
            )
        return items

    def zero(self) -> list[Any]:
        return []


class MapOf(Rule):
    def __init__(self, key: Text, value: Rule, *checks: Check, most: int | None = None) -> None:
        self._key_fault, self._value, self._checks, self._most = key.fault, value, checks, most

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if not isinstance(value, dict):
            _mistyped(value, "a map", at, found)
            return None
        if self._most is not None and len(value) > self._most:
            found.append(Finding(at, f"must have at most {self._most} entries, not {len(value)}"))
        rule, entries = self._value, {}
        for key, each in value.items():
            steps = (*at, key)
            if self._key_fault and (fault := self._key_fault(key)):
                found.append(Finding(steps, fault))
            if each is None and isinstance(rule, Quantity):
                found.append(Finding(steps, "has no value, which Kubernetes takes for zero", Weight.WARNING))
            if (entry := rule.read(rule.zero() if each is None else each, steps, found)) is not None:
                entries[key] = entry
        for check in self._checks:
            found += under(at, check(entries))
        return entries

    def zero(self) -> Document:
        return {}


class Record(Rule):
    def __init__(
        self,
        fields: Mapping[str, Rule],
        *checks: Check,
        unchecked: str | None = "",
        required: Collection[str] = (),
        formally_required: Collection[str] = (),
        exactly_one: Sequence[str] = (),
        defaults: Document | None = None,
        hints: Mapping[str, str] | None = None,
    ) -> None:
        """`unchecked` lists the other fields that Kubernetes has here, or is None to allow any.

        Checks can rely on the `required` fields, which are zero if they are missing. `hints` are for unknown fields.
        """
        self.fields = dict.fromkeys((unchecked or "").split(), ANYTHING) | dict(fields)
        self._other = ANYTHING if unchecked is None else None
        self._checks, self._exactly_one = checks, exactly_one
        self._required, self._formally_required = required, formally_required
        self._defaults, self._hints = defaults or {}, hints or {}
        self._unknown = lru_cache(maxsize=256)(self._describe_unknown)

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if not isinstance(value, dict):
            _mistyped(value, "a map", at, found)
            return None
        record = self._defaults.copy()
        for key, each in value.items():
            rule = self.fields.get(key, self._other)
            if rule is None:
                found.append(Finding((*at, key), self._unknown(key), Weight.UNKNOWN))
            elif each is None or (rule.blank_is_unset and each == ""):
                pass
            elif rule is ANYTHING or (each := rule.read(each, (*at, key), found)) is not None:
                record[key] = each
        for key in self._required:
            if key not in record:
                found.append(Unusable((*at, key), "is required"))
                record[key] = self.fields[key].zero()
        for key in self._formally_required:
            if key not in record:
                found.append(Finding((*at, key), "is required", Weight.FORMAL))
        if self._exactly_one and sum(self._is_set(value, key) for key in self._exactly_one) != 1:
            found.append(Finding(at, f"must have exactly one of {either(self._exactly_one, 'and')}"))
        for check in self._checks:
            for steps, message, weight in check(record):
                found.append(Finding(at + steps, message, weight))
        return record

    def zero(self) -> Document:
        return {}

    def _is_set(self, value: Document, key: str) -> bool:
        return value.get(key) not in (None, [], "" if self.fields[key].blank_is_unset else None)

    def _describe_unknown(self, key: str) -> str:
        return "unknown field" + (f": {self._hints[key]}" if key in self._hints else suggestion(key, self.fields))


class Unsupported(Rule):
    """A field that asks for a feature that Berth lacks."""

    def __init__(self, message: str, rule: Rule | None = None) -> None:
        self._message, self._rule = message, rule or ANYTHING

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        if value := self._rule.read(value, at, found):
            found.append(Finding(at, self._message, Weight.WARNING))
        return value


class Shared(dict[str, Any]):
    """A record that stands for all that are spelt alike. Nothing may change it."""

    __slots__ = ("built",)
    built: Any


class Remembered(Rule):
    """Reads each distinct value once, since most objects are copies of a few."""

    _LONGEST = 16 * 1024

    def __init__(self, rule: Record) -> None:
        self.rule = rule
        self._recall = lru_cache(maxsize=1024)(self._learn)

    def read(self, value: Any, at: Steps, found: list[Finding]) -> Any:
        text = json.encode(value)
        if len(text) > self._LONGEST or not isinstance(value, dict):
            return self.rule.read(value, at, found)
        record, findings = self._recall(text)
        if findings:
            found += under(at, findings)
        return record

    def zero(self) -> Document:
        return {}

    def _learn(self, text: bytes) -> tuple[Shared, list[Finding]]:
        findings: list[Finding] = []
        record = Shared(self.rule.read(json.decode(text), (), findings))
        record.built = None
        return record, findings


ANYTHING = Rule()
BOOLEAN = Boolean()
TEXT = Text()
INT32 = Integer()
INT64 = Integer(-(2**63), 2**63 - 1)
COUNT = Integer(0)
QUANTITY = Quantity()
