"""The journal and the shell on real servers that fail."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from msgspec import json
from nats.errors import Error as NatsError
from sqlalchemy import event

from berth.services.journal import Journal
from berth.services.journal.backup import backup, restore
from berth.shared.bus import Unavailable
from berth.shared.bus.jetstream import NAME
from berth.shared.bus.local import LocalBus
from berth.shared.bus.nats import connect
from berth.shared.log.database import Database
from berth.shared.log.store import Store
from berth.shared.shell import Shell, running, term
from tests.support.servers import Postgres
from tests.support.tally import Author, Echo, until


async def insist(author, *names):
    async with asyncio.timeout(120):
        while True:
            with suppress(Unavailable):
                return await author.say(*names, request=names[0])
            await asyncio.sleep(0.05)


async def published(bus, head):
    """All of the stream's events, once it has reached that seq."""
    async with asyncio.timeout(120):
        while True:
            with suppress(NatsError):
                stream = bus.client.jetstream()
                numbers = range(1, (await stream.stream_info(NAME)).state.last_seq + 1)
                messages = [await stream.get_msg(NAME, number) for number in numbers]
                events = [each | {"subject": m.subject} for m in messages for each in json.decode(m.data)["events"]]
                if events and events[-1]["seq"] >= head:
                    return events
            await asyncio.sleep(0.1)


async def test_wiping_nats_loses_nothing(nats_server, tmp_path):
    async with (
        connect(nats_server.url, 60) as one,
        connect(nats_server.url, 60) as other,
        running(Journal(one, tmp_path / "log.db"), Shell(other, Echo), author := Author(other)),
    ):
        await insist(author, "a")
        before = await published(other, 2)
        nats_server.wipe()
        await asyncio.to_thread(nats_server.start)
        await insist(author, "b")
        after = await published(other, 4)
    assert after[:2] == before
    assert [each.pop("subject") for each in after] == ["berth.events.gateway", "berth.events.inventory"] * 2
    with Store.open(tmp_path / "log.db") as log:
        assert [each["seq"] for each in after] == [1, 2, 3, 4] and log.head().seq == 4


async def test_a_batch_or_an_event_may_be_larger_than_a_message(nats_url, tmp_path):
    names = ["x" * 1_200_000, *(f"{number:0200}" for number in range(10_000))]
    async with (
        connect(nats_url, 60) as one,
        connect(nats_url, 60) as other,
        running(Journal(one, tmp_path / "log.db"), author := Author(other)),
    ):
        await author.follower.reach(await insist(author, *names))
        events = await published(other, len(names))
    assert list(author.follower[Echo].due) == names
    assert events[0]["omitted"] and [each["key"] for each in events[1:]] == [f"Node//{name}" for name in names[1:]]


async def test_it_survives_losing_the_nats_server_that_it_uses(nats_cluster, tmp_path):
    async with (
        connect(nats_cluster.url, 60) as one,
        connect(nats_cluster.url, 60) as other,
        running(Journal(one, tmp_path / "log.db"), Shell(other, Echo), author := Author(other)),
    ):
        await insist(author, "a")
        await published(other, 2)
        assert (await other.client.jetstream(timeout=60).stream_info(NAME)).config.num_replicas == 3
        next(each for each in nats_cluster.servers if each.port == one.client.connected_url.port).kill()
        await insist(author, "b")
        await until(lambda: author.answered == ["a", "b"])
        assert [each["seq"] for each in await published(other, 4)] == [1, 2, 3, 4]


async def test_a_full_disk_gives_errors_and_no_acknowledgement(tmp_path, monkeypatch):
    monkeypatch.setattr(term, "PATIENCE_SECONDS", 0)
    database, bus, pages = Database(tmp_path / "log.db", "live"), LocalBus(), 30
    event.listen(database._engine, "checkout", lambda sqlite, *_: sqlite.execute(f"PRAGMA max_page_count={pages}"))
    async with running(Journal(bus, database), author := Author(bus)):
        await insist(author, "a")
        for name in ("b" * 500_000, "c"):
            with pytest.raises(Unavailable, match="cannot be written"):
                await author.say(name)
        with Store.open(tmp_path / "log.db") as log:
            assert log.head().seq == 1
            pages = 10_000
            assert await insist(author, "d") == log.head().seq
            assert log.check() == []


async def test_a_lost_database_gives_errors_until_it_is_back(monkeypatch):
    monkeypatch.setattr(term, "PATIENCE_SECONDS", 0)
    bus = LocalBus()
    with Postgres() as postgres:
        async with running(Journal(bus, postgres.url), Shell(bus, Echo), author := Author(bus)):
            await insist(author, "a")
            postgres.kill()
            with pytest.raises(Unavailable, match="cannot be written"):
                await author.say("b", request="b")
            await asyncio.to_thread(postgres.start)
            await insist(author, "b")
            await until(lambda: author.answered == ["a", "b"])
        with Store.open(postgres.url) as log:
            assert (log.check(), log.head().seq) == ([], 4)


async def test_an_sqlite_file_that_is_deleted_gives_errors_until_it_is_restored(tmp_path, monkeypatch):
    monkeypatch.setattr(term, "PATIENCE_SECONDS", 0)
    bus, file = LocalBus(), tmp_path / "data" / "log.db"
    async with running(Journal(bus, file), Shell(bus, Echo), author := Author(bus)):
        await insist(author, "a")
        backup(file, tmp_path / "copy.db")
        shutil.rmtree(file.parent)
        with pytest.raises(Unavailable, match="cannot be written"):
            await author.say("lost")
        restore(tmp_path / "copy.db", file)
        await insist(author, "b")
        await until(lambda: author.answered == ["a", "b"])


async def test_it_commits_while_the_default_threads_all_wait_for_it(tmp_path):
    bus, loop = LocalBus(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(1))
    async with running(Journal(bus, tmp_path / "log.db"), author := Author(bus)):
        assert await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(author.say("a"), loop).result(60)) == 1
