"""The gate's error rates and power on simulated worlds, beside Welch's test and gbstats' sequential test.

The gate is the product's own window, with every extension taken: each day it releases, and each day it is extended.
Those worlds are streams of independent sessions. `--only tables` runs just the others, which are in table_worlds.py.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import SampleMeanStatistic
from numpy.random import Generator
from scipy import stats

from common import finish, table, target
from effortgate.experiments.definition import Experiment
from effortgate.gates.live.observations import gather
from effortgate.gates.live.window import window_of
from effortgate.tracking.sessions.brief import SessionBrief
from table_worlds import METHODS, TABLE_WORLDS, table_error_rates

START = datetime(2026, 1, 1, tzinfo=UTC)
HORIZON = 384
PER_DAY = 4
"""Sessions a day in the smaller arm."""
LOOKS = (24, 48, 96, 192)
MARGIN = 0.10
NO_MARGIN = 0.001
"""With this no cell ends early as no_worse, so every look is taken: the worst case for false verdicts."""
TUNINGS = (24, 48, 96, 192, 384, 768)

Draw = Callable[[Generator, int], np.ndarray]


def beta(mean: float, sd: float) -> Draw:
    size = mean * (1 - mean) / sd**2 - 1
    return lambda rng, n: rng.beta(mean * size, (1 - mean) * size, n)


def bernoulli(p: float) -> Draw:
    return lambda rng, n: (rng.random(n) < p).astype(float)


def graded(rate: float, penalties: bool, shift: float = 0.0) -> Draw:
    def draw(rng: Generator, n: int) -> np.ndarray:
        penalty = rng.choice([0, 0.06, 0.08, 0.12], n, p=[0.7, 0.1, 0.1, 0.1]) if penalties else 0
        return np.minimum(1, 0.3 + 0.1 * rng.poisson(rate, n) - penalty) + shift

    return draw


def rare_failures(rng: Generator, n: int) -> np.ndarray:
    return 0.8 * (rng.random(n) < 0.875)


class World(NamedTuple):
    control: Draw
    equal: Draw
    at_margin: Draw
    """A treatment whose mean is worse by exactly the margin."""
    ratio: int = 1
    """The control's sessions for each of the treatment's."""


BETA = World(beta(0.45, 0.18), beta(0.45, 0.18), beta(0.35, 0.18))
UNEQUAL = World(beta(0.45, 0.08), beta(0.45, 0.25), beta(0.35, 0.25))
MOSTLY_PASS = World(bernoulli(0.9), bernoulli(0.9), bernoulli(0.8))
WORLDS = {
    "Beta, mean 0.45, sd 0.18": BETA,
    "0.3 + 0.1·Poisson(1), penalties": World(graded(1, True), graded(1, True), graded(1, True, -MARGIN)),
    "0.3 + 0.1·Poisson(0.1)": World(graded(0.1, False), graded(0.1, False), graded(0.1, False, -MARGIN)),
    "Bernoulli 0.5": World(bernoulli(0.5), bernoulli(0.5), bernoulli(0.4)),
    "Bernoulli 0.9": MOSTLY_PASS,
    "sd 0.08 against 0.25": UNEQUAL,
    "Beta, arms 3:1": BETA._replace(ratio=3),
    "Unequal sd, arms 3:1": UNEQUAL._replace(ratio=3),
    "Bernoulli 0.9, arms 3:1": MOSTLY_PASS._replace(ratio=3),
    "Steady 0.8; the loss is rare failures": World(beta(0.8, 0.03), beta(0.8, 0.03), rare_failures),
}


def gate(
    cells: list[tuple[np.ndarray, np.ndarray]], margin: float = MARGIN, days: int = 1
) -> list[tuple[str | None, int]]:
    """Each cell's verdict, and the smaller arm's count when it came."""
    sessions = [
        SessionBrief(
            "",
            "h",
            "m",
            effort,
            "transcript",
            category=str(index),
            reward=reward,
            reward_source="explicit",
            ended_at=ended,
        )
        for index, arms in enumerate(cells)
        for effort, rewards in zip(("high", "medium"), arms, strict=True)
        for reward, ended in zip(rewards.tolist(), _times(len(rewards), len(arms[1])), strict=True)
    ]
    sessions.sort(key=lambda session: session.ended_at)
    experiment = Experiment(
        id="e",
        name="e",
        harness="h",
        models=["m"],
        categories=[str(index) for index in range(len(cells))],
        control="high",
        treatments=["medium"],
        started_at=START,
        days=days,
        margin=margin,
        extensions=[START] * (len(cells[0][1]) // PER_DAY // days + 6),
    )
    now = START + timedelta(days=36500)
    window = window_of(experiment, gather(experiment, sessions, {}, now), now)
    return [(series.verdict, series.looks[-1].n) for series in window.series]


@cache
def _times(count: int, smaller: int) -> list[datetime]:
    """An arm's end times, spread evenly over the days that the smaller arm takes."""
    return [START + timedelta(days=(n + 1) * smaller / count / PER_DAY) for n in range(count)]


