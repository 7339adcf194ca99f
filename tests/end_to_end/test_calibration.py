"""Quick, seeded runs of the benchmarks' simulated worlds. docs/methods.md has the figures at full size."""

from statistics import fmean

import pytest

import bench_bandits
import bench_calibration
import bench_guard
import bench_lessons
import table_worlds

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("world", bench_calibration.WORLDS)
def test_the_gate_is_wrong_at_most_one_time_in_twenty(world):
    one_cell, _, four_cells, false_no_worse = bench_calibration.error_rates(world, trials=100, days=30)
    assert max(one_cell, four_cells, false_no_worse) <= 0.05


def test_tables_that_fool_an_unchecked_gate_fool_neither_gate_nor_compare():
    worlds = [table_worlds.table_error_rates(name, trials=20) for name in table_worlds.TABLE_WORLDS]
    for kind in zip(*worlds, strict=True):
        *checked, unchecked = (fmean(rates) for rates in zip(*kind, strict=True))
        assert max(checked) <= 0.05 < unchecked
        assert max(rate for world in kind for rate in world[:-1]) <= 0.2  # 5 of 20 is beyond chance at a rate of 5%


def test_the_gate_finds_a_real_loss():
    found = bench_calibration.detections("gate", trials=200)
    assert bench_calibration.power(found, 96) >= 0.85


def test_pooling_has_less_regret_than_beta_sampling():
    world = next(iter(bench_bandits.GRADED))
    pooled, beta = (sum(bench_bandits.regret(world, p, seed, 1000) for seed in range(2)) for p in ("pooled", "beta"))
    assert pooled < 0.6 * beta


def test_the_guard_tells_bad_sessions_from_honest_ones():
    honest, *bad = bench_guard.rates(bench_guard.NOISE, 3 * bench_guard.NOISE, sessions=100)
    assert honest <= 0.05
    assert min(bad) >= 0.9


def test_trials_archive_harmful_lessons_and_spare_those_that_fire_in_trouble(monkeypatch):
    monkeypatch.setattr(bench_lessons, "REVIEW_EVERY", 500)
    rows, archives = bench_lessons.simulate(bench_lessons.WORLDS[2], 0, 8000, reviewed=True)
    assert len(bench_lessons.below_threshold(rows, normalised=True) - bench_lessons.HARMFUL) >= 5
    assert len(archives[8000] - bench_lessons.HARMFUL) <= 1
    assert len(archives[8000] & bench_lessons.HARMFUL) >= 5
