"""A real etcd, kube-apiserver and kube-controller-manager on loopback, and an administrator's client for them."""

import base64
import json
import secrets
import ssl
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from tests.support.programs import run
from tests.support.servers import Process, free_port, program, wait_until

INSTALLATION = Path(__file__).parents[2] / "ops/kubernetes"
GATES = "--feature-gates=DRAPartitionableDevices=true,DRAConsumableCapacity=true,DRAExtendedResource=true"
# Not the node life cycle controller, which would taint nodes that send no heartbeat.
CONTROLLERS = "job-controller,garbage-collector-controller,resourceclaim-controller,disruption-controller"

GROUPS = {
    "v1": "Node Namespace Pod Service ServiceAccount Secret Event ResourceQuota PersistentVolume PersistentVolumeClaim",
    "batch/v1": "Job",
    "apps/v1": "StatefulSet",
    "policy/v1": "PodDisruptionBudget",
    "storage.k8s.io/v1": "StorageClass",
    "scheduling.k8s.io/v1": "PriorityClass",
    "resource.k8s.io/v1": "DeviceClass ResourceSlice ResourceClaim ResourceClaimTemplate",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration",
    "flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
    "jobset.x-k8s.io/v1alpha2": "JobSet",
    "kueue.x-k8s.io/v1beta2": "Topology ResourceFlavor ClusterQueue LocalQueue WorkloadPriorityClass Workload",
}
VERSIONS = {kind: version for version, kinds in GROUPS.items() for kind in kinds.split()}
NAMESPACED = {
    *("Pod", "Service", "ServiceAccount", "Secret", "Event", "ResourceQuota", "PersistentVolumeClaim", "Job"),
    *("StatefulSet", "PodDisruptionBudget", "ResourceClaim", "ResourceClaimTemplate", "JobSet", "LocalQueue"),
    "Workload",
}
CUSTOM = ("JobSet", "Topology", "ResourceFlavor", "ClusterQueue", "LocalQueue")


def plural(kind):
    name = kind.lower()
    return name[:-1] + "ies" if name.endswith("y") else name + "es" if name.endswith("s") else name + "s"


def definition(kind):
    """A CRD that stores whatever it is given."""
    group, version = VERSIONS[kind].split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    scope = "Namespaced" if kind in NAMESPACED else "Cluster"
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural(kind)}, "versions": [served]}
    return {"kind": "CustomResourceDefinition", "metadata": {"name": f"{plural(kind)}.{group}"}, "spec": spec}


class Write(NamedTuple):
    target: str  # Such as pods/binding.
    status: int
    arrived: datetime

    @classmethod
    def of(cls, call):
        target = "/".join(filter(None, map(call["objectRef"].get, ("resource", "subresource"))))
        return cls(target, call["responseStatus"]["code"], datetime.fromisoformat(call["requestReceivedTimestamp"]))


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Client:
    """Works in one namespace. Objects are plain dicts, whose apiVersion and namespace it fills in."""

    def __init__(self, server, tls, token, namespace="default"):
        self.server, self.tls, self.token, self.namespace = server, tls, token, namespace

    def within(self, namespace):
        return Client(self.server, self.tls, self.token, namespace)

    def call(self, method, path, body=None, content_type="application/json", **query):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.server}{path}?{urlencode(query)}", data, headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self.tls, timeout=60) as response:
                answer = response.read()
                return json.loads(answer) if "json" in response.headers["Content-Type"] else answer.decode()
        except urllib.error.HTTPError as error:
            raise Refused(error.code, error.read().decode()) from None

    def path(self, kind, name=""):
        root = "/api/v1" if VERSIONS[kind] == "v1" else f"/apis/{VERSIONS[kind]}"
        scope = f"/namespaces/{self.namespace}" if kind in NAMESPACED and self.namespace else ""
        return f"{root}{scope}/{plural(kind)}/{name}".rstrip("/")

    def complete(self, manifest):
        metadata = {key: value for key, value in manifest["metadata"].items() if key != "namespace"}
        return {**manifest, "apiVersion": VERSIONS[manifest["kind"]], "metadata": metadata}

    def create(self, *manifests, **query):
        """Returns the last of them as it was stored."""
        return [self.call("POST", self.path(each["kind"]), self.complete(each), **query) for each in manifests][-1]

    def get(self, kind, name):
        try:
            return self.call("GET", self.path(kind, name))
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, labels="", **query):
        return self.call("GET", self.path(kind), labelSelector=labels, **query)["items"]

    def patch(self, kind, name, change, how="merge"):
        """`name` may end with a subresource, such as `/status`."""
        return self.call("PATCH", self.path(kind, name), change, f"application/{how}-patch+json")

    def delete(self, kind, name="", **options):
        """Without a name, all of the kind."""
        self.call("DELETE", self.path(kind, name), {"propagationPolicy": "Background", **options})


