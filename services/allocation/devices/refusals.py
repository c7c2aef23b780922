"""Says in full why a node's devices will not do, and who is in the way."""

from collections.abc import Iterable, Sequence

from berth.services.allocation.devices.demand import MAX_DEVICES, Entry
from berth.services.allocation.devices.problem import Option, selects
from berth.services.allocation.devices.search import Progress
from berth.services.allocation.devices.shelf import Shelf
from berth.services.allocation.devices.solver import INCOMPATIBLE, Site, ignoring_groups
from berth.services.allocation.devices.units import groups_of
from berth.shared.events.base import workload_of
from berth.shared.wording import titled

MOST_NAMED = 3
_ITSELF = "the pod's own other devices"


def holders(site: Site) -> set[str]:
    """The gangs and claims that hold any part of a unit that it could use."""
    units = [(each, held) for shelf in site.shelves for held in [shelf.held_by_unit()] for each in shelf.units]
    return {holding.holder for index in site.problem.units for holding in units[index][1].get(units[index][0], ())}


def incompatibility(site: Site) -> str:
    """Follows the allocation that would do but for groups, up to the first device that they keep out."""
    found = ignoring_groups(site.problem, site.problem.requests, site.stocks)
    units = [(shelf, each) for shelf in site.shelves for each in shelf.units]
    progress = Progress(site.stocks)
    for option, candidate in found.picks if found else ():
        stock, (shelf, named) = progress.stocks[candidate.unit], units[candidate.unit]
        clash = stock.clash(candidate.piece) if candidate.bite else None
        if clash is None:
            progress = progress.taking(option, candidate)
            continue
        counter_set = list(named.counter_sets)[clash]
        held = shelf.held_by_unit().get(named, ())
        others = {each.holder for each in held if any(draw.counter_set == counter_set for draw in each.draws)}
        if stock.groups[clash] != site.stocks[candidate.unit].groups[clash]:
            others.add(_ITSELF)
        own = dict(stock.unit.pieces[candidate.piece].groups)[clash]
        return (
            f"device {named.listings[candidate.piece].device.name} has {_groups(own)}, but counter set {counter_set} "
            f"of pool {'/'.join(shelf.pool)} is held with {_groups(stock.groups[clash] or ())} by {_some(others)}"
        )
    return INCOMPATIBLE.message


def shortage(entries: Sequence[Entry], site: Site, shelves: Sequence[Shelf]) -> str:
    for alternatives in site.problem.requests:
        lacks = [_lack(option, site, shelves) for option in alternatives]
        if all(lacks):
            return f"claim {entries[alternatives[0].claim].names[0]}: {'; '.join(lacks)}"
    constrained = any(option.rules for option in site.problem.options)
    message = f"its requests cannot all be served together{' under their constraints' if constrained else ''}"
    return f"{message}; devices are held by {_some(held)}" if (held := holders(site)) else message


def _lack(option: Option, site: Site, shelves: Sequence[Shelf]) -> str:
    free, ask = len(Progress(site.stocks).viable(option.candidates)), option.ask
    wanted = f"request {ask.name} needs {'all' if ask.takes_all else option.count} of {ask.request.device_class_name}"
    if option.count > MAX_DEVICES:
        return f"{wanted}, and a claim can hold no more than {MAX_DEVICES} devices"
    if free >= option.count:
        return ""
    message = f"{wanted}, and the node has {option.matches} that match"
    if len(option.candidates) < option.matches:
        message += f", {len(option.candidates)} usable"
    if option.candidates:
        message += f", {free} free"
    if free < len(option.candidates) and (held := holders(site)):
        message += f" (held by {_some(held)})"
    for shelf in shelves:
        if shelf.flaw and (not shelf.listings or any(selects(ask, shelf.driver, d) for d, _ in shelf.listings)):
            return f"{message}; pool {'/'.join(shelf.pool)} {shelf.flaw}"
    return message


def _groups(groups: Iterable[str | None]) -> str:
    if groups == groups_of(()):
        return "no compatibility groups"
    names = sorted(filter(None, groups))
    return f"compatibility groups [{', '.join(names)}]"


def _some(holders: set[str]) -> str:
    names = sorted({each if each == _ITSELF else titled(workload_of(each) or each) for each in holders})
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
