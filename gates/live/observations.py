"""A live experiment's view of the sessions: when each entered, whether it was assigned, and which never came back."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment, is_replayed
from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.verdict.counting import OTHER_WORK, Placed, Question, place
from effortgate.gates.verdict.evidence import ArmSessions
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.sessions.brief import SessionBrief

NO_LOSSES = ("not_assigned", "other_effort", *OTHER_WORK)
"""Every other reason befalls a session after its arm was chosen. If one arm suffers more, its mean is biased."""
_ONLY_THE_REWARD = (None, "no_reward", "guard_flagged", "unknown_tag", "unknown_harness")
"""What may be wrong with a session whose model and effort are in order."""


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
    randomised: bool = False
    session: SessionBrief | None = None
    """With the reward that the experiment counts."""
    back_at: datetime = LATEST
    """When an expired assignment came back after all. To every look before that it stays lost."""


class Wait(NamedTuple):
    """The time during which an assignment holds up a look."""

    assigned_at: datetime
    until: datetime
    """When it came back, or expires."""


class Observed(NamedTuple):
    observations: list[Observation]
    """The sessions in order of ending, and then the assignments that expired."""
    waits: list[Wait]
    outside: dict[str, int]
    """Sessions in the experiment's cells that no window can hold, by reason."""

    def inside(self, until: datetime) -> list[Observation]:
        """The observations in a window that ends at `until`, counted or not."""
        return [seen for seen in self.observations if seen.entered <= until < seen.back_at]

    def counted(self, until: datetime) -> list[Observation]:
        return [seen for seen in self.inside(until) if seen.reason is None]


def question_of(experiment: Experiment) -> Question:
    return Question(
        vary=experiment.vary,
        harness=experiment.harness,
        models=tuple(experiment.models),
        effort=experiment.effort,
        categories=tuple(experiment.categories),
        reward_source=experiment.reward_source,
        trust_hint=experiment.trust_hint,
        any_effort=True,
    )


def gather(
    experiment: Experiment, sessions: Iterable[SessionBrief], assignments: Mapping[str, Assignment], now: datetime
) -> Observed:
    """What an experiment knows at `now`. `sessions` come in order of ending, and `assignments` are its own, by id."""
    question = question_of(experiment)
    observations = []
    returned_at: dict[str, datetime] = {}
    outside: Counter[str] = Counter()
    start = experiment.counts_from
    for session in sessions:
        ended = session.ended_at
        if is_replayed(session) or (ended is not None and ended > now):
            continue
        if ended is None or ended < start:
            if _cell_of(experiment, session):
                outside["undated" if ended is None else "before_start"] += 1
            continue

        assignment = assignments.get(session.assignment or "")
        if assignment and session.running and session.reward is None:
            continue  # its reward is still to come
        if assignment and assignment.id in returned_at:
            assignment = None  # only the first session that names an assignment was randomised by it
        if assignment:
            returned_at[assignment.id] = ended
        observations.append(_observe(experiment, place(session, question), ended, assignment))

    waits = []
    for assignment in assignments.values():
        if assignment.at > now:
            continue
        back_at, expires_at = returned_at.get(assignment.id, LATEST), assignment.expires_at
        waits.append(Wait(assignment.at, min(back_at, expires_at)))
        if expires_at < back_at and expires_at <= now:
            cell = cell_of_assignment(experiment, assignment)
            lost = Observation(expires_at, assignment.at, cell, assignment.arm, "never_returned", back_at=back_at)
            observations.append(lost)
    return Observed(observations, waits, dict(outside))


def cell_of_assignment(experiment: Experiment, assignment: Assignment) -> Cell | None:
    return experiment.cell_of(assignment.cell_model or assignment.model, assignment.category)


def arm_sessions(name: str, observations: Iterable[Observation]) -> ArmSessions:
    counted, lost = [], 0
    for seen in observations:
        if seen.reason is None and seen.session:
            counted.append(seen.session)
        elif seen.reason not in NO_LOSSES:
            lost += 1
    return ArmSessions(name, counted, lost)


def _cell_of(experiment: Experiment, session: SessionBrief) -> Cell | None:
    """The cell that a session ran in, or was meant for."""
    if experiment.harness not in (None, session.harness):
        return None
    return experiment.cell_of(session.selected_model if session.model_gap else session.model, session.category)


def _observe(experiment: Experiment, placed: Placed, ended: datetime, assignment: Assignment | None) -> Observation:
    session, reason = placed.session, placed.reason
    if reason in OTHER_WORK and assignment is None:  # most of a long history
        return Observation(ended, ended, None, None, reason, False, session)
    cell = None if reason in OTHER_WORK else _cell_of(experiment, session)
    arm = None if reason in OTHER_WORK else _arm_to_charge(experiment, placed)
    as_assigned = assignment is not None and placed.arm == assignment.arm
    as_assigned = as_assigned and assignment is not None and cell == cell_of_assignment(experiment, assignment)

    if reason in OTHER_WORK and assignment:
        reason = "not_as_assigned"
    elif reason in _ONLY_THE_REWARD and placed.arm not in experiment.arms:
        reason = "other_arm"
    elif reason in _ONLY_THE_REWARD and experiment.assigned_only and not as_assigned:
        reason = "not_as_assigned"
    if experiment.assigned_only and assignment is None and cell is not None:
        reason = "not_assigned"

    entered = ended
    if assignment:
        if reason:  # the loss belongs to the arm that was assigned, whatever ran
            cell, arm = cell_of_assignment(experiment, assignment), assignment.arm
        if ended <= assignment.expires_at:
            entered = min(assignment.at, ended)
    return Observation(ended, entered, cell, arm, reason, as_assigned, session)


def _arm_to_charge(experiment: Experiment, placed: Placed) -> str | None:
    """The arm that ran, or else the one that was selected, if it is one of the experiment's."""
    arms = experiment.arms
    if placed.arm in arms:
        return placed.arm
    selected = {"effort": placed.session.selected_effort, "model": placed.session.selected_model}.get(experiment.vary)
    return selected if selected in arms else None
