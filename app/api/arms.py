"""`arms`: each arm's reward and cost."""

from effortgate.gates.readout.arm_table import ArmSummary
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.arms import arm_summaries
from effortgate.workspace.opening import open_workspace


def arms(*, category: str | None = None, by_category: bool = False, home: HomeLike = None) -> list[ArmSummary]:
    """Each arm's mean reward and cost: for a model at each effort, and for the model with its efforts pooled.

    Args:
        category: Use only this category's sessions.
        by_category: Give the arms of each category in turn.
        home: The home's folder, if not the usual one.

    Example:
        {arm.arm: arm.mean_reward for arm in effortgate.arms(category="triage")}
    """
    category = values.text(category, "category") if category else None
    with open_workspace(home) as workspace:
        return arm_summaries(workspace, category, by_category)
