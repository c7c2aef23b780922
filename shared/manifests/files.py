"""Finds the files that `-f` names, and the documents and lines in them."""

import os
import re
import sys
from codecs import BOM_UTF8, iterdecode
from collections import defaultdict
from collections.abc import Collection, Iterator
from json import detect_encoding
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Raw, Struct, ValidationError, json

from berth.shared.manifests.faults import Steps, Unreadable
from berth.shared.manifests.kinds import stated_by_list
from berth.shared.manifests.limits import MAX_FILE_BYTES, TOO_DEEP
from berth.shared.manifests.versions import Document

_SUFFIXES = (".yaml", ".yml", ".json")
_TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB: split it into several files"
_SURELY_JSON_BYTES = 2**20


def files_in(path: str) -> list[str]:
    """The path itself or, for a folder, the manifests at any depth under it that are not hidden."""
    folder = Path(path)
    if path in ("-", "") or not folder.is_dir():
        return [path]
    found = (file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES and not file.is_dir())
    return sorted(str(file) for file in found if not any(part[0] == "." for part in file.relative_to(folder).parts))


def read_file(path: str) -> "JsonFile | YamlFile":
    """Raises Unreadable."""
    return _parse(_as_utf8(_read_bytes(path)))


def _read_bytes(path: str) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    raise Unreadable(_TOO_LARGE)
                data = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size.
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(_TOO_LARGE)
    return data


def _as_utf8(data: bytes) -> bytes:
    """Without the byte order marks, of which files that were joined have several."""
    if (encoding := detect_encoding(data)).startswith("utf-8"):
        return data.replace(BOM_UTF8, b"")
    pieces = (data[start : start + 2**20] for start in range(0, len(data), 2**20))  # Whole, the text may take 2 GiB.
    try:
        return b"".join(map(str.encode, iterdecode(pieces, encoding))).replace(BOM_UTF8, b"")
    except UnicodeDecodeError as error:
        raise Unreadable(f"not UTF-8 or UTF-16 text: {error.reason}") from None


class YamlFile:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def documents(self) -> Iterator[Any]:
        from berth.shared.manifests.yaml_values import yaml_documents

        return yaml_documents(self._data)

    def lines(self, fields: Collection[Steps]) -> dict[Steps, int]:
        """A field's first step is the number of its document."""
        from berth.shared.manifests.yaml_values import yaml_lines

        return yaml_lines(self._data, fields)


class _List(Struct, rename="camel", forbid_unknown_fields=True):
    kind: str
    items: list[Raw]
    api_version: Any = None
    metadata: Any = None


def _items_of(value: Raw) -> list[tuple[Raw, Document]]:
    """Each with what its list states for all."""
    try:
        whole = json.decode(value, type=_List)
    except ValidationError:
        return [(value, {})]
    stated = stated_by_list(whole.kind, whole.api_version)
    return [(value, {})] if stated is None else [(item, stated) for item in whole.items]


class JsonFile:
    """One or more objects. The items of a List count as documents: decoded one by one, a dump takes little memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._items = [item for value in json.Decoder(Raw).decode_lines(data) for item in _items_of(value)]

    def documents(self) -> Iterator[Any]:
        for number, (item, stated) in enumerate(self._items):
            try:
                document = json.decode(item)
            except (DecodeError, UnicodeDecodeError) as error:
                raise Unreadable(f"not valid JSON: {error}", self.lines([(number,)])[number,]) from None
            except RecursionError:
                raise Unreadable(TOO_DEEP) from None
            yield stated | document if stated and isinstance(document, dict) else document

    def lines(self, fields: Collection[Steps]) -> dict[Steps, int]:
        by_item = defaultdict(list)
        for item, *steps in fields:
            by_item[int(item)].append((0, *steps))
        lines: dict[Steps, int] = {}
        start = end = lines_before = 0
        for number, text in enumerate(bytes(item) for item, _ in self._items[: max(by_item) + 1]):
            found = self._data.find(text, end)
            lines_before += self._data.count(b"\n", start, found)
            start, end = found, found + len(text)
            if wanted := by_item.get(number):
                within = YamlFile(text).lines(wanted) if b"\n" in text else dict.fromkeys(wanted, 1)
                lines |= {(number, *steps[1:]): lines_before + (line or 1) for steps, line in within.items()}
        return lines


def _parse(data: bytes) -> JsonFile | YamlFile:
    """JSON is also YAML, and is only told apart because it can be read ten times as fast."""
    try:
        return JsonFile(data.removeprefix(b"---").replace(b"\n---", b"\n"))
    except DecodeError as error:
        where = re.search(r"\(byte (\d+)\)", str(error))
        offset = int(where[1]) if where else len(data)
        # A large dump that is damaged would fail as YAML too, but only after minutes. YAML may follow a `---`.
        if offset > _SURELY_JSON_BYTES and b"\n---" not in data:
            raise Unreadable(f"not valid JSON: {error}", data.count(b"\n", 0, offset) + 1) from None
    except (UnicodeDecodeError, RecursionError):
        pass
    return YamlFile(data)
