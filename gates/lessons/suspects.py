"""Which lessons seem harmful, even allowing for their categories and for all the other lessons."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from effortgate.gates.lessons.design import MIN_SESSIONS, Array, Design, count_discoveries
from effortgate.gates.stats.intervals import PRIOR_SQUARES
from effortgate.tracking.sessions.brief import SessionBrief

SUSPECT_FDR = 0.10
RIDGE = 10.0
NO_VARIATION = 1e-6
SMALLEST_VARIANCE = 1e-12


def suspects(sessions: Sequence[SessionBrief]) -> dict[str, float]:
    """The lessons that seem harmful, the surest first, each with its effect."""
    design = Design(sessions)
    if not design.lessons:
        return {}
    gram = design.together - (design.counts / design.category_sizes) @ design.counts.T  # centred within categories
    effects, errors = _ridge_regression(design, gram)

    fired_enough = np.diag(design.together) >= MIN_SESSIONS
    varies_within_a_category = np.diag(gram) > NO_VARIATION
    tested = np.flatnonzero(fired_enough & varies_within_a_category)
    p_values = ndtr(effects[tested] / errors[tested])  # one-sided: only harm makes a suspect
    surest_first = tested[np.argsort(p_values)]
    found = surest_first[: count_discoveries(p_values, SUSPECT_FDR)]
    return {design.lessons[index]: float(effects[index]) for index in found}


def _ridge_regression(design: Design, gram: Array) -> tuple[Array, Array]:
    """Each lesson's effect and its standard error, from one regression on all lessons at once."""
    inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
    effects = inverse @ design.sum_by_lesson(design.residuals)

    fitted_parameters = float(np.trace(inverse @ gram))
    freedom = max(1.0, len(design.sessions) - len(design.category_sizes) - fitted_parameters)
    unexplained = design.residuals @ design.residuals - effects @ gram @ effects - 2 * RIDGE * effects @ effects
    noise = (unexplained + PRIOR_SQUARES) / freedom
    variances = noise * np.diag(inverse @ gram @ inverse)
    return effects, np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))
