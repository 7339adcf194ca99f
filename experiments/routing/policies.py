"""Thompson sampling: over categories, and over arms with the `beta` or the `pooled` policy.

In the `pooled` policy's model of rewards, cells that share a category, a model or an arm inform each other.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from effortgate.experiments.routing.learner import Beta, CellKey, Learner, Tally
from effortgate.tracking.sessions.arms import Arm

POLICIES = ("pooled", "beta")
DRAW_SCALE = 0.5
"""The `pooled` policy draws with half the posterior's standard deviation."""
PRIOR_MEAN = 0.5
CATEGORY_SD = 0.2
MODEL_SD = 0.05
ARM_SD = 0.03
CELL_SD = 0.06
PRIOR_SQUARES = 0.1
PRIOR_FREEDOM = 2
"""With `PRIOR_SQUARES`, the prior on the variance of one session's reward."""
MAX_CELLS = 800
"""The most recently updated cells that inform a draw. The solve is cubic in their number."""
NEGLIGIBLE_WEIGHT = 1e-6
JITTER = 1e-12
"""Keeps the covariance positive definite in spite of rounding."""
Array = NDArray[np.float64]


class Draw(NamedTuple):
    """One arm's draw, with the belief that it was drawn from."""

    arm: Arm
    n: float
    mean: float
    sd: float
    draw: float
    cost: float | None
    score: float
    """The draw, less the price of the arm's mean cost."""


class _RewardDraws(NamedTuple):
    """What a policy gives. Each field has one value for each arm."""

    counts: list[float]
    means: Array
    sds: Array
    draws: Array


def draw_categories(learner: Learner, categories: Sequence[str], rng: Generator) -> dict[str, float]:
    """A draw for each category. It uses raw rewards: normalising would erase the differences between categories."""
    draws = {}
    for category in categories:
        counter = learner.learned.categories.get(category) or Beta()
        draws[category] = rng.beta(counter.alpha, counter.beta)
    return draws


def draw_arms(
    learner: Learner, category: str, arms: Sequence[Arm], policy: str, cost_price: float, rng: Generator
) -> list[Draw]:
    """One draw for each arm, in the order given. The highest score wins."""
    cells = _cells_for(learner, arms)
    match policy:
        case "beta":
            rewards = _draw_beta(learner, category, arms, rng)
        case _:
            rewards = _draw_pooled(cells, category, arms, rng)

    costs = [_mean_cost(cells, category, arm) for arm in arms]
    known_costs = [cost for cost in costs if cost is not None]
    typical_cost = sum(known_costs) / len(known_costs) if known_costs else 0.0
    draws = []
    for arm, cost, n, mean, sd, draw in zip(arms, costs, *rewards, strict=True):
        charged = typical_cost if cost is None else cost  # an unknown cost must not look free
        score = float(draw) - cost_price * charged
        draws.append(Draw(arm, n, float(mean), float(sd), float(draw), cost, score))
    return draws


def _draw_beta(learner: Learner, category: str, arms: Sequence[Arm], rng: Generator) -> _RewardDraws:
    counters = [learner.counter(arm, category) for arm in arms]
    alpha = np.array([counter.alpha for counter in counters])
    beta = np.array([counter.beta for counter in counters])
    return _RewardDraws(
        counts=[float(counter.updates) for counter in counters],
        means=alpha / (alpha + beta),
        sds=np.sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta),
        draws=rng.beta(alpha, beta),
    )


def _draw_pooled(cells: dict[CellKey, Tally], category: str, arms: Sequence[Arm], rng: Generator) -> _RewardDraws:
    wanted = [(category, arm) for arm in arms]
    means, covariance = posterior(cells, wanted)
    return _RewardDraws(
        counts=[cells.get(key, Tally()).n for key in wanted],
        means=means,
        sds=np.sqrt(np.diag(covariance)),
        draws=means + DRAW_SCALE * np.linalg.cholesky(covariance) @ rng.standard_normal(len(arms)),
    )


