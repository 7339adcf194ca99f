"""A home's arms, with how often each was selected."""

from collections import Counter

from effortgate.experiments.assignment import ASSIGNMENT
from effortgate.experiments.replay.marks import ID_PREFIX
from effortgate.gates.readout.arm_table import ArmSummary, summarise
from effortgate.tracking.sessions.arms import Arm
from effortgate.workspace.opening import Workspace


def arm_summaries(workspace: Workspace, category: str | None, by_category: bool) -> list[ArmSummary]:
    """The arms in one category, in each, or else over all sessions."""
    sessions = workspace.ledger.briefs()
    selected = _selections(workspace)
    categories = {category}
    if by_category and category is None:
        categories = {session.category for session in sessions}
        categories.update(name for name, _ in selected)
    return summarise(sessions, workspace.settings, categories, selected)


def _selections(workspace: Workspace) -> Counter[tuple[str, Arm]]:
    """How many assignments went to each category and arm."""
    counts: Counter[tuple[str, Arm]] = Counter()
    for event in workspace.ledger.events.each(ASSIGNMENT):
        if event.id.startswith(ID_PREFIX):  # a replay's attempt, which no arm learns from
            continue
        arm = Arm(event.body["harness"], event.body["model"], event.body.get("effort"))
        counts[event.body["category"], workspace.settings.canonical(arm)] += 1
    return counts
