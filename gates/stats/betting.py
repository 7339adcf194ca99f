"""The rule for any number of looks at tasks that come in a fixed, random order: testing by betting.

It holds if the order and the stakes were fixed beforehand, and a task counts only once all before it are back.
See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting".
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from effortgate.gates.stats.intervals import ALPHA, Interval

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LOWEST = -1 + 1e-9
"""The lowest supposed difference that is tried. At −1 itself the odds are infinite."""
BETTER_SHARE = 0.2
"""With equal arms, `better` may take this share of α, and `worse` the rest."""


class Bets(NamedTuple):
    """The shares of their wealth that the bettors stake on every task, and the mean wealth that each verdict takes."""

    stakes: tuple[float, ...]
    no_worse: float
    better: float
    worse: float

    @classmethod
    def at(cls, margin: float, ladders: int = 1, shares_worse: bool = False) -> "Bets":
        """The ladders share the chance of a false pass, and with `shares_worse` that of a false `worse` too."""
        scale = min(max(margin, 0.01), 0.10)
        return cls(
            stakes=(2.5 * scale, 4 * scale, 6 * scale, 0.95),
            no_worse=ladders / ALPHA,
            better=ladders / (BETTER_SHARE * ALPHA),
            worse=(ladders if shares_worse else 1) / ((1 - BETTER_SHARE) * ALPHA),
        )


class TaskDifference(NamedTuple):
    """The treatment's reward on one task less the control's. The two ends differ only if an attempt has no result."""

    least: float
    most: float

    @classmethod
    def of(cls, control: Sequence[float | None], treatment: Sequence[float | None]) -> "TaskDifference":
        """From each arm's rewards on the task, with None for an attempt that is lost for good or put off."""
        least = _mean_reward(treatment, if_lost=0.0) - _mean_reward(control, if_lost=1.0)
        most = _mean_reward(treatment, if_lost=1.0) - _mean_reward(control, if_lost=0.0)
        return cls(least, most)


def difference_interval(tasks: Sequence[TaskDifference], bets: Bets) -> Interval:
    """The mean difference. Each end holds over all looks together, and takes the worst case for a missing result.

    The estimate is of the tasks that miss none, or 0 without any.
    """
    low = lower_end([task.least for task in tasks], bets)
    high = -_bound([-task.most for task in tasks], bets.stakes, bets.worse)
    complete = [task.least for task in tasks if task.least == task.most]
    return Interval(fmean(complete) if complete else 0.0, low, high)


def lower_end(differences: Sequence[float], bets: Bets) -> float:
    """It passes zero only with the wealth that `better` takes."""
    low = _bound(differences, bets.stakes, bets.no_worse)
    return low if low <= 0 else max(0.0, _bound(differences, bets.stakes, bets.better))


class Bettors:
    """The wealth of those who bet that the margin is kept, and of those who bet on a loss, kept up task by task.

    An end of the interval passes a value exactly when the bettors against it reach their goal. So this says when the
    interval gives a verdict, at a fraction of the interval's cost.
    """

    def __init__(self, bets: Bets, margin: float) -> None:
        self._bets, self._at_margin = bets, 1 + max(-margin, LOWEST)
        self._on_keeping = self._on_a_loss = [1.0] * len(bets.stakes)

    def add(self, task: TaskDifference) -> None:
        self._on_keeping = self._after(self._on_keeping, (1 + task.least) / self._at_margin)
        self._on_a_loss = self._after(self._on_a_loss, 1 - task.most)

    @property
    def have_won(self) -> bool:
        bets, count = self._bets, len(self._bets.stakes)
        return sum(self._on_keeping) >= count * bets.no_worse or sum(self._on_a_loss) >= count * bets.worse

    def _after(self, wealths: Sequence[float], payoff: float) -> list[float]:
        stakes = self._bets.stakes
        return [wealth * (1 - stake + stake * payoff) for wealth, stake in zip(wealths, stakes, strict=True)]


def gives_a_verdict(ends: "NDArray[np.float64]", bets: Bets, margin: float) -> "NDArray[np.bool_]":
    """What `Bettors` says after each task, for many orders at once. The last two axes are the task and its two ends."""
    import numpy as np

    def reach(payoffs: "NDArray[np.float64]", goal: float) -> "NDArray[np.bool_]":
        log_wealths = [np.log(1 - stake + stake * payoffs).cumsum(axis=-1) for stake in bets.stakes]
        return np.asarray(np.logaddexp.reduce(log_wealths) >= math.log(len(bets.stakes) * goal))

    return reach((1 + ends[..., 0]) / (1 + max(-margin, LOWEST)), bets.no_worse) | reach(1 - ends[..., 1], bets.worse)


def _mean_reward(attempts: Sequence[float | None], if_lost: float) -> float:
    return math.fsum([if_lost if reward is None else reward for reward in attempts]) / len(attempts)


def _bound(differences: Sequence[float], stakes: Sequence[float], goal: float) -> float:
    """The supposed mean against which the bettors would have multiplied their wealth by `goal`."""
    import numpy as np
    from scipy.optimize import brentq

    shares = np.array(stakes)[:, np.newaxis]
    payoffs = 1 + np.array(differences, dtype=float)

    def log_wealth_beyond_goal(supposed: float) -> float:
        log_wealths = np.log(1 - shares + shares * payoffs / (1 + supposed)).sum(axis=1)
        return float(np.logaddexp.reduce(log_wealths)) - math.log(len(stakes) * goal)

    if log_wealth_beyond_goal(LOWEST) <= 0:
        return -1.0
    return float(brentq(log_wealth_beyond_goal, LOWEST, 1.0))
