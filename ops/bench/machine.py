"""What the figures were measured on."""

import os
import platform
import tempfile
import time
from pathlib import Path

from ops.bench import ROOT
from ops.bench.figures import Setting
from ops.bench.meter import TICKS_PER_SECOND
from tests.support import programs

GLANCE_SECONDS = 0.5


def setting(scale: float) -> Setting:
    models = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    servers = map(programs.program, ("kube-apiserver", "etcd", "nats-server", "postgres"))
    hardware = [
        f"{len(os.sched_getaffinity(0))} cores ({next(models, platform.machine()).rpartition(': ')[2]})",
        f"{memory_gib:.0f} GiB",
        f"logs on {programs.run('df', '--output=fstype', tempfile.gettempdir()).split()[-1]}",
    ]
    software = [f"{path.name} {programs.run(path, '--version').splitlines()[0].split()[-1]}" for path in servers]
    return Setting(scale, ", ".join(hardware), ", ".join([f"Python {platform.python_version()}", *software]))


def commit() -> str:
    return programs.run("git", "describe", "--always", "--dirty", cwd=ROOT).strip()


def busy_cores() -> float:
    """At this moment. The load average would still show the part that has just ended."""
    before = _busy_seconds()
    time.sleep(GLANCE_SECONDS)
    return (_busy_seconds() - before) / GLANCE_SECONDS


def _busy_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / TICKS_PER_SECOND
