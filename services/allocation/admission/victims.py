"""Whom a gang may evict, and in what order. Within queues and cohorts these are Kueue's classical rules."""

from collections.abc import Iterator
from functools import partial
from heapq import merge
from itertools import chain, takewhile
from math import inf
from operator import is_not
from typing import NamedTuple

from berth.services.allocation.cluster.bookings import Stake, Usage
from berth.services.allocation.cluster.gangs import Gang, Gangs
from berth.services.allocation.cluster.quota import Account
from berth.shared.events.accounting import QueueChecked


class Attempt(NamedTuple):
    candidates: Iterator[Gang]  # Lazy: a queue stops being a source as soon as it is back within its quota.
    may_borrow: bool


class _Source(NamedTuple):
    """Another queue of the cohort that borrows."""

    path: list[Account]  # From it up to the cohort that it shares with the preemptor, without that.
    has_advantage: bool  # The preemptor's side of that cohort stays within its own quota.


def own_limit(gang: Gang, queue: QueueChecked | None) -> float:
    """It may evict those of its own queue, or of none if it has none, that have a priority below this."""
    policy = queue.preemption.within_cluster_queue if queue else "LowerPriority"
    if policy == "Never" or gang.request.admitted or (gang.standing.never_preempts and not queue):
        return -inf
    return gang.standing.priority + (policy == "LowerOrNewerEqualPriority")


def cohort_limit(gang: Gang, queue: QueueChecked | None) -> float:
    if not queue or not queue.cohort or gang.request.admitted:
        return -inf
    return {"Any": inf, "LowerPriority": gang.standing.priority}.get(queue.preemption.reclaim_within_cohort, -inf)


def of_own_queue(gangs: Gangs, gang: Gang, queue: QueueChecked | None) -> Iterator[Gang]:
    priority, order = gang.standing.priority, gang.request.order
    below = gangs.evictable(queue.queue if queue else "", own_limit(gang, queue))
    return (each for each in below if each.standing.priority < priority or each.request.order > order)


class QueueVictims:
    def __init__(self, gangs: Gangs, gang: Gang, queue: QueueChecked, account: Account, usage: Usage) -> None:
        self._gangs, self._gang, self._queue, self._account, self._usage = gangs, gang, queue, account, usage
        self._short = [stake for stake, amount in usage.items() if amount > account.available(stake)]
        self._contested = self._short or list(usage)
        self._while_borrowing = queue.preemption.borrow_within_cohort.policy != "Never"

    def attempts(self) -> list[Attempt]:
        if not all(map(self._may_preempt_for, self._short)):
            return []
        sources = list(self._sources()) if cohort_limit(self._gang, self._queue) > -inf else []
        under_nominal = all(self._account.used[stake] < self._account.nominal[stake] for stake in self._contested)
        if not sources or not (self._while_borrowing or under_nominal):
            order = [True]
        elif self._while_borrowing or any(source.has_advantage for source in sources):
            order = [True, False]
        else:
            order = [False, True]
        return [Attempt(self._candidates(sources, may_borrow), may_borrow) for may_borrow in order]

    def _may_preempt_for(self, stake: Stake) -> bool:
        """Past its nominal quota it needs the right to preempt while borrowing, or a lesser cohort with room."""
        usage = {stake: self._usage[stake]}
        if self._while_borrowing or usage[stake] <= self._account.nominal[stake]:
            return True
        for account in self._account.lineage():
            if account.parent and not account.would_borrow(usage):
                return True
            usage = account.passed_up(usage)
        return False

    def _sources(self) -> Iterator[_Source]:
        usage, has_advantage, seen = self._usage, False, {self._account}
        for below in self._account.lineage():
            has_advantage = has_advantage or not below.would_borrow(usage)
            usage, cohort = below.passed_up(usage), below.parent
            for queue in cohort.queues if cohort else ():
                if queue not in seen:
                    seen.add(queue)
                    path = list(takewhile(partial(is_not, cohort), queue.lineage()))
                    if self._borrows(path) and next(self._of(_Source(path, True), may_borrow=False), None):
                        yield _Source(path, has_advantage)

    def _borrows(self, path: list[Account]) -> bool:
        return all(any(each.used[stake] > each.nominal[stake] for stake in self._contested) for each in path)

    def _candidates(self, sources: list[_Source], may_borrow: bool) -> Iterator[Gang]:
        def of_all(has_advantage: bool) -> Iterator[Gang]:
            paths = {each.path[0].name: each.path for each in sources}
            streams = (self._of(each, may_borrow) for each in sources if each.has_advantage == has_advantage)
            merged = merge(*streams, key=lambda gang: (gang.standing.priority, -gang.booked_at))
            return (gang for gang in merged if gang.booking and self._borrows(paths[gang.booking.queue]))

        return chain(of_all(True), of_all(False), of_own_queue(self._gangs, self._gang, self._queue))

    def _of(self, source: _Source, may_borrow: bool) -> Iterator[Gang]:
        limit = cohort_limit(self._gang, self._queue)
        if may_borrow and not source.has_advantage:
            threshold = self._queue.preemption.borrow_within_cohort.max_priority_threshold
            limit = min(limit, self._gang.standing.priority, inf if threshold is None else threshold + 1)
            limit = limit if self._while_borrowing else -inf
        for gang in self._gangs.evictable(source.path[0].name, limit):
            if not self._borrows(source.path):
                return
            if gang.booking and any(stake in gang.booking.usage for stake in self._contested):
                yield gang
