"""An attempt: one session of one arm on one task. Its event is stored before the agent starts."""

from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from effortgate.experiments.assignment import ASSIGNMENT, Assignment, launch_of
from effortgate.experiments.replay.definition import Replay, Slot
from effortgate.experiments.replay.marks import ID_PREFIX, REPLAY_TAG, TASK_TAG
from effortgate.tracking.basics.names import MIXED
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id


class Attempt(NamedTuple):
    id: str
    """Also the id of its session's assignment."""
    slot: Slot
    started_at: datetime
    session: SessionBrief | None
    """None while it runs, and if the agent was never launched."""
    reason: str | None
    """Why it does not count, as a key of `REASONS`, or None if it does."""
    method: str = ""
    """A fingerprint of the command and the score command that it ran with."""

    @property
    def reward(self) -> float | None:
        """The grade, if the attempt counts. No reward from another source replaces it."""
        return self.session.rewards.check if self.session and self.reason is None else None

    @property
    def cost(self) -> float | None:
        """In dollars, if all of it is known."""
        if self.session is None or self.session.cost_source == "partial":
            return None
        return self.session.cost_usd

    @property
    def ended_at(self) -> datetime:
        return (self.session.ended_at if self.session else None) or self.started_at


def assignment_for(replay: Replay, slot: Slot, at: datetime) -> Assignment:
    """What a new attempt is to run with."""
    (cell,) = replay.cells
    arm, tags = launch_of(replay, cell, slot.arm)
    return Assignment(
        id=ID_PREFIX + new_id(),
        at=at,
        expires_at=at + timedelta(seconds=replay.timeout),
        category=cell.category,
        harness=arm.harness,
        model=replay.launch_as.get(arm.model, arm.model),
        effort=arm.effort,
        tags=tags | {TASK_TAG: slot.task, REPLAY_TAG: replay.name},
        experiment=replay.id,
        arm=slot.arm,
        cell_model=arm.model,
    )


def attempt_event(assignment: Assignment, slot: Slot, method: str) -> Event:
    """It is an assignment like any other, so that the hook and `log` can join a session to it."""
    body = msgspec.to_builtins(assignment) | {"slot": list(slot), "method": method}
    return Event(assignment.id, ASSIGNMENT, assignment.experiment or "", assignment.at, body)


def attempt_of(replay: Replay, event: Event, session: SessionBrief | None) -> Attempt:
    slot = Slot(*event.body["slot"])
    return Attempt(event.id, slot, event.at, session, _reason(replay, slot, session), event.body["method"])


def _reason(replay: Replay, slot: Slot, session: SessionBrief | None) -> str | None:
    if session is None:
        return "never_returned"
    if session.deleted:
        return "deleted"
    if session.status == "infra_failure":
        return "infra_failure"
    if other := _ran_another_arm(replay, slot, session):
        return other
    return "no_reward" if session.rewards.check is None else None


def _ran_another_arm(replay: Replay, slot: Slot, session: SessionBrief) -> str | None:
    asked = launch_of(replay, replay.cells[0], slot.arm).arm
    if replay.vary == "harness" and session.harness != asked.harness:
        return "other_harness"
    if session.model not in (asked.model, session.selected_model):
        return session.model_gap or "other_model"
    if asked.effort and session.effort != asked.effort:
        return "mixed_effort" if session.effort == MIXED else "other_effort"
    if replay.vary == "effort" and _replied_without_an_effort(session):
        return "hint_only"
    return None


def _replied_without_an_effort(session: SessionBrief) -> bool:
    """A known client records the effort that it sent. For a model that takes none, every arm would be the same."""
    return session.effort_source == "hint" and bool(session.output_tokens and harness_named(session.harness).reader)
