"""Keeps blocked lines asleep until something changes that could help them.

It is only a cache: a line that is woken for nothing is blocked again, and nothing is logged.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from berth.services.allocation.admission.wishes import ANY_POD, Wish
from berth.services.allocation.arrays import Indexes
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking
from berth.services.allocation.cluster.gangs import Gangs
from berth.services.allocation.cluster.quota import Account
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.order.backlog import Backlog, Line

Lines = dict[Line, None]


class Parking:
    def __init__(self, cluster: Cluster, gangs: Gangs, backlog: Backlog) -> None:
        self._cluster, self._gangs, self._backlog = cluster, gangs, backlog
        self.wishes: dict[Line, Wish] = {}
        self._awake: Lines = {}
        self._all_awake, self._era = True, -1
        self._for_room: dict[Hashable, dict[Hashable, dict[Line, Ask]]] = {}  # By whereabouts, and by need.
        self._for_quota: dict[Account, Lines] = {}  # By the root of the cohort.
        self._for_victims: dict[tuple[str, float], Lines] = {}  # By queue and priority.
        self._for_news: dict[Hashable, Lines] = {}
        self._departed: list[Booking] = []
        self._news: dict[Hashable, None] = {}
        self._devices_freed, self._devices_mark = False, -1
        self._freed: Indexes = np.zeros(0, np.int64)
        self._most_free: dict[str, int] = {}
        self._holds: dict[Hashable, bool] = {}
        self._tick = -1  # Of the room, as those two know it.

    def __reduce__(self) -> tuple[Any, ...]:
        return Parking, (self._cluster, self._gangs, self._backlog)

    def __bool__(self) -> bool:
        """Whether any line may be due."""
        return bool(self._all_awake or self._awake or self._departed or self._news or self._devices_freed)

    def wake_all(self) -> None:
        self._all_awake = True

    def wake(self, line: Line) -> None:
        self.drop(line)
        self._awake[line] = None

    def park(self, line: Line, wish: Wish) -> None:
        self.drop(line)
        self.wishes[line] = wish
        for register, key in self._entries(line, wish):
            register.setdefault(key, {})[line] = None
        for ask in wish.asks():
            self._for_room.setdefault(ask.need.where, {}).setdefault(ask.fit_key, {})[line] = ask

    def drop(self, line: Line) -> None:
        self._awake.pop(line, None)
        if wish := self.wishes.pop(line, None):
            for register, key in self._entries(line, wish):
                _strike(register, key, line)
            for ask in wish.asks():
                _strike(by_need := self._for_room.get(ask.need.where, {}), ask.fit_key, line)
                if not by_need:
                    self._for_room.pop(ask.need.where, None)

    def hear(self, news: Hashable) -> None:
        if news in self._for_news:
            self._news[news] = None

    def devices_changed(self) -> None:
        self._devices_freed = bool(self.wishes)

    def arrived(self, booking: Booking) -> None:
        if self._for_news:
            account = self._cluster.quotas.account(booking.queue) if booking.queue else None
            for news in ANY_POD, account and account.root, *booking.shared_claims():
                self.hear(news)

    def departed(self, booking: Booking) -> None:
        if self.wishes:
            self._departed.append(booking)
            self._devices_freed |= any(slots.devices for slots in booking.slots)
            self.arrived(booking)

    def due(self) -> list[Line]:
        """Those that are awake, and those whose wish may have come true."""
        departed, self._departed, news, self._news = self._departed, [], self._news, {}
        self._freed = np.concatenate([self._with_freed_devices(), *(each.nodes() for each in departed)])
        self._tick = -1
        if self._all_awake or self._era != self._cluster.era:
            self._all_awake, self._era = False, self._cluster.era
            self._wake_each(self._backlog.lines())
        for key in news:
            self._wake_each(self._for_news.get(key, ()))
        if not len(self._freed):
            return list(self._awake)
        for (queue, below), lines in list(self._for_victims.items()):
            if self._gangs.has_evictable(queue, below):
                self._wake_each(lines)
        accounts = (self._cluster.quotas.account(queue) for queue in {each.queue for each in departed if each.queue})
        in_cohorts = (
            line for root in {each.root for each in accounts if each} for line in self._for_quota.get(root, ())
        )
        return list(self._awake | dict.fromkeys([*filter(self.is_granted, in_cohorts), *self._with_room()]))

    def is_granted(self, line: Line) -> bool:
        """Asked again at the line's turn, since those before it may have taken what was freed."""
        wish = self.wishes[line]
        if any(account.available(stake) >= amount for account, stake, amount in wish.quota):
            return True
        gains = len(self._freed) > 0 and any(self._may_use(ask) and self._may_fit(ask) for ask in wish.asks())
        return gains and self._may_fit_whole(line)

    def _with_freed_devices(self) -> Indexes:
        """Devices on the network, or on shared counters, serve more nodes than their holder was on."""
        if not self._devices_freed:
            return self._freed[:0]
        self._devices_freed, nodes = False, self._cluster.nodes
        self._devices_mark, names = self._cluster.devices.changes_after(self._devices_mark)
        return np.arange(len(nodes)) if names is None else nodes.indexes(names)

    def _with_room(self) -> Iterator[Line]:
        for by_need in self._for_room.values():
            for lines in by_need.values():
                ask = next(iter(lines.values()))
                if not self._may_use(ask):
                    break
                if self._may_fit(ask):
                    yield from filter(self._may_fit_whole, lines)

    def _may_use(self, ask: Ask) -> bool:
        return bool(ask.need.eligible.mask[self._freed].any())

    def _may_fit(self, ask: Ask) -> bool:
        room, need = self._cluster.room, ask.need
        if self._tick != room.tick:
            self._most_free, self._holds, self._tick = {}, {}, room.tick
        for resource, amount in need.footprint.items():
            if resource not in self._most_free:
                self._most_free[resource] = int(room.row(resource).free[self._freed].max())
            if amount > self._most_free[resource] and resource not in need.optional:
                return False
        return not ask.demand or bool((fit := self._cluster.fits.of(ask)).troubles or fit.copies[self._freed].any())

    def _may_fit_whole(self, line: Line) -> bool:
        wish = self.wishes[line]
        return wish.reclaims or any(all(map(self._may_hold, asks)) for asks in wish.room)

    def _may_hold(self, ask: Ask) -> bool:
        """By counting alone, which is far quicker than a plan that fails."""
        if ask.demand and (ask.demand.choices or not ask.demand.is_private):  # Together they may fit more than alone.
            return True
        level, levels = ask.topology.required, ask.need.where.levels
        if (key := (ask.fit_key, ask.count, level)) not in self._holds:
            fit = self._cluster.fits.of(ask)
            most = (
                self._cluster.tree(levels).sums(levels.index(level), fit.copies).max(initial=0)
                if level
                else fit.copies.sum()
            )
            self._holds[key] = bool(fit.troubles or most >= ask.count)
        return self._holds[key]

    def _wake_each(self, lines: Iterable[Line]) -> None:
        for line in list(lines):
            self.wake(line)

    def _entries(self, line: Line, wish: Wish) -> Iterator[tuple[dict[Any, Lines], Hashable]]:
        yield from ((self._for_quota, account.root) for account, _, _ in wish.quota)
        yield from ((self._for_news, news) for news in wish.news)
        if wish.own_victims is not None:
            yield self._for_victims, (line.queue, wish.own_victims)


def _strike(register: dict[Any, Any], key: Hashable, line: Line) -> None:
    if line in register.get(key, ()):
        del register[key][line]
        if not register[key]:
            del register[key]
