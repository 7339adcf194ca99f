"""`select`: the arm for the next session, from an experiment's blocks or advice, or by Thompson sampling."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from typing import Literal

from effortgate.experiments.routing.choosing import choose
from effortgate.experiments.routing.selection import Caller, Request, Selection
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.events import new_id
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.routing import current_learner, standings


def select(
    *,
    category: str | None = None,
    arms: str | Iterable[str] = (),
    seed: int | None = None,
    policy: Literal["pooled", "beta"] | None = None,
    cost_price: float | None = None,
    home: HomeLike = None,
) -> Selection:
    """Choose an arm for the next session. The choice is stored as an assignment, for `log` to join.

    Args:
        category: The kind of work. Without it, a category is chosen first.
        arms: The arms to choose from, each as `harness:model` or `harness:model@effort`. By default `routing.arms`.
        seed: Makes the choice repeatable.
        policy: How to sample where no experiment is open. By default `routing.policy`.
        cost_price: How much reward one dollar is worth. By default `routing.cost_price`.
        home: The home folder.

    Example:
        chosen = effortgate.select(category="triage", arms=["codex:gpt-5.5@low", "codex:gpt-5.5@high"])
        effortgate.log(assignment=chosen.assignment, reward=1)
    """
    arm_names = [arms] if isinstance(arms, str) else arms
    request = Request(category=category, arms=arm_names, seed=seed, policy=policy, cost_price=cost_price)
    with open_workspace(home) as workspace:
        return select_in(workspace, request)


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
