"""What the logged sessions say about each lesson, allowing for the categories that it fires in."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, ndtri

from effortgate.experiments.assignment import is_replayed
from effortgate.experiments.normalisation import Baselines
from effortgate.gates.stats.intervals import PRIOR_SQUARES
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

LessonStatus = Literal["helpful", "harmful", "unclear", "probation", "archived"]
Array = NDArray[np.float64]
MIN_SESSIONS = 5
"""How many sessions a lesson needs before anything is said about it."""
REPORT_FDR = 0.05
SUSPECT_FDR = 0.10
NEARLY_ALWAYS = 0.9
NOTICEABLE = 0.03
"""The smallest difference in reward that a note remarks on."""
RIDGE = 10.0
NO_VARIATION = 1e-6
SMALLEST_WEIGHT = 1e-12
SMALLEST_VARIANCE = 1e-12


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


class _Matrices:
    """The rewarded sessions as matrices: which lessons fired, and in which category."""

    def __init__(self, sessions: Sequence[SessionBrief]) -> None:
        self.sessions = [session for session in sessions if session.reward is not None]
        self.lessons = sorted({name for session in self.sessions for name in session.lessons})
        self.rewards = np.array([session.reward for session in self.sessions], dtype=float)
        self.fired = _indicators([session.lessons for session in self.sessions], self.lessons)
        """Sessions by lessons: 1 where the lesson was injected."""

        categories = sorted({session.category for session in self.sessions})
        in_category = _indicators([(session.category,) for session in self.sessions], categories)
        self.category_sizes = np.asarray(in_category.sum(axis=0)).ravel()
        category_means = in_category.T @ self.rewards / self.category_sizes
        self.residuals = self.rewards - in_category @ category_means
        """Each session's reward, less its category's mean."""
        squares = in_category.T @ self.residuals**2
        self.category_variances = (squares + PRIOR_SQUARES) / np.maximum(self.category_sizes - 1, 1)

        self.counts = (self.fired.T @ in_category).toarray()
        """Lessons by categories: the number of sessions in which the lesson fired there."""
        self.together = (self.fired.T @ self.fired).toarray()
        """Lessons by lessons: the number of sessions in which both fired."""

    def sum_by_lesson(self, values: Array) -> Array:
        """For each lesson, the sum of one value for each session, over the sessions in which it fired."""
        return np.asarray(self.fired.T @ values)


def _indicators(labels_of_sessions: Sequence[Sequence[str]], names: list[str]) -> Any:
    """A sparse matrix of sessions by names, with 1 where the session has that label."""
    column_of = {name: column for column, name in enumerate(names)}
    columns = np.array([column_of[label] for labels in labels_of_sessions for label in labels], dtype=np.int64)
    starts = np.cumsum([0, *map(len, labels_of_sessions)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(labels_of_sessions), len(names)))


def report(
    sessions: Sequence[SessionBrief], statuses: Mapping[str, LessonStatus], known: Iterable[str] = ()
) -> list[LessonReport]:
    """Each lesson's effect, the most harmful first.

    `statuses` names the lessons on probation or archived, and `known` those that exist, whether or not they fired.
    """
    matrices = _Matrices(sessions)
    reports = _measured(matrices, statuses) if matrices.lessons else []
    drawn = {name for session in sessions for name in (*session.lessons, *session.lessons_withheld)}
    unmeasured = {*known, *statuses, *drawn} - set(matrices.lessons)
    for name in sorted(unmeasured):
        note = "has no session with a reward yet" if name in drawn else "never fires"
        reports.append(LessonReport(lesson=name, n=0, status=statuses.get(name, "unclear"), notes=[note]))
    return sorted(reports, key=lambda found: (found.effect is None, found.effect or 0, found.lesson))


def _measured(matrices: _Matrices, statuses: Mapping[str, LessonStatus]) -> list[LessonReport]:
    """The reports on the lessons that fired in a rewarded session."""
    baselines = Baselines.of(matrices.sessions)
    normalised = [baselines.normalise(session.reward or 0.0, session.category) for session in matrices.sessions]
    n = matrices.counts.sum(axis=1)
    raw_means = matrices.sum_by_lesson(matrices.rewards) / n
    normalised_means = matrices.sum_by_lesson(np.array(normalised)) / n
    means_of_their_categories = raw_means - matrices.sum_by_lesson(matrices.residuals) / n

    daily = [session.reward or 0.0 for session in matrices.sessions if not is_replayed(session)]
    usual = fmean(daily) if daily else baselines.overall  # a search's hundreds of attempts get no lesson

    reports = []
    for index, (name, effect) in enumerate(zip(matrices.lessons, _effects(matrices), strict=True)):
        notes = []
        if n[index] >= MIN_SESSIONS:
            apparent = raw_means[index] - usual
            from_categories = means_of_their_categories[index] - usual
            notes = _category_notes(apparent, from_categories, effect) + _overlap_notes(matrices, index, effect)
        reports.append(
            LessonReport(
                lesson=name,
                n=int(n[index]),
                raw_mean=raw_means[index],
                normalized_mean=normalised_means[index],
                effect=effect.value,
                low=effect.low,
                high=effect.high,
                status=statuses.get(name, effect.status),
                notes=notes,
            )
        )
    return reports


def _effects(matrices: _Matrices) -> list[_Effect]:
    """Each lesson's differences in means within categories, averaged with the weights n_with · n_without / n."""
    n_with = matrices.counts
    n_without = matrices.category_sizes - matrices.counts
    weights = n_with * n_without / matrices.category_sizes
    total_weights = weights.sum(axis=1)
    divisors = np.maximum(total_weights, SMALLEST_WEIGHT)
    estimates = matrices.sum_by_lesson(matrices.residuals) / divisors
    errors = np.sqrt(weights @ matrices.category_variances) / divisors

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


