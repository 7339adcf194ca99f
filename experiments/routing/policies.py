"""Thompson sampling: over categories, and over arms with the `beta` or the `pooled` policy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from effortgate.experiments.routing.learner import Beta, CellKey, Learner, Tally
from effortgate.tracking.sessions.arms import Arm

PRIOR_MEAN = 0.5
CATEGORY_SD, MODEL_SD, ARM_SD, CELL_SD = 0.2, 0.05, 0.03, 0.06
PRIOR_SQUARES, PRIOR_FREEDOM = 0.1, 2
DRAW_SCALE = 0.5
"""Draws use half the posterior's standard deviation."""
MAX_CELLS = 800
"""The most recently updated cells that inform a draw. The solve is cubic in their number."""

Vector = NDArray[np.float64]


class Draw(NamedTuple):
    arm: Arm
    n: float
    mean: float
    sd: float
    draw: float
    cost: float | None
    score: float
    """The draw, less the price of the arm's mean cost."""


def choose_category(learner: Learner, categories: Sequence[str], rng: np.random.Generator) -> dict[str, float]:
    """A draw for each category, from raw rewards: normalising would erase the very difference to choose by."""
    counters = [learner.learned.categories.get(category) or Beta() for category in categories]
    return {category: rng.beta(c.alpha, c.beta) for category, c in zip(categories, counters, strict=True)}


def draw_arms(
    learner: Learner, category: str, arms: Sequence[Arm], policy: str, cost_price: float, rng: np.random.Generator
) -> list[Draw]:
    """One draw for each arm, in the order given. The highest score wins."""
    cells = _cells(learner, arms)
    if policy == "beta":
        counters = [learner.counter(arm, category) for arm in arms]
        a, b = np.array([c.alpha for c in counters]), np.array([c.beta for c in counters])
        counts = [float(c.updates) for c in counters]
        mean, sd, draws = a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b), rng.beta(a, b)
    else:
        counts = [cells.get((category, arm), Tally()).n for arm in arms]
        mean, covariance = posterior(cells, [(category, arm) for arm in arms])
        sd = np.sqrt(np.diag(covariance))
        draws = mean + DRAW_SCALE * np.linalg.cholesky(covariance) @ rng.standard_normal(len(arms))
    costs = [_mean_cost(cells, category, arm) for arm in arms]
    known = [cost for cost in costs if cost is not None]
    typical = sum(known) / len(known) if known else 0.0  # an unknown cost must not look free
    return [
        Draw(arm, n, float(m), float(s), float(d), cost, float(d) - cost_price * (typical if cost is None else cost))
        for arm, n, m, s, d, cost in zip(arms, counts, mean, sd, draws, costs, strict=True)
    ]


def _cells(learner: Learner, candidates: Sequence[Arm]) -> dict[CellKey, Tally]:
    """Each session in exactly one cell.

    A candidate without an effort runs whatever the harness defaults to. So it takes the default effort's sessions as
    well as those of unknown effort; or, where no default is known, those of every effort that is not a candidate.
    """
    cells: dict[CellKey, Tally] = {}
    listed = set(candidates)
    for (category, arm), tally in learner.learned.cells.items():
        if arm not in listed and arm.parent in listed:
            default = learner.settings.default_effort_of(arm.harness, arm.model)
            arm = arm.parent if default in (None, arm.effort) else arm
        aged = learner.aged(tally)
        cells[category, arm] = cells[category, arm].plus(aged) if (category, arm) in cells else aged
    return cells


def posterior(cells: dict[CellKey, Tally], wanted: Sequence[CellKey]) -> tuple[Vector, Vector]:
    """The mean and covariance of the wanted cells' rewards.

    This is P = (K⁻¹ + diag(n/σ²))⁻¹ in its Gaussian-process form, which needs no inverse of K.
    """
    seen = sorted((key for key in cells if cells[key].n > 1e-6), key=lambda key: -cells[key].as_of)[:MAX_CELLS]
    prior = _covariance([*wanted, *seen])
    size = len(wanted)
    if not seen:
        return np.full(size, PRIOR_MEAN), prior
    n, total, squares = np.array([(cells[key].n, cells[key].total, cells[key].squares) for key in seen]).T
    within = max(0.0, float(np.sum(squares - total**2 / n)))
    noise = (within + PRIOR_SQUARES) / (np.sum(np.maximum(n - 1, 0)) + PRIOR_FREEDOM)
    cross = prior[size:, :size]
    gain = np.linalg.solve(prior[size:, size:] + np.diag(noise / n), cross).T
    return PRIOR_MEAN + gain @ (total / n - PRIOR_MEAN), prior[:size, :size] - gain @ cross + 1e-12 * np.eye(size)


def _covariance(keys: Sequence[CellKey]) -> Vector:
    def same(labels: list[Any]) -> NDArray[np.bool_]:
        codes: dict[Any, int] = {}
        numbers = np.array([codes.setdefault(label, len(codes)) for label in labels])
        result: NDArray[np.bool_] = numbers[:, None] == numbers
        return result

    category, arm = same([key[0] for key in keys]), same([key[1] for key in keys])
    model = same([key[1].model for key in keys])
    return np.asarray(CATEGORY_SD**2 * category + MODEL_SD**2 * model + ARM_SD**2 * arm + CELL_SD**2 * (category & arm))


def _mean_cost(cells: dict[CellKey, Tally], category: str, arm: Arm) -> float | None:
    """The arm's mean cost in this category; else its cost elsewhere, scaled by how dear this category is."""
    if (own := cells.get((category, arm))) and own.costed:
        return own.cost / own.costed
    levels: dict[str, Tally] = {}
    for (name, _), tally in cells.items():
        if tally.costed:
            levels[name] = levels.get(name, Tally()).plus(tally)
    elsewhere = [(name, tally) for (name, other), tally in cells.items() if other == arm and tally.costed]
    if not elsewhere:
        return None
    spent = sum(tally.cost for _, tally in elsewhere)
    expected = sum(tally.costed * levels[name].cost / levels[name].costed for name, tally in elsewhere)
    if category in levels and expected:
        return spent / expected * levels[category].cost / levels[category].costed
    return spent / sum(tally.costed for _, tally in elsewhere)
