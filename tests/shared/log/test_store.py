import pickle
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from berth.engine.archive import FOLDS
from berth.engine.verify import verify_log
from berth.services.gateway.view import View
from berth.services.gateway.work import document
from berth.shared.events.edge import GangVacated
from berth.shared.events.facts import ObjectDeleted
from berth.shared.log import LogError
from berth.shared.log.query import SPAN, Query
from berth.shared.log.records import entries
from berth.shared.log.snapshots import Snapshot, code_version, thaw
from berth.shared.log.store import Store
from berth.shared.log.writing import write_record
from tests.support.objects import at, claim_template, device_class, job, jobset, node, pod, resource_slice
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.recorded import recorded
from tests.support.run import run, write
from tests.support.tally import Echo, batches_of, facts


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE batches SET events = CAST(replace(CAST(events AS TEXT), 'b\"', 'x\"') AS BLOB)",
        "UPDATE batches SET by = 'someone' WHERE seq = 3",
        "DELETE FROM batches WHERE seq = 1",
        "DELETE FROM batches WHERE seq = 3",
        "DELETE FROM batches WHERE seq = 4",
        "UPDATE log SET head_hash = ''",
    ],
)
def test_any_change_breaks_the_chain(tmp_path, damage):
    write_record(tmp_path / "log.db", batches_of(facts("a", "b"), facts("c"), facts("d")))
    with Store.open(tmp_path / "log.db") as log:
        assert log.check() == []
        with closing(sqlite3.connect(tmp_path / "log.db")) as connection, connection:
            connection.execute(damage)
        assert log.check()


@pytest.mark.parametrize(("data", "message"), [(None, "no log"), (b"", "not a Berth log"), (b"x" * 999, "not a data")])
def test_what_is_no_log_is_refused(tmp_path, data, message):
    if data is not None:
        (tmp_path / "log.db").write_bytes(data)
    with pytest.raises(LogError, match=message):
        Store.open(tmp_path / "log.db")


def test_a_past_moment_takes_in_whole_batches():
    with recorded(batches_of(facts("a", "b"), facts("c"))) as log:
        assert [log.seq_at(time) for time in (0, 1_000_000, 1_999_999, 2**70)] == [0, 2, 2, 3]
        assert ["".join(log.state(Echo, seq).due) for seq in (0, 1, 2, 3, 99)] == ["", "ab", "ab", "abc", "abc"]


def found_by_scanning(batches, query, after=0):
    return [entry for batch in batches for entry in entries(batch) if entry.seq > after and query.matches(entry)]


def test_the_index_finds_what_a_scan_finds_across_spans():
    dice = Random(1)

    def event(number):
        key = f"Job/ns{dice.randrange(3)}/j{number + dice.randrange(3)}"
        return dice.choice([ObjectDeleted(key), GangVacated(f"{key}#1")])

    batches = batches_of(*([event(number) for _ in range(dice.choice((1, 30, SPAN + 9)))] for number in range(12)))
    queries = [Query(key=f"Job/ns1/j{number}") for number in (0, 1, 7, 13, 99)]
    queries += [Query(namespace="ns2", types=("gang.vacated",), since=3_000_000, until=9_000_000)]
    with recorded(batches) as log:
        assert log.head().seq > 3 * SPAN
        for query in queries:
            after = dice.choice((0, dice.randrange(2 * SPAN)))
            assert list(log.events(query, after)) == found_by_scanning(batches, query, after)


def test_every_facet_of_a_real_run_is_found():
    cluster = node(), device_class(), resource_slice(), claim_template()
    played = run(cluster, job("a", claim="gpu"), at("5s", pod("b", namespace="lab")), jobset("c"))
    queries = [Query(key=key) for key in (*played.view.workloads, "Node//n1")]
    queries += [Query(node="n1"), Query(device="gpu-0"), Query(namespace="default"), Query(namespace="lab")]
    with recorded(played.batches) as log:
        for query in queries:
            assert list(log.events(query)) == found_by_scanning(played.batches, query) != []


def test_a_snapshot_calls_no_function_and_a_bad_one_is_passed_over(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    for pickled in (pickle.dumps(Toucher()), pickle.dumps([1]), b"junk"):
        assert thaw(Echo, Snapshot("Echo", code_version(), 5, zlib.compress(pickled))).position == 0
    assert not (tmp_path / "touched").exists()


def test_every_service_comes_back_from_its_snapshot():
    with recorded(run(random_cluster(1, FEATURES), until="70s").batches) as log:
        for kind in (*FOLDS, View):
            assert thaw(kind, Snapshot.of(log.state(kind))).position == log.head().seq


def test_a_log_of_format_1_still_opens():
    """The file is never recorded again. A new format adds its own."""
    with Store.open(Path(__file__).with_name("format-1.db")) as log:
        assert verify_log(log).violations == []
        rows = document(log.state(View)).workloads
        for state in (kind() for kind in FOLDS):  # Directly, since `state` would pass over an event that fails.
            for batch in log.batches():
                state.fold(batch)
            assert state.position == log.head().seq
    assert {row.name: row.state for row in rows} == {"train": "Completed", "big": "Pending", "share": "Completed"}


def test_simulate_loads_no_database_or_bus(tmp_path):
    manifest = write(tmp_path / "in.json", node(), job())
    script = f"import sys, berth.cli; assert berth.cli.run(['simulate', '-f', {manifest!r}]) == 0; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "berth.services.allocation" in modules and not {"sqlalchemy", "nats", "alembic"} & set(modules)
