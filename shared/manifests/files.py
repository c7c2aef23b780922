"""Finds the files that `-f` names, and the documents and lines in them."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Raw, json

from berth.shared.manifests.faults import Steps, Unreadable
from berth.shared.manifests.limits import MAX_FILE_BYTES
from berth.shared.manifests.yaml_values import yaml_documents, yaml_lines

_SUFFIXES = (".yaml", ".yml", ".json")


def files_in(path: str) -> list[str]:
    """The path itself or, for a folder, the manifests at any depth under it that are not hidden."""
    folder = Path(path)
    if path in ("-", "") or not folder.is_dir():
        return [path]
    found = (file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    return sorted(str(file) for file in found if not any(part[0] == "." for part in file.relative_to(folder).parts))


def read_bytes(path: str) -> bytes:
    """Raises Unreadable."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB: split it into several files")
    return data


class YamlFile:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def documents(self) -> Iterator[Any]:
        return yaml_documents(self._data)

    def lines(self, fields: Collection[Steps]) -> dict[Steps, int]:
        """A field's first step is the number of its document."""
        return yaml_lines(self._data, fields)


class JsonFile:
    """One object, or a List whose items count as documents: decoded one at a time, a dump takes little memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        top = json.decode(data, type=dict[str, Raw])
        is_list = "items" in top and json.decode(top.get("kind", b"null")) == "List"
        self._items = json.decode(top["items"], type=list[Raw]) if is_list else [Raw(data)]

    def documents(self) -> Iterator[Any]:
        try:
            yield from map(json.decode, self._items)
        except (DecodeError, UnicodeDecodeError) as error:
            raise Unreadable(f"not valid JSON: {error}") from None

    def lines(self, fields: Collection[Steps]) -> dict[Steps, int]:
        by_item = defaultdict(list)
        for item, *steps in fields:
            by_item[item].append((0, *steps))
        lines: dict[Steps, int] = {}
        start = end = lines_before = 0
        for number, text in enumerate(map(bytes, self._items)):
            found = self._data.find(text, end)
            lines_before += self._data.count(b"\n", start, found)
            start, end = found, found + len(text)
            if number in by_item:
                within = yaml_lines(text, by_item[number]) if b"\n" in text else dict.fromkeys(by_item[number], 1)
                lines |= {(number, *steps[1:]): lines_before + line for steps, line in within.items()}
        return lines


def parse(data: bytes) -> JsonFile | YamlFile:
    """JSON is also YAML, and is only told apart because it can be read ten times as fast."""
    try:
        return JsonFile(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return YamlFile(data)
