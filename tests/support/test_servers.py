import nats
import psycopg
import pytest
from nats.js.errors import NotFoundError

from tests.support import programs
from tests.support.servers import Postgres


async def test_nats_keeps_its_streams_over_a_restart_but_not_over_a_wipe(nats_server):
    async with await nats.connect(nats_server.url) as client:
        await client.jetstream().add_stream(name="kept")
    nats_server.restart()
    async with await nats.connect(nats_server.url) as client:
        await client.jetstream().stream_info("kept")
    nats_server.wipe()
    nats_server.start()
    async with await nats.connect(nats_server.url) as client:
        with pytest.raises(NotFoundError):
            await client.jetstream().stream_info("kept")


async def test_the_cluster_holds_a_stream_of_three_replicas(nats_cluster):
    async with await nats.connect(nats_cluster.url.split(",")) as client:
        info = await client.jetstream(timeout=30).add_stream(name="wide", num_replicas=3)
    assert len(info.cluster.replicas) == 2


def test_postgres_recovers_what_was_committed_before_it_was_killed():
    with Postgres() as server:
        with psycopg.connect(server.url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        server.restart()
        with psycopg.connect(server.url) as connection:
            assert connection.execute("SELECT * FROM kept").fetchone() == (7,)


def test_a_program_that_cannot_be_had_fails_with_the_line_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "STORE", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(programs.MissingProgram, match="sudo apt-get install nats-server"):
        programs.program.__wrapped__("nats-server")
