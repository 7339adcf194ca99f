"""Which sessions an experiment may count, and why each of the others is left out."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Cell, Experiment
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import REASONS

LOSSES = REASONS.keys() - {
    "before_start",
    "undated",
    "not_assigned",
    "other_category",
    "other_harness",
    "other_model",
    "other_effort",
}
"""The reasons that befall a session after its arm was chosen. If one arm suffers more of them, its mean is biased."""


class Observation(NamedTuple):
    """A session, or an assignment that never came back, as one experiment sees it."""

    ended: datetime
    entered: datetime
    """A look at this time or later includes it: when it was assigned, or else when it ended."""
    cell: Cell | None
    arm: str | None
    """The arm that it counts for, or was meant for."""
    reason: str | None
    """None if it counts."""
    reward: float = 0.0
    source: str | None = None
    randomised: bool = False
    row: SessionBrief | None = None
    back_at: datetime = LATEST
    """When an expired assignment came back after all. To every look before that it stays lost."""


class Evidence(NamedTuple):
    observations: list[Observation]
    """In order of ending."""
    waits: list[tuple[datetime, datetime]]
    """For each assignment, when it was made and when it came back or expires."""
    outside: dict[str, int]
    """Sessions in the experiment's cells that no window can hold."""


def gather(
    experiment: Experiment, rows: Iterable[SessionBrief], assignments: Mapping[str, Assignment], now: datetime
) -> Evidence:
    """`rows` come in order of ending. `assignments` are this experiment's, by id."""
    observations, returned, outside = [], dict[str, datetime](), dict[str, int]()
    start = experiment.counts_from
    for row in rows:
        ended = row.ended_at
        if ended is None or ended < start:
            if _place(experiment, row)[0] is not None and (ended is None or ended <= now):
                reason = "undated" if ended is None else "before_start"
                outside[reason] = outside.get(reason, 0) + 1
        elif ended <= now:
            assignment = assignments.get(row.assignment or "")
            if assignment and row.running and row.reward is None:
                continue  # its reward is still to come
            if assignment and assignment.id in returned:
                assignment = None
            if assignment:
                returned[assignment.id] = ended
            observations.append(_observe(experiment, row, ended, assignment))

    waits = []
    for assignment in assignments.values():
        if assignment.at <= now:
            back, expires = returned.get(assignment.id, LATEST), assignment.expires_at
            waits.append((assignment.at, min(back, expires)))
            if expires < back and expires <= now:
                cell = cell_of_assignment(experiment, assignment)
                observations.append(
                    Observation(expires, assignment.at, cell, assignment.arm, "never_returned", back_at=back)
                )
    return Evidence(observations, waits, outside)


def cell_of_assignment(experiment: Experiment, assignment: Assignment) -> Cell | None:
    return experiment.cell_of(assignment.cell_model or assignment.model, assignment.category)


def _place(experiment: Experiment, row: SessionBrief) -> tuple[Cell | None, str | None]:
    """The cell that a session ran in or was meant for, and any reason why it does not count there."""
    if experiment.harness not in (None, row.harness):
        return None, "other_harness"
    if experiment.categories and row.category not in experiment.categories:
        return None, "other_category"
    gap = row.model_gap
    cell = experiment.cell_of(row.selected_model if gap else row.model, row.category)
    return cell, gap or (None if cell else "other_model")


def _observe(experiment: Experiment, row: SessionBrief, ended: datetime, assignment: Assignment | None) -> Observation:
    cell, reason = _place(experiment, row)
    effort_gap = None if row.effort_gap == "hint_only" and experiment.trust_hint else row.effort_gap
    meant = None
    if experiment.vary == "effort":
        ran, meant, reason = row.effort, row.selected_effort, reason or effort_gap
    elif experiment.vary == "model":
        ran, meant = row.model, row.selected_model
    else:
        ran = row.tags.get(experiment.tag) if experiment.tag else row.harness
    if experiment.effort and not reason:
        reason = effort_gap or (None if row.effort == experiment.effort else "other_effort")

    arms = experiment.arms
    meant = assignment.arm if assignment else meant
    arm = ran if ran in arms and is_known(ran) else meant if meant in arms else None
    as_assigned = (
        assignment is not None and ran == assignment.arm and cell == cell_of_assignment(experiment, assignment)
    )
    source = experiment.reward_source or row.reward_source
    reward = getattr(row.rewards, source) if experiment.reward_source and source else row.reward

    if reason in ("other_harness", "other_category", "other_model"):
        arm = None
        if assignment:
            reason = "not_as_assigned"
    elif row.deleted:
        reason = "deleted"
    elif row.status == "infra_failure":
        reason = "infra_failure"
    elif not reason and ran not in arms:
        reason = "other_arm"
    elif not reason and experiment.assigned_only and assignment and not as_assigned:
        reason = "not_as_assigned"
    elif not reason and reward is None:
        reason = "no_reward"
    elif not reason and source == "journal" and row.flagged:
        reason = "guard_flagged"
    if experiment.assigned_only and assignment is None and cell is not None:
        reason = "not_assigned"
    if reason and assignment:
        cell, arm = cell_of_assignment(experiment, assignment), assignment.arm

    entered = min(assignment.at, ended) if assignment and ended <= assignment.expires_at else ended
    return Observation(ended, entered, cell, arm, reason, reward or 0.0, source, as_assigned, row)
