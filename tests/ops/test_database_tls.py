"""PostgreSQL's own settings for TLS and passwords, as docs/access.md gives them."""

import psycopg
import pytest

from berth.shared.errors import Failure
from berth.shared.log.store import Store
from tests.support.programs import run
from tests.support.servers import Berth, Postgres


def certificate(folder, name):
    files = folder / f"{name}.crt", folder / f"{name}.key"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-out", files[0], "-keyout", files[1])
    return files


def test_the_journal_checks_the_database_it_talks_to(tmp_path):
    (ours, key), (another, _) = certificate(tmp_path, "ours"), certificate(tmp_path, "another")
    files = {"server.crt": ours.read_text(), "server.key": key.read_text()}
    with Postgres(["ssl=on"], files=files, password="hunter2") as server:
        url = f"{server.url}?sslmode=verify-full&sslrootcert="
        up = Berth("up", "--data", tmp_path / "data", env={"BERTH_DATABASE": f"{url}{ours}"})
        with up, psycopg.connect(server.url) as connection:
            others = "SELECT DISTINCT ssl FROM pg_stat_ssl WHERE pid <> pg_backend_pid()"
            assert connection.execute(others).fetchall() == [(True,)]
        with pytest.raises(Failure, match="certificate verify failed") as refusal:
            Store.open(f"{url}{another}").head()

    assert "hunter2" not in str(refusal.value)
