"""Reads the files that a command is given."""

from collections.abc import Sequence
from pathlib import Path

from berth.cli.terminal import note, one_line
from berth.cli.wording import counted
from berth.shared import manifests
from berth.shared.config import Config
from berth.shared.errors import BadInput
from berth.shared.kube import AnyObject


def read_objects(files: Sequence[str]) -> list[AnyObject]:
    """Prints the warnings. Raises BadInput, after printing every fault."""
    reading = manifests.load(files)
    report(reading.warnings, reading.errors)
    return reading.objects


def read_config(path: Path | None) -> Config:
    try:
        return manifests.load_config(path)
    except manifests.InvalidInput as invalid:
        report([], invalid.faults)
        raise


def report(warnings: Sequence[manifests.Fault], errors: Sequence[manifests.Fault]) -> None:
    for warning in warnings:
        note(one_line(f"warning: {warning}"))
    for error in errors:
        note(one_line(f"error: {error}"))
    if errors:
        raise BadInput(f"the input has {counted(len(errors), 'fault')}, so nothing was done")
