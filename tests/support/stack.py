"""The compose stack without a container engine: each container is a process, started as the compose file says.

Only paths and addresses are changed. A volume becomes a scratch folder, and each port a free one on loopback.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Self

import psycopg

from tests.support.programs import ROOT, program, run
from tests.support.servers import BERTH, Berth, Postgres, Process, free_port

SERVICES = ("journal", "inventory", "orchestration", "accounting", "allocation", "simulator", "gateway")


@cache
def compose() -> dict:
    """The services of the compose file, as Docker Compose itself resolves them."""
    return json.loads(run(program("docker-compose"), "config", "--format=json", cwd=ROOT))["services"]


def image_contents() -> dict[str, Path]:
    """What the Dockerfile copies to /opt/berth."""
    copies = re.findall(r"^COPY (\S+) (/opt/berth/\S+)$", (ROOT / "ops/Dockerfile").read_text(), re.MULTILINE)
    return {target: ROOT / source for source, target in copies}


def replaced(text: str, replacements: dict[str, object]) -> str:
    """In one pass, so that no replacement is replaced again."""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{pattern})\b", lambda match: str(replacements[match[0]]), text)


class Announcing(Process):
    """Ready once it has logged these words."""

    def __init__(self, words: str, *command: object) -> None:
        super().__init__(*command)
        self.words = words

    def is_ready(self) -> bool:
        return self.words in self.output_since_start


class Stack(ExitStack):
    """Entering it generates the secrets and starts NATS. Spans go to the port `otlp`, if one is given."""

    def __init__(self, otlp: int | None = None) -> None:
        super().__init__()
        self.otlp = otlp
        self.ports = {name: free_port() for name in ("nats", "monitor", "gateway", "prometheus")}
        self.server = f"http://127.0.0.1:{self.ports['gateway']}"
        self.addresses = {
            "nats:4222": f"127.0.0.1:{self.ports['nats']}",
            "127.0.0.1:4222": f"127.0.0.1:{self.ports['nats']}",
            "port: 4222": f'listen: "127.0.0.1:{self.ports["nats"]}"',
            "127.0.0.1:8222": f"127.0.0.1:{self.ports['monitor']}",
            "http://127.0.0.1:8080": self.server,
            "gateway:8080": f"127.0.0.1:{self.ports['gateway']}",
            "jaeger:4318": f"127.0.0.1:{otlp}",
        }
        self.services: dict[str, Berth] = {}

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="berth-test-")))
        self.data = self.folder / "volumes/gateway"
        try:
            self.generate_secrets()
            nats = Announcing("Server is ready", program("nats-server"), *self._command("nats"))
            self.nats = self.enter_context(nats)
        except BaseException:
            self.close()
            raise
        return self

    def secret(self, path: str) -> str:
        """A file in a volume, such as `gateway/token`."""
        return (self.folder / "volumes" / path).read_text().strip()

    def generate_secrets(self) -> None:
        script = replaced(compose()["secrets"]["entrypoint"][1], image_contents())
        run(sys.executable, script, *self._command("secrets"))

    def start_berth(self) -> None:
        """PostgreSQL, and one of each service."""
        settings = self._environment("postgres")
        password = Path(settings["POSTGRES_PASSWORD_FILE"]).read_text().strip()
        self.postgres = self.enter_context(Postgres(password=password))
        with psycopg.connect(self.postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {settings['POSTGRES_USER']}")  # As the image does.
        self.addresses["postgres:5432"] = f"127.0.0.1:{self.postgres.port}"
        self.services["journal"] = self.spawn("journal", free_port()).wait_ready()
        for name in SERVICES[1:]:
            self.services[name] = self.spawn(name, self.ports.get(name) or free_port())
        for service in self.services.values():
            service.wait_ready()

    def spawn(self, name: str, port: int) -> Berth:
        """Another process of a service, with the command of its health check in `probe`."""
        own = dict.fromkeys(["127.0.0.1:8080", "0.0.0.0:8080"], f"127.0.0.1:{port}")
        service = Berth(env=self._environment(name))
        service.command = self._entrypoint() + [replaced(word, own) for word in self._command(name)]
        service.probe = [sys.executable, *(replaced(word, own) for word in compose()[name]["healthcheck"]["test"][2:])]
        service.port = port
        self.callback(service.close)
        return service.spawn()

    def exec(self, name: str, *arguments: object) -> str:
        """As `docker compose exec NAME berth …`, which has the container's variables and skips its entry point."""
        return run(BERTH, *arguments, env=os.environ | self._environment(name), cwd=self.folder / name / "data")

    def load_example(self) -> None:
        run(*self._entrypoint(), *self._command("example"), env=os.environ | self._environment("example"))

    def start_prometheus(self) -> str:
        address = f"127.0.0.1:{self.ports['prometheus']}"
        command = [program("prometheus"), *self._command("prometheus"), f"--web.listen-address={address}"]
        self.enter_context(Announcing("Server is ready", *command))
        return f"http://{address}"

    def get(self, path: str) -> str:
        """A page of the gateway, with the read-only token."""
        headers = {"Authorization": f"Bearer {self.secret('gateway/read-token')}"}
        with urllib.request.urlopen(urllib.request.Request(self.server + path, headers=headers), timeout=60) as page:
            return page.read().decode()

    def _entrypoint(self) -> list[str]:
        (line,) = re.findall(r"^ENTRYPOINT (.*)$", (ROOT / "ops/Dockerfile").read_text(), re.MULTILINE)
        return [replaced(word, image_contents()) for word in json.loads(line)]

    def _command(self, name: str) -> list[str]:
        replacements = self._mount(name)
        return [replaced(word, replacements) for word in compose()[name]["command"]]

    def _environment(self, name: str) -> dict[str, str]:
        replacements = self._mount(name)
        variables = {key: replaced(value, replacements) for key, value in compose()[name]["environment"].items()}
        if self.otlp is None:
            variables.pop("OTEL_EXPORTER_OTLP_ENDPOINT", None)
        return variables | {"PATH": f"{BERTH.parent}{os.pathsep}{os.environ['PATH']}", "OTEL_BSP_SCHEDULE_DELAY": "200"}

    def _mount(self, name: str) -> dict[str, object]:
        """Lays out a container's files, and gives what stands for each path and address that it may name."""
        root, mounts = self.folder / name, compose()[name]["volumes"]
        paths = {mount["target"]: root / mount["target"][1:] for mount in mounts}
        replacements = self.addresses | image_contents() | paths | {"/run/berth": root / "run/berth"}
        for mount in mounts:
            target = paths[mount["target"]]
            if target.exists():
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if mount["type"] == "volume":
                volume = self.folder / "volumes" / mount["source"]
                volume.mkdir(parents=True, exist_ok=True)
                target.symlink_to(volume)
            else:
                _copy_settings(Path(mount["source"]), target, replacements)
        return replacements


def _copy_settings(source: Path, target: Path, replacements: dict[str, object]) -> None:
    def copy(file: str | Path, to: str | Path) -> None:
        Path(to).write_text(replaced(Path(file).read_text(), replacements))

    if source.is_dir():
        shutil.copytree(source, target, copy_function=copy)
    else:
        copy(source, target)
