"""Rewrites a checked selector wherever the library would not do as Kubernetes does."""

from functools import cache
from typing import Any

from berth.shared.cel.dialect import runner
from berth.shared.cel.messages import Envelope, Expr, children

_DOMAIN = "X[?Y].orValue({})"
# It is an error to compare a quantity or a version, on the left, with a value of another type.
_EQUAL = "cel.bind(l, X, cel.bind(r, Y, type(l) == berth.Opaque && r != null ? equal(l, r) : l == r))"
# The library can crash while it hands an optional to Python, so only plain values get that far.
_PLAIN = (
    "type(each) in [int, string, double, bool, uint, bytes, type(duration('0s')), type(timestamp(0)), berth.Opaque]"
)
_PLAIN_ITEMS = f"cel.bind(l, X, type(l) != list || l.all(each, {_PLAIN}) ? l : {{}}['list of plain values'])"
_MERGE = f"cel.bind(m, Y, m.all(key, each, {_PLAIN}) ? merge(X, m) : {{}}['map of plain values'])"
_ON_LISTS = ("isSorted", "sum", "min", "max")
_FIND = (
    "cel.bind(l, X, cel.bind(r, Y, type(l) == string ? l.{0}(r)"
    " : dyn(l).transformList(place, each, each == r, place).{1}().orValue(-1)))"
)
_FINDS = {"indexOf_": _FIND.format("indexOf_", "first"), "lastIndexOf_": _FIND.format("lastIndexOf_", "last")}


def rewrite(envelope: Any, domain_lookups: set[int]) -> None:
    """Types and references are dropped, since the nodes that are put in bring ids of their own."""
    checked = envelope.checked
    simple = {node for node, kind in checked.types.items() if kind.HasField("primitive")}
    _rewrite(checked.root, domain_lookups, simple)
    checked.ClearField("types")
    checked.ClearField("references")


def _rewrite(node: Any, domain_lookups: set[int], simple: set[int]) -> None:
    function, arguments = node.call.function, node.call.args
    may_be_opaque = function == "_==_" and arguments[0].id not in simple
    for child in children(node):
        _rewrite(child, domain_lookups, simple)
    if node.id in domain_lookups:
        _rewrite_domain_lookup(node)
    elif node.ident.name == "device.capacity":
        _fill(node, "device.capacity")
    elif may_be_opaque:
        _fill(node, _EQUAL, *arguments)
    elif function in _FINDS and len(arguments) == 1:
        _fill(node, _FINDS[function], node.call.target, arguments[0])
    elif function in _ON_LISTS:
        _fill(node.call.target, _PLAIN_ITEMS, node.call.target)
    elif function == "cel.@mapInsert" and len(arguments) == 2:
        _fill(node, _MERGE, *arguments)
    elif function == "cel.@mapInsert":
        _fill(node, _MERGE, arguments[0], Expr(map={"entries": [{"key": arguments[1], "value": arguments[2]}]}))


def _rewrite_domain_lookup(node: Any) -> None:
    """Every domain can be looked up, and an unknown one is empty. Only `in` tells the difference."""
    if node.select.test_only:
        _fill(node, "true")
    elif node.HasField("select"):
        _fill(node, _DOMAIN, node.select.operand, Expr(constant={"text": node.select.field}))
    else:
        _fill(node, _DOMAIN if node.call.function == "_[_]" else f"optional.of({_DOMAIN})", *node.call.args)


def _fill(node: Any, template: str, *blanks: Any) -> None:
    filled = Expr()
    filled.CopyFrom(_template(template))
    for each in [each for each in _walk(filled) if each.ident.name in ("X", "Y")]:
        each.CopyFrom(blanks[each.ident.name == "Y"])
    node.CopyFrom(filled)


@cache
def _template(source: str) -> Any:
    """Its own variables get names that no selector can spell, so they capture none of the selector's."""
    root = Envelope.FromString(runner().compile(source).serialize()).checked.root
    for node in _walk(root):
        if node.ident.name in ("l", "r", "m"):
            node.ident.name = f"@{node.ident.name}"
        if node.loop.total in ("l", "r", "m"):
            node.loop.total = f"@{node.loop.total}"
    return root


def _walk(node: Any) -> list[Any]:
    return [node, *(each for child in children(node) for each in _walk(child))]
