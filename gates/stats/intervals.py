"""The live rule: one look at two arms' independent rewards. docs/methods.md gives the formulas in the same order."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

Verdict = Literal["better", "worse", "no_worse", "inconclusive"]

ALPHA = 0.05
"""The chance of a false verdict that a whole experiment may take."""
LOOK_MULTIPLES = (1, 2, 4, 8, 16)
"""A look is planned at each of these multiples of `per_cell`."""
PLANNED_SHARE = 0.22
"""The share of a comparison's α that a planned look spends."""
UNPLANNED_SHARE = 0.01
"""The share that a release by time, or a stop, spends."""
PRIOR_SQUARES = 0.1
"""Added to the squared deviations, so that a run of equal rewards does not look certain."""
RARE_FAILURE_FACTOR = 1.5
POWER_Z = 0.84
"""The normal quantile for 80% power."""
NO_COST = 1e-12
"""A mean cost below this has no ratio."""
MAX_EXPONENT = 700.0
"""Beyond this `math.exp` overflows."""


class Sample(NamedTuple):
    """What the rule needs to know of one arm's values."""

    n: int
    mean: float
    squares: float
    """The sum of squared deviations."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Sample":
        mean = math.fsum(values) / len(values) if values else 0.0
        squares = math.fsum([(value - mean) ** 2 for value in values])
        return cls(len(values), mean, squares)

    @property
    def variance(self) -> float:
        return (self.squares + PRIOR_SQUARES) / self.n

    @property
    def standard_error(self) -> float:
        """That of the mean, from the values alone. It needs two of them."""
        return math.sqrt(self.squares / (self.n - 1) / self.n)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def verdict_of(interval: Interval, margin: float, clearance: float = 0.0) -> Verdict:
    """What an interval for the treatment's reward less the control's shows. It must clear zero by `clearance`."""
    if interval.low > clearance:
        return "better"
    if interval.high < -clearance:
        return "worse"
    if interval.low > -margin:
        return "no_worse"
    return "inconclusive"


@lru_cache(maxsize=8192)
def t_quantile(p: float, freedom: int) -> float:
    """Student's t at 1 − p/2."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - p / 2))


def quantile(p: float, n: int) -> float:
    """The quantile of a look that spends `p`, where the smaller arm has `n` sessions."""
    return t_quantile(p, 2 * (n - 1))


def limits(sample: Sample, q: float) -> tuple[float, float]:
    """Wilson's limits for a mean in [0, 1], narrowed as far as the rewards vary less than pass/fail ones would."""
    n, mean, squares = sample
    squares_if_pass_fail = n * mean * (1 - mean)
    narrowing = min(1.0, (squares + PRIOR_SQUARES) / (squares_if_pass_fail + PRIOR_SQUARES) * n / (n - 1))
    k = q * q * narrowing / n
    half_width = math.sqrt(k * mean * (1 - mean) + k * k / 4)
    low = (mean + k / 2 - half_width) / (1 + k)
    high = (mean + k / 2 + half_width) / (1 + k)
    # Rounding may leave a limit just outside [0, 1], or on the wrong side of the mean.
    return max(0.0, min(mean, low)), min(1.0, max(mean, high))


def mean_interval(sample: Sample) -> tuple[float, float] | tuple[None, None]:
    """A 95% interval for one arm's mean."""
    if sample.n < 2:
        return None, None
    return limits(sample, t_quantile(ALPHA, sample.n - 1))


def compare(
    control: Sample, treatment: Sample, p: float, margin: float, clearance: float = 0.0
) -> tuple[Interval, Verdict]:
    """The treatment's mean less the control's, and its verdict. Both arms need at least two sessions."""
    q = quantile(p, min(control.n, treatment.n))
    control_low, control_high = limits(control, q)
    treatment_low, treatment_high = limits(treatment, q)
    difference = treatment.mean - control.mean
    low = difference - math.hypot(treatment.mean - treatment_low, control_high - control.mean)
    high = difference + math.hypot(treatment_high - treatment.mean, control.mean - control_low)
    interval = Interval(difference, low, high)

    verdict = verdict_of(interval, margin, clearance)
    if verdict == "no_worse" and difference - _unseen_loss(control, treatment, p) <= -margin:
        verdict = "inconclusive"
    return interval, verdict


def _unseen_loss(control: Sample, treatment: Sample, p: float) -> float:
    """How much reward the treatment could lose to events too rare to have shown up yet."""
    one_event = max(treatment.mean / treatment.n, (1 - control.mean) / control.n)
    return RARE_FAILURE_FACTOR * math.log(2 / p) * one_event


def cost_ratio(control: Sample, treatment: Sample, p: float) -> Interval | None:
    """The treatment's mean cost over the control's, or None with too few costs or a free arm."""
    n = min(control.n, treatment.n)
    if n < 2 or control.mean < NO_COST or treatment.mean < NO_COST:
        return None
    relative_variance = max((arm.squares / arm.mean**2 + 1) / (arm.n - 1) for arm in (control, treatment))
    log_error = math.sqrt(relative_variance * (1 / control.n + 1 / treatment.n))
    factor = math.exp(min(MAX_EXPONENT, quantile(p, n) * log_error))
    ratio = treatment.mean / control.mean
    return Interval(ratio, ratio / factor, ratio * factor)


def planned_sizes(per_cell: int) -> list[int]:
    """The smaller arm's count at each planned look."""
    return [per_cell * multiple for multiple in LOOK_MULTIPLES]


def size_for_no_worse(
    control: Sample, treatment: Sample, above: int, per_cell: int, p: float, margin: float
) -> int | None:
    """The first planned look beyond `above` at which arms like these, but equal in mean, should read `no_worse`."""
    common_mean = (control.n * control.mean + treatment.n * treatment.mean) / (control.n + treatment.n)
    for size in planned_sizes(per_cell):
        size_for_power = (quantile(p, size) + POWER_Z) ** 2 * (control.variance + treatment.variance) / margin**2
        if size <= above or size < size_for_power:
            continue
        grown_control = Sample(size, common_mean, control.squares / control.n * size)
        grown_treatment = Sample(size, common_mean, treatment.squares / treatment.n * size)
        _, verdict = compare(grown_control, grown_treatment, p, margin)
        if verdict == "no_worse":
            return size
    return None


def break_even(cost_control: float | None, cost_treatment: float | None, low: float | None) -> float | None:
    """The saving a session, over the reward that the treatment loses at `low`, its interval's low end.

    The treatment pays unless one failure, a whole point of reward, costs more dollars than this. It is None where a
    figure is unknown, the treatment is not cheaper, or it loses nothing even at the low end.
    """
    if cost_control is None or cost_treatment is None or low is None:
        return None
    saving = cost_control - cost_treatment
    if saving <= 0 or math.isclose(cost_control, cost_treatment) or low >= 0:
        return None
    return saving / -low
