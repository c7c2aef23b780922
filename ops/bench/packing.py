"""How much of a cluster's GPUs Berth allocates when more work arrives than fits.

The traces are `cluster-trace-gpu-v2023/csv` of github.com/alibaba/clusterdata, plain or gzipped. The data is
Alibaba's, for research and study, and the method is that of Weng et al., "Beware of Fragmentation: Scheduling
GPU-Sharing Workloads with Fragmentation Gradient Descent", USENIX ATC 2023: take the GPU nodes, shuffle the pods, add
random copies up to 130% of the GPUs, and let none finish. Here the pods go through `simulate`, one each second.
"""

import csv
import gzip
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

from berth.engine.simulate import simulate
from berth.shared import manifests
from berth.shared.config import Config
from ops.bench import BenchError, Manifest
from ops.bench.figures import Figure, Run, at_least

Row = dict[str, str]

TRACES = ("default", "gpuspec33")
SHUFFLES = 10
LOAD = 1.3
WHOLE_GPU = 1000
DRA = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def read_rows(folder: Path, name: str) -> list[Row]:
    plain = folder / f"{name}.csv"
    with plain.open() if plain.exists() else gzip.open(f"{plain}.gz", "rt") as lines:
        return list(csv.DictReader(lines))


def gpu_milli(pod: Row) -> int:
    return int(pod["num_gpu"]) * int(pod["gpu_milli"])


def arrivals(pods: list[Row], capacity_milli: int, seed: int) -> list[Row]:
    dice = random.Random(seed)
    order, asked = list(pods), sum(map(gpu_milli, pods))
    dice.shuffle(order)
    while (asked := asked + gpu_milli(copy := dice.choice(pods))) <= LOAD * capacity_milli:
        order.append(copy)
    return order


def manifest(api_version: str, kind: str, name: str, **fields: Any) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def selectors(expression: str) -> list[Manifest]:
    return [{"cel": {"expression": expression}}]


def resources(row: Row) -> dict[str, str]:
    return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}


def cluster(nodes: list[Row]) -> Iterator[Manifest]:
    yield manifest(DRA, "DeviceClass", "gpu", spec={"selectors": selectors(f"device.driver == '{DRIVER}'")})
    for node in nodes:
        name = node["sn"]
        gpu = {
            "allowMultipleAllocations": True,
            "attributes": {"model": {"string": node["model"]}},
            "capacity": {"milli": {"value": str(WHOLE_GPU)}},
        }
        devices = [{"name": f"gpu-{index}", **gpu} for index in range(int(node["gpu"]))]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        yield manifest("v1", "Node", name, status={"allocatable": resources(node) | {"pods": "1000"}})
        yield manifest(
            DRA, "ResourceSlice", name, spec={"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
        )


def claim_template(pod: Row) -> Manifest:
    models = sorted(set(filter(None, pod["gpu_spec"].split("|"))))
    request = {
        "deviceClassName": "gpu",
        "count": int(pod["num_gpu"]),
        "capacity": {"requests": {"milli": pod["gpu_milli"]}},
        "selectors": selectors(f"device.attributes['{DRIVER}'].model in {models}") if models else [],
    }
    name = "-".join([pod["num_gpu"], pod["gpu_milli"], *models]).lower()
    spec = {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}}
    return manifest(DRA, "ResourceClaimTemplate", name, spec=spec)


def work(pods: list[Row]) -> list[Manifest]:
    templates, made = {}, []
    for index, pod in enumerate(pods):
        container: Manifest = {"name": "main", "image": "app", "resources": {"requests": resources(pod)}}
        made.append(manifest("v1", "Pod", f"pod-{index}", spec={"containers": [container]}))
        made[-1]["metadata"]["annotations"] = {"berth.sim/apply-at": f"{index + 1}s"}
        if gpu_milli(pod):
            template = claim_template(pod)
            name = template["metadata"]["name"]
            templates[name] = template
            container["resources"]["claims"] = [{"name": "gpu"}]
            made[-1]["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": name}]
    return [*templates.values(), *made]


def allocated_percent(nodes: list[Row], pods: list[Row], seed: int) -> float:
    capacity_milli = WHOLE_GPU * sum(int(node["gpu"]) for node in nodes)
    order = arrivals(pods, capacity_milli, seed)
    reading = manifests.check([*cluster(nodes), *work(order)])
    if reading.errors:
        raise BenchError(str(reading.errors[0]))
    started = simulate(reading.objects, Config()).document["pods"]
    return 100 * sum(gpu_milli(order[int(row["name"].removeprefix("pod-"))]) for row in started) / capacity_milli


def packing(run: Run) -> Iterator[Figure]:
    """A smaller scale takes fewer shuffles, and the traces stay whole."""
    assert run.traces
    nodes = [node for node in read_rows(run.traces, "openb_node_list_all_node") if int(node["gpu"])]
    for trace in TRACES:
        shuffled = partial(allocated_percent, nodes, read_rows(run.traces, f"openb_pod_list_{trace}"))
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            percents = list(pool.map(shuffled, range(run.scaled(SHUFFLES))))
        details = {"% at worst": min(percents), "% at best": max(percents), "shuffles": len(percents)}
        yield Figure(f"`{trace}`", fmean(percents), "%", at_least(95.6), details)
