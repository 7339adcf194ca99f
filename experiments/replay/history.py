"""All that has happened in a replay: its attempts, what was given up, and why it last paused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from effortgate.experiments.assignment import ASSIGNMENT
from effortgate.experiments.replay.attempts import Attempt, attempt_of
from effortgate.experiments.replay.definition import Replay, Slot, StoppedBy
from effortgate.tracking.basics.times import LATEST
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id

LOSS = "replay.loss"
DROP = "replay.drop"
PAUSE = "replay.pause"
KINDS = (ASSIGNMENT, LOSS, DROP, PAUSE)


class Pause(NamedTuple):
    """The end of one `replay run`."""

    at: datetime
    stopped_by: StoppedBy
    budget: float


class Outcome(NamedTuple):
    """How a slot ended."""

    at: datetime
    attempt: Attempt | None
    """The attempt that counts, or None if the slot is lost for good."""

    @property
    def reward(self) -> float | None:
        return self.attempt.reward if self.attempt else None


@dataclass(frozen=True)
class History:
    replay: Replay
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
    def outcomes(self) -> dict[Slot, Outcome]:
        """The slots that need no further attempt. What came back after the replay was stopped is not among them."""
        outcomes: dict[Slot, Outcome] = {}
        for attempt in self.attempts:
            if attempt.reason is None:
                outcomes.setdefault(attempt.slot, Outcome(attempt.ended_at, attempt))
            elif attempt.reason == "deleted" and attempt.session and attempt.session.rewards.check is not None:
                # Otherwise deleting a failure would buy its arm another try.
                outcomes.setdefault(attempt.slot, Outcome(attempt.ended_at, None))
        for slot, at in self.losses.items():
            outcomes.setdefault(slot, Outcome(at, None))
        stopped_at = self.replay.stopped_at or LATEST
        return {slot: outcome for slot, outcome in outcomes.items() if outcome.at <= stopped_at}

    @cached_property
    def arms_that_worked(self) -> set[str]:
        return {attempt.slot.arm for attempt in self.attempts if attempt.reason is None}

    @cached_property
    def tasks_tried_in_vain(self) -> int:
        """How many tasks have a grade, while no attempt at all has earned a reward."""
        graded = [attempt for attempt in self.attempts if attempt.reason is None]
        return 0 if any(attempt.reward for attempt in graded) else len({attempt.slot.task for attempt in graded})

    def outcomes_of(self, task: str, arm: str) -> list[Outcome] | None:
        """One for each repeat, or None until all are back."""
        slots = [Slot(task, arm, repeat) for repeat in range(self.replay.repeats)]
        return [self.outcomes[slot] for slot in slots] if all(slot in self.outcomes for slot in slots) else None


def history_of(replay: Replay, events: Iterable[Event], sessions: Mapping[str, SessionBrief]) -> History:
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


def give_up_event(history: History, slot: Slot, at: datetime) -> Event:
    """A task on which no agent ever started is dropped. On any other, the slot is lost for good."""
    if any(attempt.slot.task == slot.task for attempt in history.attempts):
        return Event(new_id(), LOSS, history.replay.id, at, {"slot": list(slot)})
    return Event(new_id(), DROP, history.replay.id, at, {"task": slot.task})


def pause_event(replay: Replay, pause: Pause) -> Event:
    return Event(new_id(), PAUSE, replay.id, pause.at, {"stopped_by": pause.stopped_by, "budget": pause.budget})
