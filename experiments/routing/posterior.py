"""The `pooled` policy's model of rewards, in which cells that share a category, a model or an arm inform each other."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from effortgate.experiments.routing.learner import CellKey, Tally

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