def _cells_for(learner: Learner, candidates: Sequence[Arm]) -> dict[CellKey, Tally]:
    """The learner's cells, aged and regrouped for these candidates, with each session in exactly one.

    A candidate without an effort runs whatever the harness defaults to. So it takes the default effort's sessions as
    well as those of unknown effort; or, where no default is known, those of every effort that is not a candidate.
    """
    cells: dict[CellKey, Tally] = {}
    listed = set(candidates)
    for (category, arm), tally in learner.learned.cells.items():
        key = (category, arm)
        if arm not in listed and arm.parent in listed:
            default_effort = learner.settings.default_effort_of(arm.harness, arm.model)
            if default_effort in (None, arm.effort):
                key = (category, arm.parent)
        aged = learner.aged(tally)
        cells[key] = cells[key].plus(aged) if key in cells else aged
    return cells


def _mean_cost(cells: dict[CellKey, Tally], category: str, arm: Arm) -> float | None:
    """The arm's mean cost in this category; or else its cost elsewhere, scaled by how dear this category is."""
    own = cells.get((category, arm))
    if own and own.costed:
        return own.cost / own.costed

    all_arms: dict[str, Tally] = {}
    this_arm: dict[str, Tally] = {}
    for (name, cell_arm), tally in cells.items():
        if tally.costed:
            all_arms[name] = all_arms.get(name, Tally()).plus(tally)
            if cell_arm == arm:
                this_arm[name] = tally
    if not this_arm:
        return None

    spent = sum(tally.cost for tally in this_arm.values())
    # What the same sessions would have cost at their categories' mean costs.
    expected = sum(tally.costed * all_arms[name].cost / all_arms[name].costed for name, tally in this_arm.items())
    if category in all_arms and expected:
        return spent / expected * all_arms[category].cost / all_arms[category].costed
    return spent / sum(tally.costed for tally in this_arm.values())


def posterior(cells: dict[CellKey, Tally], wanted: Sequence[CellKey]) -> tuple[Array, Array]:
    """The mean and covariance of the wanted cells' rewards.

    This is P = (K⁻¹ + diag(n/σ²))⁻¹ in its Gaussian-process form, which needs no inverse of K.
    """
    observed = [key for key, tally in cells.items() if tally.n > NEGLIGIBLE_WEIGHT]
    observed.sort(key=lambda key: -cells[key].as_of)
    observed = observed[:MAX_CELLS]
    prior = _prior_covariance([*wanted, *observed])
    size = len(wanted)
    if not observed:
        return np.full(size, PRIOR_MEAN), prior

    n = np.array([cells[key].n for key in observed])
    total = np.array([cells[key].total for key in observed])
    squares = np.array([cells[key].squares for key in observed])
    squares_within_cells = max(0.0, float(np.sum(squares - total**2 / n)))
    freedom = np.sum(np.maximum(n - 1, 0))
    noise = (squares_within_cells + PRIOR_SQUARES) / (freedom + PRIOR_FREEDOM)

    among_wanted = prior[:size, :size]
    among_observed = prior[size:, size:]
    between = prior[size:, :size]
    gain = np.linalg.solve(among_observed + np.diag(noise / n), between).T
    mean = PRIOR_MEAN + gain @ (total / n - PRIOR_MEAN)
    covariance = among_wanted - gain @ between + JITTER * np.eye(size)
    return mean, covariance


def _prior_covariance(keys: Sequence[CellKey]) -> Array:
    """K: two cells vary together by as much as they have in common."""
    same_category = _pairwise_equal([category for category, _ in keys])
    same_model = _pairwise_equal([arm.model for _, arm in keys])
    same_arm = _pairwise_equal([arm for _, arm in keys])
    same_cell = same_category & same_arm
    return np.asarray(
        CATEGORY_SD**2 * same_category + MODEL_SD**2 * same_model + ARM_SD**2 * same_arm + CELL_SD**2 * same_cell
    )


def _pairwise_equal(labels: Sequence[Hashable]) -> NDArray[np.bool_]:
    code_of = {label: code for code, label in enumerate(labels)}
    codes = np.array([code_of[label] for label in labels])
    return np.asarray(codes[:, None] == codes)
