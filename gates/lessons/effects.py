"""What the logged sessions say about each lesson, allowing for the categories that it fires in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from effortgate.experiments.normalisation import Baselines
from effortgate.gates.lessons.design import MIN_SESSIONS, Design, count_discoveries
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

LessonStatus = Literal["helpful", "harmful", "unclear", "probation", "archived"]

REPORT_FDR = 0.05
NEARLY_ALWAYS = 0.9
NOTICEABLE = 0.03
"""The smallest difference in reward that a note remarks on."""
SMALLEST_WEIGHT = 1e-12


class LessonReport(Result):
    """What the sessions say about one lesson."""

    lesson: str
    n: int
    """Sessions with a reward into which it was injected."""
    raw_mean: float | None = None
    normalized_mean: float | None = None
    effect: float | None = None
    """The mean reward with it less the mean without, within categories."""
    low: float | None = None
    """The interval is widened so that it excludes 0 just when the effect passes Benjamini–Hochberg at 5%."""
    high: float | None = None
    status: LessonStatus
    notes: list[str]


class _Effect(NamedTuple):
    """A lesson's effect within categories. It is None where no category has sessions both with it and without."""

    value: float | None
    low: float | None = None
    """None where there are too few such sessions for an interval."""
    high: float | None = None

    @property
    def status(self) -> LessonStatus:
        if self.low is not None and self.low > 0:
            return "helpful"
        if self.high is not None and self.high < 0:
            return "harmful"
        return "unclear"


def report(
    sessions: Sequence[SessionBrief], standing: Mapping[str, LessonStatus], known: Iterable[str] = ()
) -> list[LessonReport]:
    """Each lesson's effect, the most harmful first.

    `standing` names the lessons on probation or archived, and `known` those that exist, whether or not they fired.
    """
    design = Design(sessions)
    reports = _measured(design, standing) if design.lessons else []
    drawn = {name for session in sessions for name in (*session.lessons, *session.lessons_withheld)}
    unmeasured = {*known, *standing, *drawn} - set(design.lessons)
    for name in sorted(unmeasured):
        note = "has no session with a reward yet" if name in drawn else "never fires"
        reports.append(LessonReport(lesson=name, n=0, status=standing.get(name, "unclear"), notes=[note]))
    return sorted(reports, key=lambda found: (found.effect is None, found.effect or 0, found.lesson))


def _measured(design: Design, standing: Mapping[str, LessonStatus]) -> list[LessonReport]:
    """The reports on the lessons that fired in a rewarded session."""
    baselines = Baselines.of(design.sessions)
    normalised = [baselines.normalise(session.reward or 0.0, session.category) for session in design.sessions]
    n = design.counts.sum(axis=1)
    raw_means = design.sum_by_lesson(design.rewards) / n
    normalised_means = design.sum_by_lesson(np.array(normalised)) / n
    means_of_their_categories = raw_means - design.sum_by_lesson(design.residuals) / n

    reports = []
    for index, (name, effect) in enumerate(zip(design.lessons, _effects(design), strict=True)):
        notes = []
        if n[index] >= MIN_SESSIONS:
            apparent = raw_means[index] - baselines.overall
            from_categories = means_of_their_categories[index] - baselines.overall
            notes = _category_notes(apparent, from_categories, effect) + _overlap_notes(design, index, effect)
        reports.append(
            LessonReport(
                lesson=name,
                n=int(n[index]),
                raw_mean=raw_means[index],
                normalized_mean=normalised_means[index],
                effect=effect.value,
                low=effect.low,
                high=effect.high,
                status=standing.get(name, effect.status),
                notes=notes,
            )
        )
    return reports


def _effects(design: Design) -> list[_Effect]:
    """Each lesson's differences in means within categories, averaged with the weights n_with · n_without / n."""
    n_with = design.counts
    n_without = design.category_sizes - design.counts
    weights = n_with * n_without / design.category_sizes
    total_weights = weights.sum(axis=1)
    divisors = np.maximum(total_weights, SMALLEST_WEIGHT)
    estimates = design.sum_by_lesson(design.residuals) / divisors
    errors = np.sqrt(weights @ design.category_variances) / divisors

    comparable = weights > 0
    smaller_side = np.minimum((n_with * comparable).sum(axis=1), (n_without * comparable).sum(axis=1))
    testable = smaller_side >= MIN_SESSIONS
    p_values = 2 * ndtr(-np.abs(estimates[testable] / errors[testable]))
    # The level at which an interval excludes 0 just when its lesson is among the discoveries.
    alpha = REPORT_FDR * max(1, count_discoveries(p_values, REPORT_FDR)) / max(1, len(p_values))
    half_widths = errors * ndtri(1 - alpha / 2)

    effects = []
    for index, estimate in enumerate(estimates):
        if testable[index]:
            low = max(-1.0, float(estimate - half_widths[index]))
            high = min(1.0, float(estimate + half_widths[index]))
            effects.append(_Effect(float(estimate), low, high))
        else:
            effects.append(_Effect(float(estimate) if total_weights[index] else None))
    return effects


def _category_notes(apparent: float, from_categories: float, effect: _Effect) -> list[str]:
    """Warn where a lesson's raw mean misleads. Both differences are from the mean of all sessions."""
    looks = "helpful" if apparent > 0 else "harmful"
    is_due_to_categories = from_categories * np.sign(apparent) > NOTICEABLE
    if effect.status != looks and abs(apparent) > NOTICEABLE and is_due_to_categories:
        return [f"looks {looks} only because of its category"]
    return []


def _overlap_notes(design: Design, index: int, effect: _Effect) -> list[str]:
    """Warn where a lesson's sessions are nearly those of another lesson, of its categories or of the whole home."""
    notes = []
    n = design.counts.sum(axis=1)
    both = design.together[index]
    either = n[index] + n - both
    partners = [design.lessons[other] for other in np.flatnonzero(both / either >= NEARLY_ALWAYS) if other != index]
    if partners:
        notes.append(f"always fires together with {', '.join(partners)}")
    if n[index] >= NEARLY_ALWAYS * len(design.sessions):
        notes.append("fires in nearly every session")
    elif effect.value is None:
        notes.append("fires in every session of its categories, so there is nothing to compare with")
    return notes
