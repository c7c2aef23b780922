import asyncio
import os
import socket
import time
from pathlib import Path

import pytest

from berth.services.journal import Journal
from berth.shared.bus.local import LocalBus
from berth.shared.log import protocol, snapshots
from berth.shared.shell import Shell, running
from berth.shared.shell.fork import in_fork, is_forked
from tests.support.tally import Author, Echo, until


def children():
    return {pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()}


async def test_the_work_sees_memory_as_it_was_and_changes_none_of_it():
    state = [1]
    answer = in_fork(lambda: (time.sleep(0.05), state.pop(), len(state)))
    state.append(2)
    assert await answer == (None, 1, 0)
    assert state == [1, 2]


@pytest.mark.parametrize("work", [lambda: 1 / 0, lambda: os._exit(1)])
async def test_work_that_fails_or_dies_is_an_error(work):
    with pytest.raises(EOFError):
        await in_fork(work)


async def test_the_child_keeps_no_port():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(EOFError):
        await in_fork(server.getsockname)


async def test_cancelling_ends_the_child():
    before = children()
    answer = in_fork(lambda: time.sleep(600))
    assert children() - before and is_forked()
    answer.cancel()
    await asyncio.sleep(0)
    await until(lambda: not is_forked(), 30)
    assert not children() - before


async def test_a_running_service_saves_a_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_EVENTS_BETWEEN", 4)
    bus, find = LocalBus(), protocol.FindSnapshot("Echo", snapshots.code_version(), None)
    async with running(Journal(bus, tmp_path / "log.db"), Shell(bus, Echo), author := Author(bus)):
        await author.say(*"abcd")
        async with asyncio.timeout(30):
            while not (snapshot := (await bus.request(protocol.FIND_SNAPSHOT, find, 5)).snapshot):
                await asyncio.sleep(0.02)
    assert snapshots.thaw(Echo, snapshot).position >= 4
