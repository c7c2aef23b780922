import pytest

from berth.services.journal import rules
from tests.chaos.trial import trial


@pytest.mark.parametrize("seed", range(200))
def test_nothing_is_lost_or_broken_by_faults(seed):
    trial(seed)


def test_a_seed_reproduces_its_run():
    assert trial(1) == trial(1) != trial(2)


def test_a_journal_that_logs_a_retry_twice_is_caught(monkeypatch):
    monkeypatch.setattr(rules.Transaction, "_refusal", lambda *_: "")
    monkeypatch.setattr(rules, "verdict_on_retry", lambda *_: None)
    with pytest.raises(AssertionError):
        for seed in range(50):
            trial(seed)
