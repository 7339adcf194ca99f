"""Which sessions an experiment may count, and why each of the others is left out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment, is_replayed
from effortgate.experiments.definition import Cell, Experiment
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import REASONS

OTHER_WORK = ("other_harness", "other_category", "other_model")
"""The reasons of a session that lies in none of the experiment's cells."""
LOSSES = REASONS.keys() - {"before_start", "undated", "not_assigned", "other_effort", *OTHER_WORK}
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
    """Why it is left out, or None if it counts."""
    reward: float = 0.0
    source: str | None = None
    """Where the reward came from."""
    randomised: bool = False
    session: SessionBrief | None = None
    back_at: datetime = LATEST
    """When an expired assignment came back after all. To every look before that it stays lost."""


class Wait(NamedTuple):
    """The time during which an assignment holds up a look."""

    assigned_at: datetime
    until: datetime
    """When it came back, or expires."""


class Evidence(NamedTuple):
    observations: list[Observation]
    """The sessions in order of ending, and then the assignments that expired."""
    waits: list[Wait]
    outside: dict[str, int]
    """Sessions in the experiment's cells that no window can hold, by reason."""


def gather(
    experiment: Experiment, sessions: Iterable[SessionBrief], assignments: Mapping[str, Assignment], now: datetime
) -> Evidence:
    """What an experiment knows at `now`. `sessions` come in order of ending, and `assignments` are its own, by id."""
    observations = []
    returned_at: dict[str, datetime] = {}
    outside: Counter[str] = Counter()
    start = experiment.counts_from
    for session in sessions:
        ended = session.ended_at
        if is_replayed(session) or (ended is not None and ended > now):
            continue
        if ended is None or ended < start:
            cell, _ = _place(experiment, session)
            if cell is not None:
                outside["undated" if ended is None else "before_start"] += 1
            continue

        assignment = assignments.get(session.assignment or "")
        if assignment and session.running and session.reward is None:
            continue  # its reward is still to come
        if assignment and assignment.id in returned_at:
            assignment = None  # only the first session that names an assignment was randomised by it
        if assignment:
            returned_at[assignment.id] = ended
        observations.append(_observe(experiment, session, ended, assignment))

    waits = []
    for assignment in assignments.values():
        if assignment.at > now:
            continue
        back_at = returned_at.get(assignment.id, LATEST)
        waits.append(Wait(assignment.at, min(back_at, assignment.expires_at)))
        if assignment.expires_at < back_at and assignment.expires_at <= now:
            observations.append(_never_returned(experiment, assignment, back_at))
    return Evidence(observations, waits, dict(outside))


def cell_of_assignment(experiment: Experiment, assignment: Assignment) -> Cell | None:
    return experiment.cell_of(assignment.cell_model or assignment.model, assignment.category)


def _never_returned(experiment: Experiment, assignment: Assignment, back_at: datetime) -> Observation:
    cell = cell_of_assignment(experiment, assignment)
    return Observation(assignment.expires_at, assignment.at, cell, assignment.arm, "never_returned", back_at=back_at)


def _observe(
    experiment: Experiment, session: SessionBrief, ended: datetime, assignment: Assignment | None
) -> Observation:
    cell, reason = _place(experiment, session)
    ran, selected = arm_run_and_selected(experiment, session)
    reward, source = _reward_and_source(experiment, session)
    as_assigned = (
        assignment is not None and ran == assignment.arm and cell == cell_of_assignment(experiment, assignment)
    )

    arm = None
    if reason in OTHER_WORK:
        if assignment:
            reason = "not_as_assigned"
    else:
        arm = _arm_to_charge(experiment, ran, assignment.arm if assignment else selected)
        reason = _failure(session) or reason or _effort_reason(experiment, session)
        if reason is None and ran not in experiment.arms:
            reason = "other_arm"
        if reason is None and experiment.assigned_only and not as_assigned:
            reason = "not_as_assigned"
        reason = reason or _reward_reason(session, reward, source)
    if experiment.assigned_only and assignment is None and cell is not None:
        reason = "not_assigned"

    entered = ended
    if assignment:
        if reason:  # the loss belongs to the arm that was assigned, whatever ran
            cell, arm = cell_of_assignment(experiment, assignment), assignment.arm
        if ended <= assignment.expires_at:
            entered = min(assignment.at, ended)
    return Observation(ended, entered, cell, arm, reason, reward or 0.0, source, as_assigned, session)


def _place(experiment: Experiment, session: SessionBrief) -> tuple[Cell | None, str | None]:
    """The cell that a session ran in or was meant for, and any reason why it does not count there."""
    if experiment.harness not in (None, session.harness):
        return None, "other_harness"
    if experiment.categories and session.category not in experiment.categories:
        return None, "other_category"
    if gap := session.model_gap:
        return experiment.cell_of(session.selected_model, session.category), gap
    cell = experiment.cell_of(session.model, session.category)
    return cell, None if cell else "other_model"


def arm_run_and_selected(experiment: Experiment, session: SessionBrief) -> tuple[str | None, str | None]:
    """The session's value of what the experiment varies, and the value that was selected for it."""
    if experiment.vary == "effort":
        return session.effort, session.selected_effort
    if experiment.vary == "model":
        return session.model, session.selected_model
    if experiment.tag:
        return session.tags.get(experiment.tag), None
    return session.harness, None


def _arm_to_charge(experiment: Experiment, ran: str | None, meant: str | None) -> str | None:
    """The arm that ran, or else the one that was meant to, if it is one of the experiment's."""
    arms = experiment.arms
    if ran in arms and is_known(ran):
        return ran
    return meant if meant in arms else None


def _reward_and_source(experiment: Experiment, session: SessionBrief) -> tuple[float | None, str | None]:
    if experiment.reward_source:
        return getattr(session.rewards, experiment.reward_source), experiment.reward_source
    return session.reward, session.reward_source


def _failure(session: SessionBrief) -> str | None:
    if session.deleted:
        return "deleted"
    if session.status == "infra_failure":
        return "infra_failure"
    return None


def _effort_reason(experiment: Experiment, session: SessionBrief) -> str | None:
    """Why the session's effort keeps it out, where the experiment varies the effort or holds it fixed."""
    if experiment.vary != "effort" and not experiment.effort:
        return None
    gap = session.effort_gap
    if gap and not (gap == "hint_only" and experiment.trust_hint):
        return gap
    if experiment.effort and session.effort != experiment.effort:
        return "other_effort"
    return None


def _reward_reason(session: SessionBrief, reward: float | None, source: str | None) -> str | None:
    if reward is None:
        return "no_reward"
    if source == "journal" and session.flagged:
        return "guard_flagged"
    return None
