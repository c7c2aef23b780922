"""What all Kubernetes objects have: metadata, a key and label selectors."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from msgspec import Struct

Labels = dict[str, str]

Key = str
"""`Kind/namespace/name`, with an empty namespace for a cluster-wide kind."""


class KeyParts(NamedTuple):
    kind: str
    namespace: str
    name: str


def key_of(kind: str, namespace: str, name: str) -> Key:
    return f"{kind}/{namespace}/{name}"


def split_key(key: Key) -> KeyParts:
    return KeyParts(*key.split("/", 2))


class Part(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Spelt as Kubernetes spells it, with only the fields that bear on scheduling: decoding drops the rest."""


class OwnerReference(Part, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: Labels = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class Object(Part, frozen=True, tag_field="kind"):
    """A whole object, whose class is named as its kind."""

    namespaced: ClassVar[bool] = False

    metadata: Metadata = Metadata()
    fault: str = ""  # Why Berth cannot judge this object, which an API server has accepted.

    @property
    def key(self) -> Key:
        return key_of(type(self).__name__, self.metadata.namespace, self.metadata.name)


class NamespacedObject(Object, frozen=True):
    namespaced: ClassVar[bool] = True


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""


class Requirement(Part, frozen=True):
    """One expression of a label selector or a node selector."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is missing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = _int64(value), _int64(self.values[0])
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False


class LabelSelector(Part, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            expression.accepts(labels.get(expression.key)) for expression in self.match_expressions
        )


def _int64(text: str | None) -> int | None:
    """As Go's ParseInt reads it, which is stricter than `int`."""
    if not text or not text.isascii() or not text[text[0] in "+-" :].isdigit():
        return None
    number = int(text)
    return number if -(2**63) <= number < 2**63 else None