def _overlap_notes(matrices: _Matrices, index: int, effect: _Effect) -> list[str]:
    """Warn where a lesson's sessions are nearly those of another lesson, of its categories or of the whole home."""
    notes = []
    n = matrices.counts.sum(axis=1)
    both = matrices.together[index]
    either = n[index] + n - both
    partners = [matrices.lessons[other] for other in np.flatnonzero(both / either >= NEARLY_ALWAYS) if other != index]
    if partners:
        notes.append(f"always fires together with {', '.join(partners)}")
    if n[index] >= NEARLY_ALWAYS * len(matrices.sessions):
        notes.append("fires in nearly every session")
    elif effect.value is None:
        notes.append("fires in every session of its categories, so there is nothing to compare with")
    return notes


def suspects(sessions: Sequence[SessionBrief]) -> dict[str, float]:
    """Each lesson that seems harmful even allowing for all the others, with its effect, the surest first."""
    matrices = _Matrices(sessions)
    if not matrices.lessons:
        return {}
    gram = (
        matrices.together - (matrices.counts / matrices.category_sizes) @ matrices.counts.T
    )  # centred within categories
    effects, errors = _ridge_regression(matrices, gram)

    fired_enough = np.diag(matrices.together) >= MIN_SESSIONS
    varies_within_a_category = np.diag(gram) > NO_VARIATION
    tested = np.flatnonzero(fired_enough & varies_within_a_category)
    p_values = ndtr(effects[tested] / errors[tested])  # one-sided: only harm makes a suspect
    surest_first = tested[np.argsort(p_values)]
    found = surest_first[: count_discoveries(p_values, SUSPECT_FDR)]
    return {matrices.lessons[index]: float(effects[index]) for index in found}


def _ridge_regression(matrices: _Matrices, gram: Array) -> tuple[Array, Array]:
    """Each lesson's effect and its standard error, from one regression on all lessons at once."""
    inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
    effects = inverse @ matrices.sum_by_lesson(matrices.residuals)

    fitted_parameters = float(np.trace(inverse @ gram))
    freedom = max(1.0, len(matrices.sessions) - len(matrices.category_sizes) - fitted_parameters)
    unexplained = matrices.residuals @ matrices.residuals - effects @ gram @ effects - 2 * RIDGE * effects @ effects
    noise = (unexplained + PRIOR_SQUARES) / freedom
    variances = noise * np.diag(inverse @ gram @ inverse)
    return effects, np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))


def count_discoveries(p_values: Array, rate: float) -> int:
    """How many of the smallest p-values the Benjamini–Hochberg procedure accepts at this false discovery rate."""
    # scipy.stats has this too, but importing it would add a second to every sync.
    ranks = np.arange(1, len(p_values) + 1)
    passing = ranks[np.sort(p_values) * (len(p_values) / ranks) <= rate]
    return int(passing.max(initial=0))
