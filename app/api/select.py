"""`select`: the arm for the next session, from an experiment's blocks or advice, or by Thompson sampling."""

from collections.abc import Iterable
from typing import Literal

from effortgate.experiments.routing.selection import Request, Selection
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.selecting import select_in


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
