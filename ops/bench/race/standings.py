"""A scenario's heats, and Berth's ratios to the others."""

import os
from collections.abc import Iterator

from ops.bench.figures import RATE, Figure, Run, at_least, at_most
from ops.bench.race.contenders import CONTENDERS
from ops.bench.race.heat import Heat, run_heat
from ops.bench.race.scenarios import SCENARIOS

# The peer, and how many times as fast Berth is to be. kube-scheduler alone would split gangs across racks.
PEERS = {
    "pods": ("kube-scheduler", 3),
    "gpus": ("kube-scheduler", 3),
    "mig": ("kube-scheduler", 4),
    "gangs": ("kueue", 3),
}


def race(name: str, run: Run) -> Iterator[Figure]:
    scenario, heats = SCENARIOS[name](run.scale), {}
    for contender in run.contenders or _usual_contenders(name):
        heat = heats[contender] = run_heat(scenario, CONTENDERS[contender])
        details = {"s to the first": heat.first_bind_s, RATE: heat.pods_per_s, "CPU s": heat.cpu_s}
        details |= {"MiB": heat.peak_mib, "CPU s in the servers": heat.servers_cpu_s}
        yield Figure(contender, heat.last_bind_s, "s", details=details)
    if "berth" in heats:
        yield from _ratios(name, heats)


def _usual_contenders(name: str) -> list[str]:
    return [each for each in ("ceiling", PEERS[name][0], "berth") if each != "kueue" or os.environ.get("KUEUE_BIN")]


def _ratios(name: str, heats: dict[str, Heat]) -> Iterator[Figure]:
    peer_name, speed_up = PEERS[name]
    berth, peer, ceiling = heats["berth"], heats.get(peer_name), heats.get("ceiling")
    near_ceiling = at_most(1.5) if name == "gangs" else None
    yield Figure(
        "Berth's time, to the ceiling's", ceiling and berth.last_bind_s / ceiling.last_bind_s, "x", near_ceiling
    )
    if name == "gangs" and not peer:
        return
    yield Figure(
        f"Berth's speed, to {peer_name}'s", peer and peer.last_bind_s / berth.last_bind_s, "x", at_least(speed_up)
    )
    yield Figure(f"Berth's CPU, to {peer_name}'s", peer and berth.cpu_s / peer.cpu_s, "x", at_most(1 / 3))
    yield Figure(f"Berth's memory, to {peer_name}'s", peer and berth.peak_mib / peer.peak_mib, "x", at_most(1))
