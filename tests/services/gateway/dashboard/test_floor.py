from berth.services.gateway.dashboard.floor import floor
from berth.services.gateway.dashboard.timeline import stages
from tests.support import objects as make
from tests.support.campus import campus
from tests.support.objects import job, jobset, node, stage
from tests.support.run import run


def nodes_of(plan):
    return {each.name: each for block in plan.blocks for rack in block.racks for each in rack.nodes}


def cells(plan, name):
    """For each GPU, its holders: the name, whether it is idle, and the share."""
    return [
        [(plan.owners[part.owner][0].rpartition("/")[2], part.idle, part.share) for part in gpu.parts]
        for gpu in nodes_of(plan)[name].gpus
    ]


def test_nodes_are_grouped_by_the_topology_and_sorted_as_people_count():
    places = [
        ("n10", "r2", "east"),
        ("n2", "r2", "east"),
        ("n3", "r10", "east"),
        ("n4", "r2", "west"),
        ("n5", None, None),
    ]
    plan = floor(run(make.topology(), [node(name, rack=rack, block=block) for name, rack, block in places]).view)

    racks = [
        (block.name, rack.name, [each.name for each in rack.nodes]) for block in plan.blocks for rack in block.racks
    ]
    assert racks == [("", "", ["n5"]), ("east", "r2", ["n2", "n10"]), ("east", "r10", ["n3"]), ("west", "r2", ["n4"])]


def test_gpus_of_a_later_stage_show_as_held_and_serial_stages_count_once():
    work = jobset("js", stage("first", gpus=1), stage("second", gpus=3, after={"first": "Complete"}))
    plan = floor(run(node(gpus=4), work, until="1s").view)

    assert cells(plan, "n1") == [[("js", False, 1)], [("js", True, 1)], [("js", True, 1)], []]
    assert (plan.gpus_used, plan.gpus) == (3, 4)


def test_partitions_share_the_cell_of_their_gpu():
    cluster = [each for each in campus(nodes=17, workloads=1) if each["kind"] not in ("Job", "JobSet")]
    plan = floor(run(cluster, job("nb", 3, namespace="notebooks", claim="mig"), until="1s").view)
    used = [gpu for each in nodes_of(plan).values() for gpu in each.gpus if gpu.parts]

    assert [part.share for gpu in used for part in gpu.parts] == [0.5] * 3
    assert {gpu.group for gpu in used} == {"mig"}
    assert (plan.gpus_used, plan.gpus) == (1.5, 17 * 8)


def test_pods_that_name_one_claim_hold_its_gpu_once():
    sharing = job("j", 2, resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}])
    plan = floor(
        run(node(), make.resource_slice(), make.device_class(), make.resource_claim(), sharing, until="1s").view
    )

    assert sorted(cells(plan, "n1")) == [[], [("j", False, 1)]]


def test_a_node_that_claims_a_billion_gpus_is_counted_but_drawn_small():
    plan = floor(run(node(gpus=10**9), job(gpus=10**8), until="1s").view)
    assert (len(cells(plan, "n1")), plan.gpus_used, plan.gpus) == (64, 10**8, 10**9)


def test_the_timeline_merges_like_pods_and_lists_stages_that_have_yet_to_start():
    work = jobset(
        "js",
        stage("load", 3, run_for="10s"),
        stage("train", 2, after={"load": "Complete"}, ready_after="5s"),
        stage("export", after={"train": "Complete"}),
    )
    lanes = stages(run(node(), work, until="20s").view, "JobSet/default/js")

    assert [(lane.name, lane.pods, [(span.phase, span.start, span.end) for span in lane.spans]) for lane in lanes] == [
        ("load", 3, [("Succeeded", 0, 10)]),
        ("train", 2, [("Running", 15, None), ("Starting", 10, 15)]),
        ("export", 0, []),
    ]
