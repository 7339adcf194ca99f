"""A replay's rule on SWE-bench Verified's results and on simulated worlds, beside the live gate and gbstats.

The rule is the product's own `Search`, and the live gate its own window, with every extension taken.
"""

import argparse
import csv
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median_high
from typing import NamedTuple

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic
from numpy.random import Generator
from scipy.optimize import minimize_scalar

from bench_calibration import gate
from common import finish, table, target
from effortgate.gates.stats.intervals import ALPHA
from replay_worlds import WORLDS, Arms
from simulated_search import replay_of, run_search

SEED = 22
RESULTS = Path(__file__).resolve().parents[2] / "shared" / "samples" / "benchmarks" / "swe_bench.csv"
PAIRS = (
    ("claude-opus-4-5", "gemini-3-pro-preview"),
    ("gpt-5.1-codex", "gpt-5.1"),
    ("gpt-5.1", "gpt-5"),
    ("claude-opus-4-5", "claude-sonnet-4-5"),
    ("gpt-5", "gpt-5-mini"),
    ("claude-opus-4-5", "gpt-5"),
    ("gpt-5-mini", "gpt-5-nano"),
)
"""Each is a control and a treatment."""
MARGIN = 0.10
NO_MARGIN = 0.001
"""With this no trial ends early as no_worse, so every look is taken: the worst case for false verdicts."""
SESSIONS = 500
"""The most that an arm gets."""
PEER_SHARE = 8
"""The peers are slower, so they get one trial in so many."""
LIVE_SHARE_ON_PAIRS = 2
"""A target rests on the live gate's median, and on one pair it decides just under half of its trials."""
GBSTATS_TUNING = 100
"""The sample size at which its interval is tightest. The default of 5,000 would be far beyond any replay."""

MAX_FALSE = 0.05
MAX_OF_LIVE = 0.4
MAX_OF_YARDSTICK = 1.25


class Ending(NamedTuple):
    verdict: str | None
    sessions: float
    """An arm's, up to the verdict. Infinite without one."""


NO_VERDICT = Ending(None, math.inf)
Method = Callable[[Arms, float], Ending]


def by_task(arms: Arms, margin: float, vary: str = "effort", jobs: int = 1) -> Ending:
    """Each repeat is a round. With `arm`, the control may be put off."""
    control, treatment = (_with_none_for_lost(arm).tolist() for arm in arms)

    def attempt(slot):
        rewards, cost = (control, 1.0) if slot.arm == "m@high" else (treatment, 0.5)
        return rewards[int(slot.task)][slot.repeat], cost

    (rung,) = run_search(_replay(len(control), arms.repeats, margin, vary), attempt, jobs).search.rungs.values()
    return NO_VERDICT if rung.is_open else Ending(rung.state, len(rung.pairs))


in_a_ladder = partial(by_task, vary="arm", jobs=4)


@cache
def _replay(n_tasks: int, repeats: int, margin: float, vary: str):
    return replay_of(["m@high", "m@low"], n_tasks, repeats=repeats, margin=margin, vary=vary)


def _with_none_for_lost(rewards: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(rewards), None, rewards)


def live_gate(arms: Arms, margin: float) -> Ending:
    """Every attempt is a session to it, and a lost one is a session without a reward."""
    control, treatment = (_with_none_for_lost(arm.ravel()) for arm in arms)
    ((verdict, sessions),) = gate([(control, treatment)], margin, days=SESSIONS)
    return NO_VERDICT if verdict in (None, "inconclusive") else Ending(verdict, sessions)


def gbstats(arms: Arms, margin: float) -> Ending:
    """Its sequential test after every task, on the differences of the tasks that lost no attempt.

    It has no paired test, so the differences stand against a control of zeros.
    """
    differences = arms.treatment.mean(axis=1) - arms.control.mean(axis=1)
    config = SequentialConfig(difference_type="absolute", sequential_tuning_parameter=2 * GBSTATS_TUNING)
    n, total, squares = 0, 0.0, 0.0
    for n_tasks, difference in enumerate(differences.tolist(), 1):
        if math.isnan(difference):
            continue
        n, total, squares = n + 1, total + difference, squares + difference**2
        seen = SampleMeanStatistic(n=n, sum=total, sum_squares=squares)
        if seen.variance > 1e-12:  # gbstats gives no result without variance
            zeros = SampleMeanStatistic(n=n, sum=0, sum_squares=0)
            low, high = SequentialTwoSidedTTest(zeros, seen, config).confidence_interval
            if verdict := _verdict(low, high, margin):
                return Ending(verdict, n_tasks * arms.repeats)
    return NO_VERDICT


def _verdict(low: float, high: float, margin: float) -> str | None:
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "no_worse" if low > -margin else None


METHODS = ("Replay", "Live gate", "gbstats")


def is_false(verdict: str | None, difference: float, margin: float) -> bool:
    holds = {None: True, "better": difference > 0, "worse": difference < 0, "no_worse": difference > -margin}
    return not holds[verdict]


def endings(method: Method, draw: Callable[[Generator], Arms], trials: int, margin: float = MARGIN) -> list[Ending]:
    """Every method sees the same trials, but for the live gate, whose arms get different tasks."""
    found = []
    for trial in range(trials):
        rng = np.random.default_rng([SEED, trial])
        arms = draw(rng)
        if method is live_gate:
            arms = Arms(arms.control, draw(rng).treatment)
        found.append(method(arms, margin))
    return found


