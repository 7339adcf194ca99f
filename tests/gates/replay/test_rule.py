import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortgate.gates.replay.outlook import EQUAL, outlook
from effortgate.gates.stats.betting import TaskDifference, difference_interval, verdicts_at
from effortgate.gates.stats.intervals import verdict_of

WIN, TIE, LOSS, LOST = TaskDifference(1, 1), TaskDifference(0, 0), TaskDifference(-1, -1), TaskDifference(-1, 0)


def decide(tasks, alpha, margin):
    n = next(iter(verdicts_at(tasks, alpha, margin)), None)
    return (verdict_of(difference_interval(tasks[:n], alpha), margin), n) if n else ("inconclusive", len(tasks))


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([], ("inconclusive", 0)),
        ([TIE] * 46, ("inconclusive", 46)),
        ([TIE] * 47 + [LOSS] * 100, ("no_worse", 47)),
        ([LOSS] * 20, ("worse", 7)),
        ([LOST] * 20, ("inconclusive", 20)),
    ],
)
def test_the_first_verdict_stands(tasks, expected):
    assert decide(tasks, 0.05, 0.1) == expected


@given(st.lists(st.sampled_from([WIN, WIN, TIE, LOSS, LOST]), max_size=25), st.sampled_from([0.01, 0.1, 0.5, 1]))
def test_it_is_the_first_verdict_of_the_intervals(tasks, margin):
    verdicts = [verdict_of(difference_interval(tasks[:n], 0.05), margin) for n in range(1, len(tasks) + 1)]
    first = next(((v, n) for n, v in enumerate(verdicts, 1) if v != "inconclusive"), ("inconclusive", len(tasks)))
    assert decide(tasks, 0.05, margin) == first


def test_the_outlook_is_what_the_rule_does():
    rng = np.random.default_rng(5)
    chances = [EQUAL.wins, 1 - EQUAL.wins - EQUAL.losses, EQUAL.losses]
    trials = [[TaskDifference(x, x) for x in rng.choice([1, 0, -1], 80, p=chances)] for _ in range(400)]
    decided = np.mean([decide(tasks, 0.05, 0.1)[0] != "inconclusive" for tasks in trials])
    expected = outlook(80, 0.05, 0.1)
    assert expected.chance_if_equal == pytest.approx(decided, abs=0.08)
    assert expected.fewest_tasks == 47
    assert 95 <= expected.tasks_if_equal <= 135
    assert 25 <= expected.tasks_if_large_loss <= 40
    assert expected.best_margin == -difference_interval([TIE] * 80, 0.05).low


def test_the_outlook_follows_the_margin_and_what_is_back():
    assert outlook(30, 0.05, 0.3).chance_if_equal > 0.6 > 0.15 > outlook(30, 0.05, 0.1).chance_if_equal
    assert outlook(50, 0.05, 0.1, [TIE] * 46).chance_if_equal > 0.85
