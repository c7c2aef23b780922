"""Chooses victims, and only together with a whole placement for the gang that they make way for."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from berth.services.allocation.admission.budgets import Budgets
from berth.services.allocation.admission.clearance import Clearance, clear
from berth.services.allocation.admission.victims import Attempt, QueueVictims, of_own_queue
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Booking, Slots, Usage
from berth.services.allocation.cluster.gangs import Flux, Gang, Gangs
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.search.placer import Placer
from berth.shared.events.accounting import QueueChecked
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import GangId, workload_of

MAX_BUDGET_ROUNDS = 16


class Preemption:
    """One gang's bid, in one choice of flavors. It waits for those that are leaving anyway before it evicts any."""

    def __init__(
        self, cluster: Cluster, gangs: Gangs, gang: Gang, queue: QueueChecked | None, asks: Sequence[Ask], usage: Usage
    ) -> None:
        self._cluster, self._gangs, self._gang, self._queue = cluster, gangs, gang, queue
        self._asks, self._usage = asks, usage
        self._account = cluster.quotas.account(queue.queue) if queue and not gang.request.admitted else None
        self._minds_neighbours = bool(cluster.neighbours.repellers) or any(ask.shape.minds_neighbours for ask in asks)
        self._wants_devices = any(ask.demand for ask in asks)
        self._eligible = np.logical_or.reduce([ask.need.eligible.mask for ask in asks])
        self._may_borrow = True
        self.borrows = False

    def victims(self, flux: Flux) -> Clearance[list[Slots]] | None:
        cluster, leaving, spared = self._cluster, flux.leaving, set(flux.gone)
        budgets = Budgets(cluster.budgets.values(), self._gangs, leaving.values())
        own = workload_of(self._gang.id)

        def lawful(gang: Gang) -> bool:
            if gang in spared or gang.id in leaving or workload_of(gang.id) == own:
                return False
            return self._could_help(gang) and not (cluster.budgets and budgets.first_over([gang]))

        for _ in range(MAX_BUDGET_ROUNDS):
            for candidates, may_borrow in self._attempts(leaving):
                self._may_borrow = may_borrow
                if found := clear(
                    cluster, chain(filter(self._could_help, leaving.values()), filter(lawful, candidates)), self
                ):
                    break
            else:
                return None
            if not (over := budgets.first_over(found.gangs)):
                self._note_borrowing(found.gangs)
                return found
            spared.add(over)
        return None

    def is_affordable(self) -> bool:
        account, usage = self._account, self._usage
        return not account or not (account.shortfall(usage) or (not self._may_borrow and account.would_borrow(usage)))

    def reach(self) -> list[Slots] | None:
        found = Placer(self._cluster, self._gang.id, quiet=True).place(self._asks)
        return None if isinstance(found, Obstacle) else found

    def outlives(self, result: list[Slots], booking: Booking) -> bool:
        used = {node for slots in result for node in slots.nodes.tolist()}
        return not self._matters_from_afar(booking) and used.isdisjoint(booking.nodes().tolist())

    def _attempts(self, leaving: Mapping[GangId, Gang]) -> Iterator[Attempt]:
        if not (self._queue and self._account):
            yield Attempt(of_own_queue(self._gangs, self._gang, self._queue), True)
            return
        with self._cluster.trial():  # Who borrows is judged as it will be once these have left.
            for gang in leaving.values():
                assert gang.booking
                self._cluster.release(gang.booking)
            attempts = QueueVictims(self._gangs, self._gang, self._queue, self._account, self._usage).attempts()
        yield from attempts or [Attempt(iter(()), True)]

    def _could_help(self, gang: Gang) -> bool:
        booking = gang.booking
        assert booking
        if self._matters_from_afar(booking) or not self._usage.keys().isdisjoint(booking.usage):
            return True
        return bool(self._eligible[booking.nodes()].any())

    def _matters_from_afar(self, booking: Booking) -> bool:
        return self._minds_neighbours or (self._wants_devices and any(slots.devices for slots in booking.slots))

    def _note_borrowing(self, victims: list[Gang]) -> None:
        if account := self._account:
            own = [gang.booking.usage for gang in victims if gang.booking and gang.booking.queue == account.name]
            net = {stake: amount - sum(each.get(stake, 0) for each in own) for stake, amount in self._usage.items()}
            self.borrows = account.would_borrow(net)
