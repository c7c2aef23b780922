"""YAML as kubectl reads it, built from libyaml's events. PyYAML's own loader is slower and reads scalars otherwise."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, DocumentStartEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from berth.shared.manifests.faults import Steps, Unreadable
from berth.shared.manifests.limits import FREE_ALIASED_BYTES, MAX_ALIAS_GROWTH, MAX_ALIASED_BYTES, MAX_NESTING, TOO_DEEP

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO][0-7]{1,22}|(0[0-7]{1,22})|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_BYTES_PER_VALUE = 16
_PLAIN_CAUSES = {
    "found character that cannot start any token": "a line is indented with a tab, or a value starts with `, @ or %",
    "mapping values are not allowed in this context": (
        "a key is out of place: check the indentation, and that the lines above are comments or have a colon and a "
        "plain space after their keys"
    ),
    "exceeded maximum nesting depth": TOO_DEEP,
}


@lru_cache(maxsize=8192)  # It also makes repeated keys and values share one string.
def plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if match[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number  # JSON has no 1.0.
    return text


class _Anchored(NamedTuple):
    value: Any
    size: int


class _Builder:
    def __init__(self, data: bytes) -> None:
        self._next: Any = yaml.CSafeLoader(data).get_event
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0  # Of everything so far, with its aliases written out.
        self._aliased = 0
        self._most_aliased = min(MAX_ALIASED_BYTES, FREE_ALIASED_BYTES + MAX_ALIAS_GROWTH * len(data))

    def documents(self) -> Iterator[Any]:
        while event := self._next():
            if type(event) is DocumentStartEvent:
                self._anchors.clear()
                yield self._value(self._next(), 0)

    def _value(self, event: Any, depth: int) -> Any:
        kind, size_before = type(event), self._size
        if kind is ScalarEvent:
            value = event.value
            self._size += _BYTES_PER_VALUE + len(value)
            if (event.implicit[0] and not event.tag) or event.tag in _TYPED_TAGS:
                value = plain_scalar(value)
        elif kind is AliasEvent:
            return self._alias(event)
        elif depth >= MAX_NESTING:
            raise _unreadable(event, TOO_DEEP)
        else:
            self._size += _BYTES_PER_VALUE
            value = self._mapping(depth + 1) if kind is MappingStartEvent else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._size - size_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _unreadable(event, f"*{event.anchor} refers to no anchor that is complete before it")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > self._most_aliased:
            raise _unreadable(event, f"aliases expand beyond the limit of {self._most_aliased >> 20} MiB for this file")
        return value

    def _sequence(self, depth: int) -> list[Any]:
        values = []
        while type(event := self._next()) is not SequenceEndEvent:
            values.append(self._value(event, depth))
        return values

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key, value = self._value(event, depth), self._value(self._next(), depth)
            if type(key) is not str:
                mapping[_key_text(event, key)] = value
            elif key == "<<" and not getattr(event, "style", ""):
                mapping.update(_merged(event, value))
            else:
                mapping[key] = value
        return mapping


def _key_text(event: Any, key: Any) -> str:
    if not isinstance(key, int | float):
        raise _unreadable(event, "a key must be text or a number (is this a template that is not filled in?)")
    return str(key).lower()


def _merged(event: Any, value: Any) -> dict[str, Any]:
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict) for source in sources):
        raise _unreadable(event, "<< takes a map or a list of maps")
    return {key: each for source in reversed(sources) for key, each in source.items()}


def _unreadable(event: Any, message: str) -> Unreadable:
    return Unreadable(message, event.start_mark.line + 1)


def yaml_documents(data: bytes) -> Iterator[Any]:
    """Raises Unreadable."""
    try:
        yield from _Builder(data).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        cause = _PLAIN_CAUSES.get(error.problem or "") or f"{error.problem} {error.context or ''}".strip()
        raise Unreadable(f"not valid YAML or JSON: {cause}", line) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Unreadable(f"not UTF-8 or UTF-16 text: {error.reason}", line) from None


def yaml_lines(data: bytes, fields: Collection[Steps]) -> dict[Steps, int]:
    """The line of each field, or else of the nearest that encloses it. The first step is the document's number."""
    wanted = {steps[:length] for steps in fields for length in range(1, len(steps) + 1)}
    last_document = max(int(steps[0]) for steps in fields)
    next_event: Any = yaml.CSafeLoader(data).get_event
    lines: dict[Steps, int] = {}

    def visit(event: Any, steps: Steps, line: int) -> None:
        if steps in wanted:
            lines[steps] = line + 1
        if steps not in wanted or not isinstance(event, yaml.CollectionStartEvent):
            depth = int(isinstance(event, yaml.CollectionStartEvent))
            while depth:
                event = next_event()
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            return
        index = 0
        while not isinstance(child := next_event(), yaml.CollectionEndEvent):
            if type(event) is MappingStartEvent:
                visit(next_event(), (*steps, getattr(child, "value", "")), child.start_mark.line)
            else:
                visit(child, (*steps, index), child.start_mark.line)
                index += 1

    with suppress(yaml.YAMLError):  # Reported when the file was read.
        for document in range(last_document + 1):
            while type(next_event()) is not DocumentStartEvent:
                pass
            root = next_event()
            visit(root, (document,), root.start_mark.line)

    def nearest(steps: Steps) -> int:
        return lines.get(steps) or nearest(steps[:-1]) if steps else 0

    return {steps: nearest(steps) for steps in fields}
