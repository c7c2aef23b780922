"""Turns documents into objects, and gathers every fault on the way."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from berth.shared.kube import KINDS, AnyObject
from berth.shared.manifests.faults import Fault, Unreadable
from berth.shared.manifests.files import files_in, parse, read_bytes
from berth.shared.manifests.names import NameMaker
from berth.shared.manifests.trim import trim, trim_annotations
from berth.shared.manifests.versions import upgraded


class Reading(Struct):
    objects: list[AnyObject] = []
    errors: list[Fault] = []
    warnings: list[Fault] = []


def load(paths: Sequence[str], *, salt: str = "") -> Reading:
    """Reads files, folders and `-`. Another `salt` gives other names for `generateName`."""
    reading, names = Reading(), NameMaker(salt)
    for file in (file for path in paths for file in files_in(path)):
        try:
            _add(reading, parse(read_bytes(file)).documents(), file, names)
        except Unreadable as error:
            reading.errors.append(Fault(file=file, line=error.line, message=str(error)))
    return reading


def check(documents: Iterable[Any], file: str = "", *, salt: str = "") -> Reading:
    """As `load`, for documents that are parsed already."""
    reading = Reading()
    _add(reading, documents, file, NameMaker(salt))
    return reading


def _add(reading: Reading, documents: Iterable[Any], file: str, names: NameMaker) -> None:
    for document in filter(None, documents):
        if not isinstance(document, dict):
            reading.errors.append(Fault(file=file, message="not a Kubernetes object"))
        elif (kind := document.get("kind", "")) == "List":
            _add(reading, document.get("items") or (), file, names)
        elif kind not in KINDS:
            reading.warnings.append(Fault(file=file, kind=kind, message="skipped: no bearing on scheduling"))
        else:
            try:
                reading.objects.append(build(kind, document, names))
            except ValidationError as error:
                reading.errors.append(Fault(file=file, kind=kind, message=str(error)))


def build(kind: str, document: Any, names: NameMaker) -> AnyObject:
    whole = trim(convert(upgraded(kind, _without_nulls(document)), KINDS[kind]))
    metadata = replace(
        whole.metadata,
        name=whole.metadata.name or names.make(document.get("metadata", {}).get("generateName", "")),
        namespace=(whole.metadata.namespace or "default") if whole.namespaced else "",
        annotations=trim_annotations(whole.metadata.annotations, kind),
    )
    return replace(whole, metadata=metadata, fault="")


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
