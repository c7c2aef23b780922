"""What all events share. A tag never changes, and a field that is added later has a default."""

from enum import StrEnum

from msgspec import Struct

from berth.shared.kube.meta import Key

GangId = str
"""The workload's key, `#` and a number that is never used again: `Job/default/train#17`."""

ShapeId = str
"""The digest of a `Shape`."""


def workload_of(gang: GangId) -> Key:
    return gang.rpartition("#")[0]


class Service(StrEnum):
    GATEWAY = "gateway"
    SIMULATOR = "simulator"
    BRIDGE = "bridge"
    INVENTORY = "inventory"
    ORCHESTRATION = "orchestration"
    ACCOUNTING = "accounting"
    ALLOCATION = "allocation"
    JOURNAL = "journal"


class Value(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A part of an event. Readers share one copy, so nobody may change a dict inside it."""


class BaseEvent(Value, frozen=True, tag_field="type"):
    """No event has a field `seq`, `time`, `service`, `by` or `trace`: the log adds those."""
