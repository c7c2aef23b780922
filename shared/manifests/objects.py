"""Turns one document into one trimmed object, and back."""

from functools import cache
from typing import Any, NamedTuple, get_type_hints

from msgspec import ValidationError, convert, to_builtins

from berth.shared.kube import KINDS, AnyObject
from berth.shared.manifests.faults import Steps, spell_field
from berth.shared.manifests.names import NameMaker, sample_name
from berth.shared.manifests.schema import SCHEMAS
from berth.shared.manifests.schema.rules import Document, Finding, Shared, Unusable, Weight
from berth.shared.manifests.trim import trim_annotations, trim_spec, trim_status
from berth.shared.manifests.versions import VERSIONS, as_written, is_respelt, upgraded

_TRIMMED = "trimmedByBerth"


class Verdict(NamedTuple):
    object: AnyObject | None  # None if it is refused, or has not even a name.
    errors: list[Finding]
    warnings: list[Finding]


def as_document(whole: AnyObject) -> Document:
    """A manifest that reads back as the same object, though it lacks what trimming took, such as images."""
    document: Document = to_builtins(whole)
    return {"apiVersion": VERSIONS[document["kind"]][0], **document, _TRIMMED: True}


def is_stored(document: Document) -> bool:
    """Whether it came from an API server."""
    metadata = document.get("metadata")
    return isinstance(metadata, dict) and isinstance(uid := metadata.get("uid"), str) and uid != ""


def read_object(kind: str, document: Document, names: NameMaker, *, stored: bool) -> Verdict:
    """An object from an API server has no errors: what Berth cannot judge becomes its `fault`."""
    trimmed = bool(document.get(_TRIMMED))
    prepared, prefix = _prepared(kind, document, stored)
    findings: list[Finding] = []
    record = SCHEMAS[kind].read(prepared, (), findings)
    _complete_metadata(kind, record["metadata"], prefix and names.make(prefix))
    parts = _typed_parts(kind, record, findings)
    if findings and is_respelt(kind, document):
        findings = [each._replace(steps=as_written(each.steps, document)) for each in findings]
    errors, warnings = _weighed(findings, stored, trimmed) if findings else ([], [])
    if not stored:
        return Verdict(None if errors else convert(parts, KINDS[kind]), errors, warnings)
    if trimmed and document.get("fault"):
        parts["fault"] = str(document["fault"])  # Trimming may have taken its cause.
    elif errors:
        parts["fault"] = f"{spell_field(errors[0].steps)}: {errors[0].message}"
    warnings += (each._replace(message=f"{each.message}, so Berth cannot judge this object") for each in errors)
    return Verdict(convert(parts, KINDS[kind]) if record["metadata"].get("name") else None, [], warnings)


def _prepared(kind: str, document: Document, stored: bool) -> tuple[Document, str]:
    """A copy as the schema takes it, and the prefix for a name if one has to be made."""
    prepared, prefix = document.copy(), ""
    if prepared.pop(_TRIMMED, None):
        prepared.pop("fault", None)
    if prepared.get("spec") is None and "spec" in _part_types(kind):
        prepared["spec"] = {}
    elif is_respelt(kind, document):
        prepared["spec"] = upgraded(kind, prepared["spec"])
    metadata = document.get("metadata") or {}
    if isinstance(metadata, dict) and not metadata.get("name") and isinstance(metadata.get("generateName"), str):
        prefix = "" if stored else metadata["generateName"]
    prepared["metadata"] = metadata | {"name": sample_name(prefix)} if prefix else metadata
    return prepared, prefix


def _complete_metadata(kind: str, metadata: Document, made_name: str) -> None:
    if made_name:
        metadata["name"] = made_name
    metadata["namespace"] = metadata.get("namespace", "default") if KINDS[kind].namespaced else ""
    if "annotations" in metadata:
        metadata["annotations"] = trim_annotations(metadata["annotations"], kind)


@cache
def _part_types(kind: str) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(KINDS[kind]).items() if name in ("spec", "status")}


def _typed_parts(kind: str, record: Document, findings: list[Finding]) -> Document:
    """Puts the spec and the status in their types, trimmed. Objects whose specs are spelt alike share one."""
    for name, part_type in _part_types(kind).items():
        part = record.pop(name, None)
        if type(part) is Shared and part.built is not None:
            record[name] = part.built
        elif part is not None:
            try:
                record[name] = (trim_spec if name == "spec" else trim_status)(_converted(part, part_type))
            except ValidationError as error:  # In a field that the schema leaves unchecked.
                findings.append(Finding((name,), str(error)))
                continue
            if type(part) is Shared:
                part.built = record[name]
    return record


def _converted(part: Any, part_type: Any) -> Any:
    try:
        return convert(part, part_type)
    except ValidationError:
        return convert(_without_nulls(part), part_type)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _weighed(findings: list[Finding], stored: bool, trimmed: bool) -> tuple[list[Finding], list[Finding]]:
    """The errors, one for each field, and the warnings."""
    unusable = {each.steps for each in findings if type(each) is Unusable}
    errors: dict[Steps, Finding] = {}
    warnings = []
    for each in findings:
        if each.weight is Weight.WARNING or (each.weight is Weight.UNKNOWN and stored):
            warnings.append(each)
        elif each.weight is Weight.FORMAL and (stored or trimmed):
            pass
        elif not any(each.steps[:length] in unusable for length in range(len(each.steps))):
            errors.setdefault(each.steps, each)
    return list(errors.values()), warnings
