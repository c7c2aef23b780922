"""A seeded cluster that looks like a real one, for the dashboard: teams, racks, partitioned GPUs and a day's work.

`python -m tests.support.campus [NODES [WORKLOADS]]` prints its manifests.
"""

import json
import sys
from random import Random

from tests.support import objects as make
from tests.support.objects import GPU, RACK

TEAMS = {"pretraining": 0.42, "alignment": 0.2, "vision": 0.15, "speech": 0.1, "inference": 0.13}
MODEL = {"example.com/gpu": "h100"}
HOURS = 6
LAB_NODES = 16


def campus(nodes=128, workloads=420, seed=1):
    random = Random(seed)
    gpus = 8 * (nodes - LAB_NODES)
    arrivals = sorted(random.randrange(HOURS * 3600) for _ in range(workloads))
    # Run times are scaled so that, whatever the size, the work asks for a little more than there is.
    work = [_workload(random, number, 2.4 * gpus / workloads) for number in range(workloads)]
    return make.flattened(
        [
            make.topology(),
            make.flavor("h100", topologyName="racks", nodeLabels=MODEL),
            make.device_class(),
            make.claim_template("mig", namespace="notebooks"),
            [_queue(team, round(gpus * share / 8) * 8) for team, share in TEAMS.items()],
            [_node(number, nodes) for number in range(nodes)],
            [make.at(f"{seconds}s", each) for seconds, each in zip(arrivals, work, strict=True)],
        ]
    )


def _queue(team, gpus):
    return make.queue(team, {GPU: gpus, "cpu": 10 * gpus}, namespace=team, flavors=["h100"], cohortName="research")


def _node(number, nodes):
    per_rack, per_block = (8, 32) if nodes < 1000 else (25, 500)
    name, place = (
        f"gpu-{number:03}",
        {"rack": f"rack-{number // per_rack + 1}", "block": f"block-{number // per_block + 1}"},
    )
    if number < nodes - LAB_NODES:
        return make.node(name, cpu=96, memory="1Ti", gpus=8, labels=MODEL, unschedulable=number % 97 == 45, **place)
    counters = [{"name": f"gpu-{gpu}", "counters": {"memory": {"value": "80Gi"}}} for gpu in range(8)]
    halves = [
        {"name": f"gpu-{gpu}-mig-{half}", "consumesCounters": [_half_of(gpu)]} for gpu in range(8) for half in range(2)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 2}
    return [
        make.node(name, cpu=96, memory="1Ti", **place),
        make.resource_slice(name, [], name=f"{name}-counters", pool=pool, sharedCounters=counters),
        make.resource_slice(name, halves, pool=pool),
    ]


def _half_of(gpu):
    return {"counterSet": f"gpu-{gpu}", "counters": {"memory": {"value": "40Gi"}}, "compatibilityGroups": ["mig"]}


def _workload(random, number, scale):
    def minutes(low, high):
        return f"{round(60 * scale * random.uniform(low, high)) + 1}s"

    (team,) = random.choices(list(TEAMS), list(TEAMS.values()))
    owner, draw = {"namespace": team, "queue": team}, random.random()
    if draw < 0.2:
        return make.job(
            f"notebook-{number}", random.randint(1, 9), namespace="notebooks", claim="mig", run_for=minutes(20, 60)
        )
    if draw < 0.4:
        training = {"gpus": 8, "cpu": 64, "within": RACK, "ready_after": "6m", "run_for": minutes(12, 30)}
        stages = [
            make.stage("download", run_for=f"{random.randint(5, 15)}m"),
            make.stage("train", random.choice([2, 2, 4, 4, 6]), after={"download": "Complete"}, **training),
            make.stage("evaluate", after={"train": "Ready"}, cpu=4, run_for=training["run_for"]),
        ]
        return make.jobset(f"{random.choice(['finetune', 'distill', 'pretrain'])}-{number}", *stages, **owner)
    gpus = random.choice([1, 1, 2, 2, 4])
    name = f"{random.choice(['sweep', 'eval', 'embed', 'ablation'])}-{number}"
    return make.job(name, random.choice([1, 1, 2, 4]), gpus=gpus, cpu=8 * gpus, run_for=minutes(4, 24), **owner)


if __name__ == "__main__":
    json.dump(make.as_list(campus(*map(int, sys.argv[1:]))), sys.stdout)
