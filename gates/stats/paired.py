"""The rule for one look at finished tasks, each of which both arms ran."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from effortgate.gates.stats.intervals import MAX_EXPONENT, NO_COST, Interval, Sample, t_quantile

MIN_TASKS = 10
"""With fewer tasks there is no interval, and so no verdict."""
TIE = 1e-9
"""A smaller difference is only rounding, from averaging repeats."""


class Tally(NamedTuple):
    """The tasks on which the treatment did better than the control, worse, and the same."""

    won: int
    lost: int
    tied: int


def tally(differences: Sequence[float]) -> Tally:
    won = sum(difference > TIE for difference in differences)
    lost = sum(difference < -TIE for difference in differences)
    return Tally(won, lost, len(differences) - won - lost)


def difference_interval(differences: Sequence[float], alpha: float) -> Interval | None:
    """The mean of the tasks' differences, each the treatment's mean reward less the control's.

    It holds for one look only. To look again as tasks come in, use `betting`.
    """
    sample = Sample.of(differences)
    if sample.n < MIN_TASKS:
        return None
    sampling_error = t_quantile(alpha, sample.n - 1) * sample.standard_error
    unseen_loss = 1 - (alpha / 2) ** (1 / sample.n)
    half_width = math.hypot(sampling_error, unseen_loss)
    return Interval(sample.mean, max(-1.0, sample.mean - half_width), min(1.0, sample.mean + half_width))


def cost_ratio(control: Sequence[float], treatment: Sequence[float], alpha: float) -> Interval | None:
    """The treatment's cost over the control's, from each task's mean cost on both, in one order.

    The interval is approximate, and not corrected for stopping. It is None with under two tasks or a free arm.
    """
    ratio, error = ratio_and_error(control, treatment)
    if len(control) < 2 or not 0 < ratio < math.inf or Sample.of(control).mean < NO_COST:
        return None
    factor = math.exp(min(MAX_EXPONENT, t_quantile(alpha, len(control) - 1) * error))
    return Interval(ratio, ratio / factor, ratio * factor)


def ratio_and_error(control: Sequence[float], treatment: Sequence[float]) -> tuple[float, float]:
    """That ratio, and the standard error of its logarithm, which is infinite with under two tasks."""
    control_mean, treatment_mean = Sample.of(control).mean, Sample.of(treatment).mean
    least_error = math.inf if len(control) < 2 else 0.0
    if control_mean < NO_COST:
        return (1.0 if treatment_mean < NO_COST else math.inf), least_error
    if treatment_mean < NO_COST:
        return 0.0, least_error
    relative = Sample.of([b / treatment_mean - a / control_mean for a, b in zip(control, treatment, strict=True)])
    return treatment_mean / control_mean, least_error or relative.standard_error
