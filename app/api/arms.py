"""`arms`."""

from collections import Counter

from effortgate.experiments.assignment import ASSIGNMENT
from effortgate.gates.readout.arm_table import ArmSummary, summarise
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.sessions.arms import Arm
from effortgate.workspace.opening import Workspace, workspace


def arms(*, category: str | None = None, by_category: bool = False, home: HomeLike = None) -> list[ArmSummary]:
    """Every parent and qualified arm: over all sessions, in one category, or in each."""
    with workspace(home) as opened:
        rows, selected = opened.ledger.rows(), _selections(opened)
        scopes = [values.text(category, "category") if category else None]
        if by_category and not category:
            scopes = [*{row.category for row in rows} | {name for name, _ in selected}]
        return summarise(rows, opened.settings, scopes, selected)


def _selections(opened: Workspace) -> Counter[tuple[str, Arm]]:
    counts: Counter[tuple[str, Arm]] = Counter()
    for event in opened.events.each(ASSIGNMENT):
        arm = Arm(event.body["harness"], event.body["model"], event.body.get("effort"))
        counts[event.body["category"], opened.settings.canonical(arm)] += 1
    return counts
