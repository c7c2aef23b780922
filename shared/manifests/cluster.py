"""Reads the objects that an API server sends."""

from msgspec import ValidationError, convert, json

from berth.shared.kube import KINDS, AnyObject
from berth.shared.manifests.names import NameMaker
from berth.shared.manifests.reading import build


def from_cluster(kind: str, raw: bytes) -> AnyObject:
    """Never refuses an object: one that Berth cannot judge has a `fault`."""
    document = json.decode(raw)
    try:
        return build(kind, document, NameMaker(""))
    except ValidationError as error:
        whole: AnyObject = convert({"metadata": document["metadata"], "fault": str(error)}, KINDS[kind])
        return whole
