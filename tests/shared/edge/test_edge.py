from random import Random

import pytest

from berth.shared.edge.indexes import IndexSet
from berth.shared.edge.timers import Timers


@pytest.mark.parametrize("seed", range(10))
def test_an_index_set_agrees_with_a_plain_set(seed):
    dice, runs, plain = Random(seed), IndexSet(), set()
    for _ in range(200):
        start = dice.randrange(40)
        indexes = dice.choice([range(start, start + dice.randrange(8)), dice.sample(range(40), 3)])
        if dice.random() < 0.6:
            runs.add(indexes)
            plain.update(indexes)
        else:
            runs.discard(indexes)
            plain.difference_update(indexes)
        assert len(runs) == len(plain)
        assert runs.lowest_missing(5) == [index for index in range(60) if index not in plain][:5]
        assert IndexSet("3,10-19").overlap(runs) == len(plain & {3, *range(10, 20)})


def test_an_index_set_skips_what_it_cannot_read_and_costs_nothing_per_index():
    assert len(IndexSet("x,7-3,,0-1999999999")) == 2_000_000_000


@pytest.mark.parametrize("seed", range(10))
def test_timers_agree_with_a_plain_dict(seed):
    dice, timers, plain = Random(seed), Timers(), {}
    for _ in range(1000):
        item, when, now = dice.randrange(20), dice.choice([None, *range(8)]), dice.randrange(8)
        timers.set(item, when)
        if plain.get(item) != when:
            plain.pop(item, None)
            plain |= {} if when is None else {item: when}
        assert timers.due(now) == sorted((each for each in plain if plain[each] <= now), key=plain.get)
        assert timers.earliest() == min(plain.values(), default=None)
