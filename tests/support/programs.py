"""Finds the real programs that tests run, and installs the missing ones into `.servers/`."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
STORE = ROOT / ".servers"

# By package, its programs and where it puts them.
DEBIAN = {
    "nats-server": {"nats-server": "usr/sbin"},
    "chromium": {"chromium": "usr/lib/chromium"},
    "prometheus": {"prometheus": "usr/bin", "promtool": "usr/bin"},
}
CONDA_FORGE = {
    "postgresql": ("postgres", "initdb", "psql"),
    "etcd": ("etcd",),
    "kubernetes-server": ("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
    "kubernetes-client": ("kubectl",),
    "docker-compose": ("docker-compose",),
}
PACKAGES = {name: package for package, names in (DEBIAN | CONDA_FORGE).items() for name in names}

# A process of its own, which skips the interpreter's shutdown: rattler's threads can crash in it.
RATTLER = """
import asyncio, os, sys, rattler

async def install(package, prefix):
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
    os._exit(0)

asyncio.run(install(*sys.argv[1:]))
"""


class MissingProgram(Exception):
    """A program could not be had. The message has the line that would install it."""


@cache
def program(name: str) -> Path:
    """The path of an executable, such as `nats-server` or `kubectl`, installed first if need be."""
    package = PACKAGES[name]
    if package in DEBIAN:
        return Path(shutil.which(name) or installed(package, unpack_debian, f"sudo apt-get install {package}") / name)
    advice = f"micromamba create -y -p {STORE / package} -c conda-forge {package} && touch {STORE / package}.ok"
    return installed(package, install_conda, advice) / "bin" / name


def installed(package: str, install: Callable[[str, Path], None], advice: str) -> Path:
    """The folder of a package. One caller installs it while the others wait; a broken-off install is redone."""
    STORE.mkdir(exist_ok=True)
    prefix, receipt = STORE / package, STORE / f"{package}.ok"
    with (STORE / f"{package}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (receipt.exists() and prefix.exists()):
            receipt.unlink(missing_ok=True)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                install(package, prefix)
            except Exception as error:
                raise MissingProgram(f"could not install {package}: {error}\nInstall it with: {advice}") from error
            receipt.touch()
    return prefix


def install_conda(package: str, prefix: Path) -> None:
    run(sys.executable, "-c", RATTLER, package, prefix)


def unpack_debian(package: str, prefix: Path) -> None:
    """Unpacks a package and the libraries that this machine lacks, without root, and writes launchers."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("lists/partial", "archives/partial"):
            Path(scratch, folder).mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        apt += [f"-oDir::Cache::Archives={scratch}/archives", "-oDebug::NoLocking=1"]
        run(*apt, "update")
        plan = run(*apt, "--simulate", "--no-install-recommends", "--reinstall", "install", package)
        needed = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
        run(*apt, "download", *needed, cwd=scratch)
        for archive in Path(scratch).glob("*.deb"):
            run("dpkg-deb", "--extract", archive, prefix)
    libraries = shlex.quote(os.pathsep.join(sorted({str(library.parent) for library in prefix.rglob("lib*.so*")})))
    for name, folder in DEBIAN[package].items():
        binary = shlex.quote(str(prefix / folder / name))
        (prefix / name).write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {binary} "$@"\n')
        (prefix / name).chmod(0o755)


def run(*command: object, **options) -> str:
    """The output of a command. A failure raises an error that quotes what it said."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{shlex.join(words)} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


if __name__ == "__main__":
    for name in PACKAGES:
        if not os.access(program(name), os.X_OK):
            sys.exit(f"{program(name)} is missing. Delete {STORE / PACKAGES[name]}, and run this again.")
