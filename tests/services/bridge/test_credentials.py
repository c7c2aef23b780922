import json
from pathlib import Path

import pytest

from berth.services.bridge.api.credentials import BadCredentials, load_credentials

SERVER = "https://127.0.0.1:1"


def kubeconfig(server=SERVER, **user):
    config = {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": user}],
    }
    return json.dumps(config)


async def test_token_file_is_found_beside_the_kubeconfig(tmp_path):
    (tmp_path / "token").write_text("a-token-in-a-file\n")
    (tmp_path / "config").write_text(kubeconfig(tokenFile="token"))
    credentials = await load_credentials(tmp_path / "config")
    assert (credentials.server, credentials.headers) == (SERVER, {"Authorization": "Bearer a-token-in-a-file"})


async def test_files_are_merged_as_kubectl_merges_them(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/token").write_text("the-team's-token")
    (tmp_path / "team/config").write_text(kubeconfig(tokenFile="token"))
    (tmp_path / "own").write_text(json.dumps({"clusters": [{"name": "c", "cluster": {"server": "https://own.test"}}]}))

    credentials = await load_credentials(Path(f"{tmp_path}/missing:{tmp_path}/own:{tmp_path}/team/config"))

    assert (credentials.server, credentials.headers) == (
        "https://own.test",
        {"Authorization": "Bearer the-team's-token"},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("token: [hunter2", "not a kubeconfig"),
        ("kind: Config", "no current-context"),
        ("current-context: there", "no context named 'there'"),
        (kubeconfig(server="localhost"), "not an https:// address"),
        (kubeconfig(**{"auth-provider": {"name": "oidc"}}), "use an exec plugin"),
        (kubeconfig(tokenFile="missing"), "No such file"),
        (kubeconfig(**{"client-certificate-data": "aHVudGVyMg=="}), "PEM"),
        (kubeconfig(exec={"apiVersion": "v1", "command": "false"}), "exited with status 1"),
    ],
)
async def test_bad_kubeconfig_gets_its_name_and_a_reason_without_its_content(tmp_path, text, message):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(BadCredentials, match=message) as refusal:
        await load_credentials(path)
    assert str(path) in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


async def test_in_cluster_credentials_need_a_pod(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(BadCredentials, match="not a pod"):
        await load_credentials(None)
