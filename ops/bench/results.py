"""A run's figures: a folder with one JSON file for each part, which may be filled part by part."""

from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from ops.bench import ROOT
from ops.bench.figures import RATE, Part, Result


def usual_folder(scale: float) -> Path:
    return ROOT / f".berth/bench/{scale:g}"


def save(folder: Path, name: str, part: Part) -> None:
    draft = folder / f"{name}.draft"
    draft.write_bytes(json.format(json.encode(part)))
    draft.replace(folder / f"{name}.json")


def load(folder: Path) -> Result:
    """With rates put in terms of this run's K, whichever was measured first."""
    result = {file.stem: json.decode(file.read_bytes(), type=Part) for file in sorted(folder.glob("*.json"))}
    if k := yardstick(result):
        for part in result.values():
            part.figures = [
                replace(each, value=each.details[RATE] / k) if each.unit == "K" else each for each in part.figures
            ]
    return result


def yardstick(result: Result) -> float | None:
    """K: kube-scheduler's pods a second in the race `pods`."""
    heats = result["pods"].figures if "pods" in result else []
    return next((heat.details[RATE] for heat in heats if heat.name == "kube-scheduler"), None)
