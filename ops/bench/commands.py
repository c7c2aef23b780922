"""The `berth` command, timed as a whole: from its launch to its exit, with its output going to a file."""

from collections.abc import Iterator
from pathlib import Path

import yaml
from msgspec import json

from berth.shared.log.store import Store
from ops.bench import ROOT, BenchError, Manifest, loads
from ops.bench.figures import Figure, Run, in_k
from ops.bench.meter import Timing, time_command
from tests.support import objects as k
from tests.support.live import Up
from tests.support.run import write
from tests.support.servers import BERTH

# Run in this order. A word in capitals stands for a path.
COMMANDS = """\
--help
completion bash
validate -f INPUT
cost -f INPUT
simulate -f INPUT
simulate -f INPUT --record RECORD -o json
replay --record RECORD -o json
get pods -A --record RECORD
get nodes --record RECORD
get queues --record RECORD
log --record RECORD -o json
why job/stuck --record RECORD
whatif -f CHANGE --at 1m --record RECORD
usage --record RECORD
verify --record RECORD
apply -f INPUT --data DATA
wait job/stuck --for Pending --timeout 4m --data DATA
get workloads -A --data DATA
backup BACKUP --data DATA
restore BACKUP --data RESTORED
archive ARCHIVE --before 100 --data RESTORED
delete -f INPUT --data DATA
credentials --data DATA
ui --data DATA"""

HISTORY = """\
log job/w50-0 --record RECORD
log --node n000001 --since 100m --until 102m --record RECORD
why job/w50-0 --record RECORD
get nodes --at 101m --record RECORD
get workloads w50-0 --at 101m --record RECORD
get nodes --record RECORD
why job/w50-0 --at 100m --record RECORD
replay --at 101m --record RECORD -o json
whatif -f CHANGE --at 197m --record RECORD
usage --record RECORD
verify --record RECORD"""


def simulate(run: Run) -> Iterator[Figure]:
    at_once = loads.small_jobs(run.scaled(30_000))
    staggered = loads.one_after_another(loads.small_jobs(run.scaled(10_000), run_for="10s"))
    for name, jobs, target in ("arriving at once", at_once, 15), ("each at its own instant", staggered, 3):
        manifests = Path(write(run.scratch / "jobs.json", loads.cluster(run.scale), jobs))
        timing = time_berth(run, "simulate -f INPUT -o json", INPUT=manifests)
        states = [row["state"] for row in json.decode((run.scratch / "output").read_bytes())["workloads"]]
        if states != ["Completed"] * len(jobs):
            raise BenchError(f"{states.count('Completed'):,} of {len(jobs):,} workloads completed")
        yield in_k(name, len(jobs) / timing.seconds, target, {"s": timing.seconds} | timing.details)


def every_command(run: Run) -> Iterator[Figure]:
    example = sorted((ROOT / "examples/finetune").glob("*.yaml"))
    small = [each for file in example for each in yaml.safe_load_all(file.read_text()) if each]
    on_small = dict(_time_all(run, "small", [*small, k.job("stuck", gpus=9)]))
    for line, timing in _time_all(run, "large", loads.mixed_day(run.scale)):
        yield Figure(f"`{line}`", timing.seconds, "s", details=timing.details | {"s on small": on_small[line].seconds})


def _time_all(run: Run, name: str, objects: list[Manifest]) -> Iterator[tuple[str, Timing]]:
    paths = {word: run.scratch / f"{name}-{word.lower()}" for word in ("RECORD", "BACKUP", "RESTORED", "ARCHIVE")}
    paths["INPUT"], paths["CHANGE"] = run.scratch / f"{name}.yaml", _change(run)
    paths["INPUT"].write_text(yaml.dump_all(json.decode(json.encode(objects)), Dumper=yaml.CSafeDumper))  # No aliases.
    with Up() as up:
        for line in COMMANDS.splitlines():
            yield line, time_berth(run, line, DATA=up.data, **paths)


def history(run: Run) -> Iterator[Figure]:
    waves = (k.at(f"{2 * wave}m", job) for wave in range(100) for job in loads.small_jobs(run.scaled(850), f"w{wave}-"))
    manifests = Path(write(run.scratch / "waves.json", loads.cluster(run.scale), list(waves)))
    record = run.scratch / "history.db"
    timing = time_berth(run, "simulate -f INPUT --record RECORD", INPUT=manifests, RECORD=record)
    with Store.open(record) as log:
        size = {"events": log.head().seq, "MiB on disk": record.stat().st_size / 2**20}
    yield Figure("`simulate -f INPUT --record RECORD`", timing.seconds, "s", details=timing.details | size)
    for line in HISTORY.splitlines():
        timing = time_berth(run, line, RECORD=record, CHANGE=_change(run))
        yield Figure(f"`{line}`", timing.seconds, "s", details=timing.details)


def _change(run: Run) -> Path:
    return Path(write(run.scratch / "change.json", k.node("roomy", gpus=16)))


def time_berth(run: Run, line: str, **paths: Path) -> Timing:
    """What it prints is left in the scratch folder's `output`."""
    return time_command([BERTH, *(paths.get(word, word) for word in line.split())], run.scratch / "output")
