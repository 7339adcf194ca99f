"""The price of a failure at which a cheaper treatment stops paying."""

import math


def break_even(cost_control: float | None, cost_treatment: float | None, low: float | None) -> float | None:
    """The saving a session, over the reward that the treatment loses at `low`, its interval's low end.

    The treatment pays unless one failure, a whole point of reward, costs more dollars than this. It is None where a
    figure is unknown, the treatment is not cheaper, or it loses nothing even at the low end.
    """
    if cost_control is None or cost_treatment is None or low is None:
        return None
    saving = cost_control - cost_treatment
    if saving <= 0 or math.isclose(cost_control, cost_treatment) or low >= 0:
        return None
    return saving / -low
