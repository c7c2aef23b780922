"""Finding the event that keeps a machine from deciding. Since a machine is pure, bisection can."""

import pickle

from berth.shared.clock import Instant
from berth.shared.events import Batch
from berth.shared.events.shell import EventSkipped
from berth.shared.log.client import JournalClient
from berth.shared.log.folding import fold
from berth.shared.log.records import encode
from berth.shared.machine import Machine


async def find_poison(journal: JournalClient, kind: type[Machine], position: int, now: Instant) -> EventSkipped | None:
    """An event that the machine has yet to answer, before which it can decide and after which it cannot."""
    answered = (await journal.state(kind, position)).last_decided_at
    sound = await journal.state(kind, answered)
    batches = [batch async for batch in journal.batches(sound.position, position)]
    own = [batch for batch in batches if batch.service is kind.service]
    skipped = {event.skipped for batch in own for event in batch.events if type(event) is EventSkipped}
    pickled = pickle.dumps(sound)
    suspects = [
        seq for batch in batches if batch.service is not kind.service for seq in range(batch.seq, batch.last_seq + 1)
    ]

    def failure(heard: int) -> Exception | None:
        return _failure(pickle.loads(pickled), batches, skipped.union(suspects[heard:]), now)

    good, bad = 0, len(suspects)
    if failure(good) or not (error := failure(bad)):
        return None
    while bad - good > 1:
        middle = (good + bad) // 2
        if found := failure(middle):
            bad, error = middle, found
        else:
            good = middle
    return EventSkipped(suspects[good], type(error).__name__)  # Its message could hold anything.


def _failure(machine: Machine, batches: list[Batch], skipped: set[int], now: Instant) -> Exception | None:
    for batch in batches:
        fold(machine, batch, skipped)
    try:
        encode(machine.step(now))
        machine.next_deadline()
    except Exception as error:
        return error
    return None
