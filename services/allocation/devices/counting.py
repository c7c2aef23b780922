"""Quick proofs that requests cannot all be served. Each is a necessary condition, so none loses a solution."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from berth.services.allocation.devices.problem import Candidate, Option, Rule
from berth.services.allocation.devices.units import Stock

Stocks = tuple[Stock, ...]
Resource = tuple[str, bool]
"""The name of a gauge, and whether it is a counter."""


class Open(NamedTuple):
    """A request that still lacks devices."""

    option: Option
    left: int
    candidates: list[Candidate]


def may_fit(opens: Sequence[Open], stocks: Stocks) -> bool:
    rules = {rule.bits: rule for each in opens for rule in each.option.rules}
    return (
        _enough_devices(opens)
        and all(_may_hold(rule, opens) for rule in rules.values())
        and _enough_in_gauges(opens, stocks)
    )


def _enough_devices(opens: Iterable[Open]) -> bool:
    needs = []
    for _, left, candidates in opens:
        exclusive = [(each.unit, each.piece) for each in candidates if each.exclusive]
        needs.append((left - len(candidates) + len(exclusive), exclusive))
    return _can_match(needs)


def _may_hold(rule: Rule, opens: Sequence[Open]) -> bool:
    bound = [each for each in opens if any(rule is other for other in each.option.rules)]
    by_value: list[dict[int, list[Candidate]]] = [defaultdict(list) for _ in bound]
    for each, candidates in zip(bound, by_value, strict=True):
        for candidate in each.candidates:
            candidates[candidate.values & rule.bits].append(candidate)
    pairs = list(zip(bound, by_value, strict=True))
    if rule.distinct:
        return _can_match([(each.left, list(values)) for each, values in pairs])
    return any(
        _enough_devices(each._replace(candidates=values[value]) for each, values in pairs)
        for value in list(by_value[0])
    )


def _can_match(needs: Sequence[tuple[int, Sequence[Hashable]]]) -> bool:
    """Whether each can have so many of its items to itself: bipartite matching, by augmenting paths."""
    owner: dict[Hashable, int] = {}

    def gain(index: int, seen: set[int]) -> bool:
        seen.add(index)
        items = needs[index][1]
        found = next((item for item in items if item not in owner), None)
        if found is None:
            found = next((item for item in items if owner[item] not in seen and gain(owner[item], seen)), None)
        if found is not None:
            owner[found] = index
        return found is not None

    return all(gain(index, set()) for index, (count, _) in enumerate(needs) for _ in range(count))


def _enough_in_gauges(opens: Sequence[Open], stocks: Stocks) -> bool:
    """Counters and capacities of one name are pooled: over all units for the total, and by unit for the count."""
    free = {unit: _free(stocks[unit]) for unit in {each.unit for _, _, candidates in opens for each in candidates}}
    if not any(free.values()):
        return True
    least: Counter[Resource] = Counter()
    everyone: dict[Hashable, tuple[int, Counter[Resource]]] = {}
    for option, left, candidates in opens:
        needs = [(each.unit, _needs(each, stocks[each.unit])) for each in candidates]
        if _most(needs, free) < left:
            return False
        for resource in {resource for _, need in needs for resource in need}:
            least[resource] += sum(sorted(need.get(resource, 0) for _, need in needs)[:left])
        for each, need in zip(candidates, needs, strict=True):
            everyone[each.unit, each.piece, each.exclusive or option] = need
    return _most(everyone.values(), free) >= sum(each.left for each in opens) and all(
        amount <= sum(each.get(resource, 0) for each in free.values()) for resource, amount in least.items()
    )


def _most(needs: Iterable[tuple[int, Counter[Resource]]], free: dict[int, Counter[Resource]]) -> int:
    """No more than this many of the needs can be met together."""
    by_unit: dict[int, list[Counter[Resource]]] = defaultdict(list)
    for unit, need in needs:
        by_unit[unit].append(need)
    total = 0
    for unit, here in by_unit.items():
        counts = [len(here)]
        for resource, amount in free[unit].items():
            smallest_first = accumulate(sorted(need.get(resource, 0) for need in here))
            counts.append(sum(used <= amount for used in smallest_first))
        total += min(counts)
    return total


def _free(stock: Stock) -> Counter[Resource]:
    return _by_name(stock, enumerate(stock.free))


def _needs(candidate: Candidate, stock: Stock) -> Counter[Resource]:
    """At the least: another request may have paid the counters of a device that can be shared."""
    if candidate.bite is None:
        return Counter()
    return _by_name(stock, stock.takings(candidate.bite) if candidate.exclusive else candidate.bite.share)


def _by_name(stock: Stock, amounts: Iterable[tuple[int, int]]) -> Counter[Resource]:
    pooled: Counter[Resource] = Counter()
    for index, amount in amounts:
        gauge = stock.unit.gauges[index]
        pooled[gauge.name, gauge.is_counter] += amount
    return pooled
