"""`berth simulate`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

from berth.cli.options import ConfigFile, Files, Output, duration
from berth.cli.output import print_document
from berth.cli.terminal import note, progress, say

if TYPE_CHECKING:
    from berth.engine.simulate import Simulation

_TIMELINE_LINES = 200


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
    simulation = Simulation()
    objects = read_objects(files)
    try:
        with progress("simulating"):
            simulation.submit(objects, settings)
            simulation.run(end)
    except Endless:
        _finish(simulation, record, output)
        raise
    _finish(simulation, record, output)


def _finish(simulation: "Simulation", record: Path | None, output: Output) -> None:
    from berth.cli.summary import print_cluster, print_summary
    from berth.cli.timeline import print_timeline
    from berth.services.gateway.work import document

    for warning in simulation.view.label_filter.warnings:
        note(f"warning: {warning}")
    if output in ("json", "yaml"):
        print_document(document(simulation.view), output)
        return
    print_cluster(simulation.view)
    say()
    print_timeline(simulation.batches, most=None if output == "wide" else _TIMELINE_LINES)
    say()
    print_summary(simulation.view)
