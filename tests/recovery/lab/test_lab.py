"""However a run dies, `safe` is true, the list is whole, and the steps do no harm."""

import pytest

from tests.recovery.lab.trial import trials


def faults_of(outcomes):
    """With each seed's story, since a fault that depends on timing may not come again."""
    return "".join(f"Seed {one.seed}: {one.faults}\n{one.story}\n" for one in outcomes if one.faults)


def test_a_few_crashes():
    outcomes = list(trials(range(6), jobs=1))
    assert not (faults := faults_of(outcomes)), faults
    assert any(one.lost for one in outcomes)


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_500_crashes():
    outcomes = list(trials(range(500), jobs=2))
    assert not (faults := faults_of(outcomes)), faults
    plainly_safe = [one for one in outcomes if one.is_plainly_safe]
    assert sum(one.retry == "safe" for one in plainly_safe) >= 0.9 * len(plainly_safe) > 0


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_crashes_under_the_guard():
    assert not (faults := faults_of(trials(range(60), jobs=2, guard=True, evidence="run"))), faults
