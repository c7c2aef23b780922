"""The shell, on the virtual clock, so that a test can say how long something takes."""

import asyncio
import functools

import pytest

from berth.services.inventory import Inventory
from berth.services.journal import Journal
from berth.shared.bus import Unavailable
from berth.shared.clock import SECOND
from berth.shared.events.base import Service
from berth.shared.events.facts import DeletionScheduled, ObjectApplied
from berth.shared.log import snapshots
from berth.shared.log.query import Query
from berth.shared.log.store import Store
from berth.shared.shell import Follower, Leader, Shell, follower
from tests.chaos.world import Process, VirtualLoop, World, as_if_in_fork
from tests.support.objects import node
from tests.support.run import read
from tests.support.tally import Author, Echo, until

TRACE = f"00-{'ab' * 16}-{'cd' * 8}-01"


class Stack:
    def __init__(self, file):
        self.world, self.file = World(0), file

    async def start(self, role):
        process = Process(self.world, role)
        runners = {
            "journal": lambda: Journal(process, self.file, process.clock),
            "echo": lambda: Shell(process, Echo, process.clock),
            "author": lambda: Author(process),
        }
        process.start(runners[role]())
        await process.runner.ready.wait()
        setattr(self, role, getattr(self, role, process))
        return process

    async def answers(self, *names, within=1):
        await until(lambda: self.author.runner.answered == list(names), within)

    async def say(self, *names, **options):
        return await self.author.runner.say(*names, **options)

    def logged(self, tag):
        with Store.open(self.file) as log:
            return list(log.events(Query(types=(tag,))))


@pytest.fixture
def play(tmp_path):
    async def main(story):
        stack = Stack(tmp_path / "log.db")
        try:
            for role in ("journal", "echo", "author"):
                await stack.start(role)
            await asyncio.wait_for(story(stack), 600)
        finally:
            for process in stack.world.processes:
                process.kill()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        yield lambda story: runner.run(main(story))


@pytest.mark.parametrize("role", ["journal", "echo"])
@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_standby_takes_over_within_five_seconds(play, role, fault):
    @play
    async def _(stack):
        await stack.start(role)
        await asyncio.sleep(20.2)
        leader = getattr(stack, role)
        leader.kill() if fault == "kill" else setattr(leader, "paused", True)
        await asyncio.gather(stack.say("a"), stack.answers("a", within=5))
        leader.resume()
        await stack.say("b")
        await asyncio.sleep(10)
        assert [entry.event.node for entry in stack.logged("node.removed")] == ["a", "b"]


@pytest.mark.parametrize("role", ["journal", "echo"])
def test_one_that_is_told_to_stop_hands_over_at_once(play, role):
    @play
    async def _(stack):
        await stack.start(role)
        getattr(stack, role).task.cancel()
        await asyncio.gather(stack.say("a"), stack.answers("a", within=1.5))


def test_what_was_appended_before_a_stop_is_logged(play):
    @play
    async def _(stack):
        appends = asyncio.gather(*map(stack.say, "abc"))
        await asyncio.sleep(0)
        stack.author.task.cancel()
        assert await appends == [1, 2, 3]


def test_a_leader_that_meets_an_outage_starts_another_term(play):
    @play
    async def _(stack):
        epochs = []

        async def lead(term):
            epochs.append(term.epoch)
            if len(epochs) == 1:
                raise Unavailable("the log is being read again")
            await asyncio.Future()

        process = Process(stack.world, "bridge")
        process.start(Leader(process, Service.BRIDGE, Follower(process, Echo), lead))
        await until(lambda: epochs == [1, 2], 5)


def test_a_deadline_wakes_the_machine(play):
    @play
    async def _(stack):
        await stack.author.runner.term.append([DeletionScheduled(25 * SECOND, "Node//a")])
        await stack.answers("a", within=26)
        waited = stack.logged("node.removed")[0].time - stack.logged("deletion.scheduled")[0].time
        assert 25 * SECOND <= waited < 25.2 * SECOND


def test_missed_news_is_fetched(play):
    @play
    async def _(stack):
        stack.echo.cut_off = True
        for name in "abc":
            await stack.say(name)
        stack.echo.cut_off = False
        await stack.answers(*"abc", within=2)


def test_a_decision_carries_the_trace_of_its_cause(play):
    @play
    async def _(stack):
        await stack.say("a", trace=TRACE)
        await stack.answers("a")
        assert stack.logged("node.removed")[0].trace == TRACE


def test_a_new_replica_starts_from_a_snapshot(play, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_EVENTS_BETWEEN", 10)
    monkeypatch.setattr(follower, "in_fork", as_if_in_fork)

    @play
    async def _(stack):
        names = list(map(str, range(50)))
        for name in names:
            await stack.say(name)
        await stack.answers(*names)
        await asyncio.sleep(1)
        applied, apply = [], Echo.apply
        monkeypatch.setattr(Echo, "apply", functools.wraps(apply)(lambda *args: (applied.append(1), apply(*args))))
        assert (await stack.start("echo")).runner.machine.answered == names
        assert len(applied) < 20


def test_an_event_that_breaks_apply_stalls_nobody(play):
    @play
    async def _(stack):
        await stack.say("a", "breaks-apply", "b", "breaks-apply", "c")
        await stack.answers(*"abc")


def test_an_event_that_breaks_decide_is_skipped_by_every_replica(play):
    @play
    async def _(stack):
        standby = await stack.start("echo")
        await stack.say("a")
        await stack.answers("a")
        await stack.say("b", "breaks-decide", "c")
        await stack.answers(*"abc", within=3)
        await stack.say("breaks-decide", "d")
        await stack.answers(*"abcd", within=3)
        stack.echo.kill()
        await stack.say("e")
        await stack.answers(*"abcde", within=5)
        assert standby.runner.machine.due == {}
        assert stack.logged("event.skipped")[0].event.skipped == 4
        with Store.open(stack.file) as log:
            assert log.state(Echo).due == {}


def test_a_real_service_that_skips_a_poisonous_object_still_answers_the_rest(play, monkeypatch):
    decide = Inventory.decide

    def fragile(self, now):
        events = decide(self, now)
        assert not any(getattr(event, "node", "").startswith("poison") for event in events)
        return events

    monkeypatch.setattr(Inventory, "decide", fragile)

    @play
    async def _(stack):
        stack.echo.kill()
        process = Process(stack.world, "inventory")
        process.start(Shell(process, Inventory, process.clock))
        nodes = read([node(name) for name in ("a", "poison-1", "b", "poison-2", "c")])
        await stack.author.runner.term.append(list(map(ObjectApplied, nodes)))
        await asyncio.sleep(10)
        assert [entry.event.skipped for entry in stack.logged("event.skipped")] == [2, 4]
        assert [entry.event.node for entry in stack.logged("node.cached")] == ["a", "b", "c"]
