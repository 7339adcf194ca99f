"""What the search for the cheapest arm costs, beside the first rules, and how often its ladders pass a bad arm.

Both are the product's own `Search`. Under the first rules every treatment runs every task until each has a verdict.
"""

import argparse
import csv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from bench_replay import MARGIN, MAX_FALSE, RESULTS, SEED
from common import finish, table, target
from effortgate.experiments.definition import FIRST_RULES
from simulated_search import Attempt, replay_of, run_search

MOST_TASKS = 800
FEW_TASKS = 40
MOST_SESSIONS = 400
MIN_DECIDED = 0.55
TASK_SPREAD = 1.8
"""Of the tasks' log odds. With it an effort that passes half of them disagrees with itself on about 30%."""

World = Callable[[Generator], Attempt]
Results = Mapping[str, np.ndarray]
"""For each model, a row of reward and cost for each task."""


def read_results(path: Path) -> Results:
    with path.open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["instance_id"])
    models = dict.fromkeys(row["model"] for row in rows)
    return {
        model: np.array([(row["resolved"] == "True", float(row["cost"])) for row in rows if row["model"] == model])
        for model in models
    }


def resampled(results: Results) -> World:
    def world(rng: Generator) -> Attempt:
        tasks = rng.integers(len(next(iter(results.values()))), size=MOST_TASKS)
        return lambda slot: tuple(results[slot.arm][tasks[int(slot.task)]].tolist())

    return world


def efforts(arms: Mapping[str, tuple[float, float]], n_tasks: int = MOST_TASKS, rounds: int = 1) -> World:
    """Each arm has a pass rate on a task of middling difficulty, and a mean cost. Tasks differ in both."""

    def world(rng: Generator) -> Attempt:
        ease, size = rng.normal(0, TASK_SPREAD, (n_tasks, 1)), rng.lognormal(-0.125, 0.5, (n_tasks, 1))
        rewards = {arm: rng.random((n_tasks, rounds)) < expit(logit(rate) + ease) for arm, (rate, _) in arms.items()}
        costs = {arm: cost * size * rng.lognormal(-0.03, 0.25, (n_tasks, rounds)) for arm, (_, cost) in arms.items()}
        return lambda slot: tuple(float(each[slot.arm][int(slot.task), slot.repeat]) for each in (rewards, costs))

    return world


def median_dollars(arms: Sequence[str], world: World, trials: int, jobs: int = 1, **definition: object) -> float:
    replay = replay_of(arms, MOST_TASKS, **definition)
    return median(run_search(replay, world(np.random.default_rng([SEED, n])), jobs).dollars for n in range(trials))


def costs(trials: int) -> None:
    three = {"m@high": (0.75, 4), "m@medium": (0.75, 2.2), "m@low": (0.45, 1.1)}
    four = {"m@xhigh": (0.76, 7), **three}
    all_pass: World = lambda _: lambda slot: (1.0, 1.0 if slot.arm == "m@high" else 0.3)  # noqa: E731
    cases = [
        ("Simulated: one model's three efforts", list(three), efforts(three), 0.65),
        ("Simulated: one model's four efforts", list(four), efforts(four), 0.65),
        ("Simulated: every attempt passes, at 0.3× the cost", ["m@high", "m@low"], all_pass, 0.4),
    ]
    if RESULTS.is_file():
        results = read_results(RESULTS)
        models = ["claude-opus-4-5", *(model for model in results if model != "claude-opus-4-5")]
        cases[:0] = [
            ("SWE-bench: claude-opus-4-5 against seven models", models, resampled(results), 0.6),
            ("SWE-bench: gpt-5.1-codex against gpt-5.1", ["gpt-5.1-codex", "gpt-5.1"], resampled(results), 0.9),
        ]
    else:
        print("SKIPPED: the SWE-bench rows and their targets, as its results are not there")
    rows, ratios = [], []
    for name, arms, world, most in cases:
        first = median_dollars(arms, world, trials, vary="model", rules=FIRST_RULES)
        ours, with_jobs = (median_dollars(arms, world, trials, jobs, vary="arm") for jobs in (1, 4))
        rows.append([name, f"${first:,.0f}", f"${ours:,.0f}", f"{ours / first:.2f}×", f"{with_jobs / first:.2f}×"])
        ratios.append((name, ours / first, most))
    table(f"Median dollars to the end ({trials} trials)", ["Case", "First rules", "Search", "Ratio", "4 jobs"], rows)
    for name, ratio, most in ratios:
        target(ratio <= most, f"{name}: at most {most}×: {ratio:.2f}×")


