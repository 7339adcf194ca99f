"""Whether two arms' sessions are spread over the same stretch of time."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime

from effortgate.gates.stats.counts import DIFFERENT_BELOW

CRITICAL_GAP = math.sqrt(math.log(2 / DIFFERENT_BELOW) / 2)
"""Kolmogorov's bound, for a gap scaled by the sample sizes."""


def interleaved(first: Sequence[datetime], second: Sequence[datetime]) -> bool:
    """Whether a coin could have dealt these times to the two arms: the Kolmogorov–Smirnov test. Neither is empty.

    It is written out because `select` runs it, and must start sooner than `scipy.stats` loads.
    """
    first, second = sorted(first), sorted(second)
    n, m = len(first), len(second)
    gap = max(abs(bisect_right(first, at) / n - bisect_right(second, at) / m) for at in (*first, *second))
    if gap * math.sqrt(n * m / (n + m)) > CRITICAL_GAP:
        return False
    if gap == 1:  # one arm ended before the other began: the bound is too lenient for a very small arm
        return 2 / math.comb(n + m, n) >= DIFFERENT_BELOW
    return True
