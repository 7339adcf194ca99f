import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortgate.gates.replay.outlook import EQUAL, outlook
from effortgate.gates.stats.betting import (
    Bets,
    Bettors,
    TaskDifference,
    difference_interval,
    gives_a_verdict,
    lower_end,
)
from effortgate.gates.stats.intervals import verdict_of

WIN, TIE, LOSS = TaskDifference(1, 1), TaskDifference(0, 0), TaskDifference(-1, -1)
LOST, PUT_OFF = TaskDifference.of([1], [None]), TaskDifference.of([None], [1])
USUAL = Bets.at(0.1)


@pytest.mark.parametrize(
    ("tasks", "margin", "ladders", "ends", "verdict"),
    [
        ([], 0.1, 1, (-1, 1), "inconclusive"),
        ([TIE] * 40, 0.1, 1, (-0.1009, 0.1069), "inconclusive"),
        ([TIE] * 41, 0.1, 1, (-0.0986, 0.1044), "no_worse"),
        ([TIE] * 41, 0.1, 3, (-0.1263, 0.1044), "inconclusive"),
        ([TIE] * 8 + [PUT_OFF] * 33, 0.1, 1, (-0.0986, 0.9506), "no_worse"),
        ([WIN] * 15 + [LOSS] * 15 + [TIE] * 110, 0.1, 1, (-0.1109, 0.1145), "inconclusive"),
        ([WIN] + [LOSS] * 12 + [TIE] * 17, 0.1, 1, (-0.6307, -0.0540), "worse"),
        ([LOSS] * 6, 0.1, 1, (-1, 0.0348), "inconclusive"),
        ([LOSS] * 7, 0.1, 1, (-1, -0.0674), "worse"),
        ([WIN] * 8, 0.1, 1, (0, 1), "no_worse"),
        ([WIN] * 9, 0.1, 1, (0.0286, 1), "better"),
        ([WIN] * 60 + [LOSS] * 60 + [TIE] * 480, 0.05, 1, (-0.0498, 0.0514), "no_worse"),
    ],
)
def test_vectors(tasks, margin, ladders, ends, verdict):
    interval = difference_interval(tasks, Bets.at(margin, ladders))
    assert (interval[1:], verdict_of(interval, margin)) == (pytest.approx(ends, abs=5e-5), verdict)


def test_the_bound_for_tasks_like_these():
    assert lower_end([0] * 30 + [1 / 3] * 5 + [-1 / 3] * 5, USUAL) == pytest.approx(-0.1124, abs=5e-5)


def test_a_missing_result_is_the_worst_case_for_each_end():
    assert (LOST, PUT_OFF, TaskDifference.of([None], [None])) == ((-1, 0), (0, 1), (-1, 1))
    found = difference_interval([TIE] * 50 + [TaskDifference(-1, 1)] * 5, USUAL)
    low, high = (difference_interval([TIE] * 50 + [end] * 5, USUAL) for end in (LOSS, WIN))
    assert found == (0, low.low, high.high)


def have_won(tasks, bets, margin):
    bettors = Bettors(bets, margin)
    for task in tasks:
        bettors.add(task)
        yield bettors.have_won


@given(
    st.lists(st.sampled_from([WIN, WIN, TIE, LOSS, LOST, PUT_OFF]), min_size=1, max_size=25),
    st.sampled_from([0.01, 0.1, 0.5, 1]),
)
def test_the_bettors_win_just_when_the_interval_gives_a_verdict(tasks, margin):
    bets = Bets.at(margin)
    intervals = [difference_interval(tasks[:n], bets) for n in range(1, len(tasks) + 1)]
    decided = [verdict_of(interval, margin) != "inconclusive" for interval in intervals]
    assert list(have_won(tasks, bets, margin)) == decided == gives_a_verdict(np.array(tasks), bets, margin).tolist()


def test_the_outlook_is_what_the_rule_does():
    rng = np.random.default_rng(5)
    chances = [EQUAL.wins, 1 - EQUAL.wins - EQUAL.losses, EQUAL.losses]
    trials = [[TaskDifference(x, x) for x in rng.choice([1, 0, -1], 120, p=chances).tolist()] for _ in range(400)]
    expected = outlook(120, USUAL, 0.1)
    assert expected.chance_if_equal == pytest.approx(np.mean([any(have_won(t, USUAL, 0.1)) for t in trials]), abs=0.08)
    assert expected.fewest_tasks == 41
    assert expected.tasks_if_equal == pytest.approx(120, abs=15)  # where that chance is a half
    assert 22 <= expected.tasks_if_large_loss <= 38
    assert expected.best_margin == -difference_interval([TIE] * 120, USUAL).low


def test_the_outlook_follows_the_margin_and_what_is_back():
    assert outlook(30, Bets.at(0.3), 0.3).chance_if_equal > 0.6 > 0.15 > outlook(30, USUAL, 0.1).chance_if_equal
    assert outlook(50, USUAL, 0.1, [TIE] * 40).chance_if_equal > 0.85
