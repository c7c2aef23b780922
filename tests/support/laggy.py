"""The real services as they run apart: each reads the log late, and the world moves while its batch is in flight."""

from random import Random

from berth.engine.simulate import Simulation
from berth.shared.clock import SECOND
from berth.shared.config import Config
from berth.shared.events import Batch
from berth.shared.events.base import Service
from tests.support.run import Run, read

MOST_MOVES = 200_000


def run_laggy(seed, *objects):
    """As `run`, with the order of reading, deciding, logging and the passing of time chosen by the seed."""
    simulation = _Laggy(Random(seed))
    simulation.submit(read(*objects), Config())
    simulation.settle()
    return Run(simulation)


class _Laggy(Simulation):
    def __init__(self, dice):
        super().__init__()
        self.dice = dice
        self.read = dict.fromkeys(Service, 0)  # How many batches each has folded.
        self.in_flight = {}

    def log(self, service, events, decided_at=0):
        self.batches.append(Batch(self.view.position + 1, self.now, service, decided_at, events))
        self.view.fold(self.batches[-1])

    def settle(self):
        speeds = [self.dice.choice((1, 1, 4)) for _ in self.machines]
        idle = set()
        for _ in range(MOST_MOVES):
            (machine,) = self.dice.choices(self.machines, speeds)
            idle = set() if self.move(machine) else idle | {machine.service}
            deadlines = [time for each in self.machines if (time := each.next_deadline()) is not None]
            if len(idle) == len(self.machines):
                if not deadlines:
                    return
                assert min(deadlines) > self.now, "a service has a deadline that has passed, and nothing to say"
                self.now, idle = min(deadlines), set()
            elif self.dice.random() < 0.02:  # A stall, which lets the next arrival or exit overtake what is under way.
                self.now = min([self.now + 5 * SECOND, *(time for time in deadlines if time > self.now)])
                idle = set()
        raise AssertionError("it does not settle")

    def move(self, machine):
        """False if it has nothing to do."""
        service = machine.service
        if service in self.in_flight:
            self.log(service, *self.in_flight.pop(service))
            return True
        unread = self.batches[self.read[service] :]
        own = max((count for count, batch in enumerate(unread, 1) if batch.service is service), default=0)
        for batch in unread[: self.dice.choice((len(unread), self.dice.randint(own, len(unread))))]:
            machine.fold(batch)
            self.read[service] += 1
        if events := machine.step(self.now):
            self.in_flight[service] = events, machine.position
        return bool(events or unread)
