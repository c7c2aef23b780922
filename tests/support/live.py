"""A running Berth for tests, and its commands run in the test's own process."""

import io
import json
import urllib.error
import urllib.request
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from berth import cli
from tests.support.objects import as_list
from tests.support.servers import Berth, free_port, wait_until


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def events(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = cli.run([str(each) for each in arguments])
        except SystemExit as exit:
            status = exit.code
    return Result(status, out.getvalue(), err.getvalue())


class Up(Berth):
    """`berth up`, with a folder and a port of its own."""

    def __init__(self, *arguments, **options):
        super().__init__("up", *arguments, **options)
        self.data, self.url = self.folder / "data", f"http://127.0.0.1:{free_port()}"
        self.command += ["--data", str(self.data), "--listen", self.url.removeprefix("http://")]

    @property
    def token(self):
        return (self.data / "token").read_text().strip()

    def run(self, *arguments):
        return command(*arguments, "--data", self.data)

    def http(self, path, body=None, *, token=None, headers=None):
        """The status and the body. Without a `token` it sends the one that may write."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        authorization = {"Authorization": f"Bearer {self.token if token is None else token}"}
        request = urllib.request.Request(self.url + path, data, authorization | (headers or {}))
        try:
            response = urllib.request.urlopen(request, timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def ask(self, name, body=None, **options):
        status, answer = self.http(f"/api/v1/{name}", body, **options)
        assert status == 200, answer
        return answer

    def apply(self, *objects, **options):
        return self.ask("apply", as_list(*objects), **options)

    def states(self, namespace=""):
        return {row["name"]: row["state"] for row in self.ask(f"workloads?namespace={namespace}")["workloads"]}

    def await_states(self, namespace="", **wanted):
        wait_until(lambda: wanted.items() <= self.states(namespace).items(), f"the states {wanted}")

    def events(self, **filters):
        return self.ask("events", {"limit": 10_000} | filters)["events"]
