"""Selecting an arm from a home's state, and storing the assignment."""

from datetime import timedelta
from functools import cache

from effortgate.experiments.routing.caller import Caller
from effortgate.experiments.routing.choosing import choose
from effortgate.experiments.routing.selection import Request, Selection
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.events import new_id
from effortgate.workspace.opening import Workspace
from effortgate.workspace.routing_state import current_learner, standings


def select_in(workspace: Workspace, request: Request) -> Selection:
    """Choose what the next session runs on, and store that as an assignment."""
    caller = Caller.of(request, workspace.settings)
    lifetime = timedelta(hours=workspace.settings.routing.assignment_hours)
    # Under the write lock, so that blocks stay balanced when several processes ask at once.
    with workspace.ledger.transaction():
        moment = now()
        state = standings(workspace, moment, with_extendable=not caller.arms)
        choice = choose(caller, state, get_learner=cache(lambda: current_learner(workspace)))
        assignment = choice.assignment(new_id(), moment, lifetime)
        workspace.ledger.events.add(assignment.event())

    arm, tags = choice.arm.launch
    experiment_name = choice.arm.place.experiment.name if choice.arm.place else None
    if experiment_name and caller.is_overruled_by(arm):
        used = workspace.settings.canonical(arm)
        logger.warning("%s is open here, so its arm %s is used and not --arm", experiment_name, used.name)
    return Selection(
        assignment=assignment.id,
        category=choice.category,
        harness=arm.harness,
        model=arm.model,
        effort=arm.effort,
        experiment=experiment_name,
        arm=arm.name,
        tags=tags,
        reason=choice.arm.reason,
        candidates=choice.arm.candidates,
        category_draws=choice.category_draws,
    )
