"""Claims set against some shelves, with selectors, taints and capacities already judged, and all names gone."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from berth.services.allocation.devices.capacity import share_of
from berth.services.allocation.devices.demand import Ask, Want
from berth.services.allocation.devices.shelf import Shelf
from berth.services.allocation.devices.units import Bite
from berth.shared.cel import Reads, quoted, reads_of, verdict
from berth.shared.kube.dra import Device
from berth.shared.kube.nodes import untolerated

Place = tuple[int, int]
"""A unit, counted across the shelves, and a piece of it."""


class Candidate(NamedTuple):
    """A device that a request may take. Each value of each constraint's attribute is one bit."""

    unit: int
    piece: int
    bite: Bite | None  # None for administrative access.
    exclusive: bool
    values: int  # The bits that must still be allowed.
    bars: int  # The bits that are no longer allowed once it is taken.


class Rule(NamedTuple):
    """A constraint."""

    distinct: bool
    values: dict[Place, int]
    bits: int


class Option:
    """One way to serve a request."""

    def __init__(self, claim: int, rank: int, ask: Ask) -> None:
        self.claim = claim
        self.rank = rank  # Among the request's alternatives.
        self.ask = ask
        self.count = ask.request.count
        self.candidates: list[Candidate] = []
        self.rules: list[Rule] = []
        self.matches = 0  # The devices that pass its selectors.
        self.faults: dict[Place, str] = {}  # Those on which a selector fails.

    @cached_property
    def kind(self) -> Hashable:
        """Equal for options that can trade any of their devices."""
        can_trade = self.count == 1 or all(each.exclusive for each in self.candidates)
        return hash_once((self.count == 1, tuple(self.candidates))) if can_trade else self


def hash_once(value: Hashable) -> frozenset[Hashable]:
    """A frozenset keeps its hash, and a long tuple does not."""
    return frozenset({value})


def selects(ask: Ask, driver: str, device: Device) -> bool | str:
    """Whether the device passes the class's selectors and then the request's, or how one of them fails."""
    for expression in ask.expressions():
        answer = verdict(expression, driver, device)
        if isinstance(answer, str):
            return f"the selector {quoted(expression)} fails on a device of {driver}: {answer}"
        if not answer:
            return False
    return True


def reads_of_all(wants: Sequence[Want]) -> Reads:
    """The attributes and capacities that their selectors and constraints look at."""
    names: set[str] = set()
    for want in wants:
        for expression in (expression for ask in want.asks() for expression in ask.expressions()):
            reads = reads_of(expression)
            if reads is None:
                return None
            names |= reads
        for each in want.spec.constraints:
            names.add((each.match_attribute or each.distinct_attribute).rpartition("/")[2])
    return frozenset(names)


