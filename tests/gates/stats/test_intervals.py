import math

import pytest

from effortgate.gates.stats.intervals import Sample, compare, cost_ratio, quantile, size_for_no_worse


@pytest.mark.parametrize(
    ("control", "treatment", "p", "q", "interval", "verdict"),
    [
        (Sample(24, 0.45, 23 * 0.18**2), Sample(24, 0.60, 23 * 0.18**2), 0.011, 2.6499, (0.0031, 0.2880), "better"),
        (Sample.of([1] * 24), Sample.of([1] * 24), 0.011, 2.6499, (-0.2264, 0.2264), "inconclusive"),
        (Sample.of([0] * 5), Sample.of([1] * 5), 0.0005, 5.6174, (-0.2208, 1.0), "inconclusive"),
    ],
)
def test_vectors(control, treatment, p, q, interval, verdict):
    assert quantile(p, control.n) == pytest.approx(q, abs=5e-5)
    found, decided = compare(control, treatment, p, 0.1)
    assert ((found.low, found.high), decided) == (pytest.approx(interval, abs=5e-5), verdict)


def test_cost_vector():
    assert cost_ratio(Sample.of([1, 3] * 12), Sample.of([0.5, 1.5] * 12), 0.011) == pytest.approx(
        (0.5, 0.328, 0.763), abs=5e-4
    )
    assert cost_ratio(Sample.of([0, 0]), Sample.of([1, 2]), 0.011) is None


def test_no_worse_allows_for_failures_not_yet_seen():
    def steady(n):
        return compare(Sample.of([0.9] * n), Sample.of([0.9] * n), 0.011, 0.1)

    enough = math.ceil(1.5 * math.log(2 / 0.011) * 0.9 / 0.1)
    assert steady(enough - 1)[0].low > -0.1
    assert (steady(enough - 1)[1], steady(enough)[1]) == ("inconclusive", "no_worse")


@pytest.mark.parametrize(
    ("rewards", "size"), [([0.27, 0.63] * 12, 96), ([1] * 24, 96), ([0.5] * 24, 48), ([0, 1] * 12, None)]
)
def test_sessions_needed(rewards, size):
    assert size_for_no_worse(Sample.of(rewards), Sample.of(rewards), 24, 24, 0.011, 0.1) == size
