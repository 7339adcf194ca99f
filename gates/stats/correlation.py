"""Pearson's correlation with its interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist, correlation

from effortgate.tracking.basics.result import Result


class Correlation(Result):
    n: int
    value: float | None = None
    """Null with too few pairs, or where either side never varies."""
    low: float | None = None
    """A 95% interval, by Fisher's transformation."""
    high: float | None = None


def correlate(pairs: Sequence[tuple[float, float]], at_least: int) -> Correlation:
    xs, ys = [x for x, _ in pairs], [y for _, y in pairs]
    if len(pairs) < max(4, at_least) or max(xs) - min(xs) < 1e-9 or max(ys) - min(ys) < 1e-9:
        return Correlation(n=len(pairs))
    value = round(max(-1.0, min(1.0, correlation(xs, ys))), 9)
    centre = math.atanh(max(-1 + 1e-12, min(1 - 1e-12, value)))
    half = NormalDist().inv_cdf(0.975) / math.sqrt(len(pairs) - 3)
    return Correlation(
        n=len(pairs), value=value, low=round(math.tanh(centre - half), 9), high=round(math.tanh(centre + half), 9)
    )
