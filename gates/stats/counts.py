"""Whether two arms' counts differ by more than chance."""

from collections.abc import Iterable
from functools import lru_cache

DIFFERENT_BELOW = 0.01
"""The p-value below which two arms are taken to differ."""
NEVER_UNEVEN = 4
"""Counts this close are never significant, which spares the slow import of the test."""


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
