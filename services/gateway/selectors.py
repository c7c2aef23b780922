"""Label selectors, as kubectl's `-l` takes them."""

import re

from berth.shared.errors import BadInput
from berth.shared.kube.meta import LabelSelector, Requirement

_TERM = re.compile(
    r"""\s*(?:
        !\s*(?P<absent>[\w./-]+)
        | (?P<key>[\w./-]+)(?:
            \s*(?P<sign>==|=|!=|<|>)\s*+(?P<value>[\w.-]*)
            | \s+(?P<word>in|notin)\s*\((?P<values>[\w\s.,-]*)\)
        )?
    )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE | re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", "<": "Lt", ">": "Gt", "in": "In", "notin": "NotIn"}


def parse_selector(text: str) -> LabelSelector:
    requirements, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise BadInput(f"{text[:80]!r} is not a label selector, such as team=a,tier!=dev,zone in (x,y),!spot")
        requirements.append(_requirement(term))
        position = term.end()
    return LabelSelector(match_expressions=tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], _OPERATORS[term["sign"]], (term["value"],))
    if term["word"]:
        return Requirement(term["key"], _OPERATORS[term["word"]], tuple(map(str.strip, term["values"].split(","))))
    return Requirement(term["key"], "Exists")
