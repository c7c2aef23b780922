import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    return tmp_path / "log.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
