"""Answers for one list of claims, remembered by what a node looks like and by what is left on it."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.services.allocation.devices.counting import Stocks
from berth.services.allocation.devices.demand import Entry
from berth.services.allocation.devices.memo import Memo
from berth.services.allocation.devices.problem import Option, Problem, reads_of_all, selects
from berth.services.allocation.devices.search import (
    MAX_JOINT_STEPS,
    MAX_STEPS,
    Progress,
    Search,
    SelectorFailed,
    TooHard,
)
from berth.services.allocation.devices.shelf import Shelf
from berth.shared.events.allocation import Obstacle

# Costs are in GPUs' worth of usefulness, as packing reckons it. Each of these outweighs the next.
LATER_SUBREQUEST = 50.0  # For each step down a `firstAvailable` list.
OPENING = 2.0  # For each idle GPU that is broken into.
FIT_WEIGHT = 0.0005  # For the room that is left over, which only breaks ties.

NO_DEVICES = Obstacle("devices", "too few of the devices that it asks for are free")
INCOMPATIBLE = Obstacle("compatibility", "the free devices are not in a compatibility group that it can join")
TOO_HARD = Obstacle("search", f"the search for devices stopped at its bound of {MAX_STEPS:,} steps, so it may yet fit")
TOO_HARD_JOINTLY = Obstacle("search", "the search for its pods' devices reached its bound, so it may yet fit")

Outcomes = Memo[tuple[Problem, Stocks, bool], Progress | Obstacle]


class Offer(NamedTuple):
    copies: int  # How many such pods the node's devices can take.
    cost: float  # Of the first. Lower packs better.
    obstacle: Obstacle | None = None


class Site(NamedTuple):
    """A node, as one list of claims sees it."""

    shelves: list[Shelf]
    problem: Problem
    stocks: Stocks


class Solver:
    def __init__(self, entries: Sequence[Entry], outcomes: Outcomes) -> None:
        self._wants = [each.want for each in entries]
        self._shared = {claim for claim, each in enumerate(entries) if each.shared}
        self._asks = [ask for want in self._wants for ask in want.asks()]
        self._reads = reads_of_all(self._wants)
        self._outcomes = outcomes
        self._matters: Memo[str, bool] = Memo(2**17)
        self._problems: Memo[tuple[str, ...], Problem] = Memo(2**13)

    def look(self, shelf: Shelf) -> str:
        return shelf.look(self._reads)

    def site(self, shelves: Sequence[Shelf]) -> Site:
        relevant, looks = [], []
        stocks: Stocks = ()
        for shelf in shelves:
            look = shelf.look(self._reads)
            matters = self._matters.get(look)
            if matters or (matters is None and self._matters.keep(look, self._bears_on(shelf))):
                relevant.append(shelf)
                looks.append(look)
                stocks += shelf.stocks
        key = tuple(looks)
        problem = self._problems.get(key) or self._problems.keep(key, Problem(self._wants, relevant))
        return Site(relevant, problem, stocks)

    def solve(self, problem: Problem, stocks: Stocks, is_first: bool = True) -> Progress | Obstacle:
        """The pods after the first find the shared claims allocated."""
        is_first = is_first or not self._shared
        key = problem, stocks, is_first
        if key not in self._outcomes:
            requests = [each for each in problem.requests if is_first or each[0].claim not in self._shared]
            self._outcomes.keep(key, _outcome(problem, requests, stocks))
        return self._outcomes[key]

    def solve_jointly(self, problem: Problem, stocks: Stocks) -> Progress | Obstacle:
        """For a solver of several pods' claims. Nobody asks why they fail, and the bound is tighter."""
        key = problem, stocks, True
        if key not in self._outcomes:
            try:
                self._outcomes.keep(key, Search(problem, stocks, MAX_JOINT_STEPS).run(problem.requests) or NO_DEVICES)
            except (TooHard, SelectorFailed):
                self._outcomes.keep(key, TOO_HARD_JOINTLY)
        return self._outcomes[key]

    def offer(self, problem: Problem, stocks: Stocks, most: int) -> Offer:
        """Counts by taking what `choose` would, pod after pod."""
        outcome = self.solve(problem, stocks)
        if isinstance(outcome, Obstacle):
            return Offer(0, 0.0, outcome)
        cost = _cost(problem, stocks, outcome)
        for copies in range(1, most):
            stocks = outcome.stocks
            outcome = self.solve(problem, stocks, is_first=False)
            if isinstance(outcome, Obstacle):
                return Offer(copies, cost)
            if outcome.stocks == stocks:
                break
        return Offer(most, cost)

    def _bears_on(self, shelf: Shelf) -> bool:
        if shelf.flaw:
            return any(ask.takes_all for ask in self._asks)
        return any(selects(ask, shelf.driver, device) for ask in self._asks for device, _ in shelf.listings)


def may_serve_more(site: Site, pods: int) -> bool:
    """Whether a joint search is worth trying."""
    return not site.problem.is_plain and Search(site.problem, site.stocks, MAX_JOINT_STEPS).may_serve(pods + 1)


def ignoring_groups(problem: Problem, requests: Sequence[list[Option]], stocks: Stocks) -> Progress | None:
    """What would be taken if there were no compatibility groups."""
    if not any(stock.has_groups for stock in stocks):
        return None
    try:
        return Search(problem, tuple(stock.without_groups for stock in stocks)).run(requests)
    except (TooHard, SelectorFailed):
        return None


def _outcome(problem: Problem, requests: Sequence[list[Option]], stocks: Stocks) -> Progress | Obstacle:
    try:
        found = Search(problem, stocks).run(requests)
    except SelectorFailed as failure:
        return Obstacle("selector", str(failure))
    except TooHard:
        return TOO_HARD
    return found or (INCOMPATIBLE if ignoring_groups(problem, requests, stocks) else NO_DEVICES)


def _cost(problem: Problem, before: Stocks, found: Progress) -> float:
    """Other things being equal, it favours the fullest GPU and the fullest node."""
    after = found.stocks
    touched = [unit for unit in problem.units if after[unit] is not before[unit]]
    opened = sum(before[unit] is before[unit].unit.untouched and after[unit].spare > 0 for unit in touched)
    left_on_units, left_on_node = (sum(after[unit].spare for unit in units) for units in (touched, problem.units))
    steps_down = sum(option.rank for option in {option for option, _ in found.picks})
    left_over = min(left_on_units, 1) + 2 * left_on_node / (left_on_node + 8)
    return LATER_SUBREQUEST * steps_down + OPENING * opened + FIT_WEIGHT * left_over
