"""Finds the nodes and devices for one pod set."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from berth.services.allocation.arrays import Counts, Indexes, Mask, Scores, tally
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Slots
from berth.services.allocation.cluster.fits import PREFERENCE
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.devices import OUT_OF_REACH, Demand
from berth.services.allocation.search.company import Company
from berth.services.allocation.search.equipment import Equipment
from berth.services.allocation.search.topology import Layout
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId
from berth.shared.events.devices import SlotDevices

MAX_REGIONS = 64  # That are tried for pods that must stay together or apart.
MAX_DEVICE_ROUNDS = 8  # Of choosing nodes again, after some turned out to share their devices.

_BEYOND_ONE_CLAIM = Obstacle("devices", "they share a claim, and no device for it is in reach of room for them all")


class SetPlacer:
    """Good for the cluster as it is when this is made."""

    def __init__(self, cluster: Cluster, gang: GangId, ask: Ask) -> None:
        self.cluster, self.gang, self.ask = cluster, gang, ask
        self.fit = cluster.fits.of(ask)
        minds = ask.shape.minds_neighbours or cluster.neighbours.repellers or ask.unsettled_volume
        self.company = Company(cluster, ask) if minds else None
        self.layout = Layout(cluster.tree(ask.need.where.levels), ask) if ask.wants_tree else None
        self.refusal: Obstacle | None = None  # Of devices that seemed to be there, node by node.
        self.gave_up = False

    def confined(self, copies: Counts) -> Counts:
        if self.ask.within is not None:
            copies = copies * self.ask.within
        return copies if self.ask.limit is None else np.minimum(copies, self.ask.limit)

    def copies(self) -> Counts:
        copies = self.confined(self.fit.copies)
        return copies * self.company.allowed() if self.company and self.company.tests else copies

    def failed_selector(self) -> Obstacle | None:
        troubles = (self.fit.troubles[node] for node in sorted(self.fit.troubles))
        return next((each for each in troubles if each.cause == "selector"), None)

    def place(self, familiar: Mask | None = None) -> Slots | None:
        """`familiar` are the nodes where other stages of the gang hold room that this one could use in its turn."""
        ask, copies, scores = self.ask, self.copies(), self.fit.scores
        if self.fit.troubles and self.failed_selector():
            return None
        if familiar is not None:
            scores = scores - familiar * (PREFERENCE / 2)
        if ask.demand and ask.count > 1:  # Holding devices refreshes the fit's own vectors.
            copies, scores = copies.copy(), scores.copy()
        for _ in range(MAX_DEVICE_ROUNDS):
            nodes = self._choose(copies, scores, familiar)
            if nodes is None:
                return None
            devices = self._equip(nodes, copies) if ask.demand else None
            if isinstance(devices, np.ndarray):
                copies, devices = devices, self._equip_jointly(nodes)
                if not devices:
                    continue
            levels = ask.need.where.levels
            return Slots(ask.pod_set, ask.shape, range(ask.count), nodes, ask.requests, ask.charges, devices, levels)
        self.gave_up = True
        return None

    def arrange(self, copies: Counts, scores: Scores) -> Indexes | None:
        """A node for each rank, within these copies."""
        count, levels = self.ask.count, self.ask.need.where.levels
        if count == 1 and not self.layout:
            best = (scores if copies is self.fit.copies else np.where(copies > 0, scores, np.inf)).argmin()
            return np.array([best]) if copies[best] else None
        if copies.sum() < count:
            return None
        if self.layout:
            return self.layout.fill(copies)
        nodes = np.flatnonzero(copies)
        if len(nodes) > count:
            nodes = nodes[scores[nodes] <= np.partition(scores[nodes], count - 1)[count - 1]]
        nodes = nodes[np.argsort(scores[nodes], kind="stable")[:count]]
        nodes = np.repeat(nodes, np.diff(np.minimum(np.cumsum(copies[nodes]), count), prepend=0))
        return nodes[np.argsort(self.cluster.tree(levels).place[nodes], kind="stable")] if levels else nodes

    def _choose(self, copies: Counts, scores: Scores, familiar: Mask | None) -> Indexes | None:
        """A preferred topology counts for more than preferred nodes."""
        if not (self.layout or self.company) and self.ask.count == 1:
            return self.arrange(copies, scores)
        by_tier = (self._first_within(tier, scores) for tier in self._tiers(copies, scores, familiar))
        found = (nodes for nodes in by_tier if nodes is not None)
        if self.layout and self.ask.topology.preferred:
            return min(found, key=self.layout.domains_used, default=None)
        return next(found, None)

    def _first_within(self, copies: Counts, scores: Scores) -> Indexes | None:
        arranged = (self.arrange(narrowed, scores) for narrowed in self._narrowed(copies, scores))
        return next((nodes for nodes in arranged if nodes is not None), None)

    def _tiers(self, copies: Counts, scores: Scores, familiar: Mask | None) -> Iterator[Counts]:
        """The nodes that it would rather have, and in the end all. A layout does not look at scores."""
        ask, dislike = self.ask, self.ask.need.eligible.dislike
        if ask.count > 1 and (ask.unsettled_volume or (ask.demand and ask.demand.shared)):
            best = np.where(copies >= ask.count, scores, np.inf).argmin()
            yield copies * self.cluster.nodes.only(np.array([best]))
        if ask.count > 1 and ask.demand and ask.demand.choices and not self.layout and dislike is None:
            yield np.minimum(copies, self.cluster.fits.of(replace(ask, demand=ask.demand.choices[0])).copies)
        if self.layout and familiar is not None:
            yield copies * familiar
        if self.layout and dislike is not None:
            yield from (copies * (dislike <= most) for most in np.unique(dislike[copies > 0])[:-1][:3])
        yield copies

    def _narrowed(self, copies: Counts, scores: Scores) -> Iterator[Counts]:
        """Choices of copies that honour the rules among the set's own pods."""
        if not (self.company and self.company.binds_own_pods):
            yield copies
            return
        regions = (part for region in self.company.regions(copies) for part in self._domains(copies * region))
        for region in islice(regions, MAX_REGIONS):
            yield self.company.thinned(region, scores)
        self.gave_up = next(regions, None) is not None

    def _domains(self, copies: Counts) -> Iterator[Counts]:
        layout = self.layout
        if not layout or layout.required is None or not copies.any():
            yield copies
            return
        room = layout.tree.sums(layout.required, self.company.at_most(copies) if self.company else copies)
        for domain in np.argsort(room, kind="stable")[np.count_nonzero(room < self.ask.count) :]:
            yield copies * layout.tree.mask(layout.required, domain)

    def _equip(self, nodes: Indexes, copies: Counts) -> dict[int, SlotDevices] | Counts:
        """Devices by rank. Where nodes turn out to share theirs, it returns instead the copies that are really left."""
        devices, demand, names = self.cluster.devices, self.ask.demand, self.cluster.nodes.names
        assert demand
        granted: dict[int, SlotDevices] = {}
        with devices.trial(self.gang) as hold:
            for rank, node in enumerate(nodes.tolist()):
                chosen = devices.choose(demand, names[node])
                if isinstance(chosen, Obstacle):
                    self.refusal = _BEYOND_ONE_CLAIM if chosen is OUT_OF_REACH and demand.shared else chosen
                    return self._really_left(copies, nodes[:rank], node)
                granted[rank] = chosen
                if rank < len(nodes) - 1:  # Only the pods after it need to know.
                    hold(chosen)
        return granted

    def _equip_jointly(self, nodes: Indexes) -> dict[int, SlotDevices] | None:
        granted = Equipment(self.cluster, self.gang, [self.ask]).grant([nodes])
        return None if isinstance(granted, Obstacle) else granted.get(0)

    def _really_left(self, copies: Counts, served: Indexes, refusing: int) -> Counts:
        cluster, ask = self.cluster, self.ask
        assert ask.demand
        demand = cluster.devices.demand(*ask.demand.source)  # A claim that they share is allocated by now.
        more = np.zeros_like(copies)
        if isinstance(demand, Demand):
            for node in set(np.flatnonzero(copies).tolist()) - {refusing}:
                more[node] = cluster.devices.offer(demand, cluster.nodes.names[node], ask.count).copies
        return copies.clip(max=tally(served, len(copies)) + more)
