"""Real servers on free loopback ports, which a test can kill, pause, wipe and restart.

Each is a context manager that starts it and leaves nothing behind. A restart keeps the port and the data.
"""

import atexit
import fcntl
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Self, TypeVar

import psycopg

from tests.support.programs import STORE, program, run

__all__ = ["Berth", "Nats", "NatsCluster", "Postgres", "Process", "berth", "free_port", "program", "wait_until"]

T = TypeVar("T")
PATIENCE_SECONDS = 120
BERTH = Path(sys.executable).with_name("berth")


def wait_until(condition: Callable[[], T], what: str = "", seconds: float = PATIENCE_SECONDS) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition}")
        time.sleep(0.05)
    return result


@cache
def port_claims() -> int:
    STORE.mkdir(exist_ok=True)
    return os.open(STORE / "ports.lock", os.O_CREAT | os.O_RDWR)


unclaimed_ports = random.SystemRandom().sample(range(20_000, 32_000), 12_000)


def free_port() -> int:
    """A port that stays free while its server is down.

    It lies below the range that the kernel hands to clients, and other test processes see it locked.
    """
    while True:
        port = unclaimed_ports.pop()
        with suppress(OSError), socket.socket() as probe:
            fcntl.lockf(port_claims(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port


class Process:
    """A child process with a scratch folder. Subclasses say when it is ready."""

    def __init__(self, *command: object, env: Mapping[str, str] = {}, **options) -> None:
        self.command = [str(word) for word in command]
        self.env = dict(env)
        self.options = options
        self.folder = Path(tempfile.mkdtemp(prefix="berth-test-"))
        self.child: subprocess.Popen | None = None
        self.output_before_start = 0

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def output(self) -> str:
        """All that it has written to standard output and error, over all its starts."""
        return (self.folder / "output").read_text(errors="replace")

    @property
    def output_since_start(self) -> str:
        return self.output[self.output_before_start :]

    @property
    def running(self) -> bool:
        return self.child is not None and self.child.poll() is None

    def is_ready(self) -> bool:
        return True

    def start(self) -> Self:
        return self.spawn().wait_ready()

    def spawn(self) -> Self:
        """Starts it without waiting, so that several can start at once."""
        assert not self.running, "it is already running"
        with (self.folder / "output").open("ab") as output:
            self.output_before_start = len(self.output)
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.child = subprocess.Popen(self.command, env=os.environ | self.env, **streams, **self.options)
        return self

    def wait_ready(self) -> Self:
        with suppress(TimeoutError):
            wait_until(lambda: not self.running or self.is_ready())
        if not (self.running and self.is_ready()):
            raise RuntimeError(f"{' '.join(self.command)} did not become ready:\n{self.output[-4000:]}")
        return self

    def send(self, number: signal.Signals) -> None:
        self.child.send_signal(number)

    def pause(self) -> None:
        self.send(signal.SIGSTOP)

    def resume(self) -> None:
        self.send(signal.SIGCONT)

    def kill(self) -> None:
        if self.running:
            self.send(signal.SIGKILL)
            self.child.wait()

    def terminate(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.send(signal.SIGTERM)
        return self.child.wait(PATIENCE_SECONDS)

    def restart(self) -> Self:
        self.kill()
        return self.start()

    def close(self) -> None:
        self.kill()
        if self.child:
            print(f"--- {' '.join(self.command)}\n{self.output[-4000:]}")  # pytest shows this if the test failed.
        shutil.rmtree(self.folder)


class Berth(Process):
    """`berth up` or `berth serve`, ready once it has printed its `ready` line."""

    def __init__(self, *arguments: object, **options) -> None:
        super().__init__(BERTH, *arguments, **options)

    @property
    def ready_line(self) -> str | None:
        return next((line for line in self.output_since_start.splitlines() if line.startswith("ready")), None)

    def is_ready(self) -> bool:
        return self.ready_line is not None


def berth(*arguments: object, **options) -> str:
    """The standard output of a `berth` command that must succeed."""
    return run(BERTH, *arguments, timeout=PATIENCE_SECONDS, **options)


class Nats(Process):
    """nats-server with JetStream. `arguments` go to its command line, such as `--config FILE`."""

    def __init__(self, *arguments: object, **options) -> None:
        super().__init__(program("nats-server"), *arguments, **options)
        self.port, self.monitor_port = free_port(), free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.command += ["--addr=127.0.0.1", f"--port={self.port}", f"--http_port={self.monitor_port}"]
        self.command += ["--jetstream", f"--store_dir={self.folder / 'store'}"]

    def monitor(self, page: str) -> bytes:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.monitor_port}/{page}", timeout=10) as response:
            return response.read()

    def is_ready(self) -> bool:
        return "Server is ready" in self.output_since_start

    def wipe(self) -> None:
        """Kills it and deletes its streams. `start` brings it back empty."""
        self.kill()
        shutil.rmtree(self.folder / "store")


class NatsCluster(ExitStack):
    """Three servers that have elected a JetStream leader. `url` lists them all, with commas."""

    def __enter__(self) -> Self:
        routes = [f"nats://127.0.0.1:{free_port()}" for _ in range(3)]
        self.servers = []
        with ExitStack() as started:
            for number, route in enumerate(routes):
                cluster = ["--cluster_name=berth", f"--cluster={route}", f"--routes={','.join(routes)}"]
                self.servers.append(started.enter_context(Nats(f"--name=nats-{number}", *cluster)))
            wait_until(lambda: all(b'"leader"' in server.monitor("jsz") for server in self.servers), "an election")
            self.push(started.pop_all())
        self.url = ",".join(server.url for server in self.servers)
        return self


@cache
def postgres_install() -> tuple[Path, dict]:
    """PostgreSQL's `bin` folder, and the options that run its programs.

    It refuses to run as root. Root runs it as `nobody`, who may not reach the checkout, and so from a copy.
    """
    binaries = program("postgres").parent
    if os.geteuid():
        return binaries, {}
    copy = tempfile.mkdtemp(prefix="berth-test-")
    atexit.register(shutil.rmtree, copy)
    unused = shutil.ignore_patterns("include", "*.a", "terminfo", "man", "doc", "locale")
    shutil.copytree(binaries.parent, copy, symlinks=True, ignore=unused, dirs_exist_ok=True)
    run("chmod", "-R", "a+rX", copy)
    nobody = pwd.getpwnam("nobody")
    return Path(copy, "bin"), {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": copy}


class Postgres(Process):
    """PostgreSQL with the superuser `berth`. `settings` are such as `ssl=on`, and `files` go in its data folder."""

    def __init__(self, settings: Sequence[str] = (), *, files: Mapping[str, str] = {}, password: str = "") -> None:
        binaries, options = postgres_install()
        super().__init__(binaries / "postgres", **options)
        self.port, self.data = free_port(), self.folder / "data"
        self.server_url = f"postgresql://berth{password and ':' + password}@127.0.0.1:{self.port}"
        self.url = f"{self.server_url}/postgres"
        self.command += ["-D", str(self.data), "-h127.0.0.1", f"-p{self.port}", "--unix_socket_directories="]
        self.command += [f"--{setting}" for setting in ("shared_buffers=16MB", *settings)]

        os.chown(self.folder, options.get("user", -1), -1)
        initdb = [binaries / "initdb", self.data, "--username=berth", "--no-sync", "--no-locale", "--encoding=UTF8"]
        if password:
            self.write(self.folder / "password", password)
            initdb += ["--auth=scram-sha-256", f"--pwfile={self.folder / 'password'}"]
        run(*initdb, **options)
        for name, text in files.items():
            self.write(self.data / name, text)

    def write(self, path: Path, text: str) -> None:
        path.write_text(text)
        path.chmod(0o600)
        os.chown(path, self.options.get("user", -1), -1)

    def is_ready(self) -> bool:
        return "ready to accept connections" in self.output_since_start

    def new_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.server_url}/{name}"

    def send(self, number: signal.Signals) -> None:
        """Signals the backends too, which are not in the postmaster's process group."""
        self.child.send_signal(signal.SIGSTOP)  # So that it starts no backend meanwhile.
        for backend in self.backends():
            with suppress(ProcessLookupError):
                os.kill(backend, number)
        self.child.send_signal(number)
        if number != signal.SIGSTOP:
            self.child.send_signal(signal.SIGCONT)

    def backends(self) -> list[int]:
        family = (line.split() for line in run("ps", "-A", "-o", "pid=", "-o", "ppid=").splitlines())
        return [int(pid) for pid, parent in family if int(parent) == self.child.pid]

    def start(self) -> Self:
        """Tries again while backends that were killed still hold the shared memory."""
        while True:
            try:
                return super().start()
            except RuntimeError:
                if "is still in use" not in self.output_since_start:
                    raise

    def close(self) -> None:
        if self.running:
            self.send(signal.SIGQUIT)  # Unlike SIGKILL, this lets it give its shared memory back.
            self.child.wait(PATIENCE_SECONDS)
        super().close()
