"""Judges allocation. Facts may overbook; a decision answers only for the accounts that it draws on."""

from collections.abc import Iterable, Iterator

from berth.engine.verify.auditor import Auditor, Fault, Report
from berth.engine.verify.books import Book
from berth.engine.verify.claims import claim_faults
from berth.engine.verify.devices import Catalogue
from berth.engine.verify.facts import Accounts, Nodes, Objects
from berth.engine.verify.gangs import Gang
from berth.engine.verify.ledger import Slot
from berth.engine.verify.neighbours import Resident
from berth.engine.verify.sites import Site, Spots, domain_faults
from berth.engine.verify.terms import flavor_faults, price_faults, queue_faults, shape_faults
from berth.shared.config import Config
from berth.shared.events import Batch, Event
from berth.shared.events.accounting import SlotRepriced
from berth.shared.events.allocation import GangEvicted, GangPlaced, GangReserved, ReservationDropped, SlotsMoved
from berth.shared.events.base import GangId, Service
from berth.shared.events.devices import ClaimGrant
from berth.shared.events.edge import GangVacated, SlotsVacated
from berth.shared.events.facts import ConfigChanged, EdgeLost, EdgeSynced, ObjectApplied, ObjectDeleted, SelectorRefused
from berth.shared.events.orchestration import GangRequested, GangWithdrawn
from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from berth.shared.kube.meta import Key
from berth.shared.kube.nodes import Node
from berth.shared.kube.policies import PersistentVolume, PersistentVolumeClaim

Runs = list[tuple[str, Slot, int]]


