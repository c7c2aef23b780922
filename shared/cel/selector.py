"""One selector, compiled."""

import re
from collections.abc import Iterable
from typing import Any

from cel_expr_python import cel
from google.protobuf.message import DecodeError

from berth.shared.cel import Visible, values
from berth.shared.cel.dialect import checker, runner
from berth.shared.cel.estimate import Estimate
from berth.shared.cel.messages import Envelope
from berth.shared.cel.paths import Paths
from berth.shared.cel.rewrite import rewrite
from berth.shared.kube.dra import Attribute

MAX_WORK = 200_000_000
"""A selector that might take more is never run."""

_STRING = r"""[rR][bB]?(?:'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*")|(?P<q>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=q)"""
_INDEX_OF = r"\b(?:indexOf|lastIndexOf)(?=\s*\()"
_HAS_CAPACITY = r"\bhas\s*\(\s*device\s*\.\s*capacity\s*\)"
_TO_RESPELL = re.compile(rf"//[^\n]*|{_STRING}|(?P<call>{_INDEX_OF})|(?P<test>{_HAS_CAPACITY})", re.DOTALL)
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class Selector:
    def __init__(self, expression: str) -> None:
        """Raises ValueError if an API server would refuse it."""
        try:
            checked = checker().compile(_TO_RESPELL.sub(_respelt, expression))
        except RuntimeError as fault:
            raise ValueError(f"does not compile: {_plain(fault)}") from None
        if checked.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError(f"must give a bool, not {str(checked.return_type()).lower()}")
        self._checked = checked.serialize()
        self._program: cel.Expression | None = None
        try:
            tree = Envelope.FromString(self._checked).checked
        except DecodeError:
            raise ValueError("is nested too deeply") from None
        paths = Paths(tree.root)
        self._domain_lookups = paths.domain_lookups
        self.reads = paths.reads
        self.work = Estimate(tree).work

    @property
    def excess(self) -> str:
        return "it could take too much memory or time" if self.work > MAX_WORK else ""

    def run(self, driver: str, device: Visible) -> bool | str:
        """Whether the device matches, or why the selector fails on it."""
        if self.excess:
            return self.excess
        try:
            return _answer(self._runnable().eval(data={"device": _as_data(driver, device)}))
        except (RuntimeError, ValueError, DecodeError) as fault:
            return _plain(fault)

    def _runnable(self) -> cel.Expression:
        if self._program is None:
            envelope = Envelope.FromString(self._checked)
            rewrite(envelope, self._domain_lookups)
            self._program = runner().deserialize(envelope.SerializeToString())
        return self._program


def _respelt(found: re.Match[str]) -> str:
    """To the checker `device.capacity` is a variable, which `has` cannot test. Every device has both maps."""
    return "has(device.attributes)" if found["test"] else found[0] + "_" * bool(found["call"])


def _answer(result: cel.Value) -> bool | str:
    if result.type() == cel.Type.BOOL:
        return bool(result.value())
    if result.type() == cel.Type.ERROR:
        return _plain(result.value())
    return f"it gives {str(result.type()).lower()}, not a bool"


def _as_data(driver: str, device: Visible) -> dict[str, Any]:
    return {
        "driver": driver,
        "allowMultipleAllocations": device.shareable,
        "attributes": _by_domain(driver, ((name, _value(attribute)) for name, attribute in device.attributes)),
        "capacity": _by_domain(driver, ((name, values.quantity(amount)) for name, amount in device.capacity)),
    }


def _by_domain(driver: str, named: Iterable[tuple[str, Any]]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for qualified, value in named:
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


def _value(attribute: Attribute) -> Any:
    if attribute.version is not None:
        return values.semver(attribute.version)
    return next((each for each in (attribute.integer, attribute.boolean, attribute.string) if each is not None), None)


def _plain(fault: object) -> str:
    """The first line, without the library's status codes."""
    return _STATUS.sub("", str(fault).partition("\n")[0])[:300]
