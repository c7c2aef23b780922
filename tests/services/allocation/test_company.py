"""The rules that pods have about each other, also within one gang."""

import os
from collections import Counter
from random import Random

import pytest

from berth.engine.verify import verify
from berth.shared.events.allocation import GangBlocked
from tests.support.objects import HOST, RACK, at, job, jobset, manifest, node, pod, stage, topology
from tests.support.run import run

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}


def rule(kind, key, labels=WEB, **fields):
    return {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}]}}


def apart(key, labels=WEB, **fields):
    return rule("podAntiAffinity", key, labels, **fields)


def near(key, labels=WEB):
    return rule("podAffinity", key, labels)


def spread(key, max_skew=1):
    selector = {"matchLabels": WEB}
    return [{"topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]


def web_job(pods, **template):
    """The builder's own `labels` are the Job's, not its pods'."""
    made = job("web", pods, **template)
    made["spec"]["template"]["metadata"]["labels"] = WEB
    return made


def racks(*sizes, cpu=8):
    return [
        node(f"{rack}{n}", cpu=cpu, rack=rack) for rack, size in zip("abcd", sizes, strict=False) for n in range(size)
    ]


def by_rack(result, name):
    return Counter(node[0] for node in result.nodes(name))


def test_a_gang_that_keeps_apart_needs_a_domain_for_each_pod():
    assert by_rack(run(racks(2, 2, 1), web_job(3, affinity=apart(RACK))), "web") == {"a": 1, "b": 1, "c": 1}
    assert run(racks(2, 2), web_job(3, affinity=apart(RACK))).pods() == []


def test_a_gang_that_keeps_together_finds_a_domain_for_all():
    assert by_rack(run(racks(2, 3, 2, cpu=1), web_job(3, affinity=near(RACK))), "web") == {"b": 3}


def test_one_pod_a_node_within_one_rack():
    result = run(topology(levels=(RACK, HOST)), racks(2, 3), web_job(3, within=RACK, affinity=apart(HOST)))
    assert sorted(result.nodes("web")) == ["b0", "b1", "b2"]


def test_a_gang_spreads_around_the_pods_that_are_there():
    there = [pod(f"old{number}", labels=WEB, nodeName="a0") for number in range(2)]
    result = run(racks(1, 1, 1), there, web_job(4, topologySpreadConstraints=spread(RACK)))
    assert by_rack(result, "web") == {"b": 2, "c": 2}


def test_a_full_domain_still_sets_the_minimum_of_a_spread():
    result = run(racks(1, 1), pod("filler", cpu=8, nodeName="b0"), web_job(2, topologySpreadConstraints=spread(RACK)))
    assert result.pods("web") == []


def test_a_worker_follows_a_leader_of_its_own_gang():
    roles = stage("worker", 2, affinity=near(RACK)), stage("leader", labels=WEB, nodeSelector={RACK: "c"})
    assert by_rack(run(racks(1, 1, 1), jobset("js", *roles)), "js") == {"c": 3}


@pytest.mark.parametrize("length", [3, 4, 5, 9])
@pytest.mark.parametrize("seed", range(4))
def test_roles_that_each_follow_the_one_before_are_placed_in_whatever_order_they_are_listed(length, seed):
    roles = [stage("r0", labels={"role": "0"}, nodeSelector={RACK: "c"})]
    roles += [
        stage(f"r{n}", labels={"role": str(n)}, affinity=near(RACK, {"role": str(n - 1)})) for n in range(1, length)
    ]
    Random(seed).shuffle(roles)
    assert by_rack(run(racks(2, 2, 2), jobset("js", *roles)), "js") == {"c": length}


@pytest.mark.parametrize("key", [RACK, HOST])
def test_a_leader_goes_where_its_workers_have_room(key):
    nodes = node("a", cpu=2, rack="a"), node("b", cpu=16, rack="b"), node("c", cpu=4, rack="c")
    roles = stage("leader", labels=WEB), stage("worker", 5, cpu=3, affinity=near(key))
    assert run(nodes, jobset("js", *roles)).nodes("js") == ["b"] * 6


@pytest.mark.parametrize("seed", range(int(os.environ.get("BERTH_SEEDS", 20))))
def test_teams_are_placed_if_each_has_a_rack_that_just_holds_it(seed):
    dice = Random(seed)
    nodes, roles = [node(f"small{n}", cpu=dice.randint(1, 3), rack=f"small{n}") for n in range(dice.randint(1, 40))], []
    for team in map(str, range(dice.randint(1, 6))):
        workers, cpu, only_its_nodes = dice.randint(1, 4), dice.randint(4, 6), {"example.com/team": team}
        nodes += [node(f"t{team}-{n}", cpu=cpu, rack=team, labels=only_its_nodes) for n in range(workers)]
        nodes += [node(f"t{team}-spare", cpu=1, rack=team)]
        roles += [
            stage(f"leader{team}", labels={"team": team}),
            stage(f"worker{team}", workers, cpu=cpu, affinity=near(RACK, {"team": team}), nodeSelector=only_its_nodes),
        ]
    dice.shuffle(nodes)
    dice.shuffle(roles)
    result = run(nodes, jobset("js", *roles))
    assert result.states == {"js": "Completed"}
    assert verify(result.batches).violations == []


@pytest.mark.parametrize(("cpus", "second_waits"), [((2, 8, 8), False), ((2, 8), True)])
def test_teams_of_a_gang_with_serial_stages_take_a_rack_each_or_one_in_turn(cpus, second_waits):
    def team(name, after):
        workers = stage(f"{name}-worker", 2, cpu=3, affinity=near(RACK, {"team": name}), after=after)
        return stage(f"{name}-leader", labels={"team": name}, after=after), workers

    before = ["a-leader", "a-worker"] if second_waits else ["prepare"]
    roles = stage("prepare"), *team("a", {"prepare": "Complete"}), *team("b", dict.fromkeys(before, "Complete"))
    result = run([node(f"n{n}", cpu=cpu, rack=f"r{n}") for n, cpu in enumerate(cpus)], jobset("js", *roles))
    assert result.states == {"js": "Completed"}
    assert verify(result.batches).violations == []


def test_a_team_waits_for_a_rack_that_holds_it_and_takes_the_first_that_does():
    roles = stage("leader", labels=WEB), stage("worker", 2, cpu=7, affinity=near(RACK))
    result = run(
        racks(1, 2, 1), pod("first", cpu=8, run_for="10s", nodeSelector={HOST: "b0"}), at("1s", jobset("js", *roles))
    )
    assert by_rack(result, "js") == {"b": 3}
    assert result.started_at("js") == 10


@pytest.mark.parametrize(("hosts", "cause"), [(6, "affinity"), (7, "search")])
def test_a_search_that_leaves_domains_untried_says_so(hosts, cause):
    roles = stage("leader", cpu=5, labels=WEB), stage("worker", cpu=4, affinity=near(HOST))
    events = run([node(f"n{n}") for n in range(hosts)], jobset("js", *roles)).events()
    assert [event.obstacle.cause for event in events if isinstance(event, GangBlocked)] == [cause]


def test_a_pod_starts_as_soon_as_the_one_that_it_must_be_near_does():
    result = run(
        racks(1, 1), pod("fan", affinity=near(HOST)), at("7s", pod("star", labels=WEB, nodeSelector={RACK: "b"}))
    )
    assert (result.started_at("fan"), result.nodes("fan")) == (7, ["b0"])


def test_another_pods_anti_affinity_holds_back_only_those_that_it_names():
    loner = pod("loner", affinity=apart(HOST), nodeName="n1", run_for="20s")
    result = run(node(), loner, pod("a-named", labels=WEB), pod("b-alike", labels={"app": "db"}))
    assert (result.started_at("a-named"), result.started_at("b-alike")) == (20, 0)


def test_a_namespace_selector_follows_the_namespaces_labels():
    def team(labels):
        return manifest("v1", "Namespace", "team", labels=labels)

    shy = pod("shy", affinity=apart(HOST, namespaceSelector={"matchLabels": {"noisy": "yes"}}))
    theirs = pod("theirs", namespace="team", labels=WEB, nodeName="n1")
    assert run(node(), team({"noisy": "yes"}), theirs, shy, at("5s", team({"noisy": "no"}))).started_at("shy") == 5
