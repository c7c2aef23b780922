"""Puts the names back on what a search has found."""

from collections.abc import Iterator, Sequence

from berth.services.allocation.devices.demand import Ask, Entry
from berth.services.allocation.devices.problem import Candidate, Option
from berth.services.allocation.devices.search import Progress
from berth.services.allocation.devices.shelf import Listing, Shelf, draws_of
from berth.services.allocation.devices.solver import Site
from berth.shared.events.devices import ClaimGrant, DeviceGrant, GrantedConfig
from berth.shared.kube.meta import Requirement
from berth.shared.kube.nodes import NodeSelector, NodeSelectorTerm


def grants(entries: Sequence[Entry], site: Site, found: Progress, node: str) -> Iterator[ClaimGrant]:
    units = [(shelf, each) for shelf in site.shelves for each in shelf.units]
    taken: dict[Option, list[Candidate]] = {}
    for option, candidate in found.picks:
        taken.setdefault(option, []).append(candidate)
    for claim, entry in enumerate(entries):
        options = [option for option in site.problem.options if option.claim == claim and option in taken]
        devices, listings = [], []
        for option in options:
            for candidate in sorted(taken[option]):
                shelf, named = units[candidate.unit]
                listings.append(named.listings[candidate.piece])
                devices.append(_device_grant(option.ask, candidate, shelf, listings[-1]))
        nodes, config = _nodes(listings, node), tuple(_config(entry, [option.ask for option in options]))
        for name in entry.names:
            yield ClaimGrant(name, tuple(devices), entry.shared, nodes, config)


def _device_grant(ask: Ask, candidate: Candidate, shelf: Shelf, listing: Listing) -> DeviceGrant:
    device, bite = listing.device, candidate.bite
    share = None
    if bite and not candidate.exclusive:
        share = {name: amount for name, (_, amount) in zip(sorted(device.capacity), bite.share, strict=True)}
    draws = draws_of(device) if bite else ()
    return DeviceGrant(ask.name, *shelf.pool, device.name, draws, share, bite is None, ask.request.tolerations)


def _nodes(listings: list[Listing], node: str) -> NodeSelector | None:
    """Kubernetes allows a slice's selector one term, so the terms of several merge into one."""
    selectors = [reach.node_selector for _, reach in listings if reach.node_selector]
    terms = [term for selector in selectors for term in selector.node_selector_terms]
    if len(terms) > len(selectors) or any(reach.node_name or device.binds_to_node for device, reach in listings):
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),)) if terms else None


def _config(entry: Entry, served: list[Ask]) -> Iterator[GrantedConfig]:
    """The classes' first, so that the claim's own takes precedence."""
    for ask in served:
        yield from (GrantedConfig("FromClass", e.opaque, (ask.name,)) for e in ask.device_class.config if e.opaque)
    for each in entry.want.spec.config:
        if each.opaque and (not each.requests or any(ask.is_among(each.requests) for ask in served)):
            yield GrantedConfig("FromClaim", each.opaque, each.requests)
