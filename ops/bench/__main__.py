"""Times Berth beside its peers and against its targets. docs/performance.md has the method."""

import argparse
import signal
import sys
import time
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from ops.bench import BenchError, machine, results, tables
from ops.bench.figures import Part, Run
from ops.bench.parts import PARTS
from ops.bench.race.contenders import CONTENDERS


def arguments() -> argparse.Namespace:
    listing = "parts:\n" + "\n".join(f"  {name:10}{title}" for name, (title, _) in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m ops.bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all; ratios to K need the part pods")
    parser.add_argument("--scale", type=float, default=1, help="multiplies nodes and work; 0.05 is a quick run")
    parser.add_argument("--contender", action="append", default=[], choices=CONTENDERS, help="race only these")
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="Alibaba's CSV files, for the part packing")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the figures; by default .berth/bench/SCALE")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}: choose from {', '.join(PARTS)}")
    if "packing" in options.parts and not options.traces:
        parser.error("the part packing needs --traces")
    if not 0 < options.scale <= 10:
        parser.error("--scale must be above 0, and at most 10")
    options.parts = options.parts or [name for name in PARTS if name != "packing" or options.traces]
    options.out = options.out or results.usual_folder(options.scale)
    return options


def measure(name: str, run: Run, part: Part, folder: Path) -> None:
    """Saves each figure as it comes. A part that fails keeps those that it had."""
    _, figures = PARTS[name]
    began, part.error = time.monotonic(), "it was cut short"
    try:
        for figure in figures(run):
            part.figures.append(figure)
            results.save(folder, name, part)
        part.error = ""
    except Exception as error:
        traceback.print_exc(file=sys.stdout)
        part.error = str(error) or repr(error)
    part.seconds = time.monotonic() - began
    results.save(folder, name, part)


def main() -> int:
    options = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    options.out.mkdir(parents=True, exist_ok=True)
    setting = machine.setting(options.scale)
    if any(part.setting != setting for part in results.load(options.out).values()):
        raise BenchError(f"{options.out} has figures of another scale or machine: empty it, or give another --out")
    for name in options.parts:
        part = Part(setting, machine.commit(), machine.busy_cores())
        print(f"{name}: {PARTS[name][0]} ({part.busy_cores:.1f} cores were busy before it)", file=sys.stderr)
        with (
            TemporaryDirectory(prefix="berth-bench-") as scratch,
            (options.out / f"{name}.log").open("w") as log,
            redirect_stdout(log),
        ):
            measure(name, Run(options.scale, Path(scratch), options.contender, options.traces), part, options.out)
        print(f"{tables.table(results.load(options.out)[name])}\nIt took {part.seconds:.0f} s.\n", flush=True)
    saved = results.load(options.out)
    print(tables.summary(saved))
    print(f"The figures and the servers' logs are in {options.out}", file=sys.stderr)
    return int(any(saved[name].error for name in options.parts))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
