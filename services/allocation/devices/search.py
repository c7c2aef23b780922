"""A complete search for one pod's devices on one node.

Taking the best device each time serves nearly every claim. Where it fails, the search backtracks, but it counts before
each step, and a device that has failed takes with it all those that are interchangeable with it.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from berth.services.allocation.devices.counting import Open, Stocks, may_fit
from berth.services.allocation.devices.demand import MAX_DEVICES
from berth.services.allocation.devices.problem import Candidate, Option, Problem
from berth.services.allocation.devices.units import after, harm

MAX_STEPS = 50_000
"""A step is one look at one device for one request."""

MAX_JOINT_STEPS = 10_000
"""For several pods at once, which is tried only where serving one after another has failed."""


class TooHard(Exception):
    """The search has reached its bound."""


class SelectorFailed(Exception):
    """The search has reached a request whose selector fails, which is not the same as a "no"."""


class Progress(NamedTuple):
    stocks: Stocks
    barred: int = 0  # The attribute values that constraints no longer allow.
    picks: tuple[tuple[Option, Candidate], ...] = ()

    def taking(self, option: Option, candidate: Candidate) -> "Progress":
        stocks = list(self.stocks)
        left = after(stocks[candidate.unit], candidate.bite)
        assert left
        stocks[candidate.unit] = left
        return Progress(tuple(stocks), self.barred | candidate.bars, (*self.picks, (option, candidate)))

    def viable(self, candidates: list[Candidate]) -> list[Candidate]:
        stocks, barred = self.stocks, self.barred
        return [each for each in candidates if not each.values & barred and after(stocks[each.unit], each.bite)]


class Search:
    def __init__(self, problem: Problem, stocks: Stocks, max_steps: int = MAX_STEPS) -> None:
        self._problem, self._max_steps = problem, max_steps
        self._start = Progress(stocks)
        self._steps = 0

    def run(self, requests: Sequence[list[Option]]) -> Progress | None:
        """Of the subrequests that can be served together, it takes those that come first, request by request."""
        if len(requests) == 1 and len(requests[0]) == 1 and requests[0][0].count == 1:
            return self._one_device(requests[0][0])
        firsts = [alternatives[0] for alternatives in requests]
        fixed = [alternatives[0] for alternatives in requests if len(alternatives) == 1]
        for option in fixed:
            self._check_selectors(option)
        if not any(option.faults for option in firsts) and (found := self._greedy(firsts)):
            return found
        self._steps = 0  # The bound is on backtracking: a plain claim is served however many devices there are.
        return self._choose(fixed, [alternatives for alternatives in requests if len(alternatives) > 1])

    def may_serve(self, pods: int) -> bool:
        """Whether counting allows so many like pods, and a search for them all could end within the bound."""
        if pods * sum(len(option.candidates) + 1 for option in self._problem.options) > self._max_steps:
            return False
        opens = []
        for option, count, viable in filter(None, map(self._any_of, self._problem.requests)):
            if all(each.exclusive for each in viable):
                opens.append(Open(option, count * pods, viable))
            else:
                opens += [Open(Option(pod, 0, option.ask), count, viable) for pod in range(pods)]
        return may_fit(opens, self._start.stocks)

    def _one_device(self, option: Option) -> Progress | None:
        """The usual claim, which needs no search."""
        self._check_selectors(option)
        candidates = self._start.viable(option.candidates)
        return self._start.taking(option, self._best_first(candidates, self._start)[0]) if candidates else None

    def _choose(self, chosen: list[Option], undecided: list[list[Option]]) -> Progress | None:
        opens = self._narrowed(self._opens(chosen), self._start)
        if opens is None or not _within_limit(chosen):
            return None
        if not may_fit([*opens, *filter(None, map(self._any_of, undecided))], self._start.stocks):
            return None
        found = self._greedy(chosen) or self._backtrack(opens, self._start)
        if not (found and undecided):
            return found
        for option in undecided[0]:
            self._check_selectors(option)
            if found := self._choose([*chosen, option], undecided[1:]):
                return found
        return None

    def _any_of(self, alternatives: list[Option]) -> Open | None:
        """The least that a request needs, whichever subrequest serves it."""
        if any(option.faults for option in alternatives):
            return None
        least: dict[tuple[int, int], Candidate] = {}
        for option in alternatives:
            self._spend(len(option.candidates))
            for each in self._start.viable(option.candidates):
                differs = least.setdefault((each.unit, each.piece), each).bite != each.bite
                if differs:
                    least[each.unit, each.piece] = each._replace(bite=None, exclusive=False)
        first = alternatives[0]
        count = min(option.count for option in alternatives)
        return Open(Option(first.claim, first.rank, first.ask), count, list(least.values()))

    def _greedy(self, options: list[Option]) -> Progress | None:
        if not _within_limit(options):
            return None
        progress = self._start
        for option in sorted(options, key=lambda option: len(option.candidates) - option.count):
            candidates = option.candidates
            for _ in range(option.count):
                self._steps += len(candidates)
                if not (candidates := self._best_first(progress.viable(candidates), progress)):
                    return None
                progress = progress.taking(option, candidates.pop(0))
        return progress

    def _backtrack(self, opens: list[Open], progress: Progress) -> Progress | None:
        """`opens` has only viable candidates."""
        while opens and may_fit(opens, progress.stocks):
            current = min(opens, key=lambda each: len(each.candidates) - each.left)
            others = [each for each in opens if each is not current]
            best, *rest = self._best_first(current.candidates, progress)
            further = progress.taking(current.option, best)
            remaining = self._narrowed([*others, Open(current.option, current.left - 1, rest)], further)
            if remaining is not None and (found := self._backtrack(remaining, further)):
                return found
            opens = self._without_twins(opens, current.option, best, progress)
        return None if opens else progress

    def _without_twins(self, opens: list[Open], option: Option, failed: Candidate, progress: Progress) -> list[Open]:
        """What fails for one device and one request fails for all that are like them."""
        picked: dict[int, set[tuple[int, Option]]] = {}
        for taker, each in progress.picks:
            picked.setdefault(each.unit, set()).add((each.piece, taker))

        def standing(each: Candidate) -> Hashable:
            stock, here = progress.stocks[each.unit], frozenset(picked.get(each.unit, ()))
            is_used = each.piece in stock.busy or any(piece == each.piece for piece, _ in here)
            return self._problem.likeness[each.unit, each.piece], stock, here, each.piece if is_used else None

        futile = standing(failed)
        self._spend(sum(len(each.candidates) for each in opens))
        return [
            each._replace(candidates=[candidate for candidate in each.candidates if standing(candidate) != futile])
            if each.option.kind == option.kind
            else each
            for each in opens
        ]

    def _opens(self, options: list[Option]) -> list[Open]:
        return [Open(option, option.count, option.candidates) for option in options]

    def _narrowed(self, opens: list[Open], progress: Progress) -> list[Open] | None:
        narrowed = []
        for option, left, candidates in opens:
            if left > 0:
                self._spend(len(candidates))
                narrowed.append(Open(option, left, progress.viable(candidates)))
                if len(narrowed[-1].candidates) < left:
                    return None
        return narrowed

    def _best_first(self, candidates: list[Candidate], progress: Progress) -> list[Candidate]:
        stocks, rivals = progress.stocks, self._problem.rivals
        return sorted(candidates, key=lambda c: (harm(stocks[c.unit], c.bite), rivals[c.unit, c.piece], c[:2]))

    def _check_selectors(self, option: Option) -> None:
        """As in Kubernetes, a device that is taken is not looked at, unless it would count even so."""
        for (unit, piece), fault in option.faults.items():
            if option.ask.takes_all or option.ask.request.admin_access or piece not in self._start.stocks[unit].closed:
                raise SelectorFailed(fault)

    def _spend(self, steps: int) -> None:
        self._steps += steps + 1
        if self._steps > self._max_steps:
            raise TooHard


def _within_limit(options: list[Option]) -> bool:
    by_claim: Counter[int] = Counter()
    for option in options:
        by_claim[option.claim] += option.count
    return max(by_claim.values(), default=0) <= MAX_DEVICES
