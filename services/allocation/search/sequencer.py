"""Places the pod sets of a gang one after another."""

from collections.abc import Hashable, Sequence

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.arrays import Mask
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.cluster.tree import domain_noun
from berth.services.allocation.search.anchors import claims_kept, looked_up_again
from berth.services.allocation.search.domains import shared_domains
from berth.services.allocation.search.misfit import full_pool, misfit
from berth.services.allocation.search.set_placer import SetPlacer
from berth.services.allocation.search.ties import preferred_domains
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.peak import overlap

MAX_PERMUTED_GROUPS = 4  # More are tried forwards, backwards, and each as soon as it can be placed.

NO_PLACE = Obstacle("room", "")

Found = list[Slots] | Obstacle
Group = list[Ask]


class Sequencer:
    """It leaves the cluster as it was. A quiet one does not work out why it fails."""

    def __init__(self, cluster: Cluster, gang: GangId, *, quiet: bool = False) -> None:
        self._cluster, self._gang, self._quiet = cluster, gang, quiet
        self._serial = False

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
            return follows(ask), not ask.topology.required, -share * (ask.count if self._serial else 1)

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
                    return found if len(group) > 1 else about(group[0], found, "beside its other pod sets, ")
                made += found
                if not self._serial and group is not groups[-1]:
                    self._cluster.hold(Booking(self._gang, found))
        return made

    def _together(self, group: Group, placed: list[Slots]) -> Found:
        for domain in shared_domains(self._cluster, group):
            asks = ([replace(ask, within=domain if ask.within is None else domain & ask.within)] for ask in group)
            if not isinstance(found := self._in_order(list(asks), placed), Obstacle):
                return found
        if level := group[0].topology.required:
            pods = sum(ask.count for ask in group)
            return Obstacle(
                "topology", f"no one {domain_noun(level)} has room for the {pods:,} pods that must share it"
            )
        return self._in_order([[ask] for ask in group], placed)

    def _in_another_order(self, asks: Sequence[Ask]) -> Found:
        groups = self._groups(asks)
        if len(groups) <= MAX_PERMUTED_GROUPS:
            return self._in_any_order(groups, []) if len(groups) > 1 else NO_PLACE
        found = self._in_order(groups[::-1], [])
        return self._as_they_can(groups) if isinstance(found, Obstacle) and any(map(follows, asks)) else found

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


def follows(ask: Ask) -> bool:
    """Whether more pods around it can make room for it."""
    return bool(ask.shape.spec.affinity.pod_affinity.required or ask.shape.spec.topology_spread_constraints)


def about(ask: Ask, obstacle: Obstacle, circumstance: str = "") -> Obstacle:
    if obstacle is NO_PLACE:
        return obstacle
    return Obstacle(obstacle.cause, f"{ask.pod_set.name}: {circumstance}{obstacle.message}")
