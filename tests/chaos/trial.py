"""One seeded run of all the real services under faults, and what must hold once the faults have stopped."""

import asyncio
import logging
import pickle
import re
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from msgspec import json

from berth.engine.simulate import Machines, Simulation
from berth.engine.verify import verify_log
from berth.services.gateway.service import Gateway
from berth.services.gateway.submission import facts_of
from berth.services.gateway.view import LiveView, View
from berth.services.gateway.work import document
from berth.services.journal import Journal
from berth.shared.bus import Message, Unavailable
from berth.shared.client import api
from berth.shared.config import Config
from berth.shared.events.allocation import GangBlocked
from berth.shared.events.base import Service
from berth.shared.events.shell import EventSkipped
from berth.shared.log import LogError, database, snapshots
from berth.shared.log.records import entries
from berth.shared.log.store import Store
from berth.shared.shell import Shell, follower
from tests.chaos.world import FaultyDatabase, Process, VirtualLoop, World, as_if_in_fork
from tests.support import objects
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.run import read, run

MACHINES = {type(machine).service: type(machine) for machine in Machines.fresh()}
SERVICES = [Service.JOURNAL, Service.GATEWAY, *MACHINES]
HASTE = 25  # Scripts run this much faster, since an idle second costs as much to simulate as a busy one.
PATIENCE_SECONDS = 300

# With these, what finishes rightly depends on who came first.
RACY = {"affinity", "queues", "preemption", "failures", "bound-pods", "node-loss", "deletion", "edits"}


def trial(seed):
    """Fails an assertion, or gives the hash of the log."""
    frequent_snapshots = patch.multiple(snapshots, MIN_EVENTS_BETWEEN=60, BYTES_PER_EVENT=2**30, REST=0)
    no_forks = patch.object(follower, "in_fork", as_if_in_fork)
    # A simulated crash loses nothing that was written, so waiting for the disk would prove nothing.
    no_fsync = patch.dict(database._PRAGMAS, live=database._PRAGMAS["live"] + "; PRAGMA synchronous=OFF")
    with TemporaryDirectory() as folder, frequent_snapshots, no_forks, no_fsync, no_errors_logged():
        each = Trial(seed, Path(folder, "log.db"))
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(each.run())


@contextmanager
def no_errors_logged():
    """The shell outlives a service's exception or a bad snapshot, which must not hide them here."""
    records = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = records.append
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        errors = [each for each in records if each.levelno >= logging.ERROR or each.name == snapshots.__name__]
        assert not errors, logging.Formatter().format(errors[0])


