"""The gate's rule for one look at one comparison. docs/methods.md gives the formulas in the same order."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

Verdict = Literal["better", "worse", "no_worse", "inconclusive"]

ALPHA = 0.05
LOOK_MULTIPLES = (1, 2, 4, 8, 16)
PLANNED_SHARE = 0.22
UNPLANNED_SHARE = 0.01
PRIOR_SQUARES = 0.1
RARE_FAILURE_FACTOR = 1.5
POWER_Z = 0.84
"""For 80% power."""


class Sample(NamedTuple):
    n: int
    mean: float
    squares: float
    """The sum of squared deviations."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Sample":
        mean = math.fsum(values) / len(values) if values else 0.0
        return cls(len(values), mean, math.fsum([(value - mean) ** 2 for value in values]))

    @property
    def variance(self) -> float:
        return (self.squares + PRIOR_SQUARES) / self.n


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@lru_cache(maxsize=8192)
def t_quantile(p: float, freedom: int) -> float:
    """Student's t at 1 − p/2."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - p / 2))


def quantile(p: float, n: int) -> float:
    return t_quantile(p, 2 * (n - 1))


def limits(sample: Sample, q: float) -> tuple[float, float]:
    """Wilson's limits for a mean in [0, 1], narrowed as far as the rewards vary less than pass/fail ones would."""
    n, m, squares = sample
    phi = min(1.0, (squares + PRIOR_SQUARES) / (n * m * (1 - m) + PRIOR_SQUARES) * n / (n - 1))
    k = q * q * phi / n
    half = math.sqrt(k * m * (1 - m) + k * k / 4)
    return max(0.0, min(m, (m + k / 2 - half) / (1 + k))), min(1.0, max(m, (m + k / 2 + half) / (1 + k)))


def mean_interval(sample: Sample) -> tuple[float, float] | tuple[None, None]:
    """A 95% interval for one arm's mean."""
    return limits(sample, t_quantile(ALPHA, sample.n - 1)) if sample.n >= 2 else (None, None)


def compare(control: Sample, treatment: Sample, p: float, margin: float) -> tuple[Interval, Verdict]:
    """The treatment's mean less the control's. Both arms need at least two sessions."""
    q = quantile(p, min(control.n, treatment.n))
    (low_a, high_a), (low_b, high_b) = limits(control, q), limits(treatment, q)
    d = treatment.mean - control.mean
    low = d - math.hypot(treatment.mean - low_b, high_a - control.mean)
    high = d + math.hypot(high_b - treatment.mean, control.mean - low_a)
    unseen = RARE_FAILURE_FACTOR * math.log(2 / p) * max(treatment.mean / treatment.n, (1 - control.mean) / control.n)
    verdict: Verdict = "inconclusive"
    if low > 0:
        verdict = "better"
    elif high < 0:
        verdict = "worse"
    elif min(low, d - unseen) > -margin:
        verdict = "no_worse"
    return Interval(d, low, high), verdict


def cost_ratio(control: Sample, treatment: Sample, p: float) -> Interval | None:
    n = min(control.n, treatment.n)
    if n < 2 or control.mean < 1e-12 or treatment.mean < 1e-12:
        return None
    spread = max((arm.squares / arm.mean**2 + 1) / (arm.n - 1) for arm in (control, treatment))
    factor = math.exp(min(700.0, quantile(p, n) * math.sqrt(spread * (1 / control.n + 1 / treatment.n))))
    ratio = treatment.mean / control.mean
    return Interval(ratio, ratio / factor, ratio * factor)


def planned_sizes(per_cell: int) -> list[int]:
    return [per_cell * multiple for multiple in LOOK_MULTIPLES]


def size_for_no_worse(
    control: Sample, treatment: Sample, above: int, per_cell: int, p: float, margin: float
) -> int | None:
    """The first planned look beyond `above` at which arms like these, but equal in mean, should read `no_worse`."""
    mean = (control.n * control.mean + treatment.n * treatment.mean) / (control.n + treatment.n)
    for size in planned_sizes(per_cell):
        needed = (quantile(p, size) + POWER_Z) ** 2 * (control.variance + treatment.variance) / margin**2
        equal = [Sample(size, mean, arm.squares / arm.n * size) for arm in (control, treatment)]
        if size > above and size >= needed and compare(equal[0], equal[1], p, margin)[1] == "no_worse":
            return size
    return None
