"""The two rules by task, the paired cost ratio and the break-even, against worked values."""

import pytest
from numpy.random import default_rng

from effortgate.gates.stats import betting, paired
from effortgate.gates.stats.betting import TaskDifference
from effortgate.gates.stats.intervals import break_even


def bet(differences):
    return betting.difference_interval([TaskDifference(x, x) for x in differences], betting.Bets.at(0.1))


@pytest.mark.parametrize(
    ("differences", "ends"),
    [
        ([0] * 46, (-0.0771, 0.0771)),
        ([0] * 47, (-0.0755, 0.0755)),
        ([1] * 3 + [-1] * 3 + [0] * 94, (-0.0608, 0.0608)),
        ([1] + [-1] * 12 + [0] * 17, (-0.6044, -0.1290)),
        ([-1] * 7, None),
        ([-0.3] * 30 + [0.1] * 30, (-0.1792, -0.0208)),
    ],
)
def test_vectors_of_one_look(differences, ends):
    once = paired.difference_interval(differences, 0.05)
    assert (once and once[1:]) == (ends and pytest.approx(ends, abs=5e-5))


def test_looking_after_every_task_seldom_misses_the_truth():
    rng = default_rng(0)
    missed = 0
    for _ in range(60):
        differences = -(rng.random(40) < 0.1).astype(float)
        looks = [bet(differences[:n]) for n in range(1, 41)]
        missed += any(look.low > -0.1 for look in looks)
    assert missed <= 3


def test_the_paired_cost_ratio():
    assert paired.cost_ratio([1, 3] * 12, [0.5, 1.5, 1, 1] * 6, 0.05) == pytest.approx((0.5, 0.429, 0.582), abs=5e-4)
    assert paired.cost_ratio([0, 0], [1, 2], 0.05) is None
    assert paired.cost_ratio([1], [2], 0.05) is None


def test_rounding_makes_no_win():
    assert paired.tally([0.1 + 0.2 - 0.3, 0.5, -1, -1]) == (1, 2, 1)


@pytest.mark.parametrize(
    ("control", "treatment", "low", "price"),
    [(1.0, 0.5, -0.25, 2.0), (1.0, 1.0, -0.25, None), (1.0, 2.0, -0.25, None), (1, 0.5, 0, None), (None, 1, -1, None)],
)
def test_break_even(control, treatment, low, price):
    assert break_even(control, treatment, low) == price
