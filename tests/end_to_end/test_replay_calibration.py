"""Quick, seeded runs of bench_replay.py. docs/methods.md has the figures at full size."""

from statistics import fmean

import numpy as np
import pytest

import bench_replay
from bench_replay import MARGIN, by_task, error_rate, gbstats, live_gate, median_sessions, resampled
from replay_worlds import WORLDS, Arms


@pytest.mark.slow
@pytest.mark.parametrize("loss", [0.0, MARGIN])
@pytest.mark.parametrize("world", WORLDS)
def test_a_replay_is_wrong_at_most_one_time_in_twenty(world, loss):
    """The rule spends nearly all of its 5%, and 100 trials are only good to two points. So 1,000 settle a doubt."""
    assert any(error_rate(world, by_task, trials, loss) <= 0.05 for trials in (100, 1000))


@pytest.mark.parametrize("world", [name for name in WORLDS if "failures lost" not in name])
def test_a_world_loses_what_it_is_asked_to(world):
    arms = WORLDS[world](np.random.default_rng(0), 200_000, MARGIN)
    assert np.nanmean(arms.treatment) - np.nanmean(arms.control) == pytest.approx(-MARGIN, abs=0.006)


def test_the_worlds_do_fool_a_rule_that_has_no_proof():
    hard = [name for name in WORLDS if "failures lost" in name or "rare zeros" in name]
    assert fmean(error_rate(world, gbstats, 20, MARGIN) for world in hard) > 0.2


def test_on_real_results_a_replay_needs_a_fraction_of_the_live_gates_sessions(samples):
    rewards = bench_replay.read_results(samples / "benchmarks" / "swe_bench.csv")
    real = Arms(rewards["claude-opus-4-5"], rewards["gemini-3-pro-preview"])
    assert round(bench_replay.yardstick(real)) == 105
    ours = median_sessions(resampled(real, by_task, 200))
    assert ours <= bench_replay.MAX_OF_YARDSTICK * bench_replay.yardstick(real)
    assert ours <= bench_replay.MAX_OF_LIVE * median_sessions(resampled(real, live_gate, 15)) < float("inf")
