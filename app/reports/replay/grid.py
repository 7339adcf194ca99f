"""A replay's results as a grid of tasks by arms."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from effortgate.experiments.definition import Replay
from effortgate.gates.replay.results import AttemptResult, ReplayReadout

Kind = Literal["passed", "partial", "failed", "lost", "waiting"]
SYMBOLS: dict[Kind, str] = {"passed": "✓", "partial": "5", "failed": "×", "lost": "?", "waiting": "·"}
MEANINGS: dict[Kind, str] = {
    "passed": "full reward",
    "partial": "part of it, in tenths",
    "failed": "no reward",
    "lost": "lost for good",
    "waiting": "not run, or not back",
}


class Square(NamedTuple):
    """One arm on one task."""

    arm: str
    attempts: list[AttemptResult]
    """The repeats that are back."""
    repeats: int

    @property
    def reward(self) -> float | None:
        """The mean, once every repeat has one."""
        rewards = [attempt.reward for attempt in self.attempts if attempt.reward is not None]
        return fmean(rewards) if len(rewards) == self.repeats else None

    @property
    def cost(self) -> float | None:
        """The mean of an attempt, if every repeat's is known."""
        costs = [attempt.cost_usd for attempt in self.attempts if attempt.cost_usd is not None]
        return fmean(costs) if len(costs) == self.repeats else None

    @property
    def kind(self) -> Kind:
        if any(attempt.reward is None for attempt in self.attempts):
            return "lost"
        if self.reward is None:
            return "waiting"
        if self.reward == 0:
            return "failed"
        return "passed" if self.reward == 1 else "partial"

    @property
    def symbol(self) -> str:
        if self.kind == "partial" and self.reward:
            return str(min(round(10 * self.reward), 9))
        return SYMBOLS[self.kind]

    @property
    def is_uncounted(self) -> bool:
        """Whether it has a result on which no figure rests."""
        return self.kind != "waiting" and not any(attempt.counted for attempt in self.attempts)

    @property
    def flags(self) -> list[str]:
        """What may have made its reward other than the arm deserves."""
        limits = sorted({attempt.limit for attempt in self.attempts if attempt.limit})
        flags = [f"hit the {limit} limit" for limit in limits]
        if any(attempt.reached_checkout for attempt in self.attempts):
            flags.append("reached into the checkout")
        return flags

    @property
    def result(self) -> str:
        if self.reward is None:
            return MEANINGS[self.kind]
        # Rounding must not make a part of the reward look like all or none of it.
        return f"{min(max(self.reward, 0.01), 0.99):.2f}" if self.kind == "partial" else f"{self.reward:g}"

    @property
    def remarks(self) -> list[str]:
        return [*self.flags, "not counted"] if self.is_uncounted else self.flags

    @property
    def diff_names(self) -> list[str]:
        return [f"{attempt.attempt}.diff" for attempt in self.attempts if attempt.attempt]


class GridTask(NamedTuple):
    number: int
    """Its place in the replay's order, from 1."""
    name: str
    squares: list[Square]
    """One for each arm, the control first."""

    @property
    def gap(self) -> float:
        """Between the best arm and the worst, of those that have a reward."""
        rewards = [square.reward for square in self.squares if square.reward is not None]
        return max(rewards, default=0.0) - min(rewards, default=0.0)

    @property
    def arms_differ(self) -> bool:
        return not math.isclose(self.gap, 0, abs_tol=1e-9)


def grid_of(replay: Replay, readout: ReplayReadout) -> list[GridTask]:
    """The tasks on which anything is back, in their order."""
    dropped = set(readout.dropped_tasks)
    order = (task for task in replay.tasks if task not in dropped)
    numbers = {task: number for number, task in enumerate(order, 1)}
    grid = []
    for task in readout.tasks:
        squares = [
            Square(arm, [attempt for attempt in task.attempts if attempt.arm == arm], replay.repeats)
            for arm in replay.arms
        ]
        grid.append(GridTask(numbers[task.task], task.task, squares))
    return grid


def legend_of(grid: Sequence[GridTask]) -> list[tuple[Kind, str, str]]:
    """Each kind of square that occurs, with its symbol and its meaning."""
    kinds = {square.kind for task in grid for square in task.squares}
    return [(kind, SYMBOLS[kind], MEANINGS[kind]) for kind in SYMBOLS if kind in kinds]
