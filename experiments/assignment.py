"""Assignments: what was selected for a session before it ran."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct

from effortgate.experiments.definition import ARM, Cell, Experiment
from effortgate.tracking.basics.names import UNCATEGORIZED, effort_rank
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event

if TYPE_CHECKING:
    from numpy.random import Generator
ASSIGNMENT = "assignment"
PER_BLOCK = 2
"""How many times a block holds each arm."""
REPLAY_ID_PREFIX = "replay-"
"""How the id of a replay's assignment starts. A tag would not do: anyone may have used its name already."""
TASK_TAG = "task"
REPLAY_TAG = "replay"
CHECKOUT_TAG = "reached_checkout"
"""Set on an attempt that reached into the original checkout, where the solution lies."""
COST_LIMIT_TAG = "ended_at_cost_limit"
DENIALS_TAG = "denied_tools"
LOST_WORKER_TAG = "lost_worker"
REPLAYS_OWN_TAGS = (TASK_TAG, REPLAY_TAG, CHECKOUT_TAG, COST_LIMIT_TAG, DENIALS_TAG, LOST_WORKER_TAG)
MACHINE_TAG = "machine"
"""Where an attempt ran, if that was on a cluster."""


class Assignment(Struct, omit_defaults=True):
    """One choice of an arm, stored until the session that ran on it is logged."""

    id: str
    at: datetime
    expires_at: datetime
    category: str
    harness: str
    model: str
    """As it is to be launched, which may be an alias."""
    effort: str | None = None
    tags: dict[str, str] = {}
    experiment: str | None = None
    """The id of the experiment whose block it came from."""
    arm: str | None = None
    """Its control or treatment in that experiment."""
    cell_model: str | None = None
    """The canonical model of its cell there."""

    def event(self) -> Event:
        """The assignment as the ledger stores it."""
        return Event(self.id, ASSIGNMENT, self.experiment or "", self.at, msgspec.to_builtins(self))

    @classmethod
    def of(cls, event: Event) -> "Assignment":
        """The assignment that an event stores."""
        return msgspec.convert(event.body, cls)

    def claims(self) -> dict[str, Any]:
        """What it says about the session that joins it."""
        category = None if self.category == UNCATEGORIZED else self.category
        fields = {"id": self.id, "category": category, "model": self.model, "effort": self.effort}
        return fields | {f"tag.{name}": value for name, value in self.tags.items()}


def is_replay_assignment(assignment_id: str | None) -> bool:
    return assignment_id is not None and assignment_id.startswith(REPLAY_ID_PREFIX)


def is_replayed(session: SessionBrief) -> bool:
    """Whether a session is a replay's attempt, and so no part of daily work."""
    return is_replay_assignment(session.assignment)


def next_in_block(arms: Sequence[str], handed_out: Counter[str], rng: "Generator") -> str:
    """Draw without replacement from a block that holds each arm twice.

    The block is worked out from the counts, so it also evens out what several machines handed out before they synced.
    """
    full_blocks = min(handed_out[arm] for arm in arms) // PER_BLOCK
    quota = (full_blocks + 1) * PER_BLOCK
    left = []
    for arm in arms:
        left += [arm] * max(0, quota - handed_out[arm])
    return left[rng.integers(len(left))]


class AssignedArm(NamedTuple):
    """What a session is started with."""

    arm: Arm
    tags: dict[str, str]


def launch_of(experiment: Experiment, cell: Cell, arm: str) -> AssignedArm:
    """The launch that puts a session in one arm of a cell. `arm` is the control or a treatment."""
    if experiment.vary == ARM:
        return AssignedArm(experiment.whole_arm(arm), {})
    harness = arm if experiment.vary == "harness" else experiment.harness
    model = arm if experiment.vary == "model" else cell.model
    effort = arm if experiment.vary == "effort" else experiment.effort
    assert harness is not None, "an experiment fixes the harness unless it varies it"
    assert model is not None, "a cell fixes the model unless its experiment varies it"
    tags = {experiment.tag: arm} if experiment.tag else {}
    return AssignedArm(Arm(harness, model, effort), tags)


def ladders_of(replay: Experiment) -> list[list[str]]:
    """Of whole arms, each harness and model's treatments from the highest effort down. Any other is one by itself."""
    if replay.vary != ARM:
        return [[treatment] for treatment in replay.treatments]
    arms = {name: replay.whole_arm(name) for name in replay.treatments}
    ladders: dict[Arm, list[str]] = {arm.parent: [] for arm in arms.values()}
    for name, arm in sorted(arms.items(), key=lambda named: effort_rank(named[1].effort or ""), reverse=True):
        ladders[arm.parent].append(name)
    return list(ladders.values())


def harness_of(replay: Experiment, arm: str) -> str:
    return launch_of(replay, replay.cells[0], arm).arm.harness
