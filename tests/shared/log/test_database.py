from contextlib import closing

import pytest
from sqlalchemy import select

from berth.shared.log import LogError, schema
from berth.shared.log.database import Database
from berth.shared.log.writing import insert_rows, insert_small_rows


@pytest.mark.parametrize("insert", [insert_rows, insert_small_rows])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_write_that_fails_leaves_no_row_and_no_lock(request, tmp_path, kind, insert):
    location = tmp_path / "log.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    with closing(Database(location, "live")) as database:
        database.migrate()
        with pytest.raises(LogError) as failure, database.writing() as connection:
            insert(connection, schema.requests, [("first", 1), ("twice", 2), ("twice", 3)])
        with database.writing() as connection:
            insert(connection, schema.requests, [("twice", 4)])
            assert connection.execute(select(schema.requests)).all() == [("twice", 4)]
        assert "unique" in str(failure.value).lower()  # Only now, so that the error has kept its cursor alive.


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://berth:a@hunter2@127.0.0.1/berth",
        "postgresql://berth:a@localhost/hunter2@127.0.0.1/berth",
        "postgres:/berth:hunter2@127.0.0.1/berth",
        "host=127.0.0.1 password=hunter2",
        "host=127.0.0.1 password = hunter2",
        "postgresql://127.0.0.1/berth&password=hunter2",
        "postgresql://127.0.0.1:5432/berth?password=a@hunter2",
        "mysql://berth:hunter2@127.0.0.1/berth",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(location):
    with pytest.raises(LogError, match="a database URL reads") as refusal:
        Database(location, "live")
    assert "hunter" not in str(refusal.value)
