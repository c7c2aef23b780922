"""Turns files and documents into objects, and gathers every fault on the way."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from berth.shared.kube import KINDS, AnyObject
from berth.shared.kube.pods import Pod
from berth.shared.manifests.faults import Fault, Steps, Unreadable, spell_field
from berth.shared.manifests.files import JsonFile, YamlFile, files_in, read_file
from berth.shared.manifests.kinds import stated_by_list, why_not_read
from berth.shared.manifests.limits import TOO_DEEP
from berth.shared.manifests.names import NameMaker
from berth.shared.manifests.objects import is_stored, read_object
from berth.shared.manifests.resizing import as_enacted
from berth.shared.manifests.schema.rules import Document, Finding, Weight, suggestion
from berth.shared.manifests.versions import VERSIONS

_LIST_FIELDS = ("apiVersion", "kind", "metadata", "items")
_NO_OBJECT = Finding((), "not a Kubernetes object, which is a map with an apiVersion and a kind")


class Reading(Struct):
    objects: list[AnyObject] = []
    errors: list[Fault] = []
    warnings: list[Fault] = []


def load(paths: Sequence[str], *, salt: str = "", namespace: str = "") -> Reading:
    """Reads files, folders and `-`. Another `salt` gives other names for `generateName`.

    As with kubectl's `-n`, a `namespace` is that of the objects that name none, and the others must agree with it.
    """
    reading, names = Reading(), NameMaker(salt)
    for path in paths:
        if not (files := files_in(path)):
            reading.errors.append(Fault(file=path, message="the folder has no .yaml, .yml or .json file"))
        for file in files:
            _FileReader(file, reading, names, namespace).load()
    return reading


def check(documents: Iterable[Any], file: str = "", *, salt: str = "") -> Reading:
    """As `load`, for documents that are parsed already."""
    reading = Reading()
    reader = _FileReader(file, reading, NameMaker(salt))
    reader.read(documents)
    reader.finish(None)
    return reading


def fault_in(document: Any, finding: Finding, file: str = "") -> Fault:
    """Names the object as far as the document does."""
    kind, metadata = _text(document, "kind"), document.get("metadata") if isinstance(document, dict) else None
    namespace = _text(metadata, "namespace")
    if kind in KINDS:
        namespace = (namespace or "default") if KINDS[kind].namespaced else ""
    name = _text(metadata, "name") or _text(metadata, "generateName")
    field = spell_field(finding.steps)
    return Fault(file=file, kind=kind, namespace=namespace, name=name, field=field, message=finding.message)


def _text(document: Any, key: str) -> str:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, str) else ""


class _Note(NamedTuple):
    place: Steps  # From the number of the document.
    fault: Fault


class _FileReader:
    """Lines take a second pass over the file, so they are looked up at the end, and only for faults."""

    def __init__(self, file: str, reading: Reading, names: NameMaker, namespace: str = "") -> None:
        self._file, self._reading, self._names, self._namespace = file, reading, names, namespace
        self._is_empty = True
        self._lists: set[int] = set()  # The identities of the `items` that were read in the document at hand.
        self._errors: list[_Note] = []
        self._warnings: dict[tuple[str, Finding], _Note] = {}  # A dump may repeat one for thousands of objects.
        self._repeats: dict[tuple[str, Finding], int] = {}

    def load(self) -> None:
        parsed = None
        try:
            parsed = read_file(self._file)
            self.read(parsed.documents())
        except Unreadable as error:
            self.finish(parsed)
            self._reading.errors.append(Fault(file=self._file, line=error.line, message=str(error)))
            return
        self.finish(parsed)
        if self._is_empty:
            self._reading.warnings.append(Fault(file=self._file, message="the file has no objects"))

    def read(self, documents: Iterable[Any]) -> None:
        for number, document in enumerate(documents):
            self._is_empty &= not document
            self._lists.clear()
            try:
                self._document(document, (number,))
            except RecursionError:
                self._error(document, (number,), Finding((), TOO_DEEP))

    def finish(self, parsed: JsonFile | YamlFile | None) -> None:
        if not (self._errors or self._warnings):
            return
        lines = parsed.lines([note.place for note in (*self._errors, *self._warnings.values())]) if parsed else {}
        errors = (replace(fault, line=lines.get(place, 0)) for place, fault in self._errors)
        self._reading.errors += sorted(errors, key=lambda fault: fault.line)
        for key, (place, fault) in self._warnings.items():
            others = self._repeats.get(key)
            message = f"{fault.message} (and {others:,} more like it)" if others else fault.message
            self._reading.warnings.append(replace(fault, line=lines.get(place, 0), message=message))

    def _document(self, document: Any, at: Steps) -> None:
        if document is None:
            return
        if not isinstance(document, dict):
            self._error(document, at, _NO_OBJECT)
            return
        kind, version = _text(document, "kind"), _text(document, "apiVersion")
        if version in VERSIONS.get(kind, ()):
            self._object(kind, document, at)
        elif (stated := stated_by_list(kind, document.get("apiVersion"))) is not None:
            self._list(document, at, stated)
        elif document:
            self._skip(document, at, why_not_read(kind, version))

    def _object(self, kind: str, document: Document, at: Steps) -> None:
        if self._namespace and KINDS[kind].namespaced and isinstance(metadata := document.get("metadata"), dict):
            if not metadata.get("namespace"):
                document = document | {"metadata": metadata | {"namespace": self._namespace}}
            elif metadata["namespace"] != self._namespace:
                self._error(document, at, Finding(("metadata", "namespace"), f"differs from -n {self._namespace}"))
        whole, errors, warnings = read_object(kind, document, self._names, stored=is_stored(document))
        if type(whole) is Pod and whole.status.phase:
            whole = as_enacted(whole, document["status"])
        if whole is not None:
            self._reading.objects.append(whole)
        for finding in errors:
            self._error(document, at, finding)
        for finding in warnings:
            self._warn(document, at, finding)

    def _list(self, document: Document, at: Steps, stated: Document) -> None:
        items = document.get("items") or ()
        for key in sorted(document.keys() - set(_LIST_FIELDS)):
            self._error(document, at, Finding((key,), f"unknown field{suggestion(key, _LIST_FIELDS)}"))
        if not isinstance(items, list | tuple):
            self._error(document, at, Finding(("items",), "must be a list"))
            return
        if items and id(items) in self._lists:  # A few such lines would stand for millions of objects.
            self._error(document, at, Finding(("items",), "an alias may not repeat a whole List"))
            return
        self._lists.add(id(items))
        for index, item in enumerate(items):
            self._document(stated | item if stated and isinstance(item, dict) else item, (*at, "items", index))

    def _skip(self, document: Document, at: Steps, why: Finding) -> None:
        if why.weight is Weight.WARNING:
            self._warn(document, at, why)
        elif is_stored(document):
            self._warn(document, at, why._replace(message=f"{why.message}, so the object is skipped"))
        else:
            self._error(document, at, why)

    def _error(self, document: Any, at: Steps, finding: Finding) -> None:
        self._errors.append(_Note(at + finding.steps, fault_in(document, finding, self._file)))

    def _warn(self, document: Document, at: Steps, finding: Finding) -> None:
        key = _text(document, "kind"), finding
        if key not in self._warnings:
            self._warnings[key] = _Note(at + finding.steps, fault_in(document, finding, self._file))
        else:
            self._repeats[key] = self._repeats.get(key, 0) + 1
