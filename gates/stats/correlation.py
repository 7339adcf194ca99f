"""Pearson's correlation with its interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist, correlation

from effortgate.tracking.basics.result import Result

MIN_PAIRS = 4
"""Fisher's interval needs this many."""
DIGITS = 9
"""Figures are rounded because the guard's digests cover them, and the last digits differ between machines."""
NEARLY_ONE = 1 - 1e-12
"""Fisher's transformation is infinite at ±1."""


class Correlation(Result):
    n: int
    value: float | None = None
    """Null with too few pairs, or where either side never varies."""
    low: float | None = None
    """A 95% interval, by Fisher's transformation."""
    high: float | None = None


def correlate(pairs: Sequence[tuple[float, float]], at_least: int) -> Correlation:
    """How closely the pairs' two sides go together, if there are `at_least` so many."""
    xs = [x for x, _ in pairs]
    ys = [y for _, y in pairs]
    if len(pairs) < max(MIN_PAIRS, at_least) or _is_constant(xs) or _is_constant(ys):
        return Correlation(n=len(pairs))

    value = round(_within(correlation(xs, ys), 1.0), DIGITS)
    centre = math.atanh(_within(value, NEARLY_ONE))
    half_width = NormalDist().inv_cdf(0.975) / math.sqrt(len(pairs) - 3)
    return Correlation(
        n=len(pairs),
        value=value,
        low=round(math.tanh(centre - half_width), DIGITS),
        high=round(math.tanh(centre + half_width), DIGITS),
    )


def _is_constant(values: Sequence[float]) -> bool:
    return max(values) - min(values) < 1e-9


def _within(value: float, bound: float) -> float:
    return max(-bound, min(bound, value))
