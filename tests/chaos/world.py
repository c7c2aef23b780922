"""An event loop on a virtual clock, whose processes can be paused and killed, and a network and disk that fail."""

import asyncio
import selectors
from collections import defaultdict, deque
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import Context, ContextVar
from random import Random

from msgspec import json

from berth.shared.bus import Bus, Message, NobodyServes, Stream, Unavailable
from berth.shared.bus.local import answer_safely
from berth.shared.log import LogError
from berth.shared.log.database import Database
from berth.shared.shell import running

PROCESS = ContextVar("process", default=None)
START = 1_800_000_000  # Seconds since 1970.


class Runnable(deque):
    """The loop's queue of callbacks. Those of a paused process wait with that process."""

    def append(self, handle):
        process = handle._context.get(PROCESS)
        if process and process.paused:
            process.backlog.append(handle)
        else:
            super().append(handle)


class TimeSkipper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and nothing is due"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(TimeSkipper())
        self._ready = Runnable()

    def time(self):
        return self._selector.now

    def run_in_executor(self, _, function, *arguments):
        """A thread's work takes effect at one moment and is reported at a later one. A crash can come between."""
        process, outcome = PROCESS.get(), self.create_future()

        def report(setter, value):
            if not outcome.done():
                setter(value)

        def work():
            if process.dead:
                return
            try:
                result = outcome.set_result, function(*arguments)
            except Exception as error:
                result = outcome.set_exception, error
            self.call_later(process.delay(), report, *result)

        self.call_later(process.delay(), work)
        return outcome


def as_if_in_fork(work):
    result = work()
    return asyncio.get_running_loop().run_in_executor(None, lambda: result)


class World:
    """The odds are those of each message and each commit."""

    def __init__(self, seed):
        self.dice = Random(seed)
        self.loss = self.repetition = self.lateness = self.disk_faults = 0.0
        self.database_down = False
        self.listeners = defaultdict(list)  # By subject: (process, callback).
        self.stream = []
        self.processes = []
        self.answering = set()  # Or the collector would find, and log, the tasks of a dead process.

    def clock(self):
        return round((START + asyncio.get_running_loop().time()) * 1e6)


class Process(Bus):
    """One process, and its connection to the bus. Everything that it sends goes through JSON."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.process = f"host-{len(world.processes)}/1"
        self.stream = FaultyStream(self)
        self.dice = Random(world.dice.random())
        self.skew = self.dice.randint(-50_000, 50_000)
        self.paused = self.dead = self.cut_off = False
        self.backlog = []
        self.runner = self.task = None
        self.context = Context()
        self.context.run(PROCESS.set, self)
        world.processes.append(self)

    def start(self, runner):
        async def main():
            async with running(runner):
                await asyncio.Future()

        self.runner = runner
        self.task = asyncio.create_task(main(), context=self.context.copy())

    def clock(self):
        return self.world.clock() + self.skew

    def resume(self):
        self.paused = False
        asyncio.get_running_loop()._ready.extend(self.backlog)
        self.backlog.clear()

    def kill(self):
        """Its code still unwinds, but reaches neither the network nor the disk."""
        self.dead = True
        self.resume()
        self.task.cancel()

    def delay(self):
        return self.dice.expovariate(2 if self.dice.random() < self.world.lateness else 500)

    def send(self, to, receive, *arguments):
        def arrive():
            if not (to.dead or to.cut_off):
                receive(*arguments)

        if self.dead or self.cut_off or self.dice.random() < self.world.loss:
            return
        for _ in range(1 + (self.dice.random() < self.world.repetition)):
            asyncio.get_running_loop().call_later(self.delay(), arrive, context=to.context)

    async def publish(self, topic, news):
        data = json.encode(news)
        for process, receive in self.world.listeners[topic.subject]:
            self.send(process, receive, data)

    def subscribe(self, topic, hear):
        return self._listening(topic.subject, lambda data: hear(json.decode(data, type=topic.news)))

    async def request(self, route, request, timeout):
        servers = [each for each in self.world.listeners[route.subject] if not each[0].dead]
        if not servers:
            await asyncio.sleep(self.delay())
            raise NobodyServes(f"nobody serves {route.subject}")
        replies = asyncio.Queue()
        for process, receive in servers:
            self.send(process, receive, _packed(request), self, replies.put_nowait)
        try:
            async with asyncio.timeout(timeout):
                reply = await replies.get()
        except TimeoutError:
            raise Unavailable(f"no answer on {route.subject}") from None
        if isinstance(reply, str):
            raise Unavailable(reply)
        return _unpacked(reply, route.reply)

    def serve(self, route, answer):
        answering = self.world.answering

        async def respond(request, asker, deliver):
            try:
                reply = _packed(await answer_safely(route.subject, answer, _unpacked(request, route.request)))
            except Unavailable as error:
                reply = str(error)
            self.send(asker, deliver, reply)

        def receive(*arguments):
            task = asyncio.create_task(respond(*arguments))
            answering.add(task)
            task.add_done_callback(answering.discard)

        return self._listening(route.subject, receive)

    def pulse(self, topic, news, every):
        return nullcontext()  # Work takes no virtual time, so no loop is ever busy.

    @asynccontextmanager
    async def _listening(self, subject, receive):
        listeners = self.world.listeners[subject]
        listener = self, lambda *arguments: listener in listeners and receive(*arguments)
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)


def _packed(body):
    return body if isinstance(body, Message) else json.encode(body)


def _unpacked(body, kind):
    return body if kind is Message else json.decode(body, type=kind)


class FaultyStream(Stream):
    max_bytes = 20_000

    def __init__(self, process):
        self._process, self._world, self._length = process, process.world, 0

    async def resume(self):
        await self._travel()
        self._length = len(self._world.stream)
        return self._world.stream[-1] if self._length else None

    async def add(self, subject, data):
        await self._travel()
        if len(self._world.stream) != self._length:
            raise Unavailable("wrong last sequence")
        self._world.stream.append(data)
        await self._travel()
        self._length += 1

    async def clear(self):
        await self._travel()
        self._world.stream.clear()
        self._length = 0

    async def _travel(self):
        process = self._process
        await asyncio.sleep(process.delay())
        if process.dead or process.cut_off or process.dice.random() < self._world.loss:
            raise Unavailable("no answer from the stream")


class FaultyDatabase(Database):
    """Real SQLite, whose commits can fail before or after they have taken effect."""

    def __init__(self, process, file):
        super().__init__(file, "live")
        self._process, self._world = process, process.world

    @contextmanager
    def reading(self):
        if self._world.database_down:
            raise LogError("the database is gone")
        with super().reading() as connection:
            yield connection

    @contextmanager
    def writing(self, **options):
        with super().writing(**options) as connection:
            yield connection
            self._maybe_fail("the disk is full")
        self._maybe_fail("the connection was lost during the commit")

    def _maybe_fail(self, message):
        if self._process.dice.random() < self._world.disk_faults:
            raise LogError(message)
