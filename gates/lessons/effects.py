"""What the logged sessions say about each lesson, allowing for the categories that it fires in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, ndtri

from effortgate.experiments.normalisation import Baselines
from effortgate.gates.stats.intervals import PRIOR_SQUARES
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

LessonStatus = Literal["helpful", "harmful", "unclear", "probation", "archived"]

REPORT_FDR = 0.05
SUSPECT_FDR = 0.10
RIDGE = 10.0
MIN_SESSIONS = 5
"""With and without a lesson, inside categories, before it gets an interval."""
NEARLY_ALWAYS = 0.9
NOTICEABLE = 0.03


class LessonReport(Result):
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


class _Design:
    """The rewarded sessions as matrices: which lessons fired, and in which category."""

    def __init__(self, rows: Sequence[SessionBrief]) -> None:
        self.rows = [row for row in rows if row.reward is not None]
        self.names = sorted({name for row in self.rows for name in row.lessons})
        self.rewards = np.array([row.reward for row in self.rows], dtype=float)
        self.fired = _indicators([row.lessons for row in self.rows], self.names)
        categories = _indicators([(row.category,) for row in self.rows], sorted({row.category for row in self.rows}))
        self.sizes = np.asarray(categories.sum(axis=0)).ravel()
        self.residuals = self.rewards - categories @ (categories.T @ self.rewards / self.sizes)
        self.variances = (categories.T @ self.residuals**2 + PRIOR_SQUARES) / np.maximum(self.sizes - 1, 1)
        self.counts = (self.fired.T @ categories).toarray()
        """Lessons by categories."""
        self.together = (self.fired.T @ self.fired).toarray()


def _indicators(labels: Sequence[Sequence[str]], names: list[str]) -> Any:
    index = {name: column for column, name in enumerate(names)}
    columns = np.array([index[name] for row in labels for name in row], dtype=np.int64)
    starts = np.cumsum([0, *map(len, labels)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(labels), len(names)))


def _discoveries(p_values: NDArray[np.float64], rate: float) -> int:
    """How many of the smallest p-values the Benjamini–Hochberg procedure accepts."""
    passing = np.nonzero(np.sort(p_values) <= rate * np.arange(1, len(p_values) + 1) / max(1, len(p_values)))[0]
    return int(passing[-1]) + 1 if len(passing) else 0


def report(
    rows: Sequence[SessionBrief], standing: Mapping[str, LessonStatus], known: Iterable[str] = ()
) -> list[LessonReport]:
    """`standing` names the lessons on probation or archived; `known` those that exist, whether or not they fired."""
    design = _Design(rows)
    reports = _measured(design, standing) if design.names else []
    ungraded = {name for row in rows for name in (*row.lessons, *row.lessons_withheld)}
    for name in sorted({*known, *standing, *ungraded} - set(design.names)):
        note = "has no session with a reward yet" if name in ungraded else "never fires"
        reports.append(LessonReport(lesson=name, n=0, status=standing.get(name, "unclear"), notes=[note]))
    return sorted(reports, key=lambda found: (found.effect is None, found.effect or 0, found.lesson))


def _measured(design: _Design, standing: Mapping[str, LessonStatus]) -> list[LessonReport]:
    # Each category's difference in means, weighted by n_with · n_without / n.
    weights = design.counts * (design.sizes - design.counts) / design.sizes
    weight, n = weights.sum(axis=1), design.counts.sum(axis=1)
    comparable = weights > 0
    testable = (
        np.minimum((design.counts * comparable).sum(1), ((design.sizes - design.counts) * comparable).sum(1))
        >= MIN_SESSIONS
    )
    effect = design.fired.T @ design.residuals / np.maximum(weight, 1e-12)
    error = np.sqrt(weights @ design.variances) / np.maximum(weight, 1e-12)
    found = _discoveries(2 * ndtr(-np.abs(effect[testable] / error[testable])), REPORT_FDR)
    half = error * ndtri(1 - REPORT_FDR * max(1, found) / max(1, testable.sum()) / 2)

    baselines = Baselines.of(design.rows)
    normalised = design.fired.T @ np.array([baselines.normalise(r.reward or 0.0, r.category) for r in design.rows]) / n
    raw = design.fired.T @ design.rewards / n
    company = raw - design.fired.T @ design.residuals / n - baselines.overall
    reports = []
    for index, name in enumerate(design.names):
        low, high = float(effect[index] - half[index]), float(effect[index] + half[index])
        status: LessonStatus = "unclear"
        if testable[index] and (low > 0 or high < 0):
            status = "helpful" if low > 0 else "harmful"
        notes = []
        apparent = raw[index] - baselines.overall
        looks = "helpful" if apparent > 0 else "harmful"
        if (
            n[index] >= MIN_SESSIONS
            and status != looks
            and min(abs(apparent), company[index] * np.sign(apparent)) > NOTICEABLE
        ):
            notes.append(f"looks {looks} only because of its category")
        overlap = design.together[index] / (n[index] + n - design.together[index])
        partners = [design.names[other] for other in np.nonzero(overlap >= NEARLY_ALWAYS)[0] if other != index]
        if partners and n[index] >= MIN_SESSIONS:
            notes.append(f"always fires together with {', '.join(partners)}")
        if n[index] >= max(MIN_SESSIONS, NEARLY_ALWAYS * len(design.rows)):
            notes.append("fires in nearly every session")
        elif n[index] >= MIN_SESSIONS and not weight[index]:
            notes.append("fires in every session of its categories, so there is nothing to compare with")
        reports.append(
            LessonReport(
                lesson=name,
                n=int(n[index]),
                raw_mean=raw[index],
                normalized_mean=normalised[index],
                effect=effect[index] if weight[index] else None,
                low=max(-1.0, low) if testable[index] else None,
                high=min(1.0, high) if testable[index] else None,
                status=standing.get(name, status),
                notes=notes,
            )
        )
    return reports


def suspects(rows: Sequence[SessionBrief]) -> dict[str, float]:
    """Lessons that seem harmful even allowing for all the others, with their effects from a joint ridge regression."""
    design = _Design(rows)
    if not design.names:
        return {}
    gram = design.together - (design.counts / design.sizes) @ design.counts.T  # centred within categories
    inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
    effects = inverse @ (design.fired.T @ design.residuals)
    freedom = max(1.0, len(design.rows) - len(design.sizes) - float(np.trace(inverse @ gram)))
    left = design.residuals @ design.residuals - effects @ gram @ effects - 2 * RIDGE * effects @ effects
    errors = np.sqrt(np.maximum((left + PRIOR_SQUARES) / freedom * np.diag(inverse @ gram @ inverse), 1e-12))
    tested = np.nonzero((np.diag(design.together) >= MIN_SESSIONS) & (np.diag(gram) > 1e-6))[0]
    p_values = ndtr(effects[tested] / errors[tested])
    named = tested[np.argsort(p_values)[: _discoveries(p_values, SUSPECT_FDR)]]
    return {design.names[index]: float(effects[index]) for index in named}
