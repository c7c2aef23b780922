"""Who Berth is to the API server: a kubeconfig's current user, or the service account of its own pod.

Read here because the client library's loader costs 40 MiB, and renews neither token files nor plugins' credentials.
"""

import asyncio
import math
import os
import ssl
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from berth.shared import telemetry
from berth.shared.clock import SECOND, parse_time
from berth.shared.errors import BadInput

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_FILE_SECONDS = 60  # The kubelet replaces the file long before its token expires.
PLUGIN_SECONDS = 60


class BadCredentials(BadInput):
    """Berth cannot tell how to reach the cluster, or as whom."""


class Credentials(Struct, frozen=True):
    server: str
    tls: ssl.SSLContext
    headers: dict[str, str]
    server_name: str | None = None
    proxy: str | None = None
    expires: float = math.inf  # In seconds since 1970.


class _Entry(Struct, rename="kebab", kw_only=True):
    folder: str = ""  # Of its kubeconfig, where relative paths start.

    def content(self, data: bytes, path: str) -> bytes:
        return data or (Path(self.folder, path).read_bytes() if path else b"")


class _Cluster(_Entry):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None


class _Plugin(Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[dict[str, str]] | None = None


class _User(_Entry):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    impersonate: str = field(default="", name="as")
    exec: _Plugin | None = None
    auth_provider: Any = None


class _Grant(Struct, rename="camel"):
    """The status of an ExecCredential."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: str | None = None


async def load_credentials(kubeconfig: Path | None) -> Credentials:
    """Reads everything afresh, so it is also how credentials are renewed. Raises BadCredentials."""
    try:
        if kubeconfig is None:
            return await _credentials(*_in_cluster())
        paths = [Path(each).absolute() for each in str(kubeconfig).split(os.pathsep)]
        return await _credentials(*_current_context(paths))
    except (OSError, ValueError) as error:
        raise BadCredentials(f"{kubeconfig or 'in-cluster credentials'}: {error}") from None


def _in_cluster() -> tuple[_Cluster, _User]:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        raise ValueError("this is not a pod: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    folder = str(SERVICE_ACCOUNT)
    return _Cluster(server, certificate_authority="ca.crt", folder=folder), _User(token_file="token", folder=folder)


def _current_context(paths: list[Path]) -> tuple[_Cluster, _User]:
    """As kubectl merges the files in KUBECONFIG: those that are missing are passed over, and the first entry wins."""
    configs = {path: _parsed(path) for path in [each for each in paths if each.exists()] or paths[:1]}

    def entry(section: str, name: object) -> dict[str, Any]:
        for path, config in configs.items():
            for each in msgspec.convert(config.get(f"{section}s") or [], list[dict[str, Any]]):
                if each.get("name") == name:
                    return msgspec.convert(each.get(section) or {}, dict[str, Any]) | {"folder": str(path.parent)}
        raise ValueError(f"it has no {section} named {name!r}")

    current = next(filter(None, (config.get("current-context") for config in configs.values())), None)
    if not current:
        raise ValueError("it has no current-context")
    context = entry("context", current)
    user = entry("user", context["user"]) if context.get("user") else {}
    return msgspec.convert(entry("cluster", context.get("cluster")), _Cluster), msgspec.convert(user, _User)


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any] | None) or {}
    except msgspec.DecodeError:
        raise ValueError("not a kubeconfig in YAML or JSON") from None  # The parser would quote it, tokens and all.


async def _credentials(cluster: _Cluster, user: _User) -> Credentials:
    if not cluster.server.startswith(("https://", "http://")):
        raise ValueError(f"the server {cluster.server!r} is not an https:// address")
    if user.auth_provider:
        raise ValueError("auth-provider is not supported: use an exec plugin")
    token, expires = user.token, math.inf
    certificate = user.content(user.client_certificate_data, user.client_certificate)
    key = user.content(user.client_key_data, user.client_key)
    if user.token_file:
        token, expires = Path(user.folder, user.token_file).read_text().strip(), time.time() + TOKEN_FILE_SECONDS
    if user.exec:
        grant = await _run_plugin(user.exec, cluster, Path(user.folder))
        token = grant.token
        certificate, key = grant.client_certificate_data.encode() or certificate, grant.client_key_data.encode() or key
        if grant.expiration_timestamp:
            expires = parse_time(grant.expiration_timestamp) / SECOND

    authority = cluster.content(cluster.certificate_authority_data, cluster.certificate_authority)
    tls = _tls(authority, certificate, key, verify=not cluster.insecure_skip_tls_verify)
    headers = {"Impersonate-User": user.impersonate} if user.impersonate else {}
    if token:
        telemetry.conceal(token)
        headers["Authorization"] = f"Bearer {token}"
    return Credentials(cluster.server.rstrip("/"), tls, headers, cluster.tls_server_name, cluster.proxy_url, expires)


def _tls(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=authority.decode() or None)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' authorities lack extensions that Python 3.13 demands.
    if not verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile() as file:  # OpenSSL takes a key only from a file. This one is 0600.
            file.write(certificate + b"\n" + key)
            file.flush()
            tls.load_cert_chain(file.name)
    return tls


async def _run_plugin(plugin: _Plugin, cluster: _Cluster, folder: Path) -> _Grant:
    about = {"server": cluster.server, "certificate-authority-data": cluster.certificate_authority_data}
    request = {
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": about},
    }
    variables = {each.get("name", ""): each.get("value", "") for each in plugin.env or ()}
    child = await asyncio.create_subprocess_exec(
        folder / plugin.command if "/" in plugin.command else plugin.command,
        *plugin.args or (),
        env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        answer, _ = await asyncio.wait_for(child.communicate(), PLUGIN_SECONDS)
    except TimeoutError:
        child.kill()
        raise ValueError(f"{plugin.command} did not answer in {PLUGIN_SECONDS} s") from None
    if child.returncode:
        raise ValueError(f"{plugin.command} exited with status {child.returncode}")
    return msgspec.convert(msgspec.json.decode(answer, type=dict[str, Any]).get("status"), _Grant)
