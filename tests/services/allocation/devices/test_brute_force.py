"""The search against one that tries everything and shares no code with it, on small random nodes."""

import pickle
import random
from collections import Counter, namedtuple
from itertools import combinations, product

import pytest

from berth.shared.events.allocation import Obstacle
from tests.services.allocation.devices.rig import Rig, ask, device, partitioned, spec, where

Part = namedtuple("Part", "name kind side sets units groups memory")
Wish = namedtuple("Wish", "count kind memory")
Claim = namedtuple("Claim", "requests match distinct")


def random_node(dice):
    """Mostly GPUs that are alike, since taking unlike ones for alike is the fault to fear."""
    limits, parts, pattern = {}, [], None
    for gpu in range(dice.randint(1, 3)):
        if pattern is None or dice.random() < 0.3:
            pattern = dice.choice([0, 2, 3, 4]), [random_traits(dice) for _ in range(dice.randint(1, 3))]
        limit, traits = pattern
        if limit:
            limits[f"gpu{gpu}"] = limit
        for kind, side, *rest in traits:
            sets = (f"gpu{gpu}",) if limit else ()
            if sets and dice.random() < 0.1:
                sets = tuple(limits)[-2:]
            parts.append(Part(f"d{len(parts)}", kind, 10 + gpu if side == "own" else side, sets, *rest))
    return limits, parts


def random_traits(dice):
    groups = dice.choice(["", "", "a", "a", "b", "ab", "bc", "ac"])
    return dice.choice("xy"), dice.choice([0, 1, "own", "own"]), dice.randint(0, 2), groups, dice.choice([0, 0, 0, 4])


def random_claim(dice):
    def wish():
        return Wish(dice.choice([1, 1, 1, 2, 2, "All"]), dice.choice(["", "x", "y"]), dice.choice([0, 0, 0, 0, 1, 3]))

    requests = [[wish() for _ in range(dice.choice([1, 1, 2]))] for _ in range(dice.randint(1, 2))]
    return Claim(requests, dice.random() < 0.2, dice.random() < 0.2)


def as_spec(claim):
    asks = [[ask(w.count, w.kind and where("kind", w.kind), memory=w.memory) for w in each] for each in claim.requests]
    requests = (each if len(each) > 1 else each[0] for each in asks)
    return spec(*requests, match=claim.match and "side", distinct=claim.distinct and "side")


def as_device(part):
    traits = {"units": part.units, "groups": part.groups, "memory": part.memory, "kind": part.kind, "side": part.side}
    return device(part.name, on=" ".join(part.sets), **traits)


def ways(wish, parts):
    """Each is the parts that it takes, with the memory that it takes of each."""
    fitting = [part for part in parts if wish.kind in ("", part.kind) and wish.memory <= part.memory]
    count = max(len(fitting), 1) if wish.count == "All" else wish.count
    return [[(part, wish.memory or part.memory) for part in some] for some in combinations(fitting, count)]


def can_be_held(taken, limits):
    times, used = Counter(part for part, _ in taken), Counter()
    for part, memory in taken:
        used[part] += memory
    if any(used[part] > part.memory or (count > 1 and not part.memory) for part, count in times.items()):
        return False
    for name, limit in limits.items():
        members = [part for part in times if name in part.sets]
        if sum(part.units for part in members) > limit:
            return False
        if members and not set.intersection(*(set(part.groups or "-") for part in members)):
            return False
    return True


def keeps_constraints(claim, taken):
    sides = [part.side for part, _ in taken]
    return not (claim.match and len(set(sides)) > 1) and not (claim.distinct and len(set(sides)) < len(sides))


def solutions(claims, parts, limits, held):
    """Of the first subrequests that have any: the ranks of those, and every way to serve them."""
    requests = [(index, alternatives) for index, claim in enumerate(claims) for alternatives in claim.requests]
    for ranks in product(*(range(len(alternatives)) for _, alternatives in requests)):
        found = []
        for way in product(*(ways(each[rank], parts) for (_, each), rank in zip(requests, ranks, strict=True))):
            by_claim = [[] for _ in claims]
            for (index, _), taken in zip(requests, way, strict=True):
                by_claim[index] += taken
            taken = [each for some in by_claim for each in some]
            if can_be_held(held + taken, limits) and all(map(keeps_constraints, claims, by_claim)):
                found.append(taken)
        if found:
            return ranks, found
    return None, []


def play(seed):
    """Pods come and go on one node. Returns how many were placed and refused."""
    dice = random.Random(seed)
    limits, parts = random_node(dice)
    by_name = {part.name: part for part in parts}
    rig, held, outcomes = Rig(partitioned([as_device(part) for part in parts], **limits)), {}, Counter()
    for pod in map(str, range(5)):
        claims = [random_claim(dice) for _ in range(dice.choice([1, 1, 2]))]
        demand = rig.demand(*map(as_spec, claims))
        chosen = rig.devices.choose(demand, "n1")
        assert pickle.loads(pickle.dumps(rig.devices)).choose(demand, "n1") == chosen, seed
        ranks, found = solutions(claims, parts, limits, [each for taken in held.values() for each in taken])
        assert bool(found) == bool(rig.devices.offer(demand, "n1", 3).copies), seed
        if isinstance(chosen, Obstacle):
            assert not found, seed
            assert rig.devices.refusal(demand, "n1").cause == chosen.cause != "search", seed
        else:
            grants = [each for grant in chosen for each in grant.devices]
            held[pod] = [(by_name[each.device], (each.share or {}).get("memory", 0) // 10**9) for each in grants]
            served = dict.fromkeys((grant.claim, each.request) for grant in chosen for each in grant.devices)
            assert held[pod] in found, seed
            assert tuple(int(name.partition("/s")[2] or 0) for _, name in served) == ranks, seed
            rig.hold(pod, chosen)
        outcomes[chosen.cause if isinstance(chosen, Obstacle) else "placed"] += 1
        if held and dice.random() < 0.5:
            rig.release(leaver := dice.choice(list(held)))
            del held[leaver]
    return outcomes


@pytest.mark.parametrize("first_seed", range(0, 600, 200))
def test_the_search_agrees_with_brute_force(first_seed):
    outcomes = sum(map(play, range(first_seed, first_seed + 200)), Counter())
    assert min(outcomes[each] for each in ("placed", "devices", "compatibility")) >= 20
