"""Signs that two arms cannot be compared, whatever their rewards say."""

from collections import Counter
from collections.abc import Sequence

from effortgate.gates.readout.attribution import LOSSES, Observation

DIFFERENT_BELOW = 0.01


def objection(
    control: Sequence[Observation], treatment: Sequence[Observation], names: tuple[str, str], pooled: bool
) -> str | None:
    """Why the comparison must stay inconclusive, given each arm's sessions inside the window, counted or not."""
    counted = [[seen for seen in arm if seen.reason is None] for arm in (control, treatment)]
    lost = [sum(seen.reason in LOSSES for seen in arm) for arm in (control, treatment)]
    kept = [len(arm) for arm in counted]
    if _differ([lost, kept]):
        shares = (f"{name} lost {a} of {a + b}" for name, a, b in zip(names, lost, kept, strict=True))
        return f"the arms lost different shares of their sessions ({', '.join(shares)})"

    sources = sorted({seen.source or "" for arm in counted for seen in arm})
    if len(sources) > 1:
        return f"it mixes reward sources ({', '.join(sources)}); an experiment with --reward-source counts only one"

    if pooled:
        mixes = [Counter(seen.row.category for seen in arm if seen.row) for arm in counted]
        if _differ([[mix[category] for mix in mixes] for category in mixes[0] | mixes[1]]):
            return "it pools categories, and its arms have different category mixes"

    assigned = [sum(seen.randomised for seen in arm) for arm in counted]
    if abs(assigned[0] - assigned[1]) > 4:  # less is never significant, and needs no slow import
        from scipy.stats import binomtest

        if binomtest(assigned[0], sum(assigned)).pvalue < DIFFERENT_BELOW:
            return f"its sample ratio is {assigned[0]} to {assigned[1]}, although the arms were assigned evenly"
    return None


def _differ(table: list[list[int]]) -> bool:
    """Whether the two columns of a table of counts are distributed differently over its rows."""
    table = [row for row in table if any(row)]
    if len(table) < 2 or not all(map(any, zip(*table, strict=True))):
        return False
    from scipy.stats import chi2_contingency, fisher_exact

    test = fisher_exact(table) if len(table) == 2 else chi2_contingency(table)
    return bool(test.pvalue < DIFFERENT_BELOW)
