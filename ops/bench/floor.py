"""The least that a durable decision can take on this machine, measured with none of Berth's code."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

import nats
import psycopg
from nats.aio.msg import Msg

SAMPLES = 300
PAYLOAD = "x" * 300


def commit_seconds(database: Path | str) -> float:
    """The median time to add one row, to a new SQLite file in that folder or to that PostgreSQL database."""
    if isinstance(database, str):
        with psycopg.connect(database, autocommit=True) as postgres:
            return _insert_seconds(postgres.execute)
    with closing(sqlite3.connect(database / "probe.db", isolation_level=None)) as sqlite:
        sqlite.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        return _insert_seconds(sqlite.execute)


def _insert_seconds(execute: Callable[[str], object]) -> float:
    execute("CREATE TABLE probe (body text)")
    times = []
    for _ in range(SAMPLES):
        began = time.perf_counter()
        execute(f"INSERT INTO probe VALUES ('{PAYLOAD}')")
        times.append(time.perf_counter() - began)
    return median(times)


async def round_trip_seconds(url: str) -> float:
    """The median time from a request to its reply, between two connections."""

    async def echo(message: Msg) -> None:
        await message.respond(message.data)

    async with await nats.connect(url) as server, await nats.connect(url) as client:
        await server.subscribe("probe", cb=echo)
        for _ in range(2):  # The library lets the first ping overtake the subscription.
            await server.flush()
        times = []
        for _ in range(SAMPLES):
            began = time.perf_counter()
            await client.request("probe", PAYLOAD.encode(), timeout=10)
            times.append(time.perf_counter() - began)
    return median(times)