def false_share(found: Sequence[Ending], difference: float, margin: float = MARGIN) -> float:
    return fmean(is_false(ending.verdict, difference, margin) for ending in found)


def median_sessions(found: Sequence[Ending]) -> float:
    return median_high(ending.sessions for ending in found)


def error_rate(world: str, method: Method, trials: int, loss: float, margin: float = MARGIN) -> float:
    """The share of false verdicts where the treatment truly loses `loss`."""
    found = endings(method, lambda rng: WORLDS[world](rng, SESSIONS, loss), trials, margin)
    return false_share(found, -loss, margin)


def read_results(path: Path) -> dict[str, np.ndarray]:
    """Each model's rewards, in one order of tasks."""
    by_model: defaultdict[str, dict[str, float]] = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            by_model[row["model"]][row["instance_id"]] = float(row["resolved"] == "True")
    return {model: np.array([[rewards[task]] for task in sorted(rewards)]) for model, rewards in by_model.items()}


def resampled(real: Arms, method: Method, trials: int) -> list[Ending]:
    """Tasks are drawn with replacement, so the difference over all of them is the truth."""

    def draw(rng: Generator) -> Arms:
        tasks = rng.integers(len(real.control), size=SESSIONS)
        return Arms(real.control[tasks], real.treatment[tasks])

    return endings(method, draw, trials)


def yardstick(real: Arms) -> float:
    """The tasks that one bettor would need who knew in hindsight which verdict to bet on, and the best stake."""
    differences = real.treatment - real.control
    payoffs = {"no_worse": (1 + differences) / (1 - MARGIN), "worse": 1 - differences}
    return math.log(2 / ALPHA) / max(map(_best_growth, payoffs.values()))


def _best_growth(payoffs: np.ndarray) -> float:
    return -minimize_scalar(lambda stake: -np.log(1 - stake + stake * payoffs).mean(), bounds=(0, 1)).fun


def _count(sessions: float) -> str:
    return "none" if math.isinf(sessions) else f"{sessions:.0f}"


def real_pairs(path: Path, trials: int) -> None:
    rewards = read_results(path)
    counts = {by_task: trials, live_gate: trials // LIVE_SHARE_ON_PAIRS, gbstats: trials // PEER_SHARE}
    rows, of_live, of_yardstick, false_shares = [], [], [], []
    for control, treatment in PAIRS:
        real = Arms(rewards[control], rewards[treatment])
        difference = float(np.mean(real.treatment - real.control))
        found = [resampled(real, method, count) for method, count in counts.items()]
        ours, live, _ = medians = [median_sessions(each) for each in found]
        shares = [false_share(each, difference) for each in found]
        figures = [f"{_count(sessions)} ({share:.1%})" for sessions, share in zip(medians, shares, strict=True)]
        rows.append([control, treatment, f"{difference:+.3f}", *figures, _count(yardstick(real))])
        false_shares.append(shares[0])
        of_yardstick.append(ours / yardstick(real))
        if math.isfinite(live):
            of_live.append(ours / live)
    table(
        f"SWE-bench Verified: median sessions an arm to a verdict, and false verdicts ({_sizes(counts)})",
        ["Control", "Treatment", "Difference", *METHODS, "Yardstick"],
        rows,
    )
    target(max(false_shares) <= MAX_FALSE, f"at most 5% false verdicts on each pair: {max(false_shares):.1%}")
    target(max(of_live) <= MAX_OF_LIVE, f"at most {MAX_OF_LIVE}× the live gate's sessions: {max(of_live):.2f}×")
    target(
        max(of_yardstick) <= MAX_OF_YARDSTICK, f"at most {MAX_OF_YARDSTICK}× the yardstick: {max(of_yardstick):.2f}×"
    )


def simulated_worlds(trials: int) -> None:
    counts = {by_task: trials, in_a_ladder: trials, live_gate: trials // PEER_SHARE, gbstats: trials // PEER_SHARE}
    rows, ours = [], []
    for world in WORLDS:
        rates = [[error_rate(world, method, count, loss) for loss in (0.0, MARGIN)] for method, count in counts.items()]
        every_look = error_rate(world, by_task, trials, 0.0, NO_MARGIN)
        rows.append([world, *(f"{equal:.1%} / {at_margin:.1%}" for equal, at_margin in rates), f"{every_look:.1%}"])
        ours += [*rates[0], *rates[1], every_look]
    table(
        f"Simulated: false verdicts with equal arms / with a loss of exactly the margin ({_sizes(counts)})",
        ["World", METHODS[0], "Ladder, 4 jobs", *METHODS[1:], "Replay, equal arms, no margin"],
        rows,
    )
    target(max(ours) <= MAX_FALSE, f"at most 5% false verdicts in each world: {max(ours):.1%}")


def _sizes(counts: dict[Method, int]) -> str:
    return " / ".join(f"{count:,}" for count in counts.values()) + " trials"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    if RESULTS.is_file():
        real_pairs(RESULTS, trials)
    else:
        print("SKIPPED: the real pairs and their targets, as ../shared/samples/benchmarks/swe_bench.csv is not there")
    simulated_worlds(trials)
    finish()


if __name__ == "__main__":
    main()
