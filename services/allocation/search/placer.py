"""Finds the nodes and devices for all the pod sets of a gang, or for none."""

from collections.abc import Sequence

from msgspec.structs import replace

from berth.services.allocation.arrays import Counts
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.search.anchors import anchors, looked_up_again
from berth.services.allocation.search.circles import are_separable, circles, meeting_grounds
from berth.services.allocation.search.domains import both_ends, roomy_domains
from berth.services.allocation.search.equipment import Equipment
from berth.services.allocation.search.exact import OutOfSteps, Sharing
from berth.services.allocation.search.sequencer import NO_PLACE, Found, Sequencer, about, follows
from berth.services.allocation.search.set_placer import SetPlacer
from berth.shared.events.allocation import Obstacle

MAX_ANCHORS = 16  # Places for the claims that pods share.
MAX_MEETINGS = 3  # Domains for a circle, from each end. Each may cost an exact search.


class Placer(Sequencer):
    """Adds the searches for when one pod set after another does not fit."""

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

    def _alone(self, asks: Sequence[Ask]) -> Obstacle | None:
        """Why some set would not fit even without the others."""
        for ask in asks:
            if not follows(ask) and isinstance(found := self._set(ask, None), Obstacle):
                return about(ask, found)
        return None

    def _harder(self, asks: Sequence[Ask], obstacle: Obstacle) -> Found:
        """Each set fits alone, but not one after another. It shares the nodes out exactly, then tries other ways."""
        self._quiet = True
        equipment = Equipment(self._cluster, self._gang, asks)
        try:
            shares = self._shares(asks, equipment)
        except OutOfSteps:
            obstacle = _at_its_bound(obstacle)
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
        if not isinstance(found := self._in_another_order(asks), Obstacle):
            return found
        return self._gathered(asks, obstacle) if all(ask.limit is None for ask in asks) else obstacle

    def _gathered(self, asks: Sequence[Ask], obstacle: Obstacle) -> Found:
        """A leader that is placed by itself may leave its followers no room, so each circle is given one domain."""
        tied = circles(self._cluster, asks)
        members = [ask for circle in tied for ask in circle]
        loose = [ask for ask in asks if ask not in members]
        if len(tied) > 1:
            if are_separable(tied, asks) and (placed := self._circle_by_circle(tied, loose)):
                return placed
            obstacle = _at_its_bound(obstacle)  # No circle gives its domain up to a later one.
        return self._in_one_domain(members, loose, obstacle) if tied else obstacle

    def _circle_by_circle(self, tied: Sequence[Sequence[Ask]], loose: Sequence[Ask]) -> list[Slots] | None:
        placed: list[Slots] = []
        with self._cluster.trial():
            for circle in tied:
                found = self._in_one_domain(circle, loose if circle is tied[-1] else [], NO_PLACE)
                if isinstance(found, Obstacle):
                    return None
                self._cluster.hold(Booking(self._gang, found))
                placed += found
        return placed

    def _in_one_domain(self, circle: Sequence[Ask], others: Sequence[Ask], obstacle: Obstacle) -> Found:
        for tree in meeting_grounds(self._cluster, circle):
            roomy = roomy_domains(self._cluster, circle, tree, 0)
            for domain in (tried := both_ends(roomy, MAX_MEETINGS)):
                inside = tree.mask(0, domain)
                confined = [replace(ask, limit=inside * ask.count) for ask in circle]
                if not isinstance(found := self._sets([*confined, *others]), Obstacle):
                    return found
            if len(tried) < len(roomy):
                obstacle = _at_its_bound(obstacle)
        return obstacle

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
        copies = [each.confined(each.fit.copies) if follows(each.ask) else each.copies() for each in placers]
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


def _at_its_bound(obstacle: Obstacle) -> Obstacle:
    if obstacle.cause == "search":
        return obstacle
    return Obstacle("search", f"{obstacle.message}; the search for another layout reached its bound")
