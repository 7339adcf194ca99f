"""A replay's rule: look after every task, and stop at the first verdict.

A bound passes a value exactly when the bettors against that value reach their goal, so finding the first verdict takes
three running products and no interval.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from effortgate.gates.stats.betting import LOWEST, STAKES, TaskDifference
from effortgate.gates.stats.intervals import ALPHA, Verdict

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Decision(NamedTuple):
    verdict: Verdict
    n_tasks: int
    """The tasks that it rests on: up to the first verdict, or else all."""


def alpha_for(treatments: int) -> float:
    """Each treatment's share of the error rate."""
    return ALPHA / treatments


def decide(tasks: Sequence[TaskDifference], alpha: float, margin: float) -> Decision:
    """The first verdict on tasks in their order."""
    import numpy as np

    least, most = np.array(tasks, dtype=float).reshape(-1, 2).T
    reached: dict[Verdict, NDArray[np.bool_]] = {
        "better": low_exceeds(least, 0.0, alpha),
        "worse": low_exceeds(-most, 0.0, alpha),
        "no_worse": low_exceeds(least, -margin, alpha),
    }
    decisions = [Decision(verdict, int(at.argmax()) + 1) for verdict, at in reached.items() if at.any()]
    return min(decisions, key=lambda decision: decision.n_tasks, default=Decision("inconclusive", len(tasks)))


def low_exceeds(differences: "NDArray[np.float64]", value: float, alpha: float) -> "NDArray[np.bool_]":
    """After each task, whether the interval's low end lies above `value`. The tasks are along the last axis."""
    import numpy as np

    payoffs = (1 + differences) / (1 + max(value, LOWEST))
    log_wealths = [np.log(1 - stake + stake * payoffs).cumsum(axis=-1) for stake in STAKES]
    log_mean_wealth = np.logaddexp.reduce(log_wealths) - math.log(len(STAKES))
    return np.asarray(log_mean_wealth > math.log(2 / alpha))
