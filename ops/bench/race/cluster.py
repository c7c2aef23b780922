"""The control plane of one heat."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec import json

from ops.bench import Manifest, each
from ops.bench.group import Group
from ops.bench.race.api import CONCURRENCY, NAMESPACE, Api
from tests.cluster.control_plane import ApiServer, ControlPlane, Etcd
from tests.support.servers import Process, program

QPS = 5000
TEST_FLAGS = "--feature-gates", "--audit-", "--enable-admission-plugins"  # They would slow everyone down.


class Cluster(ControlPlane):
    """The tests' control plane, with only what a scenario needs, and with etcd in memory."""

    def __init__(self, gates: Iterable[str]) -> None:
        super().__init__()
        self.gates = "--feature-gates=" + ",".join(f"{gate}=true" for gate in gates)
        self.servers, self.job_controller, self.contender = Group(), Group(), Group()

    def __enter__(self) -> Self:
        with ExitStack() as started:
            self.folder = Path(started.enter_context(TemporaryDirectory(prefix="berth-race-", dir="/dev/shm")))
            etcd = Etcd()
            etcd.command += [f"--data-dir={self.folder}/etcd", f"--quota-backend-bytes={8 << 30}"]
            self.server = ApiServer(etcd)
            self.server.command = [
                *(word for word in self.server.command if not word.startswith(TEST_FLAGS)),
                self.gates,
            ]
            self.servers += map(started.enter_context, (etcd, self.server))
            self.admin = self.server.admin.within(NAMESPACE)
            self.kubeconfig = self.server.kubeconfig("admin", token=self.server.token)
            self.add_namespace(NAMESPACE)
            self.push(started.pop_all())
        return self

    @property
    def everyone(self) -> Group:
        return Group(self.servers + self.job_controller + self.contender)

    def write(self, name: str, document: object) -> Path:
        (self.folder / name).write_bytes(json.encode(document))
        return self.folder / name

    def add_namespace(self, name: str) -> None:
        """Pods are refused until their namespace has this account."""
        self.admin.create({"kind": "Namespace", "metadata": {"name": name}})
        self.admin.within(name).create({"kind": "ServiceAccount", "metadata": {"name": "default"}})

    async def create(self, api: Api, objects: list[Manifest]) -> None:
        await each(objects, lambda one: api.call("POST", self.admin.path(one["kind"]), one), CONCURRENCY)

    def launch(self, group: Group, process: Process) -> None:
        self.callback(process.close)
        group.append(process.spawn())

    def launch_job_controller(self) -> None:
        """Only that one: the node life cycle controller would taint every node, as none has a kubelet."""
        flags = ["--controllers=job-controller", "--concurrent-job-syncs=32", "--leader-elect=false", "--secure-port=0"]
        flags += [self.gates, f"--kubeconfig={self.kubeconfig}", f"--kube-api-qps={QPS}", f"--kube-api-burst={QPS}"]
        self.launch(self.job_controller, Process(program("kube-controller-manager"), *flags))
