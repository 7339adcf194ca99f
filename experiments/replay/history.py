"""All that has happened in a replay: its attempts, what was given up, and why it last paused.

An attempt is one session of one arm on one task. Its event is stored before the agent starts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec

from effortgate.experiments.assignment import (
    ASSIGNMENT,
    CHECKOUT_TAG,
    COST_LIMIT_TAG,
    REPLAY_ID_PREFIX,
    REPLAY_TAG,
    TASK_TAG,
    Assignment,
    launch_of,
)
from effortgate.experiments.definition import ARM, FIRST_RULES, Experiment
from effortgate.experiments.replay.grades import GRADED_BY_TAG
from effortgate.tracking.basics.names import MIXED
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id

LOSS = "replay.loss"
DROP = "replay.drop"
PAUSE = "replay.pause"
_FINAL = ("deleted", "reached_checkout")
"""A graded attempt that is left out for one of these is lost for good. Otherwise its arm would get another try."""
KINDS = (ASSIGNMENT, LOSS, DROP, PAUSE)
StoppedBy = Literal[
    "verdict", "budget", "tasks", "quota", "unknown_cost", "agent_failed", "limits", "cluster", "signal"
]


class Slot(NamedTuple):
    """One result that the replay needs. It may take several attempts to get it."""

    task: str
    arm: str
    repeat: int = 0
    """The round, from 0."""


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
    def tags(self) -> Mapping[str, str]:
        return self.session.tags if self.session else {}

    @property
    def ended_at(self) -> datetime:
        return (self.session.ended_at if self.session else None) or self.started_at


class Pause(NamedTuple):
    """The end of one `replay run`."""

    at: datetime
    stopped_by: StoppedBy
    budget: float


class SlotOutcome(NamedTuple):
    """How a slot ended."""

    at: datetime
    attempt: Attempt | None
    """The attempt that counts, or None if the slot is lost for good."""

    @property
    def reward(self) -> float | None:
        return self.attempt.reward if self.attempt else None


@dataclass(frozen=True)
class History:
    replay: Experiment
    attempts: list[Attempt]
    """In the order of their starts."""
    losses: dict[Slot, datetime]
    """The slots that were given up."""
    dropped: set[str]
    """The tasks that failed before any agent started on them."""
    pause: Pause | None
    """None if an attempt has started since."""

    @cached_property
    def tasks(self) -> list[str]:
        """In the order in which they count."""
        return [task for task in self.replay.tasks if task not in self.dropped]

    @cached_property
    def outcomes(self) -> dict[Slot, SlotOutcome]:
        """The slots that need no further attempt. What came back after the replay was stopped is not among them."""
        outcomes: dict[Slot, SlotOutcome] = {}
        for attempt in self.attempts:
            if attempt.reason is None:
                outcomes.setdefault(attempt.slot, SlotOutcome(attempt.ended_at, attempt))
            elif attempt.reason in _FINAL and attempt.session and attempt.session.rewards.check is not None:
                outcomes.setdefault(attempt.slot, SlotOutcome(attempt.ended_at, None))
        for slot, at in self.losses.items():
            outcomes.setdefault(slot, SlotOutcome(at, None))
        stopped_at = self.replay.stopped_at or LATEST
        return {slot: outcome for slot, outcome in outcomes.items() if outcome.at <= stopped_at}

    @cached_property
    def arms_that_worked(self) -> set[str]:
        return {attempt.slot.arm for attempt in self.attempts if attempt.reason in (None, "reached_checkout")}

    @cached_property
    def tasks_tried_in_vain(self) -> int:
        """How many tasks have a grade, while no attempt at all has earned a reward."""
        graded = [attempt for attempt in self.attempts if attempt.reason is None]
        return 0 if any(attempt.reward for attempt in graded) else len({attempt.slot.task for attempt in graded})

    @cached_property
    def control_cut_short(self) -> list[Slot]:
        """The slots in which the control might have earned more without a limit."""
        of_control = (slot for slot in self.results if slot.arm == self.replay.control)
        return [slot for slot in of_control if was_cut_short(self.replay, self.results[slot])]

    @cached_property
    def results(self) -> dict[Slot, SessionBrief | None]:
        """Each outcome's session with its grade as the reward, which no rating replaces. None is lost for good."""
        results: dict[Slot, SessionBrief | None] = dict.fromkeys(self.outcomes)
        for slot, (_, attempt) in self.outcomes.items():
            if attempt and attempt.session:
                results[slot] = msgspec.structs.replace(attempt.session, reward=attempt.reward, reward_source="check")
        return results

    @property
    def last_round_begun(self) -> int:
        if self.replay.rules == FIRST_RULES:
            return 0
        return max((slot.repeat for slot in (*(each.slot for each in self.attempts), *self.losses)), default=0)

    @cached_property
    def tasks_graded_by_an_earlier_release(self) -> set[str]:
        """Up to 0.2.0 the check's exit status alone gave the reward, and no tag said so."""
        return {one.slot.task for one in self.attempts if one.reason is None and GRADED_BY_TAG not in one.tags}


