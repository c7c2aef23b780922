"""What a request asks for, and the events that it takes, given what exists."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from msgspec import DecodeError, Struct, ValidationError, convert, json

from berth.services.gateway.catalog import Catalog
from berth.services.gateway.submission import facts_of
from berth.services.gateway.updates import refused_updates
from berth.shared import manifests
from berth.shared.cel.trial import refusals
from berth.shared.client.api import Change, Outcome
from berth.shared.client.errors import Refused
from berth.shared.events import Event
from berth.shared.events.facts import ArrivalScheduled, ObjectDeleted, SelectorRefused
from berth.shared.kube import KINDS
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.manifests import Fault

_KINDS_WITH_SELECTORS = ("DeviceClass/", "ResourceClaim/", "ResourceClaimTemplate/")


class Plan(Struct, gc=False):
    events: list[Event] = []
    changes: list[Change] = []
    seq: int = 0  # The last event that had already done some of it.

    def note(self, key: Key, outcome: Outcome) -> None:
        self.changes.append(Change(*split_key(key), outcome))


class Wish(ABC):
    """A request that has been read. Making one raises Refused."""

    keys: set[Key]
    warnings: list[Fault]

    @abstractmethod
    def plan(self, catalog: Catalog, doubtful: Collection[Key]) -> Plan:
        """The catalog may be behind on the doubtful keys."""


class Application(Wish):
    def __init__(self, body: bytes, salt: str) -> None:
        reading = manifests.check([_document(body)], salt=salt)
        if reading.errors:
            raise Refused("invalid", reading.errors)
        self.keys, self.warnings = {each.key for each in reading.objects}, reading.warnings
        self._refusals: list[SelectorRefused] = []
        self.needs_trial = any(key.startswith(_KINDS_WITH_SELECTORS) for key in self.keys)
        # Of the copies of an object that arrive at one time, the last counts.
        self._arrivals = {}
        for each in reading.objects:
            facts = facts_of(each)
            self._arrivals[each.key, facts[0].after if isinstance(facts[0], ArrivalScheduled) else 0] = each, facts

    def try_selectors(self) -> None:
        """It may wait for child processes."""
        self._refusals = refusals(submitted for submitted, _ in self._arrivals.values())

    def plan(self, catalog: Catalog, doubtful: Collection[Key]) -> Plan:
        if faults := refused_updates((submitted for submitted, _ in self._arrivals.values()), catalog.outline):
            raise Refused("invalid", faults)
        plan = Plan()
        for (key, delay), (submitted, facts) in self._arrivals.items():
            if key not in doubtful and (seq := catalog.seq_of(submitted)):
                plan.seq = max(plan.seq, seq)
                plan.note(key, "unchanged")
            else:
                plan.events += facts
                plan.note(key, "scheduled" if delay else "configured" if key in catalog.objects else "created")
        if plan.events:
            plan.events[:0] = self._refusals
        return plan


class _Metadata(Struct):
    name: str
    namespace: str | None = None
    uid: str | None = None


class _Named(Struct):
    kind: str
    metadata: _Metadata


class _List(Struct):
    items: list[_Named] | None = None


class Deletion(Wish):
    def __init__(self, body: bytes) -> None:
        self._uids: dict[Key, str] = {}
        self.warnings = []
        for named in _names_in(_document(body)):
            kind, metadata = named.kind, named.metadata
            if kind in KINDS:
                namespace = (metadata.namespace or "default") if KINDS[kind].namespaced else ""
                self._uids[key_of(kind, namespace, metadata.name)] = metadata.uid or ""
            else:
                self.warnings.append(Fault(kind=kind, name=metadata.name, message="skipped: Berth keeps no such kind"))
        self.keys = set(self._uids)

    def plan(self, catalog: Catalog, doubtful: Collection[Key]) -> Plan:
        plan = Plan()
        for key, uid in self._uids.items():
            if key in doubtful or catalog.has(key, uid) or (key in catalog.scheduled and not uid):
                plan.events.append(ObjectDeleted(key, uid))
                plan.note(key, "deleted")
            else:
                plan.note(key, "absent")
        return plan


def _names_in(document: dict[str, Any]) -> list[_Named]:
    try:
        return convert(document, _List).items or [] if document.get("kind") == "List" else [convert(document, _Named)]
    except ValidationError as error:
        raise Refused("invalid", f"each object needs a kind and a metadata.name: {error}") from None


def _document(body: bytes) -> dict[str, Any]:
    try:
        document = json.decode(body, type=dict[str, Any])
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise Refused("invalid", f"the body must be an object or a List, as JSON: {error}") from None
    if not document:
        raise Refused("invalid", "the body is empty: it must be an object or a List")
    return document
