"""The regret of the product's two policies on simulated worlds, beside MABWiser's Thompson sampling and UCB1."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from mabwiser.mab import MAB, LearningPolicy

from common import finish, table, target
from effortgate.experiments.routing.learner import Learner
from effortgate.experiments.routing.policies import draw_arms
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Routing, Settings

SESSIONS, CATEGORIES, NOISE_SD = 2000, 6, 0.18
ARMS = [Arm("h", model, effort) for model in "abcd" for effort in ("low", "high")]


class World(NamedTuple):
    """The standard deviations of the effects on a cell's mean reward."""

    model: float = 0.05
    arm: float = 0.025
    cell: float = 0.025
    pass_fail: bool = False
    changes_midway: bool = False
    hidden_gem: float = 0
    """Added to one arm in each category."""


GRADED = {f"Graded, category × arm sd {sd}": World(cell=sd) for sd in (0, 0.025, 0.05)}
WORLDS = GRADED | {
    "Pass/fail": World(pass_fail=True),
    "Arms change midway": World(changes_midway=True),
    "Bad fit: nothing shared, cell sd 0.2": World(0, 0, 0.2),
    "Bad fit: one arm 0.3 ahead in each category": World(0, 0, 0.01, hidden_gem=0.3),
    "Bad fit: pass/fail, cell sd 0.25": World(0, 0, 0.25, pass_fail=True),
    "Bad fit: near-equal arms": World(0.01, 0.005, 0.005),
}
POLICIES = ("pooled", "pooled, half-life 500", "beta", "MABWiser Thompson", "MABWiser UCB1", "UCB1, alpha 0.15")


def means_of(world: World, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    means = levels[:, None] + np.repeat(rng.normal(0, world.model, 4), 2) + rng.normal(0, world.arm, len(ARMS))
    means = means + rng.normal(0, world.cell, means.shape)
    means[range(CATEGORIES), rng.integers(len(ARMS), size=CATEGORIES)] += world.hidden_gem
    return means.clip(0.05, 0.95)


class Product:
    def __init__(self, policy: str, rng: np.random.Generator) -> None:
        self.learner = Learner(Settings(routing=Routing(half_life=500 if "half-life" in policy else 0)))
        self.policy, self.rng = policy.partition(",")[0], rng

    def choose(self, category: int) -> int:
        return int(
            np.argmax([draw.score for draw in draw_arms(self.learner, str(category), ARMS, self.policy, 0, self.rng)])
        )

    def learn(self, category: int, arm: int, reward: float) -> None:
        self.learner.update(
            SessionBrief("", *ARMS[arm], category=str(category), reward=reward, reward_source="explicit")
        )


class Peer:
    """One bandit for each category. Each tries every arm once first, which MABWiser leaves to its caller."""

    def __init__(self, policy: str, rng: np.random.Generator) -> None:
        self.thompson, self.rng = "Thompson" in policy, rng
        rule = (
            LearningPolicy.ThompsonSampling()
            if self.thompson
            else LearningPolicy.UCB1(0.15 if "alpha" in policy else 1)
        )
        self.bandits = [MAB(list(range(len(ARMS))), rule, seed=int(rng.integers(2**31))) for _ in range(CATEGORIES)]
        self.pulls = [0] * CATEGORIES

    def choose(self, category: int) -> int:
        return self.pulls[category] if self.pulls[category] < len(ARMS) else self.bandits[category].predict()

    def learn(self, category: int, arm: int, reward: float) -> None:
        self.pulls[category] += 1  # its Thompson sampling takes 0 or 1, so a grade is a coin with that chance
        self.bandits[category].partial_fit([arm], [int(self.rng.random() < reward) if self.thompson else reward])


def regret(name: str, policy: str, seed: int, sessions: int = SESSIONS) -> float:
    world, rng = WORLDS[name], np.random.default_rng(seed)
    levels = rng.uniform(0.32, 0.57, CATEGORIES)
    phases = [means_of(world, levels, rng) for _ in range(2)]
    categories = rng.integers(CATEGORIES, size=sessions).tolist()
    agent, total = (Product if policy.startswith(("pooled", "beta")) else Peer)(policy, rng), 0.0
    for index, category in enumerate(categories):
        means = phases[world.changes_midway and index >= sessions // 2][category]
        mean = means[arm := agent.choose(category)]
        size = mean * (1 - mean) / NOISE_SD**2 - 1
        agent.learn(
            category, arm, float(rng.random() < mean) if world.pass_fail else rng.beta(mean * size, (1 - mean) * size)
        )
        total += means.max() - mean
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(regret, *zip(*product(WORLDS, POLICIES, range(seeds)), strict=True), chunksize=seeds))
    means = np.reshape(results, (len(WORLDS), len(POLICIES), seeds)).mean(axis=2)
    by_world = {name: dict(zip(POLICIES, row, strict=True)) for name, row in zip(WORLDS, means, strict=True)}
    table(
        f"Mean regret over {SESSIONS:,} sessions, {CATEGORIES} categories and {len(ARMS)} arms ({seeds} seeds)",
        ["World", *POLICIES, "pooled ÷ beta"],
        [
            [
                name,
                *(f"**{r:.1f}**" if r == min(row.values()) else f"{r:.1f}" for r in row.values()),
                f"{row['pooled'] / row['beta']:.2f}",
            ]
            for name, row in by_world.items()
        ],
    )
    for name in GRADED:
        target(by_world[name]["pooled"] <= 0.4 * by_world[name]["beta"], f"at most 0.4× Beta sampling's regret: {name}")
    for name, row in by_world.items():
        target(
            row["pooled"] < min(row["MABWiser Thompson"], row["MABWiser UCB1"]), f"below MABWiser's defaults: {name}"
        )
    finish()


if __name__ == "__main__":
    main()
