"""The journal's contract, on SQLite and on PostgreSQL."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec import Raw, structs
from sqlalchemy import update

from berth.services.journal import Journal
from berth.services.journal.ledger import Bid, Fenced, Ledger
from berth.shared.bus.local import LocalBus
from berth.shared.events.base import Service
from berth.shared.log import LogError, protocol, schema
from berth.shared.log.database import Database
from berth.shared.log.protocol import Append, Claim, Draft
from berth.shared.log.store import Store
from berth.shared.shell import running
from tests.support.tally import Author, facts


@asynccontextmanager
async def journal(database):
    """Gives a function that puts a request to it."""
    bus = LocalBus()
    async with running(Journal(bus, database)):
        yield lambda route, request: bus.request(route, request, 60)


def claim(holder="host/1/a", release=False):
    return Claim(Service.GATEWAY, holder, release)


def append(grant, decided_at, *drafts):
    drafts = [each if isinstance(each, Draft) else Draft.of(facts(each)) for each in drafts]
    return Append(grant.log, Service.GATEWAY, grant.epoch, decided_at, 0, drafts)


def logged(database):
    with Store.open(database) as log:
        assert log.check() == []
        return [[event.key.removeprefix("Node//") for event in batch.events] for batch in log.batches()]


async def test_a_retry_gets_the_same_answer_even_from_the_next_journal(database):
    async with journal(database) as ask:
        request = append(await ask(protocol.CLAIM, claim()), 0, "a", "b")
        first, again = await asyncio.gather(ask(protocol.APPEND, request), ask(protocol.APPEND, request))
    async with journal(database) as ask:
        assert await ask(protocol.APPEND, request) == first == again
    assert logged(database) == [["a", "b"]]


async def test_one_holder_writes_and_only_from_what_it_has_seen(database):
    async with journal(database) as ask:
        old = await ask(protocol.CLAIM, claim("old"))
        assert (await ask(protocol.CLAIM, claim("new"))).epoch == 0
        await ask(protocol.APPEND, append(old, 0, "a"))
        await ask(protocol.CLAIM, claim("old", release=True))
        new = await ask(protocol.CLAIM, claim("new"))
        assert (new.epoch, new.head) == (old.epoch + 1, 1)
        for request, refusal in [
            (append(old, 1, "fenced"), "is over"),
            (append(new, 0, "behind"), "before the last batch"),
            (append(new, 2, "ahead"), "has not reached"),
            (structs.replace(append(new, 1, "astray"), log="other"), "restored"),
            (append(new, 1), "at least one event"),
            (append(new, 1, "half", Draft(Raw(b'[{"type":"no.such"}]'))), "cannot be read"),
        ]:
            assert refusal in (await ask(protocol.APPEND, request)).refusal
        await ask(protocol.APPEND, append(new, 1, "b"))
    assert logged(database) == [["a"], ["b"]]


async def test_a_clients_request_applies_once_across_restarts(database):
    for _ in range(2):
        bus = LocalBus()
        async with running(Journal(bus, database), author := Author(bus)):
            senders = [("a", "ann"), ("a", "ann"), ("b", "bob")]
            assert await asyncio.gather(*(author.say(name, by=by, request="1") for name, by in senders)) == [1, 1, 2]
    assert logged(database) == [["a"], ["b"]]


async def test_requests_that_wait_together_become_one_row_in_their_order(database):
    bus, names = LocalBus(), [f"n{number}" for number in range(500)]
    async with running(Journal(bus, database), author := Author(bus)):
        assert await asyncio.gather(*map(author.say, names)) == list(range(1, 501))
    assert logged(database) == [names]


def test_a_journal_that_was_replaced_cannot_commit(database):
    with Store(Database(database, "live")) as store:
        store.database.migrate()
        seen = store.about()
        old = Ledger.take(store, seen, "old/1/a")
        assert Ledger.take(store, seen, "rival/1/a") is None
        (grant,) = old.commit([Bid(claim())], now=5).replies
        new = Ledger.take(store, store.about(), "new/1/a")
        for _ in range(2):
            with pytest.raises(Fenced):
                old.commit([append(grant, 0, "stale")], now=5)
        new.commit([append(grant, 0, "a")], now=9)
        assert new.commit([append(grant, 1, "b")], now=3).head.time == 9
    assert logged(database) == [["a"], ["b"]]


def test_a_database_that_lost_commits_gets_a_new_identity(database):
    with Store(Database(database, "live")) as store:
        store.database.migrate()
        ledger = Ledger.take(store, store.about(), "one/1/a")
        (grant,) = ledger.commit([Bid(claim())], now=0).replies
        earlier = store.about()._asdict()
        ledger.commit([append(grant, 0, "a")], now=0)
        with store.database.writing() as connection:
            connection.execute(update(schema.log).values(earlier))
        with pytest.raises(LogError):
            ledger.commit([], now=0)
        with pytest.raises(Fenced, match="lost the events after seq 0"):
            ledger.commit([], now=0)
        assert store.about().identity != grant.log


@pytest.mark.parametrize(
    "newer", [update(schema.log).values(format=99), update(schema.alembic_version).values(version_num="9999")]
)
async def test_a_newer_log_is_refused(database, newer):
    with closing(Database(database, "live")) as opened:
        opened.migrate()
        with opened.writing() as connection:
            connection.execute(newer)
    with pytest.raises(LogError, match="newer Berth"):
        Store.open(database)
    with pytest.raises(LogError, match="newer Berth"):
        await Journal(LocalBus(), database).run()


def test_the_migrations_build_the_schema_that_the_code_expects(database):
    with closing(Database(database, "live")) as opened:
        if opened.file:
            opened.file.touch()
        with opened.writing() as connection:
            schema.alembic_version.create(connection)
        opened.migrate()
        with opened.reading() as connection:
            context = MigrationContext.configure(connection)
            assert context.get_current_revision() == schema.REVISION
            assert compare_metadata(context, schema.metadata) == []


def test_commits_wait_for_the_disk(database):
    with closing(Database(database, "live")) as opened:
        opened.migrate()
        if not opened.file:
            with opened.reading() as connection:
                connection.exec_driver_sql(f"ALTER DATABASE {database.rpartition('/')[2]} SET synchronous_commit = off")
            opened.close()
        with opened.writing() as connection:
            setting = connection.exec_driver_sql("PRAGMA synchronous" if opened.file else "SHOW synchronous_commit")
            assert setting.scalar() in (2, "on")