def limit_hit(session: SessionBrief | None) -> Literal["time", "cost"] | None:
    if session is None:
        return None
    if session.status == "timeout":
        return "time"
    return "cost" if session.failure == "cap" or COST_LIMIT_TAG in session.tags else None


def was_cut_short(replay: Experiment, result: SessionBrief | None) -> bool:
    """Whether one of the replay's limits ended an attempt that had not passed. A cap in the user's command is not."""
    if result is None or result.reward == 1 or replay.rules == FIRST_RULES:
        return False
    return limit_hit(result) == "time" or (limit_hit(result) == "cost" and replay.cost_limit is not None)


def history_of(replay: Experiment, events: Iterable[Event], sessions: Mapping[str, SessionBrief]) -> History:
    """`events` are the replay's own, of any of `KINDS`. `sessions` are by the id of their assignment."""
    attempts = []
    losses: dict[Slot, datetime] = {}
    dropped = set()
    pause = None
    for event in sorted(events, key=lambda event: event.at):
        if event.kind == ASSIGNMENT:
            attempts.append(attempt_of(replay, event, sessions.get(event.id)))
            pause = None
        elif event.kind == LOSS:
            losses.setdefault(Slot(*event.body["slot"]), event.at)
        elif event.kind == DROP:
            dropped.add(event.body["task"])
        elif event.kind == PAUSE:
            pause = Pause(event.at, event.body["stopped_by"], event.body["budget"])
    return History(replay, attempts, losses, dropped, pause)


def attempt_of(replay: Experiment, event: Event, session: SessionBrief | None) -> Attempt:
    slot = Slot(*event.body["slot"])
    return Attempt(event.id, slot, event.at, session, _reason(replay, slot, session), event.body["method"])


def _reason(replay: Experiment, slot: Slot, session: SessionBrief | None) -> str | None:
    if session is None:
        return "never_returned"
    if session.deleted:
        return "deleted"
    if session.status == "infra_failure":
        return "infra_failure"
    if other := _ran_another_arm(replay, slot, session):
        return other
    if session.rewards.check is None:
        return "no_reward"
    return "reached_checkout" if CHECKOUT_TAG in session.tags else None


def _ran_another_arm(replay: Experiment, slot: Slot, session: SessionBrief) -> str | None:
    asked = launch_of(replay, replay.cells[0], slot.arm).arm
    if replay.vary in ("harness", ARM) and session.harness != asked.harness:
        return "other_harness"
    if session.model not in (asked.model, session.selected_model):
        return session.model_gap or "other_model"
    if asked.effort and session.effort != asked.effort:
        return "mixed_effort" if session.effort == MIXED else "other_effort"
    if replay.vary in ("effort", ARM) and asked.effort and _replied_without_an_effort(session):
        return "hint_only"
    return None


def _replied_without_an_effort(session: SessionBrief) -> bool:
    """A known client records the effort that it sent. For a model that takes none, every arm would be the same."""
    is_known_client = harness_named(session.harness).has_transcripts
    return is_known_client and session.effort_source == "hint" and bool(session.output_tokens)


def assignment_for(replay: Experiment, slot: Slot, at: datetime) -> Assignment:
    """What a new attempt is to run with."""
    (cell,) = replay.cells
    arm, tags = launch_of(replay, cell, slot.arm)
    return Assignment(
        id=REPLAY_ID_PREFIX + new_id(),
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


def give_up_event(history: History, slot: Slot, at: datetime) -> Event:
    """A task on which no agent ever started is dropped. On any other, the slot is lost for good."""
    if any(attempt.slot.task == slot.task for attempt in history.attempts):
        return Event(new_id(), LOSS, history.replay.id, at, {"slot": list(slot)})
    return Event(new_id(), DROP, history.replay.id, at, {"task": slot.task})


def pause_event(replay: Experiment, pause: Pause) -> Event:
    return Event(new_id(), PAUSE, replay.id, pause.at, {"stopped_by": pause.stopped_by, "budget": pause.budget})
