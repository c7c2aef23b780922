"""Kubernetes' CEL environment: the library's extensions, and the functions that Kubernetes adds."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise, permutations
from typing import Any
from urllib.parse import parse_qs, quote

from cel_expr_python import cel

from berth.shared.cel import values
from berth.shared.cel.messages import POOL
from berth.shared.cel.values import address, compare, from_number, number, precedence, prefix, url_parts

Signatures = dict[str, Callable[..., Any] | None]
"""By `receiver.name(parameters) result`."""

_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_SCALARS = ("bool", "bytes", "double", "duration", "int", "opaque", "string", "timestamp", "uint")
_ORDERINGS = ("_<_", "_<=_", "_>_", "_>=_")
_MARK = "\uffff"  # A noncharacter, with which RE2 brackets its matches.
_TYPES = {
    "bool": cel.Type.BOOL,
    "bytes": cel.Type.BYTES,
    "double": cel.Type.DOUBLE,
    "duration": cel.Type.DURATION,
    "dyn": cel.Type.DYN,
    "int": cel.Type.INT,
    "list": cel.Type.List(cel.Type.DYN),
    "map": cel.Type.Map(cel.Type.DYN, cel.Type.DYN),
    "opaque": cel.Type("berth.Opaque"),
    "string": cel.Type.STRING,
    "strings": cel.Type.List(cel.Type.STRING),
    "timestamp": cel.Type.TIMESTAMP,
    "uint": cel.Type.UINT,
}


def find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    """By the library's RE2, which has Go's syntax and takes linear time."""
    marked = _marker().eval(data={"text": text, "pattern": pattern, "marks": rf"{_MARK}\0{_MARK}"})
    if marked.type() == cel.Type.ERROR:
        raise ValueError(f"{pattern!r} is not a regular expression")
    found: list[str] = marked.value().split(_MARK)[1::2]
    return found if limit < 0 else found[:limit]


@cache
def _marker() -> cel.Expression:
    variables = dict.fromkeys(("text", "pattern", "marks"), cel.Type.STRING)
    return cel.NewEnv(POOL, _config(["optional", "regex"]), variables).compile("regex.replace(text, pattern, marks)")


def _accepts(parse: Callable[..., Any]) -> Callable[..., bool]:
    def accepts(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _find_from(text: str, wanted: str, offset: int = 0) -> int:
    if not 0 <= offset <= len(text):
        raise IndexError(f"index out of range: {offset}")
    return text.find(wanted, offset)


def _find_back_from(text: str, wanted: str, offset: int) -> int:
    _find_from(text, wanted, offset)
    return text.rfind(wanted, 0, offset + len(wanted))


def _contains_cidr(outer: Any, inner: Any) -> bool:
    wide, narrow = prefix(outer).network, prefix(inner).network
    return wide.prefixlen <= narrow.prefixlen and narrow.network_address in wide


def _is_global_unicast(value: Any) -> bool:
    ip = address(value)
    return not (ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local or int(ip) == 2**32 - 1)


def _is_link_local_multicast(value: Any) -> bool:
    packed = address(value).packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2


_FUNCTIONS: Signatures = {
    "quantity(string) opaque": values.quantity,
    "isQuantity(string) bool": _accepts(values.quantity),
    "sign(opaque) int": lambda value: compare(value, values.quantity(0)),
    "opaque.isInteger() bool": values.is_integer,
    "opaque.asInteger() int": values.as_integer,
    "opaque.asApproximateFloat() double": lambda value: float(number(value)),
    "opaque.add(opaque) opaque": lambda left, right: from_number(number(left) + number(right)),
    "opaque.add(int) opaque": lambda left, right: from_number(number(left) + right),
    "opaque.sub(opaque) opaque": lambda left, right: from_number(number(left) - number(right)),
    "opaque.sub(int) opaque": lambda left, right: from_number(number(left) - right),
    "opaque.compareTo(opaque) int": compare,
    "opaque.isGreaterThan(opaque) bool": lambda left, right: compare(left, right) > 0,
    "opaque.isLessThan(opaque) bool": lambda left, right: compare(left, right) < 0,
    "semver(string) opaque": values.semver,
    "semver(string,bool) opaque": values.semver,
    "isSemver(string) bool": _accepts(values.semver),
    "isSemver(string,bool) bool": _accepts(values.semver),
    "opaque.major() int": lambda version: precedence(version)[0],
    "opaque.minor() int": lambda version: precedence(version)[1],
    "opaque.patch() int": lambda version: precedence(version)[2],
    "string.find(string) string": lambda text, pattern: "".join(find_all(text, pattern, 1)),
    "string.findAll(string) strings": find_all,
    "string.findAll(string,int) strings": find_all,
    "list.isSorted() bool": lambda items: all(left <= right for left, right in pairwise(items)),
    "list.sum() dyn": lambda items: sum(items[1:], items[0]) if items else 0,
    "list.min() dyn": min,
    "list.max() dyn": max,
    # The library will not let its own indexOf take lists as well, so a selector's calls are sent to these.
    "string.indexOf_(string) int": _find_from,
    "string.indexOf_(string,int) int": _find_from,
    "string.lastIndexOf_(string) int": str.rfind,
    "string.lastIndexOf_(string,int) int": _find_back_from,
    "ip(string) opaque": values.ip,
    "isIP(string) bool": _accepts(values.ip),
    "ip.isCanonical(string) bool": lambda spelling: values.ip(spelling).text == spelling,
    "opaque.family() int": lambda ip: address(ip).version,
    "opaque.isUnspecified() bool": lambda ip: address(ip).is_unspecified,
    "opaque.isLoopback() bool": lambda ip: address(ip).is_loopback,
    "opaque.isLinkLocalUnicast() bool": lambda ip: address(ip).is_link_local,
    "opaque.isLinkLocalMulticast() bool": _is_link_local_multicast,
    "opaque.isGlobalUnicast() bool": _is_global_unicast,
    "cidr(string) opaque": values.cidr,
    "isCIDR(string) bool": _accepts(values.cidr),
    "opaque.containsIP(opaque) bool": lambda cidr, ip: address(ip) in prefix(cidr).network,
    "opaque.containsIP(string) bool": lambda cidr, ip: address(values.ip(ip)) in prefix(cidr).network,
    "opaque.containsCIDR(opaque) bool": _contains_cidr,
    "opaque.containsCIDR(string) bool": lambda outer, inner: _contains_cidr(outer, values.cidr(inner)),
    "opaque.ip() opaque": lambda cidr: values.ip(str(prefix(cidr).ip)),
    "opaque.masked() opaque": lambda cidr: values.cidr(str(prefix(cidr).network)),
    "opaque.prefixLength() int": lambda cidr: prefix(cidr).network.prefixlen,
    "url(string) opaque": values.url,
    "isURL(string) bool": _accepts(values.url),
    "opaque.getScheme() string": lambda url: url_parts(url).scheme,
    "opaque.getHost() string": lambda url: url_parts(url).netloc.rpartition("@")[2],
    "opaque.getHostname() string": lambda url: url_parts(url).hostname or "",
    "opaque.getPort() string": lambda url: str(url_parts(url).port or ""),
    "opaque.getEscapedPath() string": lambda url: quote(url_parts(url).path, safe="/%!$&'()*+,;=:@"),
    "opaque.getQuery() map": lambda url: parse_qs(url_parts(url).query, keep_blank_values=True),
}
_REWRITTEN: Signatures = dict.fromkeys(("list.indexOf_(dyn) int", "list.lastIndexOf_(dyn) int"))
_FOR_REWRITES: Signatures = {
    "equal(opaque,opaque) bool": lambda left, right: left.text == values.text_of(right, left.kind),
    "merge(map,map) map": lambda entries, more: {**entries, **more},
}


def _declare(signatures: Signatures) -> list[cel.FunctionDecl]:
    overloads: dict[str, list[cel.Overload]] = {}
    for signature, implementation in signatures.items():
        name, _, rest = signature.partition("(")
        parameters, _, result = rest.partition(") ")
        receiver, _, method = name.partition(".")
        is_member = receiver in _TYPES and bool(method)
        types = [_TYPES[each] for each in (receiver * is_member, *parameters.split(",")) if each]
        overload = cel.Overload(signature, _TYPES[result], types, is_member, implementation)
        overloads.setdefault(method if is_member else name, []).append(overload)
    return [cel.FunctionDecl(name, each) for name, each in overloads.items()]


def _config(extensions: Iterable[str], without: Iterable[str] = ()) -> cel.EnvConfig:
    def named(names: Iterable[str]) -> str:
        return ", ".join(f"{{name: '{name}'}}" for name in names)

    return cel.NewEnvConfigFromYaml(
        f"{{extensions: [{named(extensions)}], stdlib: {{exclude_functions: [{named(without)}]}}}}"
    )


@cache
def checker() -> cel.Env:
    """Checks types as Kubernetes does. It runs nothing, which leaves it free to declare the orderings anew."""
    ordered = [(each, each) for each in _SCALARS if each != "opaque"]
    ordered += permutations(("double", "int", "uint"), 2)
    orderings: Signatures = {f"{name}({left},{right}) bool": None for name in _ORDERINGS for left, right in ordered}
    capacity = cel.Type.Map(cel.Type.STRING, cel.Type.Map(cel.Type.STRING, _TYPES["opaque"]))
    variables = {"device": cel.Type("berth.Device"), "device.capacity": capacity}
    functions = _declare(_FUNCTIONS | _REWRITTEN | orderings)
    return cel.NewEnv(POOL, _config(_EXTENSIONS, _ORDERINGS), variables, functions=functions)


@cache
def runner() -> cel.Env:
    """`X` and `Y` are the blanks of the templates that selectors are rewritten with."""
    variables = {"device": _TYPES["map"], "X": _TYPES["dyn"], "Y": _TYPES["dyn"]}
    return cel.NewEnv(POOL, _config(_EXTENSIONS), variables, functions=_declare(_FUNCTIONS | _FOR_REWRITES))
