"""Reads the files that a command is given."""

from collections.abc import Sequence
from pathlib import Path

from berth.cli.terminal import note
from berth.shared import manifests
from berth.shared.config import Config
from berth.shared.errors import BadInput
from berth.shared.kube import AnyObject
from berth.shared.wording import counted


def read_objects(files: Sequence[str], salt: str = "", namespace: str = "") -> list[AnyObject]:
    """Prints the warnings. Raises BadInput, after printing every fault."""
    reading = manifests.load(files, salt=salt, namespace=namespace)
    report(reading.warnings, reading.errors)
    return reading.objects


def read_config(path: Path | None) -> Config:
    """Prints the warnings. Raises BadInput, after printing every fault."""
    try:
        return manifests.load_config(path, warn)
    except manifests.InvalidInput as invalid:
        report([], invalid.faults)
        raise


def warn(warning: manifests.Fault) -> None:
    note(f"warning: {warning}")


def report(warnings: Sequence[manifests.Fault], errors: Sequence[manifests.Fault]) -> None:
    for warning in warnings:
        warn(warning)
    for error in errors:
        note(f"error: {error}")
    if errors:
        raise BadInput(f"the input has {counted(len(errors), 'fault')}, so nothing was done")
