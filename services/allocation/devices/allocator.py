"""The face that devices show to the rest of allocation."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from msgspec.structs import replace

from berth.services.allocation.devices import refusals
from berth.services.allocation.devices.catalogue import Catalogue
from berth.services.allocation.devices.claims import Claims
from berth.services.allocation.devices.demand import Demand, Entry, Source
from berth.services.allocation.devices.grants import grants
from berth.services.allocation.devices.holdings import Holdings, Stage
from berth.services.allocation.devices.lookup import Lookup
from berth.services.allocation.devices.memo import Memo
from berth.services.allocation.devices.outlook import Outlook
from berth.services.allocation.devices.solver import NO_DEVICES, Offer, Outcomes, Site, Solver, may_serve_more
from berth.shared.clock import Instant
from berth.shared.events import Event
from berth.shared.events.allocation import GangPlaced, Obstacle
from berth.shared.events.base import GangId
from berth.shared.events.devices import ClaimGrant, SlotDevices
from berth.shared.events.facts import ObjectApplied, ObjectDeleted, SelectorRefused
from berth.shared.events.inventory import NodeCached, NodeRemoved
from berth.shared.events.orchestration import PodSet
from berth.shared.kube import AnyObject
from berth.shared.kube.dra import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from berth.shared.kube.meta import Key, key_of, split_key
from berth.shared.kube.pods import PodClaim
from berth.shared.quantity import Amounts

MAX_CLAIM_USERS = 256
"""The pods that Kubernetes lets one claim be reserved for."""

OUT_OF_REACH = Obstacle("devices", "a claim of its is allocated already, with devices that the node cannot reach")

_KINDS = DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate


class Devices:
    """Only `apply`, `hold` and `release` change what it answers. All else is cache, which a snapshot leaves out."""

    def __init__(self) -> None:
        self._holdings = Holdings()
        self._catalogue = Catalogue(self._holdings)
        self._claims = Claims(self._catalogue, self._holdings)
        self._lookup = Lookup(self._claims)
        self._mark = -1
        self._uids: dict[Key, str] = {}
        self._solvers: Memo[Hashable, Solver] = Memo(2**12)
        self._outcomes: Outcomes = Memo(2**16)
        self._offers: Memo[Hashable, Offer] = Memo(2**16)

    def apply(self, event: Event, time: Instant = 0) -> None:
        match event:
            case NodeCached():
                self._catalogue.put_node(event.node, event)
            case NodeRemoved():
                self._catalogue.put_node(event.node, None)
            case ObjectApplied(applied) if isinstance(applied, _KINDS):
                self._uids[applied.key] = applied.metadata.uid
                self._put(applied.key, applied, time)
            case ObjectDeleted(key, uid) if key in self._uids and uid in ("", self._uids[key]):
                del self._uids[key]
                self._put(key, None, time)
            case SelectorRefused():
                self._lookup.refuse(event.expression, event.reason)

    def placed(self, event: GangPlaced) -> None:
        """A gang takes over the claims that arrived allocated for its pods."""
        for pod_set in event.pod_sets:
            for slot in pod_set.devices:
                for grant in slot:
                    if grant.adopted:
                        self._claims.hand_over(_claim_key(split_key(event.gang).namespace, grant.shared))

    def changes(self) -> set[str] | None:
        """The nodes whose offers may have changed since the last call, or None for all."""
        self._mark, changed = self.changes_after(self._mark)
        return changed

    def changes_after(self, mark: int) -> tuple[int, set[str] | None]:
        """The same for other readers, each of which passes back the mark that it was last given, or -1 at first."""
        return self._catalogue.changes_after(mark)

    def demand(
        self, namespace: str, claims: tuple[PodClaim, ...], requests: Amounts, pods: tuple[str, ...] = ()
    ) -> Demand | Obstacle | None:
        """None if such a pod needs no devices. `pods` are those that exist, and may have had claims made for them."""
        if not (claims or self._lookup.has_classes):
            return None
        return self._lookup.demand(Source(namespace, claims, requests, pods))

    def offer(self, demand: Demand, node: str, most: int) -> Offer:
        """Each node is counted alone, though devices on the network may be offered by many."""
        if demand.pins and not self._reaches(demand, node):
            return Offer(0, 0.0, OUT_OF_REACH)
        solver = self._solver(demand, node)
        site = solver.site(self._catalogue.shelves(node))
        key = site.problem, site.stocks, most, demand.is_private
        if offer := self._offers.get(key):
            return offer
        offer = solver.offer(site.problem, site.stocks, most)
        if demand.yields and offer.copies:
            offer = offer._replace(
                copies=max(offer.copies, *(self.offer(e, node, most).copies for e in demand.choices))
            )
        is_joint = demand.is_private and (demand.yields or not demand.choices)
        while is_joint and 0 < offer.copies < most and may_serve_more(site, offer.copies):
            if isinstance(self.choose_jointly([demand] * (offer.copies + 1), node), Obstacle):
                break
            offer = offer._replace(copies=offer.copies + 1)
        return self._offers.keep(key, offer)

    def choose(self, demand: Demand, node: str) -> SlotDevices | Obstacle:
        """The devices for one more pod. Nothing is held until `hold`."""
        current = self._up_to_date(demand, node)
        if isinstance(current, Obstacle):
            return current
        solver, site = self._site(current, node)
        found = solver.solve(site.problem, site.stocks)
        if isinstance(found, Obstacle):
            return found
        return _in_order(current, [*current.allocated, *grants(self._entries(current, node), site, found, node)])

    def choose_jointly(self, pods: Sequence[Demand], node: str) -> list[SlotDevices] | Obstacle:
        """The devices for several more pods, each with a private demand, in one search."""
        by_pod = [self._entries(demand, node) for demand in pods]
        entries = [entry for each in by_pod for entry in each]
        key = "jointly", *(entry.want.key for entry in entries)
        solver = self._solvers.get(key) or self._solvers.keep(key, Solver(entries, self._outcomes))
        site = solver.site(self._catalogue.shelves(node))
        found = solver.solve_jointly(site.problem, site.stocks)
        if isinstance(found, Obstacle):
            return found
        granted = grants(entries, site, found, node)
        return [_in_order(demand, islice(granted, len(each))) for demand, each in zip(pods, by_pod, strict=True)]

    def likeness(self, demands: Sequence[Demand], node: str) -> Hashable:
        """Equal for nodes that give the same answers to any pods with these demands."""
        shelves = self._catalogue.shelves(node)
        looks = (tuple(map(self._solver(demand, node).look, shelves)) for demand in demands)
        return *looks, *(shelf.stocks for shelf in shelves), *(len(self._entries(each, node)) for each in demands)

    def refusal(self, demand: Demand, node: str) -> Obstacle:
        """Why `choose` refuses, with names."""
        current = self._up_to_date(demand, node)
        if isinstance(current, Obstacle):
            return current
        solver, site = self._site(current, node)
        found = solver.solve(site.problem, site.stocks)
        if not isinstance(found, Obstacle):
            return NO_DEVICES  # There is enough for one pod, so it was asked for more.
        message = found.message
        if found.cause == "compatibility":
            message = refusals.incompatibility(site)
        elif found.cause == "devices":
            message = refusals.shortage(self._entries(current, node), site, self._catalogue.shelves(node))
        return Obstacle(found.cause, message)

    def suits(self, demand: Demand, node: str) -> bool:
        """Whether the node has devices of the kind that it asks for, free or not, or a pool that is not whole."""
        shelves = self._catalogue.shelves(node)
        return bool(shelves and (self._site(demand, node)[1].shelves or any(shelf.flaw for shelf in shelves)))

    def claim_on_loan(self, demand: Demand) -> str:
        """A claim that it names and cannot join yet, since the devices are not the claim's all the time."""
        keys = ((_claim_key(demand.source.namespace, grant.shared), grant) for grant in demand.allocated)
        return next((grant.shared for key, grant in keys if self._holdings.is_on_loan(key, grant)), "")

    def holders(self, demand: Demand, node: str) -> set[GangId]:
        """The gangs whose leaving could free devices for it."""
        return refusals.holders(self._site(demand, node)[1]) - self._claims.objects.keys()

    def prospects(self, outlook: Outlook, node: str, taking: Demand | None = None) -> int:
        """The row of the outlook's table for the node as it is, or as it would be with one more pod."""
        stocks = {shelf: shelf.stocks for shelf in self._catalogue.shelves(node)}
        if taking:
            solver, site = self._site(taking, node)
            found = solver.solve(site.problem, site.stocks)
            left = site.stocks if isinstance(found, Obstacle) else found.stocks
            for shelf in site.shelves:
                stocks[shelf], left = left[: len(shelf.units)], left[len(shelf.units) :]
        return outlook.row(stocks)

    def of_bound_pod(self, namespace: str, claims: tuple[PodClaim, ...]) -> SlotDevices:
        """What the cluster has given it. That is a fact, so it is not checked against its node."""
        return tuple(self._allocations(namespace, claims))

    def hold(self, gang: GangId, devices: SlotDevices, pod_set: PodSet | None = None) -> None:
        """One slot's. Given their pod sets, slots that cannot overlap in time share a device's capacity."""
        self._book(gang, devices, pod_set, 1)

    def release(self, gang: GangId, devices: SlotDevices, pod_set: PodSet | None = None) -> None:
        """The exact inverse of `hold`."""
        self._book(gang, devices, pod_set, -1)

    @contextmanager
    def trial(self, gang: GangId) -> Iterator[Callable[..., None]]:
        """Gives a `hold` for this gang that is undone at the end of the block."""
        held: list[tuple[SlotDevices, PodSet | None]] = []

        def hold(devices: SlotDevices, pod_set: PodSet | None = None) -> None:
            self.hold(gang, devices, pod_set)
            held.append((devices, pod_set))

        try:
            yield hold
        finally:
            for devices, pod_set in held:
                self.release(gang, devices, pod_set)

    def _book(self, gang: GangId, devices: SlotDevices, pod_set: PodSet | None, count: int) -> None:
        stage = Stage(pod_set.name, pod_set.after) if pod_set else Stage()
        for grant in devices:
            claim = grant.shared and _claim_key(split_key(gang).namespace, grant.shared)
            for pool in self._holdings.book(gang, stage, claim, grant, count):
                self._catalogue.restock(pool)

    def _put(self, key: Key, applied: AnyObject | None, time: Instant) -> None:
        kind, _, name = split_key(key)
        if kind == "DeviceClass":
            self._lookup.put_class(name, applied if isinstance(applied, DeviceClass) else None)
        elif kind == "ResourceClaim":
            self._claims.put(key, applied if isinstance(applied, ResourceClaim) else None, time)
        elif isinstance(applied, ResourceClaimTemplate):
            self._lookup.templates[key] = applied
        elif isinstance(applied, ResourceSlice):
            self._catalogue.put_slice(name, applied)
            self._claims.note_slice((applied.spec.driver, applied.spec.pool.name), time)
        elif kind == "ResourceSlice":
            self._catalogue.put_slice(name, None)
        else:
            del self._lookup.templates[key]

    def _allocations(self, namespace: str, entries: tuple[PodClaim, ...]) -> Iterator[ClaimGrant]:
        for entry in entries:
            claim = self._claims.objects.get(_claim_key(namespace, entry.resource_claim_name))
            if claim and claim.status.allocation:
                grant = self._claims.allocation(claim.key) or self._claims.as_allocated(claim)
                consumers = {each.resource for each in claim.status.reserved_for}
                yield replace(grant, claim=entry.name, adopted=consumers == {"pods"})

    def _up_to_date(self, demand: Demand, node: str) -> Demand | Obstacle:
        """An earlier pod of the gang may have allocated a claim that they share."""
        current = (demand.shared or demand.allocated) and self._lookup.demand(demand.source)
        if isinstance(current, Obstacle):
            return current
        demand = current or demand
        for grant in demand.allocated:
            if self._holdings.users(_claim_key(demand.source.namespace, grant.shared)) >= MAX_CLAIM_USERS:
                return Obstacle("devices", f"ResourceClaim {grant.shared} has its limit of {MAX_CLAIM_USERS} pods")
        return demand if self._reaches(demand, node) else OUT_OF_REACH

    def _reaches(self, demand: Demand, node: str) -> bool:
        return all(pin.matches(node, self._catalogue.labels(node)) for pin in demand.pins)

    def _entries(self, demand: Demand, node: str) -> list[Entry]:
        """A node that has an extended resource serves it from its allocatable."""
        allocatable = self._catalogue.nodes[node].allocatable if node in self._catalogue.nodes else {}
        return [each for each in demand.entries if not (each.is_extended and allocatable.get(each.names[0]))]

    def _solver(self, demand: Demand, node: str) -> Solver:
        key = (demand.key, *(each.names for each in self._entries(demand, node))) if demand.extended else demand.key
        return self._solvers.get(key) or self._solvers.keep(key, Solver(self._entries(demand, node), self._outcomes))

    def _site(self, demand: Demand, node: str) -> tuple[Solver, Site]:
        solver = self._solver(demand, node)
        return solver, solver.site(self._catalogue.shelves(node))


def _in_order(demand: Demand, chosen: Iterable[ClaimGrant]) -> SlotDevices:
    order = {claim.name: index for index, claim in enumerate(demand.source.claims)}
    return tuple(sorted(chosen, key=lambda grant: order.get(grant.claim, len(order))))


def _claim_key(namespace: str, name: str) -> Key:
    return key_of("ResourceClaim", namespace, name)