class Problem:
    def __init__(self, wants: Sequence[Want], shelves: Sequence[Shelf]) -> None:
        self._rules: list[Rule] = []
        self._bits = 0
        units = [(shelf.driver, each) for shelf in shelves for each in shelf.units]
        self._pieces = [each.unit.pieces for _, each in units]
        devices = {
            (index, piece): (driver, listing.device)
            for index, (driver, each) in enumerate(units)
            for piece, listing in enumerate(each.listings)
        }
        self.requests: list[list[Option]] = []
        for claim, want in enumerate(wants):
            rules = list(self._rules_of(want, devices))
            for alternatives in want.requests:
                self.requests.append([Option(claim, rank, ask) for rank, ask in enumerate(alternatives)])
                for option in self.requests[-1]:
                    option.rules = [rule for names, rule in rules if option.ask.is_among(names)]
                    self._sift(option, devices, [shelf for shelf in shelves if shelf.flaw])
        self.options = [option for alternatives in self.requests for option in alternatives]
        self.units = sorted({each.unit for option in self.options for each in option.candidates})

    @cached_property
    def is_plain(self) -> bool:
        """Whether, of like pods, none can leave room for more by choosing other devices."""
        if len(self.options) != 1 or any(piece.draws or piece.groups for pieces in self._pieces for piece in pieces):
            return False
        (option,) = self.options
        takes_whole = all(each.exclusive for each in option.candidates)
        return option.count == 1 or (
            takes_whole and len(option.rules) < 2 and not any(r.distinct for r in option.rules)
        )

    @cached_property
    def rivals(self) -> dict[Place, int]:
        """How many options could use each device."""
        return {place: len(row) for place, row in self._rows.items()}

    @cached_property
    def likeness(self) -> dict[Place, tuple[int, int]]:
        """Equal for two devices if swapping them, or their whole units, would leave the problem as it is."""
        rows = {place: (tuple(row), self._values_at(place)) for place, row in self._rows.items()}
        kinds: dict[Hashable, int] = {}
        likeness: dict[Place, tuple[int, int]] = {}
        for unit in self.units:
            pieces = [(piece, rows.get((unit, index))) for index, piece in enumerate(self._pieces[unit])]
            kind = kinds.setdefault(tuple(pieces), len(kinds))
            first: dict[Hashable, int] = {}
            likeness |= {(unit, index): (kind, first.setdefault(each, index)) for index, each in enumerate(pieces)}
        return likeness

    @cached_property
    def _rows(self) -> dict[Place, list[Hashable]]:
        rows: dict[Place, list[Hashable]] = defaultdict(list)
        for index, option in enumerate(self.options):
            for each in option.candidates:
                rows[each.unit, each.piece].append((index, each.bite and each.bite.share))
        return rows

    @cached_property
    def _bearers(self) -> dict[int, list[Place]]:
        bearers: dict[int, list[Place]] = defaultdict(list)
        for rule in self._rules:
            for place, bit in rule.values.items():
                bearers[bit].append(place)
        return bearers

    def _values_at(self, place: Place) -> tuple[int, ...]:
        """A value that only one unit has, such as its UUID, goes by the first piece that has it."""
        values = []
        for rule in self._rules:
            bit = rule.values.get(place, 0)
            bearers = self._bearers[bit]
            values.append(~bearers[0][1] if bit and bearers[0][0] == bearers[-1][0] else bit)
        return tuple(values)

    def _rules_of(self, want: Want, devices: dict[Place, tuple[str, Device]]) -> Iterator[tuple[tuple[str, ...], Rule]]:
        for constraint in want.spec.constraints:
            name = constraint.match_attribute or constraint.distinct_attribute
            values = {
                place: device.attributes.get(name) or device.attributes.get(name.removeprefix(f"{driver}/"))
                for place, (driver, device) in devices.items()
            }
            yield constraint.requests, self._rule(not constraint.match_attribute, dict(values))
        if any(ask.request.admin_access for ask in want.asks()):
            # Such access takes nothing, yet a claim may not have one device twice.
            yield (), self._rule(True, {place: place for place in devices})

    def _rule(self, distinct: bool, values: dict[Place, Hashable]) -> Rule:
        known = dict.fromkeys(value for value in values.values() if value is not None)
        bits = {value: 1 << index for index, value in enumerate(known, self._bits)}
        self._bits += len(bits)
        by_place = {place: bits[value] for place, value in values.items() if value is not None}
        self._rules.append(Rule(distinct, by_place, sum(bits.values())))
        return self._rules[-1]

    def _sift(self, option: Option, devices: dict[Place, tuple[str, Device]], flawed: list[Shelf]) -> None:
        request, drivers = option.ask.request, set()
        for place, (driver, device) in devices.items():
            answer = selects(option.ask, driver, device)
            if isinstance(answer, str):
                option.faults[place] = answer
            elif answer and (share := share_of(device, request.capacity.requests)) is not None:
                option.matches += 1
                drivers.add(driver)
                if not untolerated(device.taints, request.tolerations):
                    option.candidates += self._candidate(option, place, share)
        if option.ask.takes_all:
            option.count = max(1, option.matches)
            # Nobody knows what "all" is while a pool that may have some of them is not whole.
            for shelf in flawed:
                if shelf.driver in drivers or any(selects(option.ask, shelf.driver, d) for d, _ in shelf.listings):
                    option.candidates = []

    def _candidate(self, option: Option, place: Place, share: dict[str, int]) -> Iterator[Candidate]:
        values = bars = 0
        for rule in option.rules:
            if place not in rule.values:
                return
            values |= rule.values[place]
            bars |= rule.values[place] if rule.distinct else rule.bits ^ rule.values[place]
        piece = self._pieces[place[0]][place[1]]
        if option.ask.request.admin_access:
            yield Candidate(*place, None, False, values, bars)
        else:
            bite = Bite(place[1], tuple(zip(piece.capacity, share.values(), strict=True)))
            yield Candidate(*place, bite, not piece.shareable, values, bars)
