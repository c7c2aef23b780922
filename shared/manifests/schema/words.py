"""Kubernetes' rules for names and labels."""

import re

from berth.shared.manifests.schema.rules import MapOf, Text, quoted

_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS = "with a letter or digit at each end"


def spelt(pattern: str, longest: int, description: str) -> Text:
    matches = re.compile(pattern).fullmatch

    def fault(text: str) -> str | None:
        if len(text) > longest:
            return f"{quoted(text)} is longer than {longest} characters"
        return None if matches(text) else f"{quoted(text)} must be {description}"

    return Text(fault)


def fault_of(rule: Text, text: str) -> str | None:
    return rule.fault(text) if rule.fault else None


DNS_LABEL = spelt(_LABEL, 63, f"lower-case letters, digits and '-', {_ENDS}")
SERVICE_NAME = spelt(f"(?=[a-z]){_LABEL}", 63, "lower-case letters, digits and '-', from a letter to a letter or digit")
DNS_NAME = spelt(_SUBDOMAIN, 253, f"lower-case letters, digits, '-' and '.', {_ENDS}")
LABEL_KEY = spelt(
    f"(?:(?=[^/]{{1,253}}/){_SUBDOMAIN}/)?{_WORD}",
    317,
    f"an optional lower-case domain and '/', then up to 63 letters, digits, '-', '_' and '.', {_ENDS}",
)
LABEL_VALUE = spelt(f"(?:{_WORD})?", 63, f"letters, digits, '-', '_' and '.', {_ENDS}")
CONTROLLER_NAME = spelt(
    f"{_SUBDOMAIN}/[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+", 63, "a domain and a path, such as berth/controller"
).even_if_blank()
DRIVER_NAME = spelt(f"(?ai:{_SUBDOMAIN})", 63, "a domain, such as gpu.example.com")
POOL_NAME = spelt(f"{_SUBDOMAIN}(?:/{_SUBDOMAIN})*", 253, "one or more lower-case DNS names, joined by '/'")

_DOMAIN = f"(?=[^/]{{1,63}}/)(?ai:{_SUBDOMAIN})/"
_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]{0,31}"
ATTRIBUTE_NAME = spelt(
    f"(?:{_DOMAIN})?{_IDENTIFIER}", 96, "an optional domain and '/', then a C identifier of up to 32"
)
FULL_ATTRIBUTE_NAME = spelt(_DOMAIN + _IDENTIFIER, 96, "a domain, '/' and a C identifier, such as example.com/numa")

LABELS = MapOf(LABEL_KEY, LABEL_VALUE)
