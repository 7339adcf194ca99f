"""Whether rewards that share a label, such as a column's value, behave like repeats of one task."""

from collections.abc import Mapping, Sequence

from effortgate.gates.stats.counts import DIFFERENT_BELOW, distributed_differently
from effortgate.gates.stats.intervals import Sample

Labelled = Mapping[str, Sample]
"""One arm's rewards, by their label."""
_ROUNDING = 1e-9


def follow_a_plan(control: Labelled, treatment: Labelled) -> bool:
    """Whether the labels' counts agree better than chance would leave them: between the arms, or within each.

    A list of tasks is run so. A label that comes from the run itself, such as its number of turns, is not.
    """
    totals = [sum(sample.n for sample in arm.values()) for arm in (control, treatment)]
    labels = control.keys() | treatment.keys()
    between = within = 0.0
    for arm, total in zip((control, treatment), totals, strict=True):
        within += sum((sample.n - total / len(arm)) ** 2 for sample in arm.values()) * len(arm) / total
        for label in labels:
            expected = (_count(control, label) + _count(treatment, label)) * total / sum(totals)
            between += (_count(arm, label) - expected) ** 2 / expected
    return _is_too_even(between, len(labels) - 1) or _is_too_even(within, len(control) + len(treatment) - 2)


def drawn_alike(control: Labelled, treatment: Labelled) -> bool:
    """Whether both arms could have drawn their labels from one list."""
    return not distributed_differently(
        (_count(control, label), _count(treatment, label)) for label in {**control, **treatment}
    )


def rewards_follow_labels(control: Labelled, treatment: Labelled) -> bool:
    """The F-test of whether, within an arm, the labels' means differ by more than chance."""
    arms = [list(arm.values()) for arm in (control, treatment)]
    between = sum(_spread([(sample.mean, sample.n) for sample in arm]) for arm in arms)
    return _exceeds_noise(between, len(control) + len(treatment) - 2, [*arms[0], *arms[1]])


def difference_follows_labels(control: Labelled, treatment: Labelled) -> bool:
    """The F-test of whether the difference between the arms varies from label to label by more than chance."""
    pairs = [(control[label], treatment[label]) for label in control if label in treatment]
    differences = [(b.mean - a.mean, a.n * b.n / (a.n + b.n)) for a, b in pairs]
    return len(pairs) > 1 and _exceeds_noise(
        _spread(differences), len(pairs) - 1, [*control.values(), *treatment.values()]
    )


def _count(arm: Labelled, label: str) -> int:
    return arm[label].n if label in arm else 0


def _spread(weighted: Sequence[tuple[float, float]]) -> float:
    """The weighted sum of squared deviations from the weighted mean."""
    mean = sum(value * weight for value, weight in weighted) / sum(weight for _, weight in weighted)
    return sum(weight * (value - mean) ** 2 for value, weight in weighted)


def _is_too_even(chi_squared: float, freedom: int) -> bool:
    from scipy.special import chdtr

    return freedom > 0 and bool(chdtr(freedom, chi_squared) < DIFFERENT_BELOW)


def _exceeds_noise(squares: float, freedom: int, samples: Sequence[Sample]) -> bool:
    from scipy.special import fdtrc

    noise, noise_freedom = sum(sample.squares for sample in samples), sum(sample.n - 1 for sample in samples)
    if squares < _ROUNDING or not freedom or not noise_freedom:
        return False
    ratio = squares / freedom / max(noise / noise_freedom, _ROUNDING)
    return bool(fdtrc(freedom, noise_freedom, ratio) < DIFFERENT_BELOW)
