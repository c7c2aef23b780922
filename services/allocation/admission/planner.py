"""Settles one gang's quota, flavors, victims, nodes and devices as one decision."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from math import inf, prod

from msgspec import Struct

from berth.services.allocation.admission.flavors import Option, carried_over, options
from berth.services.allocation.admission.preemption import Preemption
from berth.services.allocation.admission.victims import cohort_limit, own_limit
from berth.services.allocation.admission.wishes import ANY_POD, Wish, references
from berth.services.allocation.cluster.asks import Ask
from berth.services.allocation.cluster.bookings import Slots, Stake, Usage, usage_of
from berth.services.allocation.cluster.gangs import Flux, Gang, Gangs
from berth.services.allocation.cluster.quota import Account
from berth.services.allocation.cluster.state import Cluster
from berth.services.allocation.devices import Demand
from berth.services.allocation.search.placer import Placer
from berth.services.allocation.search.ties import tied
from berth.shared.events.accounting import QueueChecked
from berth.shared.events.allocation import Obstacle
from berth.shared.events.base import workload_of
from berth.shared.kube.kueue import FlavorFungibility
from berth.shared.kube.meta import Key, split_key
from berth.shared.quantity import spell

MAX_CHOICES = 256
"""Of flavors for all the pod sets of one gang together."""


class Plan(Struct, frozen=True, gc=False):
    slots: list[Slots]
    queue: str
    borrows: bool = False
    victims: Sequence[Gang] = ()  # With those that are leaving anyway.

    @property
    def harm(self) -> int:
        """Taking back what is lent is less than evicting within the queue."""
        return max(
            (1 + (gang.booking is not None and gang.booking.queue == self.queue) for gang in self.victims), default=0
        )


class Planner:
    """Good for one gang at one moment. After a failure, `wish` says what to wait for."""

    def __init__(
        self, cluster: Cluster, gangs: Gangs, gang: Gang, flux: Flux | None, before: "Planner | None" = None
    ) -> None:
        """Without `flux` it makes way for nothing. `before` has planned for a gang of its line, in this round."""
        self._cluster, self._gangs, self._gang, self._flux = cluster, gangs, gang, flux
        self.queue: QueueChecked | None = cluster.quotas.queues.get(gang.standing.queue)
        self._queue_name = self.queue.queue if self.queue else ""
        limited = self.queue and not gang.request.admitted
        self.account = cluster.quotas.account(self._queue_name) if limited else None
        self.wish = Wish()
        self._options: list[list[Option]] | None = before._options if before else None
        self._obstacles: list[tuple[int, Obstacle]] = []  # With how near to a place each choice came.

    def plan(self) -> Plan | Obstacle:
        outcome = self._plan()
        if isinstance(outcome, Obstacle):
            self.wish.news.update(references(self._gang))
        return outcome

    def _plan(self) -> Plan | Obstacle:
        groups = self.options()
        if isinstance(groups, Obstacle):
            self.wish.blocks_queue = groups.cause not in ("rejected", "missing", "selector", "queue")
            return groups
        joining = [ask.demand for group in groups for ask in group[0] if ask.demand and ask.demand.allocated]
        if joining and (closed := self._closed_claim(joining)):
            return closed
        if plan := self._best(groups):
            return plan
        _, obstacle = max(self._obstacles, key=lambda pair: pair[0])
        if prod(map(len, groups)) > MAX_CHOICES:
            self.wish.news.add(ANY_POD)
            return Obstacle("search", f"{obstacle.message}; only {MAX_CHOICES} choices of flavors were tried")
        return obstacle

    def options(self) -> list[list[Option]] | Obstacle:
        gang, standing = self._gang, self._gang.standing
        if not gang.request.admitted:
            hold = standing.hold or (self.queue.hold if self.queue else standing.queue and "its queue does not exist")
            if hold and not (gang.heir and self.queue and not standing.drain):
                return Obstacle("queue" if gang.request.local_queue else "missing", hold)
        groups = (self._options and carried_over(self._options, gang)) or options(self._cluster, gang, self.queue)
        if isinstance(groups, Obstacle):
            return groups
        self._options = groups
        joined = self._gangs.known.get(gang.request.joins) if gang.request.joins else None
        if joined and joined.booking:
            held = joined.booking.slots
            return [[[self._tied(ask, held) for ask in option] for option in _as_held(group, held)] for group in groups]
        return groups

    def choices(self, groups: list[list[Option]]) -> Iterator[tuple[list[Ask], Usage]]:
        """Past the bound, those that give all groups the same flavors come first, so that none of them is left out."""
        combinations: Iterator[tuple[Option, ...]] = product(*groups)
        if prod(map(len, groups)) > MAX_CHOICES:
            uniform = (tuple(group[min(at, len(group) - 1)] for group in groups) for at in range(max(map(len, groups))))
            combinations = islice(chain(uniform, combinations), MAX_CHOICES)
        for combination in combinations:
            asks = [ask for option in combination for ask in option]
            yield asks, usage_of([(ask.pod_set, ask.count, ask.charges) for ask in asks]) if self.queue else {}

    def _best(self, groups: list[list[Option]]) -> Plan | None:
        """The first choice that the queue's flavorFungibility is content with, or else the best of all."""
        rules = self.queue.fungibility if self.queue else _NO_RULES
        plans: list[Plan] = []
        crowded = []
        for asks, usage in self.choices(groups):
            plan = self._as_it_is(asks, usage)
            if plan is None and rules.when_can_preempt == "MayStopSearch":
                plan = self._by_preemption(asks, usage)
            elif plan is None:
                crowded.append((asks, usage))
            if plan and not (plan.borrows and rules.when_can_borrow == "TryNextFlavor"):
                return plan
            plans += [plan] if plan else []
        shuns_borrowing = rules.preference == "PreemptionOverBorrowing"
        if shuns_borrowing or not plans:
            plans += filter(None, (self._by_preemption(*each) for each in crowded))
        if shuns_borrowing:
            return min(plans, key=lambda plan: (plan.borrows, plan.harm), default=None)
        return min(plans, key=lambda plan: (plan.harm, plan.borrows), default=None)

    def _as_it_is(self, asks: list[Ask], usage: Usage) -> Plan | None:
        account, wish = self.account, self.wish
        if account and (stake := account.shortfall(usage)):
            wish.quota.append((account, stake, usage[stake]))
            nearness = 2 if all(ask.need.eligible.mask.any() for ask in asks) else 0
            self._obstacles.append((nearness, _short_of(account, stake, usage[stake])))
            return None
        found = Placer(self._cluster, self._gang.id).place(asks)
        if not isinstance(found, Obstacle):
            return Plan(found, self._queue_name, bool(account and account.would_borrow(usage)))
        self._obstacles.append((1 if found.cause == "nodes" else 3, found))
        if found.cause != "nodes":
            wish.room.append(asks)
        if found.cause in ("affinity", "search"):
            wish.news.add(ANY_POD)
        return None

    def _by_preemption(self, asks: list[Ask], usage: Usage) -> Plan | None:
        gang, account, flux = self._gang, self.account, self._flux
        own, in_cohort = own_limit(gang, self.queue), cohort_limit(gang, self.queue)
        if flux is None or (own == in_cohort == -inf and not gang.heir):
            return None
        if account and account.shortfall(usage, idle=True):
            return None
        if not all(map(self._could_ever_fit, asks)):
            return None
        self.wish.own_victims = own
        if account and in_cohort > -inf:
            self.wish.news.add(account.root)
            self.wish.reclaims = True
        elif not (self._gangs.has_evictable(self._queue_name, own) or self._may_wait_for(flux, own)):
            return None
        preemption = Preemption(self._cluster, self._gangs, gang, self.queue, asks, usage)
        found = preemption.victims(flux)
        return found and Plan(found.result, self._queue_name, preemption.borrows, found.gangs)

    def _may_wait_for(self, flux: Flux, below: float) -> bool:
        """Whether some that are leaving are its predecessors, or ones that it could have evicted itself."""
        return any(self._gang.heir or each.standing.priority < below for each in flux.leaving.values())

    def _could_ever_fit(self, ask: Ask) -> bool:
        need = ask.need
        if need.most_ever is None:
            nodes = need.eligible.nodes()
            need.most_ever = int(self._cluster.room.copies(need.footprint, nodes, need.optional, empty=True).sum())
        return need.most_ever >= ask.count

    def _closed_claim(self, joining: list[Demand]) -> Obstacle | None:
        """Why it may not join, for now, a claim that is allocated already."""
        if self._flux and (claim := self._unsettled_claim(self._flux)):
            return Obstacle("devices", f"ResourceClaim {split_key(claim).name} waits for pods to stop")
        if name := max(map(self._cluster.devices.claim_on_loan, joining)):
            self.wish.news.add(ANY_POD)
            return Obstacle(
                "devices", f"ResourceClaim {name} takes turns on its devices with another stage of a JobSet"
            )
        return None

    def _unsettled_claim(self, flux: Flux) -> Key | None:
        """One whose devices are promised to a preemptor, or are still a victim's."""
        named, own = set(references(self._gang)), workload_of(self._gang.id) if self._gang.heir else ""
        leaving = (each.booking for each in flux.leaving.values() if each.booking and workload_of(each.id) != own)
        claims = (key for booking in chain(leaving, flux.reserved.values()) for key in booking.shared_claims())
        return min((key for key in claims if key in named), default=None)

    def _tied(self, ask: Ask, others: Sequence[Slots]) -> Ask:
        return tied(self._cluster, ask, range(ask.count), others)


_NO_RULES = FlavorFungibility()


def _as_held(group: list[Option], held: Sequence[Slots]) -> list[Option]:
    """More pods of a pod set take the flavors that it has, for as long as the queue offers those."""
    flavors = {(each.pod_set.stage, each.shape.id): {charge.flavor for charge in each.charges} for each in held}

    def agrees(ask: Ask) -> bool:
        own = {charge.flavor for charge in ask.charges}
        return flavors.get((ask.pod_set.stage, ask.shape.id), own) == own

    return [option for option in group if all(map(agrees, option))] or group


def _short_of(account: Account, stake: Stake, amount: int) -> Obstacle:
    flavor, resource = stake
    free, most = (max(account.available(stake, idle=idle), 0) for idle in (False, True))
    wanted = f"needs {spell(resource, amount)} {resource} of flavor {flavor}; ClusterQueue {account.name}"
    with_loans = ", with what it may borrow" if account.parent else ""
    if amount > most:
        return Obstacle("quota", f"{wanted} can never have more than {spell(resource, most)}{with_loans}")
    return Obstacle("quota", f"{wanted} has {spell(resource, free)} free of {spell(resource, most)}{with_loans}")
