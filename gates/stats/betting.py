"""The rule for any number of looks at tasks that come in random order: testing by betting.

It holds if the order and the repeats were fixed beforehand, and a task counts only once all before it are back.
See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting".
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from effortgate.gates.stats.intervals import Interval

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

STAKES = (0.25, 0.5, 0.75, 0.95)
"""The shares of their wealth that four bettors stake on every task."""
LOWEST = -1 + 1e-9
"""The lowest supposed difference that is tried. At −1 itself the odds are infinite."""


class TaskDifference(NamedTuple):
    """The treatment's mean reward on one task less the control's. The two ends differ only if an attempt was lost."""

    least: float
    most: float

    @classmethod
    def of(cls, control: Sequence[float | None], treatment: Sequence[float | None]) -> "TaskDifference":
        """From each arm's rewards on the task, with None for an attempt that is lost for good."""
        least = _mean_reward(treatment, if_lost=0.0) - _mean_reward(control, if_lost=1.0)
        most = _mean_reward(treatment, if_lost=1.0) - _mean_reward(control, if_lost=0.0)
        return cls(least, most)


def difference_interval(tasks: Sequence[TaskDifference], alpha: float) -> Interval:
    """The mean difference. Over all looks together, the interval misses the truth with a chance of at most `alpha`.

    Each bound takes the worst case for lost attempts. The estimate is of the tasks that lost none, or 0 without any.
    """
    low = _lower_bound([task.least for task in tasks], alpha)
    high = -_lower_bound([-task.most for task in tasks], alpha)
    complete = [task.least for task in tasks if task.least == task.most]
    return Interval(fmean(complete) if complete else 0.0, low, high)


def verdicts_at(tasks: Sequence[TaskDifference], alpha: float, margin: float) -> list[int]:
    """Each number of tasks after which the interval gives a verdict."""
    import numpy as np

    return [int(index) + 1 for index in gives_a_verdict(np.array(tasks).reshape(-1, 2), alpha, margin).nonzero()[0]]


def gives_a_verdict(ends: "NDArray[np.float64]", alpha: float, margin: float) -> "NDArray[np.bool_]":
    """The same for many orders at once: the last two axes are the task, and the two ends of its difference.

    A bound passes a value exactly when the bettors against that value reach their goal, so this needs no interval.
    """
    return _low_exceeds(ends[..., 0], -margin, alpha) | _low_exceeds(-ends[..., 1], 0.0, alpha)


def _low_exceeds(differences: "NDArray[np.float64]", value: float, alpha: float) -> "NDArray[np.bool_]":
    import numpy as np

    payoffs = (1 + differences) / (1 + max(value, LOWEST))
    log_wealths = [np.log(1 - stake + stake * payoffs).cumsum(axis=-1) for stake in STAKES]
    log_mean_wealth = np.logaddexp.reduce(log_wealths) - math.log(len(STAKES))
    return np.asarray(log_mean_wealth > math.log(2 / alpha))


def _mean_reward(attempts: Sequence[float | None], if_lost: float) -> float:
    return fmean(if_lost if reward is None else reward for reward in attempts)


def _lower_bound(differences: Sequence[float], alpha: float) -> float:
    """The supposed mean against which the bettors would have multiplied their wealth by 2/α."""
    import numpy as np
    from scipy.optimize import brentq

    stakes = np.array(STAKES)[:, np.newaxis]
    payoffs = 1 + np.array(differences, dtype=float)

    def log_wealth_beyond_goal(supposed: float) -> float:
        log_wealths = np.log(1 - stakes + stakes * payoffs / (1 + supposed)).sum(axis=1)
        log_mean_wealth = float(np.logaddexp.reduce(log_wealths)) - math.log(len(STAKES))
        return log_mean_wealth - math.log(2 / alpha)

    if log_wealth_beyond_goal(LOWEST) <= 0:
        return -1.0
    return float(brentq(log_wealth_beyond_goal, LOWEST, 1.0))
