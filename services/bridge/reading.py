"""Reads the cluster's objects, and tells the operator what in them Berth ignores or cannot judge."""

import logging
from collections.abc import Callable
from typing import TypeVar

from msgspec import Raw

from berth.shared.kube.meta import Object
from berth.shared.manifests import Fault, from_cluster

MOST_REMEMBERED = 4096

log = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound=Object)

_said: set[tuple[str, str, str]] = set()


def warn_once(fault: Fault) -> None:
    """Names only the first object, since thousands of nodes or pods may be alike."""
    gist = fault.kind, fault.field, fault.message
    if gist not in _said:
        if len(_said) >= MOST_REMEMBERED:
            _said.clear()
        _said.add(gist)
        log.warning("%s", fault)


def read(kind: type[Kind], raw: Raw | bytes, warn: Callable[[Fault], None] = warn_once) -> Kind:
    whole = from_cluster(kind.__name__, bytes(raw), warn)
    assert isinstance(whole, kind)
    return whole
