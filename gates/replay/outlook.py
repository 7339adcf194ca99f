"""What so many tasks can be expected to show, found by running the rule itself on simulated pass/fail tasks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from effortgate.gates.stats.betting import Bets, TaskDifference, difference_interval, gives_a_verdict
from effortgate.tracking.basics.result import Result

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

TRIALS = 400
HORIZON = 500
"""The tasks that each trial runs to, at least, to find how many a verdict usually takes."""
MAX_HORIZON = 2000


class World(NamedTuple):
    """The shares of tasks that only the treatment solves, and only the control."""

    wins: float
    losses: float


EQUAL = World(0.13, 0.13)
"""Two efforts of one model that score alike differ on about these shares of coding tasks."""
LARGE_LOSS = World(0.04, 0.29)
"""Two models whose scores on SWE-bench Verified were 0.25 apart differed on these."""


class Outlook(Result):
    """The prospects of one treatment against the control."""

    tasks: int
    """How many there are to go on, with any that are back. Here and below, a task counts once in each round."""
    chance_if_equal: float
    """Of any verdict, if the arms are equal."""
    chance_if_large_loss: float
    """Of any verdict, if the treatment loses 0.25."""
    tasks_if_equal: int | None
    """The median number that a verdict then takes. Null where that is beyond 500 and beyond `tasks`."""
    tasks_if_large_loss: int | None
    fewest_tasks: int | None
    """The number that `no_worse` takes if every task is a tie."""
    usual_margin: float
    """The margin at which equal arms would read `no_worse` after these tasks, half of the time."""
    best_margin: float
    """The same if every task is a tie."""


def outlook(tasks: int, bets: Bets, margin: float, so_far: Sequence[TaskDifference] = ()) -> Outlook:
    """`tasks` includes those that are back, whose differences are `so_far`."""
    import numpy as np

    horizon = max(min(tasks, MAX_HORIZON), HORIZON, len(so_far))
    equal, large_loss = (_trials(world, horizon, so_far) for world in (EQUAL, LARGE_LOSS))
    ties = _trials(World(0, 0), horizon, so_far)[:1]
    needed_if_equal, needed_if_large_loss, needed_if_tied = (
        _tasks_needed(trials, bets, margin) for trials in (equal, large_loss, ties)
    )
    return Outlook(
        tasks=tasks,
        chance_if_equal=float(np.mean(needed_if_equal <= tasks)),
        chance_if_large_loss=float(np.mean(needed_if_large_loss <= tasks)),
        tasks_if_equal=_median(needed_if_equal),
        tasks_if_large_loss=_median(needed_if_large_loss),
        fewest_tasks=_median(needed_if_tied),
        usual_margin=_margin_reached(equal[:, :tasks], bets),
        best_margin=_margin_reached(ties[:, :tasks], bets),
    )


def tasks_if_equal(bets: Bets, margin: float) -> int | None:
    """The median number that a verdict takes from the start, or None if that is beyond the horizon."""
    return _median(_tasks_needed(_trials(EQUAL, HORIZON, ()), bets, margin))


def _trials(world: World, horizon: int, so_far: Sequence[TaskDifference]) -> "NDArray[np.float64]":
    """By trial and task, the two ends of the difference."""
    import numpy as np

    draws = np.random.default_rng(0).random((horizon, TRIALS)).T  # a trial starts alike at any horizon
    differences = (draws < world.wins).astype(float) - (draws >= 1 - world.losses)
    trials = np.stack([differences, differences], axis=-1)
    trials[:, : len(so_far)] = np.array(so_far, dtype=float).reshape(-1, 2)
    return trials


def _tasks_needed(trials: "NDArray[np.float64]", bets: Bets, margin: float) -> "NDArray[np.float64]":
    """For each trial, the tasks up to its first verdict: infinite if it has none."""
    import numpy as np

    decided = gives_a_verdict(trials, bets, margin)
    return np.where(decided.any(axis=1), decided.argmax(axis=1) + 1, np.inf)


def _median(needed: "NDArray[np.float64]") -> int | None:
    middle = sorted(needed)[len(needed) // 2]
    return None if middle == float("inf") else int(middle)


def _margin_reached(trials: "NDArray[np.float64]", bets: Bets) -> float:
    """The loss that the median trial rules out after its last task."""
    some = trials[:101].tolist()
    lows = sorted(difference_interval([TaskDifference(*ends) for ends in trial], bets).low for trial in some)
    return max(0.0, -lows[len(lows) // 2])
