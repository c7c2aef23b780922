"""The schedulers in the race."""

import os
import shutil
import sys
from abc import ABC, abstractmethod
from pathlib import Path

import yaml

from ops.bench import ROOT, BenchError
from ops.bench.race.cluster import QPS, Cluster
from ops.bench.race.scenarios import Scenario
from tests.cluster.control_plane import CUSTOM
from tests.support.live import Up
from tests.support.servers import Process, free_port, program


class Contender(ABC):
    scheduler_name = "default-scheduler"
    suspends_jobs = False  # It wants its Jobs created suspended.
    reads_queues = False  # It wants the scenario's Topology, ResourceFlavor and queues.

    @abstractmethod
    def prepare(self, cluster: Cluster, scenario: Scenario) -> list[Process]:
        """Off the clock. Returns what is to be launched and metered."""


class KubeScheduler(Contender):
    def prepare(self, cluster: Cluster, scenario: Scenario) -> list[Process]:
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": QPS, "burst": QPS},
            "leaderElection": {"leaderElect": False},
        }
        config = cluster.write("kube-scheduler.json", settings)
        return [Process(program("kube-scheduler"), f"--config={config}", "--secure-port=0", cluster.gates)]


class Kueue(KubeScheduler):
    """Kueue admits and places Jobs, and kube-scheduler binds their pods.

    No admission webhook is registered, which only saves Kueue time. Its certificate manager stays on, since
    without it Kueue reads a fixed system path. That manager wants a Secret to fill, a conversion webhook in
    the CRDs to put its CA in, and some key pair in `certDir`, where a kubelet would have mounted the Secret.
    """

    suspends_jobs = reads_queues = True

    def prepare(self, cluster: Cluster, scenario: Scenario) -> list[Process]:
        port = free_port()
        self._install_crds(cluster, port)
        cluster.add_namespace("kueue-system")
        cluster.admin.within("kueue-system").create(
            {"kind": "Secret", "metadata": {"name": "kueue-webhook-server-cert"}}
        )
        shutil.copy(cluster.server.certificate, cluster.folder / "tls.crt")
        shutil.copy(cluster.server.key, cluster.folder / "tls.key")
        workers = dict.fromkeys(["Job.batch", "Pod", "Workload.kueue.x-k8s.io"], 32)
        workers |= dict.fromkeys(["LocalQueue.kueue.x-k8s.io", "ClusterQueue.kueue.x-k8s.io"], 5)
        settings = {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": "kueue-system",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(cluster.folder)},
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"qps": QPS, "burst": QPS},
            "controller": {"groupKindConcurrency": workers},
            "integrations": {"frameworks": ["batch/job"]},
            # No pod ever turns Ready here, and the visibility server needs to run inside a cluster.
            "featureGates": {"DisableWaitForPodsReady": True, "VisibilityOnDemand": False, "MultiKueue": False},
        }
        flags = f"--config={cluster.write('kueue.json', settings)}", f"--kubeconfig={cluster.kubeconfig}"
        return [*super().prepare(cluster, scenario), Process(_path_in("KUEUE_BIN"), *flags, "--zap-log-level=error")]

    def _install_crds(self, cluster: Cluster, port: int) -> None:
        """Each with only its stored version, so that nothing ever needs converting."""
        hook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{port}/convert"}}
        for file in sorted(_path_in("KUEUE_CRDS").glob("*.yaml")):
            crd = yaml.load(file.read_bytes(), yaml.CSafeLoader)
            crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": hook}
            cluster.admin.create(crd)
        cluster.kubectl("wait", "--for=condition=Established", "--all", "crd")


class Ceiling(Contender):
    def prepare(self, cluster: Cluster, scenario: Scenario) -> list[Process]:
        plan = cluster.write("plan.json", scenario.plan)
        return [Process(sys.executable, "-m", "ops.bench.race.ceiling", cluster.kubeconfig, plan, cwd=ROOT)]


class Berth(Contender):
    scheduler_name = "berth"
    reads_queues = True

    def prepare(self, cluster: Cluster, scenario: Scenario) -> list[Process]:
        cluster.define(*CUSTOM)
        return [Up("--kubeconfig", cluster.kubeconfig)]


def _path_in(variable: str) -> Path:
    if not os.environ.get(variable) or not Path(os.environ[variable]).exists():
        raise BenchError(f"the contender kueue needs a path in {variable}")
    return Path(os.environ[variable]).absolute()


CONTENDERS = {"ceiling": Ceiling(), "kube-scheduler": KubeScheduler(), "kueue": Kueue(), "berth": Berth()}
