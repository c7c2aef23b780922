"""Kubernetes quantities, held exactly: as fractions when parsed, as integers once charged."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

Quantity = str | int | float
"""As a manifest spells it. YAML reads `cpu: 0.5` as a number, whose shortest spelling is what kubectl sends."""

Amounts = dict[str, int]
"""By resource, in the unit that the kubelet counts in: thousandths for `cpu`, whole units for the rest."""

MAX_EXPONENT = 100
MAX_LENGTH = 200
INT64_MAX = 2**63 - 1
BILLION = 10**9  # A quantity is a whole number of billionths.

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SPELLING = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))")


@lru_cache(maxsize=8192, typed=True)
def parse(quantity: Quantity) -> Fraction:
    """The exact value, rounded away from zero to billionths as Kubernetes does. Raises ValueError."""
    text = str(quantity).strip()
    match = _SPELLING.fullmatch(text) if 0 < len(text) <= MAX_LENGTH else None
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 16Gi")
    sign, whole, decimals, exponent, suffix = match.groups(default="")
    if exponent and abs(int(exponent)) > MAX_EXPONENT:
        raise ValueError(f"the exponent of {text!r} is beyond the limit of {MAX_EXPONENT}")
    value = Fraction(int(whole + decimals or "0"), 10 ** len(decimals))
    if suffix in _BINARY:
        value = min(value * _BINARY[suffix], Fraction(INT64_MAX))
    else:
        value *= Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
    value = Fraction(ceil(value * BILLION), BILLION)
    return -value if sign == "-" else value


@lru_cache(maxsize=8192, typed=True)
def thousandths(quantity: Quantity) -> int:
    """Rounded up, as the API server stores a pod's resources."""
    return ceil(parse(quantity) * 1000)


def units_in_one(resource: str) -> int:
    return 1000 if resource == "cpu" else 1


def charged(resource: str, milli: int) -> int:
    """Thousandths of a resource in the unit of `Amounts`."""
    return milli if resource == "cpu" else -(-milli // 1000)


def amount(resource: str, quantity: Quantity) -> int:
    return charged(resource, thousandths(quantity))


def amounts(quantities: Mapping[str, Quantity]) -> Amounts:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}


def spell(resource: str, value: int) -> str:
    """An amount as the quantity that a person would write."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and ("memory" in resource or "storage" in resource or resource.startswith("hugepages-")):
        for suffix, unit in reversed(_BINARY.items()):
            if value % unit == 0:
                return f"{value // unit}{suffix}"
    return str(value)
