"""Whether two arms differ by more than chance in their counts, or in when they ran."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache

DIFFERENT_BELOW = 0.01
"""The p-value below which two arms are taken to differ."""
NEVER_UNEVEN = 4
"""Counts this close are never significant, which spares the slow import of the test."""
CRITICAL_GAP = math.sqrt(math.log(2 / DIFFERENT_BELOW) / 2)
"""Kolmogorov's bound, for a gap scaled by the sample sizes."""


def distributed_differently(counts: Iterable[tuple[int, int]], below: float = DIFFERENT_BELOW) -> bool:
    """Whether two arms spread differently over some classes, given both arms' count in each class."""
    table = tuple(pair for pair in counts if any(pair))
    if len(table) < 2:
        return False
    control_total = sum(control for control, _ in table)
    treatment_total = sum(treatment for _, treatment in table)
    if control_total == 0 or treatment_total == 0:
        return False
    return _p_value(table) < below


@lru_cache(maxsize=1024)  # each stage of a window may test the same table again
def _p_value(table: tuple[tuple[int, int], ...]) -> float:
    from scipy.stats import chi2_contingency, fisher_exact

    test = fisher_exact(table) if len(table) == 2 else chi2_contingency(table)
    return float(test.pvalue)


def split_unevenly(control: int, treatment: int) -> bool:
    """Whether these counts are too far apart to have come from a fair coin."""
    if abs(control - treatment) <= NEVER_UNEVEN:
        return False

    from scipy.stats import binomtest

    return bool(binomtest(control, control + treatment).pvalue < DIFFERENT_BELOW)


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