def share_decided(trials: int, **definition: object) -> float:
    """Of replays of two equal efforts on few tasks, within so many sessions."""
    arms, rounds = {"m@high": (0.75, 2), "m@medium": (0.75, 1)}, MOST_SESSIONS // FEW_TASKS
    replay, world = replay_of(list(arms), FEW_TASKS, **definition), efforts(arms, FEW_TASKS, rounds)
    found = (run_search(replay, world(np.random.default_rng([SEED, n])), 1, MOST_SESSIONS) for n in range(trials))
    return fmean(searched.states["m@medium"] in ("no_worse", "better", "worse") for searched in found)


def few_tasks(trials: int) -> None:
    first = share_decided(trials, vary="model", rules=FIRST_RULES, repeats=MOST_SESSIONS // FEW_TASKS // 2)
    ours = share_decided(trials, vary="arm", repeats=MOST_SESSIONS // FEW_TASKS)
    title = (
        f"Simulated: equal efforts on {FEW_TASKS} tasks, with a verdict in {MOST_SESSIONS} sessions ({trials} trials)"
    )
    table(title, ["First rules", "Search"], [[f"{first:.0%}", f"{ours:.0%}"]])
    target(ours >= MIN_DECIDED, f"a verdict in at least {MIN_DECIDED:.0%}: {ours:.0%}")


def passes_a_bad_arm(trials: int, n_ladders: int, control_rate: float, jobs: int) -> float:
    """Every rung loses exactly the margin on each of the few tasks, which run in rounds."""
    arms = ["m@xhigh", *(f"m{n}@{effort}" for n in range(n_ladders) for effort in ("high", "medium", "low"))]
    replay = replay_of(arms, FEW_TASKS, vary="arm", repeats=8)

    def is_false(rng: Generator) -> bool:
        chances = np.clip(rng.normal(control_rate, 1 - control_rate, FEW_TASKS), MARGIN, 1).tolist()

        def attempt(slot):
            is_control = slot.arm == replay.control
            chance = chances[int(slot.task)] - (0 if is_control else MARGIN)
            return float(rng.random() < chance), 1.0 if is_control else 0.5

        return any(rung.has_passed for rung in run_search(replay, attempt, jobs).search.rungs.values())

    return fmean(is_false(np.random.default_rng([SEED, n])) for n in range(trials))


def bad_ladders(trials: int) -> None:
    worlds = {
        "One ladder": (1, 0.7),
        "One ladder, and a control that always passes": (1, 1.0),
        "Three ladders": (3, 0.7),
    }
    rates = {name: [passes_a_bad_arm(trials, *world, jobs) for jobs in (1, 4)] for name, world in worlds.items()}
    table(
        f"Simulated: any of three rungs a ladder passes, though each loses exactly the margin ({trials:,} trials)",
        ["World", "1 job", "4 jobs"],
        [[name, *(f"{rate:.1%}" for rate in found)] for name, found in rates.items()],
    )
    worst = max(map(max, rates.values()))
    target(worst <= MAX_FALSE, f"at most 5% false verdicts in each world: {worst:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    costs(trials // 5)
    few_tasks(trials // 2)
    bad_ladders(trials)
    finish()


if __name__ == "__main__":
    main()
