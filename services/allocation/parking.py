"""Keeps blocked lines asleep until something changes that could help them.

It is only a cache: a line that is woken for nothing is blocked again, and nothing is logged.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from berth.services.allocation.arrays import Indexes
from berth.services.allocation.asks import Need
from berth.services.allocation.backlog import Backlog, Line
from berth.services.allocation.bookings import Booking
from berth.services.allocation.cluster import Cluster
from berth.services.allocation.gangs import Gangs
from berth.services.allocation.quota import Account
from berth.services.allocation.wishes import Wish

_OBJECTS, _NEIGHBOURS = "objects", "neighbours"

Lines = dict[Line, None]


class Parking:
    def __init__(self, cluster: Cluster, gangs: Gangs, backlog: Backlog) -> None:
        self._cluster, self._gangs, self._backlog = cluster, gangs, backlog
        self.wishes: dict[Line, Wish] = {}
        self._awake: Lines = {}
        self._all_awake = True
        self._for_room: dict[Need, Lines] = {}
        self._for_quota: dict[Account, Lines] = {}  # By the root of the cohort.
        self._for_victims: dict[tuple[str, float], Lines] = {}  # By queue and priority.
        self._for_news: dict[Hashable, Lines] = {}  # By objects, neighbours, or the root of a cohort.
        self._departed: list[Booking] = []
        self._news: dict[Hashable, None] = {}
        self._freed: Indexes = np.zeros(0, np.int64)
        self._most_free: dict[str, int] = {}
        self._most_free_tick = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return Parking, (self._cluster, self._gangs, self._backlog)

    def __bool__(self) -> bool:
        """Whether any line may be due."""
        return bool(self._all_awake or self._awake or self._departed or self._news)

    def wake_all(self) -> None:
        self._all_awake = True

    def wake(self, line: Line) -> None:
        self.drop(line)
        self._awake[line] = None

    def drop(self, line: Line) -> None:
        self._awake.pop(line, None)
        if wish := self.wishes.pop(line, None):
            for register, key in self._entries(line, wish):
                if register.get(key, {}).pop(line, True) is None and not register[key]:
                    del register[key]

    def park(self, line: Line, wish: Wish) -> None:
        self.drop(line)
        self.wishes[line] = wish
        for register, key in self._entries(line, wish):
            register.setdefault(key, {})[line] = None

    def objects_changed(self) -> None:
        self._tell(_OBJECTS)

    def arrived(self, booking: Booking) -> None:
        if self._for_news:
            self._tell(_NEIGHBOURS)
            if account := booking.queue and self._cluster.quotas.account(booking.queue):
                self._tell(account.root)

    def departed(self, booking: Booking) -> None:
        if self.wishes:
            self._departed.append(booking)
            self.arrived(booking)
            if any(slots.devices for slots in booking.slots):
                self._tell(_OBJECTS)

    def due(self) -> list[Line]:
        """Those that are awake, and those whose wish may have come true."""
        departed, self._departed, news, self._news = self._departed, [], self._news, {}
        self._freed = np.concatenate([np.zeros(0, np.int64), *(each.nodes() for each in departed)])
        self._most_free_tick = -1
        if self._all_awake:
            self._all_awake = False
            self._wake_each(self._backlog.lines())
        for key in news:
            self._wake_each(self._for_news.get(key, ()))
        if not departed:
            return list(self._awake)
        self._wake_preemptors()
        accounts = (self._cluster.quotas.account(queue) for queue in {each.queue for each in departed if each.queue})
        hopeful = [self._for_quota.get(root, {}) for root in {account.root for account in accounts if account}]
        hopeful += [lines for need, lines in self._for_room.items() if self._may_fit(need)]
        return list(self._awake | {line: None for lines in hopeful for line in lines if self.is_granted(line)})

    def is_granted(self, line: Line) -> bool:
        """Asked again at the line's turn, since those before it may have taken what was freed."""
        wish = self.wishes[line]
        if any(account.available(stake) >= amount for account, stake, amount in wish.quota):
            return True
        return len(self._freed) > 0 and any(map(self._may_fit, wish.room))

    def _tell(self, key: Hashable) -> None:
        if key in self._for_news:
            self._news[key] = None

    def _wake_each(self, lines: Iterable[Line]) -> None:
        for line in list(lines):
            self.wake(line)

    def _wake_preemptors(self) -> None:
        for (queue, below), lines in list(self._for_victims.items()):
            if self._gangs.has_evictable(queue, below):
                self._wake_each(lines)

    def _may_fit(self, need: Need) -> bool:
        room = self._cluster.room
        if self._most_free_tick != room.tick:
            self._most_free, self._most_free_tick = {}, room.tick
        for resource, amount in need.footprint.items():
            if resource not in self._most_free:
                self._most_free[resource] = int(room.row(resource).free[self._freed].max())
            if amount > self._most_free[resource] and resource not in need.optional:
                return False
        return bool(need.eligible.mask[self._freed].any())

    def _entries(self, line: Line, wish: Wish) -> Iterator[tuple[dict[Any, Lines], Hashable]]:
        yield from ((self._for_room, need) for need in wish.room)
        yield from ((self._for_quota, account.root) for account, _, _ in wish.quota)
        if wish.own_victims is not None:
            yield self._for_victims, (line.queue, wish.own_victims)
        for key in wish.objects and _OBJECTS, wish.neighbours and _NEIGHBOURS, wish.cohort_victims:
            if key:
                yield self._for_news, key
