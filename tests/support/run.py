"""Runs manifests, given as dicts, through the real reader and the real services."""

import json

from berth.engine.simulate import Simulation, simulate
from berth.shared import manifests
from berth.shared.clock import parse_duration
from berth.shared.config import Config
from tests.support.objects import as_list, flattened


def read(*objects):
    """The typed objects. Invalid input fails the test."""
    reading = manifests.check(flattened(objects))
    assert not reading.errors, "\n".join(map(str, reading.errors))
    return reading.objects


def write(path, *objects):
    """A manifest file, for a command's `-f`."""
    path.write_text(json.dumps(as_list(*objects)))
    return str(path)


def run(*objects, config=None, until=None):
    """Objects, or lists of them. `until` is a duration such as "90s"."""
    return Run(simulate(read(*objects), config or Config(), until and parse_duration(until)))


class Run:
    """Rows are dicts, as `berth simulate -o json` prints them."""

    def __init__(self, simulation: Simulation):
        self.simulation = simulation
        self.batches, self.machines, self.view = simulation.batches, simulation.machines, simulation.view
        self.document = simulation.document
        self.time = self.document["time"]

    def workload(self, name):
        (row,) = (row for row in self.document["workloads"] if row["name"] == name)
        return row

    def state(self, name):
        return self.workload(name)["state"]

    def reason(self, name):
        return self.workload(name)["reason"]

    @property
    def states(self):
        return {row["name"]: row["state"] for row in self.document["workloads"]}

    def pods(self, workload=None, **fields):
        """Of the workload with that name, and with those values: `pods("train", replicatedJob="worker")`."""
        rows = (row for row in self.document["pods"] if workload in (None, row["workload"].partition("/")[2]))
        return [row for row in rows if all(row[field] == value for field, value in fields.items())]

    def pod(self, workload, **fields):
        (row,) = self.pods(workload, **fields)
        return row

    def nodes(self, workload, **fields):
        return [row["node"] for row in self.pods(workload, **fields)]

    def started_at(self, workload, **fields):
        """When its first such pod started, or None."""
        return min((row["startedAt"] for row in self.pods(workload, **fields)), default=None)

    def events(self, kind=object):
        return [event for batch in self.batches for event in batch.events if isinstance(event, kind)]
