"""What an experiment's sessions can be expected to cost, from what such sessions have cost so far."""

from collections.abc import Sequence
from typing import NamedTuple

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.means import mean_cost
from effortgate.gates.readout.attribution import arm_run_and_selected
from effortgate.tracking.sessions.brief import SessionBrief

MAX_HISTORY = 500
"""Only this many of an arm's latest sessions are used."""


class RoundCost(NamedTuple):
    """The cost of one session on every arm of every cell."""

    usd: float
    assumed_arms: list[str]
    """Those without a cost of their own in some cell, which are taken to cost what its other sessions did."""


def round_cost(experiment: Experiment, sessions: Sequence[SessionBrief]) -> RoundCost | None:
    """None where some cell's model has no session of known cost."""
    priced = [session for session in sessions if _shows_the_cost(experiment, session)]
    usd = 0.0
    assumed = set()
    for cell in experiment.cells:
        history = _history_of(experiment, cell, priced)
        for arm in experiment.arms:
            own = [session for session in history if arm_run_and_selected(experiment, session)[0] == arm]
            cost = mean_cost((own or history)[-MAX_HISTORY:])
            if cost is None:
                return None
            usd += cost
            if not own:
                assumed.add(arm)
    return RoundCost(usd, [arm for arm in experiment.arms if arm in assumed])


def _shows_the_cost(experiment: Experiment, session: SessionBrief) -> bool:
    """Whether it is a whole, priced session of the experiment's harness, models and fixed effort."""
    if session.cost_usd is None or session.running or session.status == "infra_failure":
        return False
    return (
        session.model in experiment.all_models
        and experiment.harness in (None, session.harness)
        and experiment.effort in (None, session.effort)
    )


def _history_of(experiment: Experiment, cell: Cell, priced: list[SessionBrief]) -> list[SessionBrief]:
    """The cell's own sessions, or without any its model's in all categories."""
    of_model = [session for session in priced if cell.model in (None, session.model)]
    if experiment.pool and not experiment.categories:
        return of_model
    categories = experiment.categories if experiment.pool else [cell.category]
    return [session for session in of_model if session.category in categories] or of_model
