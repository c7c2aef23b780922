"""The values that Kubernetes adds to CEL. Each is held as canonical text, so that equal values are equal messages."""

import re
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from typing import Any
from urllib.parse import SplitResult, urlsplit

from berth.shared.cel.messages import Opaque
from berth.shared.quantity import INT64_MAX, Quantity, parse

_NUMBER = "(0|[1-9][0-9]*)"
_LABEL = "(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_LABEL}(?:\.{_LABEL})*))?)(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


def text_of(value: Any, kind: str) -> str:
    if value.kind != kind:
        raise TypeError(f"no such overload: expected a {kind}, found a {value.kind}")
    return str(value.text)


def quantity(spelling: Quantity) -> Any:
    if isinstance(spelling, str) and spelling != spelling.strip():
        raise ValueError(f"{spelling!r} is not a quantity")
    return from_number(parse(spelling))


def from_number(value: Fraction) -> Any:
    return Opaque(kind="quantity", text=str(value))


def number(value: Any) -> Fraction:
    return Fraction(value if isinstance(value, int) else text_of(value, "quantity"))


def is_integer(value: Any) -> bool:
    exact = number(value)
    return exact.denominator == 1 and -INT64_MAX - 1 <= exact <= INT64_MAX


def as_integer(value: Any) -> int:
    if not is_integer(value):
        raise ValueError("cannot convert value to integer")
    return int(number(value))


def semver(spelling: str, normalize: bool = False) -> Any:
    """Build metadata is dropped, since it takes no part in comparisons."""
    if normalize:
        parts = [re.sub("^0+(?=[0-9])", "", part) for part in spelling.removeprefix("v").split(".", 2)]
        spelling = ".".join([*parts, "0", "0"][:3])
    match = _SEMVER.fullmatch(spelling)
    if match is None:
        raise ValueError(f"{spelling!r} is not a semantic version, such as 1.2.3")
    return Opaque(kind="semver", text=match[1])


def precedence(version: Any) -> tuple[Any, ...]:
    """Starts with the major, minor and patch numbers. A release follows its pre-releases."""
    release, _, labels = text_of(version, "semver").partition("-")
    ranks = [(0, int(label)) if label.isdigit() else (1, label) for label in labels.split(".")]
    return *map(int, release.split(".")), not labels, ranks


def compare(left: Any, right: Any) -> int:
    rank: Any = precedence if left.kind == "semver" else number
    return int((rank(left) > rank(right)) - (rank(left) < rank(right)))


def ip(spelling: str) -> Any:
    parsed = ip_address(spelling)
    if isinstance(parsed, IPv6Address) and (parsed.scope_id or parsed.ipv4_mapped):
        raise ValueError(f"{spelling!r} has a zone or is an IPv4-mapped address")
    return Opaque(kind="ip", text=str(parsed))


def address(value: Any) -> IPv4Address | IPv6Address:
    return ip_address(text_of(value, "ip"))


def cidr(spelling: str) -> Any:
    host, _, length = spelling.partition("/")
    if not re.fullmatch(_NUMBER, length):
        raise ValueError(f"{spelling!r} is not in CIDR notation, such as 10.0.0.0/8")
    return Opaque(kind="cidr", text=str(ip_interface(f"{ip(host).text}/{length}")))


def prefix(value: Any) -> IPv4Interface | IPv6Interface:
    return ip_interface(text_of(value, "cidr"))


def url(spelling: str) -> Any:
    if not (urlsplit(spelling).scheme or spelling.startswith("/")):
        raise ValueError(f"{spelling!r} is neither an absolute URL nor an absolute path")
    return Opaque(kind="url", text=spelling)


def url_parts(value: Any) -> SplitResult:
    return urlsplit(text_of(value, "url"))
