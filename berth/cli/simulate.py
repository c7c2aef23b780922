"""`berth simulate`."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from berth.cli.options import ConfigFile, Files, Output, duration
from berth.cli.output import print_document
from berth.cli.terminal import note, progress
from berth.shared.errors import BadInput

if TYPE_CHECKING:
    from berth.engine.simulate import Simulation


def simulate(
    *,
    files: Files,
    config: ConfigFile = None,
    run_for: str = "60s",
    until: str | None = None,
    record: Path | None = None,
    output: Output = "table",
) -> None:
    """Run manifests on a virtual clock, until nothing more can happen.

    Parameters
    ----------
    run_for
        How long a Job's pods run, unless an annotation says otherwise.
    until
        Stop at this virtual time.
    record
        Keep the event log as this SQLite file.
    """
    from msgspec import structs

    from berth.cli.inputs import read_config, read_objects
    from berth.engine.simulate import Endless, Simulation

    gc.disable()  # The run keeps all that it makes, so collecting would only walk it again and again.
    settings = structs.replace(read_config(config), run_for=duration("--run-for", run_for))
    end = None if until is None else duration("--until", until)
    if record:
        _check_replaceable(record)
    simulation = Simulation(keeps_snapshots=record is not None)
    objects = read_objects(files)
    try:
        with progress("simulating"):
            simulation.submit(objects, settings)
            simulation.run(end)
            simulation.conclude()
    except Endless:
        _finish(simulation, record, output)
        raise
    _finish(simulation, record, output)


def _finish(simulation: "Simulation", record: Path | None, output: Output) -> None:
    from berth.cli.summary import print_run
    from berth.services.gateway.work import document

    if record:
        from berth.shared.log.writing import write_record

        with progress("recording"):
            write_record(record, simulation.batches, simulation.snapshots)
    for warning in simulation.view.label_filter.warnings:
        note(f"warning: {warning}")
    if output in ("json", "yaml"):
        print_document(document(simulation.view), output)
    else:
        print_run(simulation.view, simulation.batches, whole=output == "wide")


def _check_replaceable(record: Path) -> None:
    """Only an earlier simulation's record is, since it can be made again."""
    from berth.shared.log import LogError
    from berth.shared.log.store import Store

    if not record.exists() or (record.is_file() and not record.stat().st_size):
        return
    with suppress(LogError), Store.open(record) as earlier:
        if earlier.start_time() == 0:
            return
    raise BadInput(f"--record: {record} exists and is not the record of a simulation, so it is left alone")