class Etcd(Process):
    def __init__(self):
        super().__init__(program("etcd"))
        self.url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.command += [f"--data-dir={self.folder}/data", f"--initial-cluster=default={peer}"]
        self.command += [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        self.command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]


class ApiServer(Process):
    def __init__(self, etcd):
        super().__init__(program("kube-apiserver"), GATES, f"--etcd-servers={etcd.url}")
        port, self.token = free_port(), secrets.token_hex()
        self.url = f"https://127.0.0.1:{port}"
        self.key, self.certificate = self.folder / "apiserver.key", self.folder / "apiserver.crt"
        self.audit_log, tokens, policy = (self.folder / name for name in ("audit.log", "tokens.csv", "audit.json"))
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        rule = {"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]}
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}))
        self.command += [
            *("--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={self.folder}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--service-cluster-ip-range=10.96.0.0/16", f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            # It writes its serving key before it reads these, so no other key has to be made.
            *(f"--service-account-key-file={self.key}", f"--service-account-signing-key-file={self.key}"),
            "--service-account-issuer=https://kubernetes.default.svc",
            *(f"--audit-policy-file={policy}", f"--audit-log-path={self.audit_log}"),
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            # Nothing here would lift that taint or those finalizers.
            "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
        ]

    @property
    def admin(self):
        return Client(self.url, ssl.create_default_context(cafile=self.certificate), self.token)

    def is_ready(self):
        with suppress(OSError, Refused):
            return self.admin.call("GET", "/readyz") == "ok"
        return False

    def kubeconfig(self, name, **user):
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path


class ControlPlane(ExitStack):
    """With ops/kubernetes applied. `writer` and `reader` are kubeconfigs with just the rights that it grants."""

    def __enter__(self):
        with ExitStack() as started:
            self.server = started.enter_context(ApiServer(started.enter_context(Etcd())))
            self.admin = self.server.admin
            self.kubeconfig = self.server.kubeconfig("admin", token=self.server.token)
            self.define(*CUSTOM)
            controllers = [program("kube-controller-manager"), GATES, f"--kubeconfig={self.kubeconfig}"]
            controllers += [f"--controllers={CONTROLLERS}", "--leader-elect=false", "--secure-port=0"]
            self.controllers = started.enter_context(Process(*controllers, "--kube-api-qps=500"))
            self.kubectl("apply", "-k", INSTALLATION)
            self.writer = self.server.kubeconfig("writer", token=self.token("berth"))
            self.reader = self.server.kubeconfig("reader", token=self.token(self.add_reader("reader")))
            self.push(started.pop_all())
        return self

    def kubectl(self, *arguments, **options):
        cache = f"--cache-dir={self.server.folder / 'kubectl'}"
        return run(program("kubectl"), f"--kubeconfig={self.kubeconfig}", cache, *arguments, **options)

    def define(self, *kinds):
        def served(kind):
            with suppress(Refused):
                return self.admin.list(kind) is not None
            return False

        self.admin.create(*map(definition, kinds))
        wait_until(lambda: all(map(served, kinds)), "the CRDs")

    def add_reader(self, name):
        self.admin.within("berth-system").create({"kind": "ServiceAccount", "metadata": {"name": name}})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "berth-reader"}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "berth-system"}]
        self.admin.create(
            {"kind": "ClusterRoleBinding", "metadata": {"name": name}, "roleRef": role, "subjects": subjects}
        )
        return name

    def token(self, account, **spec):
        path = self.admin.within("berth-system").path("ServiceAccount", f"{account}/token")
        return self.admin.call("POST", path, {"spec": spec})["status"]["token"]

    def calls_by(self, account):
        """What the audit log has of a service account."""
        user = f'"username":"system:serviceaccount:berth-system:{account}"'
        lines = self.server.audit_log.read_text().rpartition("\n")[0].splitlines()
        return [json.loads(line) for line in lines if user in line]

    def writes_in(self, namespace):
        """Berth's, in the order in which they were answered."""
        calls = (call for call in self.calls_by("berth") if call.get("objectRef", {}).get("namespace") == namespace)
        return [Write.of(call) for call in calls]
