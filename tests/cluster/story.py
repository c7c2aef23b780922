"""What a test does and sees in its own namespace."""

import json
import re
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from tests.cluster.control_plane import Client
from tests.support import objects
from tests.support.servers import PATIENCE_SECONDS, Berth, berth, wait_until


def pod(name="p", **arguments):
    return objects.pod(name, **{"schedulerName": "berth"} | arguments)


def job(name="j", pods=1, **arguments):
    return objects.job(name, pods, **{"schedulerName": "berth"} | arguments)


def jobset(name, *stages, **arguments):
    return objects.jobset(name, *stages, managedBy="berth/controller", **arguments)


def condition(found, type):
    return next((each for each in found.get("status", {}).get("conditions", ()) if each["type"] == type), {})


def name_of(found):
    return found["metadata"]["name"]


def nodes_of(pods):
    return sorted(each["spec"].get("nodeName", "") for each in pods)


def devices_of(claim):
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]


class Scheduler(Berth):
    """`berth up` on a cluster."""

    def __init__(self, kubeconfig, *arguments):
        super().__init__("up", "--kubeconfig", kubeconfig, *arguments)
        self.data = self.folder / "data"
        self.command += ["--data", str(self.data)]

    def ask(self, *arguments):
        return berth(*arguments, "--data", self.data)

    def get(self, path):
        address, token = ((self.data / each).read_text().strip() for each in ("address", "read-token"))
        request = Request(address + path, headers={"Authorization": f"Bearer {token}"})
        with urlopen(request, timeout=PATIENCE_SECONDS) as answer:
            return answer.read().decode()

    def read(self, call, **query):
        """Over HTTP, which is cheap enough to poll."""
        return json.loads(self.get(f"/api/v1/{call}?{urlencode(query)}"))

    def bridge_lag(self):
        return float(re.search(r'berth_service_lag_seconds{service="bridge"} (.*)', self.get("/metrics"))[1])

    def events(self, type, namespace=""):
        return [each for each in self.read("events", types=type)["events"] if namespace in json.dumps(each)]

    def reaches(self, namespace, name, state):
        def states():
            return [row["state"] for row in self.read("workloads", namespace=namespace, name=name)["workloads"]]

        wait_until(lambda: states() == [state], f"{name} to be {state}")

    def catch_up(self, kube):
        """Each kind has a watch of its own, so a pod could overtake the objects that were made for it."""

        def names(kind):
            return set(map(name_of, kube.list(kind)))

        def known(rows):
            return {row["name"] for row in self.read(rows)[rows]}

        wait_until(lambda: known("nodes") == names("Node") and known("queues") == names("ClusterQueue"), "the watches")

    def check(self):
        """Its log verifies, it has failed at nothing, and it has lacked no right and known every field."""
        self.ask("verify")
        for sign in "Traceback", "unknown field", "cannot judge":
            assert sign not in self.output
        # An API server that is starting forbids any list, and Berth is not ready without the right to all of them.
        assert not [line for line in self.output.splitlines() if "is forbidden: User" in line and "follow" not in line]


class Story(Client):
    def __init__(self, admin, namespace):
        super().__init__(admin.server, admin.tls, admin.token, namespace)
        self.create({"kind": "Namespace", "metadata": {"name": namespace}})
        self.create({"kind": "ServiceAccount", "metadata": {"name": "default"}})

    def pods(self, labels=""):
        """Those that have neither ended nor been deleted."""
        alive = (each for each in self.list("Pod", labels) if each["status"]["phase"] in ("Pending", "Running"))
        return [each for each in alive if "deletionTimestamp" not in each["metadata"]]

    def running(self, count, labels=""):
        """Waits until just so many pods run, and returns them."""

        def found():
            pods = [each for each in self.pods(labels) if each["status"]["phase"] == "Running"]
            return len(pods) == count and [pods]

        return wait_until(found, f"{count} running pods with the labels {labels!r}")[0]

    def until(self, kind, name, test):
        """Waits until the object exists and the test gives something true, and returns that."""
        return wait_until(lambda: (found := self.get(kind, name)) and test(found), f"{kind} {name}")

    def gone(self, kind, name):
        wait_until(lambda: self.get(kind, name) is None, f"{kind} {name} to be gone")

    def node_of(self, name):
        return self.until("Pod", name, lambda found: found["spec"].get("nodeName"))

    def held(self, name, reason):
        """Waits until the pod says that it waits for this reason, and returns the message."""

        def message(found):
            scheduled = condition(found, "PodScheduled")
            assert scheduled.get("status") != "True", f"{name} was bound"
            return scheduled.get("reason") == reason and scheduled["message"]

        return self.until("Pod", name, message)

    def events(self, name, reason):
        return self.list("Event", fieldSelector=f"involvedObject.name={name},reason={reason}")

    def told(self, name, reason):
        """Waits for an Event, and returns its message."""
        return wait_until(lambda: self.events(name, reason), f"the Event {reason} on {name}")[0]["message"]

    def bind(self, name, node):
        """As another scheduler would."""
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        self.call("POST", self.path("Pod", f"{name}/binding"), binding)

    def clear(self):
        for kind in "JobSet", "Job", "PodDisruptionBudget", "ResourceQuota":
            self.delete(kind)

        def is_empty():
            self.delete("Pod", gracePeriodSeconds=0)
            self.delete("ResourceClaim")
            return not (self.list("Pod") or self.list("ResourceClaim") or self.list("Job"))

        wait_until(is_empty, "the namespace to be empty")
        for kind in "Node", "ResourceSlice", "DeviceClass", "ClusterQueue", "ResourceFlavor", "Topology":
            self.delete(kind)
