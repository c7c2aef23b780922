"""What all objects have: metadata, and selectors of labels."""

from collections.abc import Mapping
from typing import Any

from berth.shared.clock import parse_time
from berth.shared.manifests.schema.annotations import ANNOTATIONS, OBJECT_LABELS
from berth.shared.manifests.schema.rules import (
    BOOLEAN,
    TEXT,
    Check,
    Document,
    Finding,
    Findings,
    ListOf,
    Parsed,
    Record,
    Remembered,
    Rule,
    Text,
    one_of,
)
from berth.shared.manifests.schema.words import DNS_LABEL, DNS_NAME, LABEL_KEY, LABEL_VALUE, LABELS

_TIME = Parsed(parse_time)
_OWNER = Record(
    {"kind": TEXT, "name": TEXT, "uid": TEXT, "controller": BOOLEAN},
    unchecked="apiVersion blockOwnerDeletion",
    required=("kind", "name"),
)


def _metadata(name: Text, namespace: Text, required: tuple[str, ...] = ()) -> Record:
    return Record(
        {
            "name": name,
            "generateName": TEXT,
            "namespace": namespace,
            "uid": TEXT,
            "labels": OBJECT_LABELS,
            "annotations": ANNOTATIONS,
            "ownerReferences": ListOf(_OWNER),
            "creationTimestamp": _TIME,
            "deletionTimestamp": _TIME,
        },
        unchecked="resourceVersion generation selfLink finalizers managedFields deletionGracePeriodSeconds",
        required=required,
    )


TEMPLATE_METADATA = _metadata(TEXT, TEXT)


def whole_object(
    fields: Mapping[str, Rule], *checks: Check, name: Text = DNS_NAME, unchecked: str = "status", **options: Any
) -> Record:
    """Its checks can rely on `metadata` and, if the kind has one, on `spec`."""
    fields = {key: Remembered(rule) if key == "spec" and type(rule) is Record else rule for key, rule in fields.items()}
    return Record(
        {"metadata": _metadata(name, DNS_LABEL, required=("name",)), **fields},
        *checks,
        unchecked=f"apiVersion kind {unchecked}",
        required=("metadata", "spec") if "spec" in fields else ("metadata",),
        **options,
    )


def _operands(requirement: Document) -> Findings:
    operator, count = requirement["operator"], len(requirement.get("values", ()))
    if operator in ("In", "NotIn") and not count:
        yield Finding(("values",), f"must not be empty with the operator {operator}")
    elif operator in ("Exists", "DoesNotExist") and count:
        yield Finding(("values",), f"must be empty with the operator {operator}")
    elif operator in ("Gt", "Lt") and count != 1:
        yield Finding(("values",), f"must have exactly one entry with the operator {operator}")


def requirements(*more_operators: str, value: Text = LABEL_VALUE) -> ListOf:
    operator = one_of("In", "NotIn", "Exists", "DoesNotExist", *more_operators)
    fields = {"key": LABEL_KEY, "operator": operator, "values": ListOf(value)}
    return ListOf(Record(fields, _operands, required=("key", "operator")))


LABEL_SELECTOR = Record({"matchLabels": LABELS, "matchExpressions": requirements()})
