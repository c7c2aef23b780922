"""Builders of manifests, as dicts, with valid defaults. A test names only what its story needs.

Keyword arguments that a builder does not know go into the object's `spec` as they are spelt.
"""

GPU = "nvidia.com/gpu"
BLOCK = "example.com/block"
RACK = "example.com/rack"
HOST = "kubernetes.io/hostname"
KUEUE = "kueue.x-k8s.io/v1beta2"
DRA = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def manifest(api_version, kind, name, *, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": _given(metadata), **fields}


def at(time, applied):
    """The same object, arriving at that time."""
    return annotated(applied, {"berth.sim/apply-at": time})


def deleted_at(time, applied):
    return annotated(applied, {"berth.sim/delete-at": time})


def annotated(applied, annotations):
    metadata = applied["metadata"]
    return applied | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | annotations}}


def node(name="n1", *, cpu=8, memory="32Gi", gpus=0, rack=None, block=None, labels=None, allocatable=None, **spec):
    room = {"cpu": cpu, "memory": memory, "pods": 110, GPU: gpus or None} | (allocatable or {})
    labels = _given({HOST: name, RACK: rack, BLOCK: block}) | (labels or {})
    status = {"allocatable": {resource: str(amount) for resource, amount in _given(room).items()}}
    return manifest("v1", "Node", name, labels=labels, spec=spec, status=status)


def container(name="main", *, cpu=1, memory=None, gpus=0, requests=None, limits=None, **fields):
    limits = _given({GPU: gpus or None}) | (limits or {})
    requests = _given({"cpu": cpu, "memory": memory}) | (requests or {})
    return {"name": name, "image": "app", "resources": {"requests": requests, "limits": limits}, **fields}


def template(
    *,
    cpu=1,
    memory=None,
    gpus=0,
    run_for=None,
    ready_after=None,
    fail_first=None,
    within=None,
    claim=None,
    labels=None,
    annotations=None,
    **spec,
):
    """`within` is a required topology level, and `claim` the name of a ResourceClaimTemplate."""
    script = {
        "berth.sim/run-for": run_for,
        "berth.sim/ready-after": ready_after,
        "berth.sim/fail-first": fail_first and str(fail_first),
        "kueue.x-k8s.io/podset-required-topology": within,
    }
    main = container(cpu=cpu, memory=memory, gpus=gpus)
    if claim:
        main["resources"]["claims"] = [{"name": "gpu"}]
        spec.setdefault("resourceClaims", [{"name": "gpu", "resourceClaimTemplateName": claim}])
    metadata = _given({"labels": labels, "annotations": _given(script) | (annotations or {}) or None})
    return {"metadata": metadata, "spec": {"restartPolicy": "Never", "containers": [main]} | spec}


def pod(name="p", *, namespace=None, queue=None, **template_arguments):
    made = template(**template_arguments)
    labels = _queued(queue, made["metadata"].get("labels"))
    annotations = made["metadata"].get("annotations")
    return manifest("v1", "Pod", name, namespace=namespace, labels=labels, annotations=annotations, spec=made["spec"])


def job_spec(pods=1, spec=None, **template_arguments):
    """An Indexed Job that runs all of its pods at once. `spec` overrides any of that."""
    defaults = {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
    return _given(defaults | {"template": template(**template_arguments)} | (spec or {}))


def job(name="j", pods=1, *, namespace=None, queue=None, labels=None, spec=None, **template_arguments):
    spec = job_spec(pods, spec, **template_arguments)
    return manifest("batch/v1", "Job", name, namespace=namespace, labels=_queued(queue, labels), spec=spec)


def stage(name="worker", pods=1, *, replicas=1, after=None, spec=None, **template_arguments):
    """A replicated job. `after` maps the names of others to `Ready` or `Complete`."""
    depends_on = [{"name": other, "status": status} for other, status in (after or {}).items()]
    made = {"name": name, "replicas": replicas, "template": {"spec": job_spec(pods, spec, **template_arguments)}}
    return made | _given({"dependsOn": depends_on or None})


def jobset(name="js", *stages, namespace=None, queue=None, labels=None, annotations=None, **spec):
    return manifest(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        name,
        namespace=namespace,
        labels=_queued(queue, labels),
        annotations=annotations,
        spec={"replicatedJobs": list(stages or [stage()])} | spec,
    )


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def topology(name="racks", levels=(BLOCK, RACK, HOST)):
    return manifest(KUEUE, "Topology", name, spec={"levels": [{"nodeLabel": level} for level in levels]})


def flavor(name="default", **spec):
    return manifest(KUEUE, "ResourceFlavor", name, spec=spec)


def cluster_queue(name="q", quota=None, *, flavors=("default",), **spec):
    """`quota` maps a resource to its nominal quota, or to all of its fields, in each of the flavors."""
    quota = quota or {"cpu": 8}
    resources = [
        {"name": resource} | (amount if isinstance(amount, dict) else {"nominalQuota": amount})
        for resource, amount in quota.items()
    ]
    group = {"coveredResources": list(quota), "flavors": [{"name": each, "resources": resources} for each in flavors]}
    return manifest(KUEUE, "ClusterQueue", name, spec={"namespaceSelector": {}, "resourceGroups": [group]} | spec)


def local_queue(name="q", cluster_queue=None, *, namespace=None, **spec):
    return manifest(KUEUE, "LocalQueue", name, namespace=namespace, spec={"clusterQueue": cluster_queue or name} | spec)


def queue(name="q", quota=None, *, namespace=None, **spec):
    """A ClusterQueue and a LocalQueue of one name. The input also needs `flavor()`."""
    return [cluster_queue(name, quota, **spec), local_queue(name, namespace=namespace)]


def device_class(name="gpu", expression=f"device.driver == '{DRIVER}'", **spec):
    return manifest(DRA, "DeviceClass", name, spec={"selectors": [{"cel": {"expression": expression}}]} | spec)


def resource_slice(node_name="n1", devices=2, *, name=None, **spec):
    """`devices` is a list of them, or how many plain GPUs."""
    if isinstance(devices, int):
        devices = [{"name": f"gpu-{index}"} for index in range(devices)]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    defaults = {"driver": DRIVER, "nodeName": node_name, "pool": pool, "devices": devices}
    return manifest(DRA, "ResourceSlice", name or f"{node_name}-gpus", spec=defaults | spec)


def claim_spec(count=1, expression=None, class_name="gpu"):
    selectors = expression and [{"cel": {"expression": expression}}]
    exactly = _given({"deviceClassName": class_name, "count": count, "selectors": selectors})
    return {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}


def claim_template(name="gpu", *, namespace=None, **arguments):
    return manifest(DRA, "ResourceClaimTemplate", name, namespace=namespace, spec={"spec": claim_spec(**arguments)})


def resource_claim(name="shared", *, namespace=None, **arguments):
    return manifest(DRA, "ResourceClaim", name, namespace=namespace, spec=claim_spec(**arguments))


def as_list(*objects):
    return {"apiVersion": "v1", "kind": "List", "items": flattened(objects)}


def flattened(objects):
    """Objects, and lists of them, as one list."""
    return [each for item in objects for each in ([item] if isinstance(item, dict) else flattened(item))]


def _queued(queue_name, labels):
    return _given({"kueue.x-k8s.io/queue-name": queue_name}) | (labels or {}) or None


def _given(values):
    return {key: value for key, value in values.items() if value is not None}
