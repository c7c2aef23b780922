"""The parts of the benchmark, in the order in which they run."""

from collections.abc import Callable, Iterator
from functools import partial

from ops.bench import commands, live, packing, virtual
from ops.bench.deployments import one_process, separate_processes
from ops.bench.figures import Figure, Run
from ops.bench.race.dump import dump
from ops.bench.race.standings import race

PARTS: dict[str, tuple[str, Callable[[Run], Iterator[Figure]]]] = {
    "pods": ("10,000 pods on 5,000 nodes, through an API server", partial(race, "pods")),
    "gpus": ("3,000 claims for GPUs, through an API server", partial(race, "gpus")),
    "mig": ("2,000 claims for partitions of GPUs, through an API server", partial(race, "mig")),
    "gangs": ("295 Jobs that each need one rack, through an API server", partial(race, "gangs")),
    "sqlite": ("apply to placed in one process, with no API server", partial(live.apply_to_placed, one_process)),
    "postgres": (
        "apply to placed in seven processes, with no API server",
        partial(live.apply_to_placed, separate_processes),
    ),
    "simulate": ("one-pod workloads to completion, with no API server", commands.simulate),
    "growth": ("from 10,000 to 100,000 nodes", virtual.growth),
    "backlog": ("what waiting work costs", virtual.backlog),
    "rest": ("a running Berth with 100,000 nodes and 100,000 blocked workloads", live.at_rest),
    "loads": ("CPU time for a workload, on 5,000 nodes", virtual.other_loads),
    "commands": ("on a large and a small input", commands.every_command),
    "history": ("questions to a log of a million events", commands.history),
    "dump": ("a dump of 5,000 nodes and 10,000 pods, from an API server", dump),
    "packing": ("the share of GPUs allocated on Alibaba's traces", packing.packing),
}
