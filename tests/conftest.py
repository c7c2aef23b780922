"""Fixtures for real servers. Tests that kill or pause PostgreSQL start their own from `tests.support.servers`."""

import pytest

from tests.support.servers import Nats, NatsCluster, Postgres


@pytest.fixture
def nats_server():
    with Nats() as server:
        yield server


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture
def nats_cluster():
    with NatsCluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(shared_postgres):
    """An empty database of this test's own."""
    return shared_postgres.new_database()