def _peeks(control: np.ndarray, treatment: np.ndarray) -> list[np.ndarray]:
    """Count, sum and sum of squares of each arm at the end of each day."""
    columns = []
    for arm in (control, treatment):
        n = np.arange(PER_DAY, len(treatment) + 1, PER_DAY) * (len(arm) // len(treatment))
        columns += [n, np.cumsum(arm)[n - 1], np.cumsum(arm**2)[n - 1]]
    return columns


def welch(control: np.ndarray, treatment: np.ndarray) -> int | None:
    """The treatment's count at the first daily peek with p < 0.05."""
    na, sa, qa, nb, sb, qb = _peeks(control, treatment)
    sd_a, sd_b = (np.sqrt(np.maximum(q - s * s / n, 0) / (n - 1)) for n, s, q in ((na, sa, qa), (nb, sb, qb)))
    with np.errstate(all="ignore"):
        p = stats.ttest_ind_from_stats(sa / na, sd_a, na, sb / nb, sd_b, nb, equal_var=False).pvalue
    return next((int(n) for n in nb[(p < 0.05) & (sd_a + sd_b > 1e-6)]), None)


def gbstats(control: np.ndarray, treatment: np.ndarray, tuning: float | None, silent_before: int = 0) -> int | None:
    """The treatment's count at the first daily peek whose interval excludes zero."""
    config = SequentialConfig(difference_type="absolute", **({"sequential_tuning_parameter": tuning} if tuning else {}))
    for na, sa, qa, nb, sb, qb in zip(*(column.tolist() for column in _peeks(control, treatment)), strict=True):
        a, b = SampleMeanStatistic(n=na, sum=sa, sum_squares=qa), SampleMeanStatistic(n=nb, sum=sb, sum_squares=qb)
        if nb >= silent_before and min(a.variance, b.variance) > 1e-12:
            low, high = SequentialTwoSidedTTest(a, b, config).confidence_interval
            if low > 0 or high < 0:
                return nb
    return None


def error_rates(name: str, trials: int, tuning: float | None = None, days: int = 1) -> list[float]:
    """False verdicts with one cell, with no margin and with four cells; false no_worse; and then the peers."""
    world, rng = WORLDS[name], np.random.default_rng(list(WORLDS).index(name))

    def cell(treatment: Draw) -> tuple[np.ndarray, np.ndarray]:
        return world.control(rng, HORIZON * world.ratio), treatment(rng, HORIZON)

    def wrong(cells: list[tuple[np.ndarray, np.ndarray]], verdicts: tuple[str, ...], margin: float = MARGIN) -> bool:
        return any(verdict in verdicts for verdict, _ in gate(cells, margin, days))

    equal = [cell(world.equal) for _ in range(trials)]
    rates = [
        [wrong([one], ("better", "worse")) for one in equal],
        [wrong([one], ("better", "worse"), NO_MARGIN) for one in equal],
        [wrong([cell(world.equal) for _ in range(4)], ("better", "worse")) for _ in range(trials // 2)],
        [wrong([cell(world.at_margin)], ("no_worse", "better")) for _ in range(trials)],
    ]
    if tuning:
        rates.append([welch(*one) is not None for one in equal])
        rates.append([gbstats(*one, None) is not None for one in equal[: trials // 2]])
        rates.append([gbstats(*one, tuning, LOOKS[0]) is not None for one in equal[: trials // 2]])
    return [float(np.mean(outcomes)) for outcomes in rates]


GAINS = {"a gain, as `better`": ("better",), "a gain, as `better` or `no_worse`": ("better", "no_worse")}


def detections(method: str | float | None, trials: int) -> list[int | None]:
    """When each trial finds a true difference of 0.10. Every method sees the same trials.

    The difference is a loss, because on a gain the gate usually stops at `no_worse`, which the peers cannot say.
    """
    rng, found = np.random.default_rng(100), []
    for _ in range(trials):
        arms = beta(0.55, 0.18)(rng, LOOKS[-1]), BETA.control(rng, LOOKS[-1])
        if isinstance(method, str):
            ((verdict, n),) = gate([arms[::-1] if method in GAINS else arms])
            found.append(n if verdict in GAINS.get(method, ("worse",)) else None)
        else:
            found.append(gbstats(*arms, method, LOOKS[0] if method else 0))
    return found


def power(found: list[int | None], size: int) -> float:
    return float(np.mean([n is not None and n <= size for n in found]))


def report_power(pool: Executor, trials: int) -> float:
    """Print the table of power, and return the tuning with which gbstats had the most."""
    methods = ["gate", None, *TUNINGS, *GAINS]
    found = dict(zip(methods, pool.map(detections, methods, repeat(trials)), strict=True))
    best = max(TUNINGS, key=lambda tuning: sum(power(found[tuning], size) for size in LOOKS))
    sizes = sorted({*LOOKS, 36, 72, 144})
    names = {"gate": "The gate", None: "gbstats, default"}
    names |= {tuning: f"gbstats, tuned to {tuning}" for tuning in TUNINGS}
    names |= {gain: f"The gate on {gain}" for gain in GAINS}
    table(
        f"Power for a loss of 0.10, by sessions in each arm ({trials:,} trials; best tuning {best})",
        ["Method", *map(str, sizes)],
        [[names[method], *(f"{power(found[method], size):.1%}" for size in sizes)] for method in methods],
    )
    for size in LOOKS:
        target(power(found["gate"], size) >= power(found[best], size), f"power at {size} no lower than tuned gbstats")
    return best


def report_streams(pool: Executor, trials: int, tuning: float) -> None:
    rates = list(pool.map(error_rates, WORLDS, repeat(trials), repeat(tuning)))
    ours = ["Gate", "Gate, no margin", "Gate, 4 cells", "Gate, false no_worse"]
    table(
        f"False verdicts up to {HORIZON} sessions an arm ({trials:,} trials; half for four cells and for gbstats)",
        ["World", *ours, "Welch, daily", "gbstats", "gbstats, tuned"],
        [[name, *(f"{rate:.1%}" for rate in row)] for name, row in zip(WORLDS, rates, strict=True)],
    )
    for column, what in enumerate(ours):
        target(max(row[column] for row in rates) <= 0.05, f"{what}: at most 5% in every world")


def report_tables(pool: Executor, trials: int) -> None:
    rates = list(pool.map(table_error_rates, TABLE_WORLDS, repeat(trials)))
    rows = []
    for name, world in zip(TABLE_WORLDS, rates, strict=True):
        rows.append(
            [name, *(f"{difference:.1%} / {no_worse:.1%}" for difference, no_worse in zip(*world, strict=True))]
        )
    table(f"False verdicts on tables: a difference / no_worse ({trials:,} trials)", ["World", *METHODS], rows)
    for column, method in enumerate(METHODS[:-1]):
        highest = max(max(world.false_difference[column], world.false_no_worse[column]) for world in rates)
        target(highest <= 0.05, f"{method}: at most 5% on every table")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="for each stream")
    parser.add_argument("--table-trials", type=int, default=1000, help="for each table")
    parser.add_argument("--only", choices=["streams", "tables"])
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        if arguments.only != "tables":
            best_tuning = report_power(pool, arguments.trials)
            report_streams(pool, arguments.trials, best_tuning)
        if arguments.only != "streams":
            report_tables(pool, arguments.table_trials)
    finish()


if __name__ == "__main__":
    main()
