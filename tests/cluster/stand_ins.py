"""What a control plane without machines lacks: kubelets, and an admission webhook."""

import base64
import http.client
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.control_plane import Refused
from tests.support.servers import wait_until


class Kubelets(threading.Thread):
    """Plays the status updates of every node's kubelet: bound pods run and are Ready, and deleted ones stop."""

    def __init__(self, kube):
        super().__init__(daemon=True)
        self.kube = kube
        self.refusing = {}  # By node, the reason for which it turns every pod away.
        self.slow_to_stop = False  # Deleted pods keep running for now.
        self.done = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()

    def run(self):
        while not self.done.wait(0.1):
            with suppress(Refused, OSError, http.client.HTTPException):  # Conflicts, or a test killed the API server.
                for pod in self.kube.list("Pod", fieldSelector="spec.nodeName!="):
                    self.sync(pod)

    def sync(self, pod):
        phase = pod["status"]["phase"]
        if "deletionTimestamp" in pod["metadata"]:
            if phase in ("Succeeded", "Failed"):
                self.kube.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
            elif not self.slow_to_stop:
                self.report(pod, "Failed")
        elif phase == "Pending" and (reason := self.refusing.get(pod["spec"]["nodeName"])):
            self.report(pod, "Failed", reason=reason, message="Pod was rejected: the node cannot take it")
        elif phase == "Pending":
            self.report(pod, "Running")

    def report(self, pod, phase, **more):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        change = {"status": {"phase": phase, "conditions": [ready], **more}}
        if pod["status"]["phase"] == "Pending":
            change["metadata"] = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self.kube.patch("Pod", f"{pod['metadata']['name']}/status", change, "strategic-merge")

    def finish(self, *pods, phase="Succeeded"):
        for pod in pods:
            self.report(pod, phase)


class Webhook(ThreadingHTTPServer):
    """Reviews the creation of `resource` in one namespace. `review(object)` gives a JSON patch, or a refusal."""

    def __init__(self, plane, kube, resource, review):
        super().__init__(("127.0.0.1", 0), Review)
        self.plane, self.kube, self.resource, self.review = plane, kube, resource, review
        self.probed = False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.server.certificate, plane.server.key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        authority = base64.b64encode(self.plane.server.certificate.read_bytes()).decode()
        hook = {
            "name": "review.berth.test",
            "clientConfig": {"url": f"https://127.0.0.1:{self.server_port}", "caBundle": authority},
            "rules": [
                {
                    "operations": ["CREATE"],
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": [self.resource, "secrets"],
                }
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.kube.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        self.kube.create({"kind": "MutatingWebhookConfiguration", "metadata": {"name": "review"}, "webhooks": [hook]})
        probe = {"kind": "Secret", "metadata": {"name": "probe"}}
        wait_until(lambda: self.kube.create(probe, dryRun="All") and self.probed, "the webhook to take effect")
        return self

    def __exit__(self, *_):
        self.kube.delete("MutatingWebhookConfiguration", "review")
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The API server hangs up when a test kills it or its client."""


class Review(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.probed = True
        verdict = None if request["kind"]["kind"] == "Secret" else self.server.review(request["object"])
        response = {"uid": request["uid"], "allowed": not isinstance(verdict, str)}
        if isinstance(verdict, str):
            response["status"] = {"code": 403, "message": verdict}
        elif verdict:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(verdict).encode()).decode()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**review, "response": response}).encode())

    def log_message(self, *_):
        pass