class Placements(Auditor):
    services = frozenset({Service.ALLOCATION})

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self._nodes = Nodes(report)
        self._accounts = Accounts(report)
        self._objects = Objects(
            DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate, PersistentVolume, PersistentVolumeClaim
        )
        self._catalogue = Catalogue()
        self._config = Config()
        self._synced = False
        self._gangs: dict[GangId, Gang] = {}
        self._changed_claims: dict[Key, ResourceClaim | None] = {}
        self._moves: dict[GangId, list[SlotsMoved]] = {}  # In the batch at hand.
        self._lifted: dict[tuple[GangId, str, int], Slot] = {}
        # What is on the nodes, and what will be once the gangs that reservations wait for have made way.
        self._now = Book(self._nodes, self._accounts, self._catalogue)
        self._later = Book(self._nodes, self._accounts, self._catalogue)

    def hear(self, batch: Batch) -> None:
        self._moves, self._lifted = {}, {}
        for event in batch.events:
            if type(event) is SlotsMoved:
                self._moves.setdefault(event.gang, []).append(event)
        super().hear(batch)

    def see(self, batch: Batch) -> None:
        self._nodes.hear(batch)
        self._accounts.hear(batch)
        super().see(batch)

    def catch_up(self, position: int) -> None:
        super().catch_up(position)
        # Last, since a claim may come before the slices that say what its devices consume.
        for key, claim in self._changed_claims.items():
            self._now.hold(key, claim)
            self._later.hold(key, claim)
        self._changed_claims.clear()

    def observe(self, event: Event) -> None:
        match event:
            case ObjectApplied() | ObjectDeleted():
                self._note_object(event)
            case GangRequested():
                self._gangs[event.gang] = Gang(event)
            case GangWithdrawn(gang=name) | GangVacated(gang=name) if name in self._gangs:
                gang = self._gangs[name]
                gang.leaving = True
                # A placement that was in flight when its gang was withdrawn is void.
                if type(event) is GangVacated or not 0 < gang.placed_at < self.position:
                    self._strike(self._gangs.pop(name))
            case SlotsVacated(gang=name) if name in self._gangs:
                self._replace(self._gangs[name], event.pod_set, dict.fromkeys(event.ranks))
            case SlotRepriced(gang=name) if name in self._gangs:
                if slot := self._gangs[name].slots.get(event.pod_set, {}).get(event.rank):
                    quota = {key: min(each, event.requests.get(key[-1], each)) for key, each in slot.quota.items()}
                    resized = slot._replace(requests=event.requests, quota=quota)
                    self._replace(self._gangs[name], event.pod_set, {event.rank: resized})
            case GangPlaced(gang=name) if name in self._gangs:
                self._hand_over_claims(self._gangs[name])
            case SelectorRefused():
                self._catalogue.refused.add(event.expression)
            case ConfigChanged():
                self._config = event.config
            case EdgeSynced() | EdgeLost():
                self._synced = type(event) is EdgeSynced

    def judge(self, event: Event) -> None:
        if not isinstance(event, GangPlaced | GangReserved | SlotsMoved | GangEvicted | ReservationDropped):
            return
        gang = self._gangs.get(event.gang)
        faults: Iterable[Fault] = ()
        if gang is None:
            faults = [("gang", "it was never requested, or is gone")]
        elif isinstance(event, GangPlaced | GangReserved):
            faults = self._grant(gang, event)
        elif isinstance(event, SlotsMoved):
            faults = self._move(gang, event)
        elif isinstance(event, GangEvicted):
            gang.leaving = True
            if event.preemptor and gang.request.protected:
                faults = [("preemption", f"it is protected, and was evicted for {event.preemptor}")]
        elif gang.reserved:
            self._strike(gang)
        for rule, message in dict.fromkeys(faults):
            self.report(rule, f"{event.gang}: {message}")

    def _grant(self, gang: Gang, event: GangPlaced | GangReserved) -> Iterator[Fault]:
        if gang.placed_at:
            yield "gang", f"it was placed already, by event {gang.placed_at}"
            return
        promised = gang.reserved and type(event) is GangPlaced and gang.is_charged_as(event.pod_sets)
        self._strike(gang)
        gang.take(event.pod_sets, event.queue, self._accounts.shapes)
        malformed = list(shape_faults(gang, self._accounts))
        yield from malformed
        if isinstance(event, GangReserved):
            gang.reserved = True
            yield from self._make_way(event.waits_for)
        else:
            gang.placed_at = self.position
        books = [self._later] if gang.reserved else [self._now, self._later]
        drawn = [(book, book.enter(gang)) for book in books]
        if malformed or gang.bound:
            return
        under_quota = not promised and not gang.request.admitted
        if not promised:
            yield from self._haste_faults(gang)
            yield from price_faults(gang, self._accounts)
            yield from flavor_faults(gang, event.queue, self._accounts)
        if under_quota:
            yield from queue_faults(gang, event.queue, self._accounts, self._config)
        runs = list(gang.runs())
        joined = self._gangs.get(gang.request.joins)
        yield from self._site_faults(gang, runs, self._spots(gang), self._spots(joined, whole=True) if joined else [])
        for book, accounts in drawn[:1] if promised else drawn:
            yield from book.excesses(accounts, quota=under_quota)
            yield from book.clashes(gang, runs)

    def _move(self, gang: Gang, event: SlotsMoved) -> Iterator[Fault]:
        for move in self._moves.pop(event.gang, ()) if gang.placed_at else ():  # All leave before any lands.
            slots = gang.slots.get(move.pod_set, {})
            self._lifted |= {(move.gang, move.pod_set, rank): slots[rank] for rank in move.ranks if rank in slots}
            self._replace(gang, move.pod_set, dict.fromkeys(move.ranks))
        devices = event.devices or [()] * len(event.ranks)
        moved = {
            rank: slot._replace(node=node, devices=claims)
            for rank, node, claims in zip(event.ranks, event.nodes, devices, strict=False)
            if (slot := self._lifted.pop((event.gang, event.pod_set, rank), None))
        }
        if not len(moved) == len(event.ranks) == len(event.nodes):
            yield "gang", f"it moves slots of {event.pod_set} that it does not have"
            return
        staying = self._spots(gang)
        new = [(site, {rank: moved[rank].node for rank in moved}) for site, _ in staying if site.name == event.pod_set]
        runs = [(event.pod_set, slot, 1) for slot in moved.values()]
        gang.slots[event.pod_set].update(moved)
        for book in self._now, self._later:
            if gang in book.gangs:
                yield from book.excesses(book.post(gang, runs, 1), quota=False)
                yield from book.clashes(gang, runs)
        yield from self._site_faults(gang, runs, new, staying)

    def _make_way(self, awaited: Iterable[GangId]) -> Iterator[Fault]:
        for name in awaited:
            if (other := self._gangs.get(name)) and other.leaving:
                self._later.strike(other)
            elif other:
                yield "preemption", f"it waits for {name}, which is neither evicted nor withdrawn"

    def _haste_faults(self, gang: Gang) -> Iterator[Fault]:
        if not self._synced:
            yield "gang", "it was placed while the log was not in step with the cluster"
        if self._nodes.unseen and self._nodes.unseen[0].seq < gang.request.order[2]:
            yield "gang", f"it overtook event {self._nodes.unseen[0].seq}, which inventory had yet to answer"

    def _site_faults(self, gang: Gang, runs: Runs, new: Spots, staying: Spots) -> Iterator[Fault]:
        for site, nodes in new:
            names = dict.fromkeys(nodes.values())
            for name in names:
                if refusal := site.refusal(name):
                    yield "node", f"{site.name} is on node {name}, which {refusal}"
            neighbourhood = (self._later if gang.reserved else self._now).neighbourhood
            yield from (("affinity", each) for each in neighbourhood.faults(Resident(gang, site.name), site, names))
        yield from domain_faults(new, staying)
        for pod_set, slot, _ in runs:
            for claim in slot.devices:
                yield from (("device", each) for each in self._claim_faults(gang, pod_set, claim, slot.node))

    def _claim_faults(self, gang: Gang, pod_set: str, claim: ClaimGrant, node_name: str) -> Iterator[str]:
        node = self._nodes.objects.get(Node, node_name) or Node()
        if claim.nodes and not claim.nodes.matches(node_name, node.metadata.labels):
            yield f"the devices of claim {claim.claim} cannot be reached from node {node_name}"
        # A claim that others hold already keeps what it was given, whatever has been republished.
        if claim.shared and any(book.ledger.claim_is_older(gang, claim.shared) for book in (self._now, self._later)):
            return
        yield from filter(None, (self._catalogue.grant_fault(grant, node) for grant in claim.devices))
        for source in gang.pod_sets[pod_set].claims:
            if source.name == claim.claim:
                yield from claim_faults(claim, source, gang.namespace, self._objects, self._catalogue)

    def _spots(self, gang: Gang, *, whole: bool = False) -> Spots:
        """With `whole`, only for the domain of each whole pod set: another gang's ranks count from 0 too."""
        return [
            (
                Site(gang, gang.pod_sets[name], self._nodes.objects, self._accounts, self._objects),
                {-1 - rank if whole else rank: slot.node for rank, slot in slots.items()},
            )
            for name, slots in gang.slots.items()
            if name in gang.pod_sets and gang.pod_sets[name].shape in self._accounts.shapes
        ]

    def _hand_over_claims(self, gang: Gang) -> None:
        """A claim that arrived reserved for pods is deallocated with them, so from now on only their slots hold it."""
        slots = (slot for placement in gang.placements.values() for slot in placement.devices)
        for name in {grant.shared for slot in slots for grant in slot if grant.adopted}:
            claim = self._objects.get(ResourceClaim, name, gang.namespace)
            if claim and {consumer.resource for consumer in claim.status.reserved_for} == {"pods"}:
                self._now.hold(claim.key, None)
                self._later.hold(claim.key, None)

    def _note_object(self, event: ObjectApplied | ObjectDeleted) -> None:
        changed, present = self._objects.observe(event), type(event) is ObjectApplied
        if isinstance(changed, ResourceSlice):
            self._catalogue.publish(changed.metadata.name, changed if present else None)
        elif isinstance(changed, ResourceClaim):
            self._changed_claims[changed.key] = changed if present else None

    def _replace(self, gang: Gang, pod_set: str, by_rank: dict[int, Slot | None]) -> None:
        slots = gang.slots.get(pod_set, {})
        old = [(pod_set, slots.pop(rank), 1) for rank in by_rank if rank in slots]
        new = {rank: slot for rank, slot in by_rank.items() if slot}
        slots.update(new)
        for book in self._now, self._later:
            book.post(gang, [(pod_set, slot, 1) for slot in new.values()], 1)
            book.post(gang, old, -1)

    def _strike(self, gang: Gang) -> None:
        self._now.strike(gang)
        self._later.strike(gang)
        gang.slots, gang.reserved = {}, False
