"""`berth validate`."""

import gc

from berth.cli.options import ConfigFile, Files, Output
from berth.cli.output import print_document
from berth.cli.terminal import say
from berth.shared.errors import BadInput
from berth.shared.wording import counted


def validate(*, files: Files, config: ConfigFile = None, output: Output = "table") -> int:
    """Judge each object alone, as an API server and the webhooks of JobSet and Kueue would, and list every fault."""
    from berth.cli.inputs import warn
    from berth.shared import manifests

    gc.disable()  # Reading makes no cycles, so collecting would only walk a large dump again and again.
    reading = manifests.load(files)
    try:
        manifests.load_config(config, reading.warnings.append)
    except manifests.InvalidInput as invalid:
        reading.errors += invalid.faults
    for warning in reading.warnings:
        warn(warning)
    if output in ("json", "yaml"):
        print_document({"errors": reading.errors, "warnings": reading.warnings}, output)
    else:
        for error in reading.errors:
            say(str(error))
        say(f"{counted(len(reading.objects), 'object')} accepted, {counted(len(reading.errors), 'fault')}")
    return BadInput.exit_status if reading.errors else 0
