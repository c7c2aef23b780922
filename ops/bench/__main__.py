"""Times Berth beside its peers and against its targets. docs/performance.md has the method."""

import argparse
import os
import platform
import signal
import sys
import time
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import json

from ops.bench import ROOT, tables
from ops.bench.figures import Part, Result, Run
from ops.bench.parts import PARTS
from ops.bench.plot import draw
from ops.bench.race.contenders import CONTENDERS
from tests.support import programs

PLOT = ROOT / "docs/performance.svg"


def arguments() -> argparse.Namespace:
    listing = "parts:\n" + "\n".join(f"  {name:10}{title}" for name, (title, _) in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m ops.bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all; ratios to K need the part pods")
    parser.add_argument("--scale", type=float, default=1, help="multiplies nodes and work; 0.05 is a quick run")
    parser.add_argument("--contender", action="append", default=[], choices=CONTENDERS, help="race only these")
    parser.add_argument("--out", type=Path, default=ROOT / ".berth/bench", help="a folder for the result and the logs")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}: choose from {', '.join(PARTS)}")
    if not 0 < options.scale <= 10:
        parser.error("--scale must be above 0, and at most 10")
    return options


def machine() -> dict[str, str]:
    models = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    servers = (programs.program(name) for name in ("kube-apiserver", "etcd", "nats-server", "postgres"))
    return {
        "CPU": f"{len(os.sched_getaffinity(0))} x {next(models, platform.machine()).rpartition(': ')[2]}",
        "memory": f"{memory_gib:.0f} GiB",
        "Python": platform.python_version(),
        **{path.name: programs.run(path, "--version").splitlines()[0].split()[-1] for path in servers},
    }


def measure(name: str, run: Run) -> Part:
    """A part that fails keeps the figures that it had, and the others still run."""
    title, figures = PARTS[name]
    part, began = Part(title, os.getloadavg()[0]), time.monotonic()
    try:
        for figure in figures(run):
            part.figures.append(figure)
    except Exception as error:
        traceback.print_exc(file=sys.stdout)
        part.error = str(error) or repr(error)
    part.seconds = time.monotonic() - began
    return part


def main() -> int:
    options = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    options.out.mkdir(parents=True, exist_ok=True)
    result = Result(options.scale, machine())
    with TemporaryDirectory(prefix="berth-bench-") as scratch, (options.out / "servers.log").open("w") as log:
        run = Run(options.scale, Path(scratch), options.contender)
        for name in (name for name in PARTS if name in (options.parts or PARTS)):
            print(f"{name} ...", file=sys.stderr)
            with redirect_stdout(log):
                result.parts[name] = measure(name, run)
            print(tables.table(name, result.parts[name]), flush=True)
            (options.out / "result.json").write_bytes(json.format(json.encode(result)))
    print(tables.summary(result))
    failed = any(part.error for part in result.parts.values())
    (options.out / PLOT.name).write_text(draw(result))
    if not (failed or options.parts or options.contender) and options.scale == 1:
        PLOT.write_text(draw(result))
    print(f"The result, its plot and the servers' logs are in {options.out}", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
