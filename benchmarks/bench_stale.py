"""Watching a verdict, on simulated sessions: how often it goes stale falsely, and how soon after a real fall.

Each trial is a live experiment between equal arms. Only one that advises the cheaper arm goes on, so its mean has the
luck that a verdict selects for.
"""

import argparse
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from statistics import median

import numpy as np

from common import finish, table, target
from effortgate.experiments.definition import Experiment
from effortgate.gates.live.readout import read_out
from effortgate.gates.verdict.advice import advise
from effortgate.gates.verdict.watching import Later, watch_of
from effortgate.tracking.sessions.brief import SessionBrief

LATER = 1000
START = datetime(2026, 1, 1, tzinfo=UTC)
TIMES = [START + timedelta(minutes=minute) for minute in range(5000)]
FALL = 0.3
WORLDS = [
    # Whether rewards are pass/fail, their mean, the sessions an arm, and the margin.
    (True, 0.8, 200, 0.1),
    (True, 0.5, 200, 0.2),
    (True, 0.95, 200, 0.1),
    (True, 0.8, 48, 0.25),
    (True, 0.8, 768, 0.1),
    (False, 0.8, 96, 0.1),
]


def rewards(pass_fail: bool, mean: float, size: int, rng: np.random.Generator) -> list[float]:
    """Graded rewards have a standard deviation of about 0.18."""
    drawn = rng.random(size) < mean if pass_fail else rng.beta(4 * mean, 4 * (1 - mean), size)
    return drawn.astype(float).tolist()


def session(effort: str, reward: float, minute: int) -> SessionBrief:
    cost = 2.0 if effort == "high" else 1.0
    return SessionBrief("", "h", "m", effort, category="c", reward=reward, cost_usd=cost, ended_at=TIMES[minute])


def trial(pass_fail: bool, mean: float, n: int, margin: float, rng: np.random.Generator) -> list[float] | None:
    """After how many later sessions it went stale: with no change, and after a fall. None if low is not advised."""
    arms = {"control": "high", "treatments": ["low"], "per_cell": n, "margin": margin}
    experiment = Experiment(id="e", name="e", harness="h", models=["m"], categories=["c"], started_at=START, **arms)
    seen = rewards(pass_fail, mean, 2 * n, rng)
    sessions = [session(experiment.arms[minute % 2], reward, minute) for minute, reward in enumerate(seen)]
    advice = advise(read_out(experiment, sessions, {}, TIMES[-1]).cells)
    if not advice or advice[0].arm != "low":
        return None
    watch = watch_of(experiment, advice[0], sessions)
    delays = []
    for now in (mean, mean - FALL):
        later = [session("low", reward, 2 * n + i) for i, reward in enumerate(rewards(pass_fail, now, LATER, rng))]
        fell_at = watch.see(Later(), later, TIMES[-1]).fell_at
        delays.append((fell_at - TIMES[2 * n - 1]) / timedelta(minutes=1) if fell_at else np.inf)
    return delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    rng = np.random.default_rng(7)
    rows, false_alarms, medians = [], [], []
    for world in WORLDS:
        steady, fallen = zip(*islice(filter(None, (trial(*world, rng) for _ in count())), trials), strict=True)
        false_alarms.append(np.isfinite(steady).mean())
        medians.append(median(fallen))
        kind = "Pass/fail" if world[0] else "Graded"
        found = f"{np.isfinite(fallen).mean():.0%}, after {medians[-1]:.0f}"
        rows.append([f"{kind}, {world[1]:.2f}", *world[2:], f"{false_alarms[-1]:.1%}", found])
    table(
        f"Stale verdicts in {LATER:,} later sessions, with the median delay in sessions ({trials:,} trials)",
        ["Rewards", "Sessions an arm", "Margin", "With no change", f"After a fall of {FALL}"],
        rows,
    )
    target(max(false_alarms) <= 0.05, f"at most 5% false alarms in {LATER:,} sessions")
    target(medians[0] <= 100, "after 200 sessions an arm, a fall from 0.80 to 0.50 is found within a median of 100")
    finish()


if __name__ == "__main__":
    main()
