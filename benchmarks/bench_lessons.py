"""The auto-archiver on simulated worlds, beside thresholds on raw and on normalised means.

160 lessons each fire mostly in one of six categories. Ten harm a session by 0.08, and ten help it by as much.
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np

from common import finish, table, target
from effortgate.experiments.lesson_matching import choose
from effortgate.experiments.normalisation import Baselines
from effortgate.gates.lessons.effects import report
from effortgate.gates.lessons.probation import LastDecision, review
from effortgate.tracking.sessions.brief import SessionBrief

START = datetime(2026, 1, 1, tzinfo=UTC)
LESSONS, EFFECT, NOISE_SD = 160, 0.08, 0.15
CATEGORY_MEANS = np.array([0.57, 0.45, 0.40, 0.37, 0.35, 0.32])
AT_HOME, ELSEWHERE = 0.15, 0.006
"""A lesson's chance of matching a session in its own category, and in another: about five lessons a session."""
REVIEW_EVERY = 100
THRESHOLD, MIN_SESSIONS = 0.05, 20
"""The peers archive a lesson whose mean lies this far below the global mean."""
HORIZONS = (2000, 8000)
WORLDS = ("Plain", "Lessons fire together", "Lessons fire when work goes badly")
NAMES = [f"{index:03}" for index in range(LESSONS)]
HARMFUL = set(NAMES[:10])
EFFECTS = dict.fromkeys(HARMFUL, -EFFECT) | dict.fromkeys(NAMES[10:20], EFFECT)


def simulate(world: str, seed: int, sessions: int, reviewed: bool) -> tuple[list[SessionBrief], dict[int, set[str]]]:
    """The sessions, and the lessons that the product had archived by each review."""
    rng = np.random.default_rng(seed)
    homes = rng.integers(len(CATEGORY_MEANS), size=LESSONS)
    rows: list[SessionBrief] = []
    standing: dict[str, LastDecision] = {}
    archives: dict[int, set[str]] = {}
    archived, probation = set[str](), set[str]()
    for index in range(1, sessions + 1):
        category, luck = rng.integers(len(CATEGORY_MEANS)), rng.normal(0, NOISE_SD)
        chances = np.where(homes == category, AT_HOME, ELSEWHERE)
        if world == WORLDS[2]:  # ten harmless lessons match mostly when the session is going badly anyway
            chances[20:30] *= 1.7 if luck < 0 else 0.3
        fired = rng.random(LESSONS) < chances
        if world == WORLDS[1]:  # each harmful lesson has a harmless companion, with it four times in five
            fired[20:30] = np.where(rng.random(10) < 0.8, fired[:10], fired[20:30] & (rng.random(10) < 0.5))
        matched = [NAMES[lesson] for lesson in np.nonzero(fired)[0] if NAMES[lesson] not in archived]
        injected, on_trial, withheld = choose(matched, LESSONS, probation, {}, rng)
        reward = CATEGORY_MEANS[category] + luck + sum(EFFECTS.get(name, 0) for name in injected)
        now = START + timedelta(minutes=index)
        rows.append(
            SessionBrief(
                "",
                "h",
                category=str(category),
                reward=min(1.0, max(0.0, reward)),
                ended_at=now,
                lessons=tuple(injected),
                lessons_on_trial=tuple(on_trial),
                lessons_withheld=tuple(withheld),
            )
        )
        if reviewed and index % REVIEW_EVERY == 0:
            standing |= {
                d.lesson: LastDecision(d.action, now, d.n) for d in review(rows, standing) if d.action != "wait"
            }
            archived, probation = ({n for n, s in standing.items() if s.action == a} for a in ("archive", "probation"))
            archives[index] = archived
    return rows, archives


def below_threshold(rows: list[SessionBrief], normalised: bool) -> set[str]:
    baselines, rewards = Baselines.of(rows), defaultdict(list)
    for row in rows:
        for name in row.lessons:
            rewards[name].append(baselines.normalise(row.reward, row.category) if normalised else row.reward)
    return {
        n
        for n, values in rewards.items()
        if len(values) >= MIN_SESSIONS and np.mean(values) < baselines.overall - THRESHOLD
    }


def trial(world: str, seed: int) -> dict[str, tuple[int, float]]:
    """For each method and horizon: its wrong archives, and the share of the harmful lessons that it archived."""
    observed, _ = simulate(world, seed, HORIZONS[-1], reviewed=False)
    _, archives = simulate(world, seed, HORIZONS[-1], reviewed=True)
    results = {}
    for size in HORIZONS:
        for method, archived in {
            "Raw mean below a threshold": below_threshold(observed[:size], normalised=False),
            "Normalised mean below a threshold": below_threshold(observed[:size], normalised=True),
            "`harmful` in `lessons report`": {r.lesson for r in report(observed[:size], {}) if r.status == "harmful"},
            "`lessons review`": archives[size],
        }.items():
            results[f"{method}, {size:,}"] = len(archived - HARMFUL), len(archived & HARMFUL) / len(HARMFUL)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    seeds = parser.parse_args().seeds
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(trial, *zip(*product(WORLDS, range(seeds)), strict=True)))
    means = {
        method: np.reshape([r[method] for r in results], (len(WORLDS), seeds, 2)).mean(axis=1) for method in results[0]
    }
    table(
        f"Wrong archives / share of harmful lessons archived ({seeds} seeds)",
        ["Method, sessions", *WORLDS],
        [[method, *(f"{wrong:.2f} / {found:.0%}" for wrong, found in row)] for method, row in means.items()],
    )
    for world, (wrong, found) in zip(WORLDS, means[f"`lessons review`, {HORIZONS[-1]:,}"], strict=True):
        target(wrong < 0.5 and found >= 0.65, f"under 0.5 wrong archives and at least 65% found: {world}")
    finish()


if __name__ == "__main__":
    main()
