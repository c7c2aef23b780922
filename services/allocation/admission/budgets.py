"""How many more pods each PodDisruptionBudget lets Berth evict."""

from collections.abc import Iterable
from functools import cache

from berth.services.allocation.cluster.gangs import Gang, Gangs
from berth.shared.kube.policies import PodDisruptionBudget


class Budgets:
    """Good for one decision. `leaving` are the gangs that have been told to go."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget], gangs: Gangs, leaving: Iterable[Gang]) -> None:
        self._budgets, self._gangs, self._leaving = list(budgets), gangs, set(leaving)
        self._allowance = cache(self._work_out)

    def first_over(self, victims: Iterable[Gang]) -> Gang | None:
        """The victim with whom some budget would be broken."""
        spent = [0] * len(self._budgets)
        for gang in victims:
            for index, budget in enumerate(self._budgets):
                if gang.waits_for is None and gang not in self._leaving and (pods := _pods(budget, gang)):
                    spent[index] += pods
                    if spent[index] > self._allowance(index):
                        return gang
        return None

    def _work_out(self, index: int) -> int:
        budget = self._budgets[index]
        if budget.status:  # The cluster's own count may not show the latest evictions yet.
            return budget.status.disruptions_allowed - sum(_pods(budget, gang) for gang in self._leaving)
        staying = [gang for gang in self._gangs.known.values() if gang.id not in self._gangs.leaving]
        expected = sum(_pods(budget, gang) for gang in staying)
        healthy = sum(_pods(budget, g) for g in staying if g.booking and g.waits_for is None and g not in self._leaving)
        if budget.spec.max_unavailable is not None:
            return healthy - (expected - _scaled(budget.spec.max_unavailable, expected))
        return healthy - _scaled(budget.spec.min_available or 0, expected)


def _pods(budget: PodDisruptionBudget, gang: Gang) -> int:
    selector = budget.spec.selector
    if selector is None or gang.shapes[0].namespace != budget.metadata.namespace:
        return 0
    if gang.booking:
        return sum(len(each.nodes) for each in gang.booking.slots if selector.matches(each.pod_set.labels))
    return sum(each.count for each in gang.request.pod_sets if selector.matches(each.labels))


def _scaled(value: int | str, total: int) -> int:
    """A percentage rounds up."""
    return value if isinstance(value, int) else -(-int(value.removesuffix("%")) * total // 100)
