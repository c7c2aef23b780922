import sqlite3
from contextlib import closing

import pytest

from berth import cli
from berth.services.journal import Journal
from berth.services.journal.backup import archive, backup, restore
from berth.shared.bus.local import LocalBus
from berth.shared.errors import Failure
from berth.shared.log.query import SPAN, Query
from berth.shared.log.store import Store
from berth.shared.log.writing import write_record
from berth.shared.shell import Shell, running
from tests.support.objects import at, job, node
from tests.support.run import run
from tests.support.tally import Author, Echo, batches_of, facts, until


def contents(location):
    with Store.open(location) as log:
        assert log.check() == []
        return list(log.batches())


@pytest.fixture
def record(tmp_path):
    write_record(tmp_path / "record.db", batches_of(facts("a", "b"), facts("c"), facts("d"), facts("e")))
    return tmp_path / "record.db"


def test_a_log_goes_into_either_database_and_comes_out_the_same(record, database, tmp_path):
    restore(record, database)
    backup(database, tmp_path / "copy.db")
    assert contents(tmp_path / "copy.db") == contents(database) == contents(record)


def test_nothing_is_overwritten_unasked_or_by_a_damaged_backup(record, database, tmp_path):
    restore(record, database)
    before = contents(database)
    with pytest.raises(Failure, match="exists"):
        backup(database, record)
    with pytest.raises(Failure, match="--replace"):
        restore(record, database)
    with closing(sqlite3.connect(record)) as connection, connection:
        connection.execute("UPDATE batches SET time = 0 WHERE seq = 4")
    with pytest.raises(Failure, match="altered"):
        restore(record, database, replace=True)
    assert contents(database) == before


async def test_running_services_start_over_from_a_restore(database, tmp_path):
    bus = LocalBus()
    async with running(Journal(bus, database), Shell(bus, Echo), author := Author(bus)):
        await author.say("kept")
        await until(lambda: author.answered == ["kept"])
        backup(database, tmp_path / "copy.db")
        await author.say("undone")
        await until(lambda: author.answered == ["kept", "undone"])
        old = author.term.log
        restore(tmp_path / "copy.db", database, replace=True)
        await until(lambda: author.term and author.term.log != old)
        await author.say("new")
        await until(lambda: author.answered == ["kept", "new"])


def test_archived_history_is_still_read_and_verified(record, database, tmp_path):
    restore(record, database)
    assert archive(database, tmp_path / "one.db", 3, [Echo]) == range(1, 3)
    assert archive(database, tmp_path / "two.db", 99, [Echo]) == range(3, 5)
    with pytest.raises(Failure, match="nothing to archive"):
        archive(database, tmp_path / "three.db", 99, [Echo])
    assert contents(database) == contents(record)
    assert contents(tmp_path / "two.db") == contents(record)[:3]
    with Store.open(database) as log:
        assert log.start_time() == 1_000_000
        assert list(log.state(Echo, log.seq_at(2_500_000)).due) == ["a", "b", "c"]
        assert [entry.seq for entry in log.events(Query(key="Node//b"))] == [2]


async def test_services_start_without_the_archive(record, database, tmp_path):
    restore(record, database)
    archive(database, tmp_path / "old.db", 5, [Echo])
    (tmp_path / "old.db").rename(tmp_path / "away.db")
    bus = LocalBus()
    async with running(Journal(bus, database), Shell(bus, Echo), author := Author(bus)):
        await until(lambda: author.answered == list("abcde"))
        await author.say(*map(str, range(SPAN)))
    with Store.open(database) as log:
        assert "were archived" in log.check()[0]
        (tmp_path / "away.db").rename(tmp_path / "old.db")
        assert next(log.events(Query(key="Node//a"))).seq == 1
        assert log.check() == []


def test_the_commands(tmp_path, capsys):
    write_record(tmp_path / "run.db", run(node(), job("early"), at("1h", job("late"))).batches)
    home = ["--data", str(tmp_path / "home")]
    assert cli.run(["restore", str(tmp_path / "run.db"), *home]) == 0
    assert cli.run(["archive", str(tmp_path / "old.db"), "--before", "30m", *home]) == 0
    assert cli.run(["backup", str(tmp_path / "copy.db"), *home]) == 0
    assert cli.run(["backup", str(tmp_path / "copy.db"), *home]) == 2
    assert cli.run(["verify", "--record", str(tmp_path / "old.db")]) == 0
    assert "moved events 1 to" in capsys.readouterr().out
    assert contents(tmp_path / "old.db")[-1].time == 60_000_000
    assert contents(tmp_path / "copy.db") == contents(tmp_path / "run.db")
