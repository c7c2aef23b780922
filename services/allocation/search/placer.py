"""Finds the nodes and devices for all the pod sets of a gang, or for none."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.arrays import Counts, Mask
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.tree import domain_noun
from berth.services.allocation.search.anchors import anchors, claims_kept, looked_up_again
from berth.services.allocation.search.equipment import Equipment
from berth.services.allocation.search.exact import OutOfSteps, Sharing
from berth.services.allocation.search.misfit import full_pool, misfit
from berth.services.allocation.search.set_placer import SetPlacer
from berth.services.allocation.search.ties import preferred_domains
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.peak import overlap

MAX_PERMUTED_GROUPS = 4  # More are tried forwards, backwards, and each as soon as it can be placed.
MAX_DOMAINS = 16  # For a group, of the tightest, and as many again of the roomiest.
MAX_ANCHORS = 16  # Places for the claims that pods share.

NO_PLACE = Obstacle("room", "")

Found = list[Slots] | Obstacle
Group = list[Ask]


class Placer:
    """It leaves the cluster as it was. A quiet one does not work out why it fails."""

    def __init__(self, cluster: Cluster, gang: GangId, *, quiet: bool = False) -> None:
        self._cluster, self._gang, self._quiet = cluster, gang, quiet
        self._serial = False

    def place(self, asks: Sequence[Ask]) -> Found:
        """The slots are in the order of the asks."""
        quiet = self._quiet  # The fallbacks silence this placer, once it has its reason.
        found = self._set(asks[0], None) if len(asks) == 1 else self._sets(asks)
        if not isinstance(found, Obstacle) or not any(ask.demand for ask in asks):
            return found
        if any(map(_could_yield, asks)):
            yielding = [replace(ask, demand=ask.demand and ask.demand.as_yielding) for ask in asks]
            return Placer(self._cluster, self._gang, quiet=quiet).place(yielding)
        return self._anchored(asks) or found

    def _anchored(self, asks: Sequence[Ask]) -> Found | None:
        """Allocates the claims that its pods share first, and then places it around them."""
        self._quiet = True
        for tried, grants in enumerate(anchors(self._cluster, asks)):
            if tried == MAX_ANCHORS:
                return Obstacle("search", f"only {MAX_ANCHORS} places were tried for the claims that its pods share")
            with self._cluster.devices.trial(self._gang) as hold:
                hold(grants)
                found = self._sets([looked_up_again(self._cluster, ask) for ask in asks])
            if not isinstance(found, Obstacle):
                return found
        return None

    def _sets(self, asks: Sequence[Ask]) -> Found:
        self._serial = any(ask.pod_set.after for ask in asks)
        found = self._in_order(self._groups(asks), [])
        if isinstance(found, Obstacle):
            found = self._alone(asks) or self._harder(asks, found)
        return found if isinstance(found, Obstacle) else _as_asked(found, asks)

    def place_beside(self, ask: Ask, placed: Sequence[Slots]) -> Found:
        """`placed` are the gang's other slots, which must not be held."""
        in_turn = [each for each in placed if not overlap(each.pod_set, ask.pod_set)]
        with self._cluster.trial(), claims_kept(self._cluster, self._gang, ask, in_turn):
            self._cluster.hold(Booking(self._gang, [each for each in placed if overlap(each.pod_set, ask.pod_set)]))
            ask = looked_up_again(self._cluster, ask)
            if ask.demand and (name := self._cluster.devices.claim_on_loan(ask.demand)):
                return Obstacle("devices", f"another stage has the devices of ResourceClaim {name} at the same time")
            earlier = [each.nodes for each in in_turn]
            familiar = self._cluster.nodes.only(np.concatenate(earlier)) if earlier else None
            for domain in preferred_domains(self._cluster, ask, placed):
                if slots := SetPlacer(self._cluster, self._gang, replace(ask, within=domain)).place(familiar):
                    return [slots]
            return self._set(ask, familiar)

    def _set(self, ask: Ask, familiar: Mask | None) -> Found:
        if ask.need.eligible.pool is not None and (obstacle := full_pool(self._cluster, ask)):
            return NO_PLACE if self._quiet else obstacle
        placer = SetPlacer(self._cluster, self._gang, ask)
        if slots := placer.place(familiar):
            return [slots]
        return NO_PLACE if self._quiet else misfit(placer)

    def _groups(self, asks: Sequence[Ask]) -> list[Group]:
        """The hardest first, but a set that must be near other pods after those that may be them."""

        def ease(ask: Ask) -> tuple[bool, bool, float]:
            rows = ((self._cluster.room.row(resource), amount) for resource, amount in ask.requests.items())
            share = max((min(amount, row.largest) / row.largest for row, amount in rows if row.largest), default=0)
            return _follows(ask), not ask.topology.required, -share * (ask.count if self._serial else 1)

        groups: dict[Hashable, Group] = {}
        for ask in sorted(asks, key=ease):
            groups.setdefault(ask.group, []).append(ask)
        return list(groups.values())

    def _in_order(self, groups: Sequence[Group], placed: list[Slots]) -> Found:
        """Unless the gang has serial stages, what is `placed` is held already."""
        made: list[Slots] = []
        with self._cluster.trial():
            for group in groups:
                if len(group) > 1:
                    found = self._together(group, placed + made)
                else:
                    found = self.place_beside(group[0], placed + made) if self._serial else self._set(group[0], None)
                if isinstance(found, Obstacle):
                    return found if len(group) > 1 else _about(group[0], found, "beside its other pod sets, ")
                made += found
                if not self._serial and group is not groups[-1]:
                    self._cluster.hold(Booking(self._gang, found))
        return made

    def _together(self, group: Group, placed: list[Slots]) -> Found:
        for domain in self._shared_domains(group):
            asks = ([replace(ask, within=domain if ask.within is None else domain & ask.within)] for ask in group)
            if not isinstance(found := self._in_order(list(asks), placed), Obstacle):
                return found
        if level := group[0].topology.required:
            pods = sum(ask.count for ask in group)
            return Obstacle(
                "topology", f"no one {domain_noun(level)} has room for the {pods:,} pods that must share it"
            )
        return self._in_order([[ask] for ask in group], placed)

    def _shared_domains(self, group: Group) -> Iterator[Mask]:
        """Those that might hold a group: the tightest, then the roomiest, and for a preference those above them."""
        request, levels = group[0].topology, group[0].need.where.levels
        if (level := request.required or request.preferred) not in levels:
            return
        tree, wanted = self._cluster.tree(levels), Counter[Hashable]()
        for ask in group:
            wanted[ask.need] += ask.count
        alike = {ask.need: replace(ask, count=wanted[ask.need]) for ask in group}.values()
        copies = [(self._cluster.fits.of(ask).copies.copy(), ask) for ask in alike]
        for depth in range(levels.index(level), -1, -1) if len(tree.order) else ():
            spare = np.stack([tree.sums(depth, each) / ask.count for each, ask in copies]).min(axis=0)
            for ask in group:
                for bound in ask.within, ask.limit:
                    spare *= bound is None or tree.sums(depth, bound.astype(np.int64)) > 0
            domains = np.argsort(spare, kind="stable")[np.count_nonzero(spare < 1) :].tolist()
            for domain in dict.fromkeys(domains[:MAX_DOMAINS] + domains[::-1][:MAX_DOMAINS]):
                yield tree.mask(depth, domain)
            if request.required:
                return

    def _alone(self, asks: Sequence[Ask]) -> Obstacle | None:
        """Why some set would not fit even without the others."""
        for ask in asks:
            if not _follows(ask) and isinstance(found := self._set(ask, None), Obstacle):
                return _about(ask, found)
        return None

    def _harder(self, asks: Sequence[Ask], obstacle: Obstacle) -> Found:
        """Each set fits alone, but not one after another. It shares the nodes out exactly, then tries other orders."""
        self._quiet = True
        equipment = Equipment(self._cluster, self._gang, asks)
        try:
            shares = self._shares(asks, equipment)
        except OutOfSteps:
            obstacle = Obstacle("search", f"{obstacle.message}; the search for another layout reached its bound")
        else:
            if shares is None:
                return obstacle
            limited = [replace(ask, limit=share) for ask, share in zip(asks, shares, strict=True)]
            if not isinstance(found := self._in_order(self._groups(limited), []), Obstacle):
                return found
            if equipment.is_contested and len(equipment.demands) == sum(bool(ask.demand) for ask in asks):
                if not isinstance(found := self._devices_last(limited, equipment), Obstacle):
                    return found
                obstacle = found if found.cause == "search" else obstacle
        groups = self._groups(asks)
        if len(groups) <= MAX_PERMUTED_GROUPS:
            found = self._in_any_order(groups, []) if len(groups) > 1 else NO_PLACE
        elif isinstance(found := self._in_order(groups[::-1], []), Obstacle) and any(map(_follows, asks)):
            found = self._as_they_can(groups)
        return obstacle if isinstance(found, Obstacle) else found

    def _in_any_order(self, groups: Sequence[Group], placed: list[Slots]) -> Found:
        """Orders that begin alike share that work, and are dropped together if it fails."""
        for group in groups:
            with self._cluster.trial():
                found = self._taken(group, placed)
                if not isinstance(found, Obstacle) and (rest := [each for each in groups if each is not group]):
                    found = self._in_any_order(rest, found)
            if not isinstance(found, Obstacle):
                return found
        return NO_PLACE

    def _as_they_can(self, groups: Sequence[Group]) -> Found:
        """A group that finds no place tries again after the others, which may be the pods that it must be near."""
        placed: list[Slots] = []
        with self._cluster.trial():
            while groups:
                waiting = []
                for group in groups:
                    if isinstance(found := self._taken(group, placed), Obstacle):
                        waiting.append(group)
                    else:
                        placed = found
                if len(waiting) == len(groups):
                    return NO_PLACE
                groups = waiting
        return placed

    def _taken(self, group: Group, placed: list[Slots]) -> Found:
        """All that is placed once this group is. Unless there are serial stages, the caller's trial holds it."""
        if isinstance(found := self._in_order([group], placed), Obstacle):
            return found
        if not self._serial:
            self._cluster.hold(Booking(self._gang, found))
        return placed + found

    def _devices_last(self, asks: Sequence[Ask], equipment: Equipment) -> Found:
        """Settles the nodes of all the sets, and only then their devices."""
        found = self._in_order(self._groups([replace(ask, demand=None) for ask in asks]), [])
        if isinstance(found, Obstacle):
            return found
        placed = _as_asked(found, asks)
        granted = equipment.grant([slots.nodes for slots in placed])
        if isinstance(granted, Obstacle):
            return granted
        return [replace(slots, devices=granted.get(index)) for index, slots in enumerate(placed)]

    def _shares(self, asks: Sequence[Ask], equipment: Equipment) -> list[Counts] | None:
        if len({ask.need.where.levels for ask in asks if ask.wants_tree}) > 1:
            raise OutOfSteps
        placers = [SetPlacer(self._cluster, self._gang, ask) for ask in asks]
        copies = [each.confined(each.fit.copies) if _follows(each.ask) else each.copies() for each in placers]
        copies = [
            each.company.at_most(have) if each.company else have for each, have in zip(placers, copies, strict=True)
        ]
        return Sharing(self._cluster.room, equipment, asks, copies, [each.layout for each in placers]).solve()


def _as_asked(found: Sequence[Slots], asks: Sequence[Ask]) -> list[Slots]:
    by_name = {slots.pod_set.name: slots for slots in found}
    return [by_name[ask.pod_set.name] for ask in asks]


def _could_yield(ask: Ask) -> bool:
    """Whether more of its pods might fit if some passed over a subrequest."""
    demand = ask.demand
    return bool(ask.count > 1 and demand and demand.is_private and demand.choices and not demand.yields)


def _follows(ask: Ask) -> bool:
    """Whether more pods around it can make room for it."""
    return bool(ask.shape.spec.affinity.pod_affinity.required or ask.shape.spec.topology_spread_constraints)


def _about(ask: Ask, obstacle: Obstacle, circumstance: str = "") -> Obstacle:
    if obstacle is NO_PLACE:
        return obstacle
    return Obstacle(obstacle.cause, f"{ask.pod_set.name}: {circumstance}{obstacle.message}")