class Trial:
    def __init__(self, seed, file):
        self.world, self.file = World(seed), file
        self.dice = self.world.dice
        allowed = FEATURES - RACY if seed % 3 == 0 else FEATURES
        self.features = {feature for feature in sorted(allowed) if self.dice.random() < 0.6}
        self.manifests = hurried(random_cluster(seed, self.features, workloads=8))
        self.acknowledged = []  # (manifests, seq)

    async def run(self):
        try:
            for service in SERVICES:
                for _ in range(1 + (self.dice.random() < 0.4)):
                    self.start(service)
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.gather(self.submit_all(), self.storm())
                await self.settle()
            with Store.open(self.file) as log:
                self.judge(log)
                return log.head().hash
        finally:
            for process in self.alive():
                process.kill()

    def alive(self, service=None):
        return [each for each in self.world.processes if each.task and not each.dead and service in (None, each.name)]

    def start(self, service):
        process = Process(self.world, service)
        if service is Service.JOURNAL:
            process.start(Journal(process, FaultyDatabase(process, self.file), process.clock))
        elif service is Service.GATEWAY:
            process.start(Gateway(process, why=None, config=Config()))
        else:
            process.start(Shell(process, MACHINES[service], process.clock))
        process.task.add_done_callback(lambda _: self.supervise(process))

    def supervise(self, process):
        """Starts again what has ended. Only a journal with no database may end by itself."""
        process.dead, error = True, None if process.task.cancelled() else process.task.exception()
        if error and not (isinstance(error, LogError) and process.name is Service.JOURNAL):
            logging.error("%s crashed", process.name, exc_info=error)
        elif error:
            asyncio.get_running_loop().call_later(0.5, self.start, process.name)

    async def submit_all(self):
        """The cluster goes first. Then the copies of each workload are a request, from a client of its own."""
        cluster, workloads = [], defaultdict(list)
        for each in self.manifests:
            is_work = each["kind"] in ("Job", "JobSet", "Pod") and "nodeName" not in each["spec"]
            (workloads[each["kind"], each["metadata"]["name"]] if is_work else cluster).append(each)
        await self.submit(cluster, 0)
        await asyncio.gather(*(self.submit(each, self.dice.uniform(0, 3)) for each in workloads.values()))

    async def submit(self, manifests, wait):
        client = Process(self.world, "client")
        request = Message(json.encode(objects.as_list(manifests)), {api.REQUEST_ID: client.process})
        while True:
            await asyncio.sleep(wait)
            wait = 0.2
            with suppress(Unavailable):
                if seq := json.decode((await client.request(api.APPLY.route, request, 1)).data).get("seq"):
                    self.acknowledged.append((manifests, seq))
                    return

    async def storm(self):
        world, dice = self.world, self.dice
        world.loss, world.repetition, world.lateness, world.disk_faults = (
            dice.choice((0, 0.01, 0.08)) for _ in range(4)
        )
        faults = self.crash, self.crash, self.terminate, self.pause, self.pause, self.cut_off, self.outage, self.wipe
        await asyncio.gather(*(self.strike(dice.choice(faults)) for _ in range(dice.randint(2, 8))))
        world.loss = world.repetition = world.lateness = world.disk_faults = 0

    async def strike(self, fault):
        await asyncio.sleep(self.dice.uniform(0, 7))
        victims = self.alive(self.dice.choice([Service.JOURNAL, *SERVICES]))
        if victims and not victims[0].task.cancelling():
            await fault(victims[0], self.dice.choice((0.1, 1, 4.5)))

    async def crash(self, process, seconds):
        process.kill()
        await asyncio.sleep(seconds)
        self.start(process.name)

    async def terminate(self, process, seconds):
        process.task.cancel()
        await asyncio.wait([process.task])
        self.start(process.name)

    async def pause(self, process, seconds):
        process.paused = True
        await asyncio.sleep(seconds)
        process.resume()

    async def cut_off(self, process, seconds):
        process.cut_off = True
        await asyncio.sleep(seconds)
        process.cut_off = False

    async def outage(self, _, seconds):
        self.world.database_down = True
        await asyncio.sleep(seconds)
        self.world.database_down = False

    async def wipe(self, *_):
        self.world.stream.clear()

    async def settle(self):
        """Until every service has a leader, all have read the same, and nothing has happened or is due."""
        last = None
        while True:
            await asyncio.sleep(0.75)
            journals = [each.runner for each in self.alive(Service.JOURNAL)]
            others = [each.runner for each in self.alive() if each.name is not Service.JOURNAL]
            leaders = [each for each in others if each.term]
            positions = {each.follower.position for each in others} | {self.published(-1)[-1]["seq"]}
            is_led = sum(each.leading for each in journals) == 1 and len(leaders) == len(SERVICES) - 1
            is_due = any(each.machine.next_deadline() for each in leaders if isinstance(each, Shell))
            is_in_flight = any(each.follower.tentative for each in leaders)  # A lost append has yet to be sent again.
            if is_led and not (is_due or is_in_flight) and len(positions) == 1 and positions == last:
                return
            last = positions

    def published(self, first=0):
        messages = self.world.stream[first:]
        return [event for message in messages for event in json.decode(message)["events"]] or [{"seq": 0}]

    def judge(self, log):
        batches = list(log.batches())
        logged = [entry for batch in batches for entry in entries(batch)]
        assert verify_log(log).violations == []
        assert not [entry for entry in logged if isinstance(entry.event, EventSkipped)]
        assert [event["seq"] for event in self.published()] == [entry.seq for entry in logged]
        self.judge_acknowledgements(batches)
        fresh, view = Machines.fresh(), View()
        for batch in batches:
            for state in (*fresh, view):
                state.fold(batch)
        self.judge_progress(fresh, view)
        self.judge_states(fresh, view)

    def judge_acknowledgements(self, batches):
        from_clients = [batch for batch in batches if batch.service is Service.GATEWAY]
        submitted = [(batch.seq, json.encode(event)) for batch in from_clients for event in batch.events]
        for manifests, seq in self.acknowledged:
            facts = Counter(json.encode(fact) for each in read(manifests) for fact in facts_of(each))
            seqs = [at for at, event in submitted if event in facts]
            assert len(seqs) == facts.total(), "what was acknowledged is lost, or logged twice"
            assert max(seqs) <= seq

    def judge_progress(self, fresh, view):
        undone = [event for machine in copy(fresh) for event in machine.step(view.time)]
        # A line that slept through a change may be given a newer reason on waking, but never a place.
        assert all(isinstance(event, GangBlocked) for event in undone), "work is left undone"
        states = {row.name: row.state for row in document(view).workloads}
        bound = {each["metadata"]["name"] for each in self.manifests if "nodeName" in each.get("spec", {})}
        assert {name for name, state in states.items() if state == "Running"} <= bound
        if not self.features & RACY:
            assert states == run(self.manifests).states, "it ends otherwise than without faults"

    def judge_states(self, fresh, view):
        """Caches may differ, so replicas are compared by what they do next."""
        for gateway in self.alive(Service.GATEWAY):
            assert document(gateway.runner.follower[LiveView]) == document(view)
        expected = future(fresh, view)
        for replica in (0, -1):
            live = Machines(*(self.alive(service)[replica].runner.machine for service in MACHINES))
            assert future(live, view) == expected, "a service's state is not the fold of the log"


def future(machines, view):
    simulation = Simulation(*copy((machines, view)))
    simulation.submit(read(objects.node("spare", cpu=64, gpus=8), objects.job("probe", 3, run_for="1s")))
    simulation.run()
    return simulation.batches


def copy(state):
    return pickle.loads(pickle.dumps(state))


def hurried(manifests):
    scripted = re.compile(rb'("berth\.sim/[a-z-]+":")(\d+)s"')
    text = scripted.sub(lambda found: b'%b%dms"' % (found[1], int(found[2]) * 1000 // HASTE), json.encode(manifests))
    return json.decode(text)
