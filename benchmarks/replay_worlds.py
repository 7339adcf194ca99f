"""Simulated tasks for bench_replay.py. In each world the treatment's true mean is the control's less `loss`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

REPEATS = 5
FEW_TASKS = 40


class Arms(NamedTuple):
    """Rewards by task and repeat. NaN is an attempt that was lost for good."""

    control: np.ndarray
    treatment: np.ndarray

    @property
    def repeats(self) -> int:
        return self.control.shape[1]


def _passes(rng: Generator, chances: np.ndarray, repeats: int = 1) -> np.ndarray:
    return (rng.random((len(chances), repeats)) < chances[:, np.newaxis]).astype(float)


def easy_and_hard(rng: Generator, sessions: int, loss: float) -> Arms:
    mean = 2 / 3
    chances = rng.beta(mean, 1 - mean, sessions)
    return Arms(_passes(rng, chances), _passes(rng, chances * (1 - loss / mean)))


def coin_flips(rng: Generator, sessions: int, loss: float) -> Arms:
    chances = np.full(sessions, 0.5)
    return Arms(_passes(rng, chances), _passes(rng, chances - loss))


def rare_failures(rng: Generator, sessions: int, loss: float) -> Arms:
    chances = np.full(sessions, 0.98)
    return Arms(_passes(rng, chances), _passes(rng, chances - loss))


def lost_failures(rng: Generator, sessions: int, loss: float) -> Arms:
    control, treatment = easy_and_hard(rng, sessions, loss)
    treatment[(treatment == 0) & (rng.random(treatment.shape) < 0.3)] = np.nan
    return Arms(control, treatment)


def lost_at_random(rng: Generator, sessions: int, loss: float) -> Arms:
    arms = easy_and_hard(rng, sessions, loss)
    for rewards in arms:
        rewards[rng.random(rewards.shape) < 0.02] = np.nan
    return arms


def repeated_tasks(rng: Generator, sessions: int, loss: float) -> Arms:
    """The treatment helps some tasks and hurts others, so a task's repeats are far from independent."""
    chances = np.full(sessions // REPEATS, 0.5)
    effects = rng.permutation(np.resize([-0.35, 0.35], len(chances)))
    return Arms(_passes(rng, chances, REPEATS), _passes(rng, chances + effects - loss, REPEATS))


def always_lost(rng: Generator, sessions: int, loss: float) -> Arms:
    """Of a few tasks, the control passes all in every round, and the treatment fails the same ones each time."""
    control = np.ones((FEW_TASKS, sessions // FEW_TASKS))
    failed = rng.permutation(FEW_TASKS) < round(loss * FEW_TASKS)
    return Arms(control, control * ~failed[:, np.newaxis])


def graded(rng: Generator, sessions: int, loss: float) -> Arms:
    """The reward is the share of ten checks that pass."""
    chances = rng.uniform(0.3, 0.9, (sessions, 1))
    return Arms(rng.binomial(10, chances) / 10, rng.binomial(10, chances - loss) / 10)


def steady_grades(rng: Generator, sessions: int, loss: float) -> Arms:
    """All of the loss is in rare zeros, so the first tasks often show hardly any spread."""
    control, treatment = rng.choice([0.75, 0.8, 0.85], (2, sessions, 1))
    return Arms(control, treatment * _passes(rng, np.full(sessions, 1 - loss / 0.8)))


WORLDS: dict[str, Callable[[Generator, int, float], Arms]] = {
    "Pass/fail, easy and hard tasks": easy_and_hard,
    "Pass/fail, every task a coin flip": coin_flips,
    "Rare failures: the control passes 98%": rare_failures,
    "30% of the treatment's failures lost": lost_failures,
    "2% of all attempts lost": lost_at_random,
    f"{REPEATS} rounds, an effect of ±0.35 by task": repeated_tasks,
    f"Rounds of {FEW_TASKS} tasks, of which a few are always failed": always_lost,
    "Graded: ten checks a task": graded,
    "Graded: a steady 0.8, and the loss is rare zeros": steady_grades,
}
