"""Whether later rewards have fallen below an experiment's: Page's CUSUM. docs/methods.md gives the formulas.

The grader's drift alarm does not fit. It learns its baseline from the series itself, so it would take a fall straight
after a verdict for the normal level.
"""

import math
from typing import NamedTuple

from effortgate.gates.stats.intervals import Sample, limits, t_quantile

UNSURE = 0.02
"""Later rewards are held to the low end of the interval, for the experiment's own mean, that misses this often."""
FALL = 0.2
"""The fall below that level which is found soonest. From a low level, it is half of the level."""
THRESHOLD = 7.0
"""The running sum above which rewards have fallen."""


class Weights(NamedTuple):
    """What a pass and a failure add to the running sum. A graded reward adds its mixture of the two."""

    passed: float
    failed: float

    def of(self, reward: float) -> float:
        return reward * self.passed + (1 - reward) * self.failed


def weights_for(seen: Sample) -> Weights | None:
    """The log likelihood ratios of a fall. None where the experiment allows that the arm earns nothing."""
    level = limits(seen, t_quantile(UNSURE, seen.n - 1))[0] if seen.n > 1 else 0.0
    if not 0 < level < 1:
        return None
    fallen = max(level - FALL, level / 2)
    return Weights(math.log(fallen / level), math.log((1 - fallen) / (1 - level)))
