"""`arms`."""

from collections import Counter

from effortgate.experiments.assignment import ASSIGNMENT
from effortgate.gates.readout.arm_table import ArmSummary, summarise
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.sessions.arms import Arm
from effortgate.workspace.opening import Workspace, open_workspace


def arms(*, category: str | None = None, by_category: bool = False, home: HomeLike = None) -> list[ArmSummary]:
    """Every parent and qualified arm: over all sessions, in one category, or in each."""
    with open_workspace(home) as workspace:
        rows, selected = workspace.ledger.briefs(), _selections(workspace)
        scopes = [values.text(category, "category") if category else None]
        if by_category and not category:
            scopes = [*{row.category for row in rows} | {name for name, _ in selected}]
        return summarise(rows, workspace.settings, scopes, selected)


def _selections(workspace: Workspace) -> Counter[tuple[str, Arm]]:
    counts: Counter[tuple[str, Arm]] = Counter()
    for event in workspace.ledger.events.each(ASSIGNMENT):
        arm = Arm(event.body["harness"], event.body["model"], event.body.get("effort"))
        counts[event.body["category"], workspace.settings.canonical(arm)] += 1
    return counts
