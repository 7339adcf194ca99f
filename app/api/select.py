"""`select`: the arm for the next session, from an open experiment's blocks or by Thompson sampling."""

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
    """Choose an arm, and first a category if none is given. The choice is stored as an assignment for `log` to join."""
    with open_workspace(home) as workspace:
        return select_in(
            workspace, Request(category, [arms] if isinstance(arms, str) else arms, seed, policy, cost_price)
        )
