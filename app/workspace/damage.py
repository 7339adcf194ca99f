"""Finding the damage in a home's ledger, which takes knowing what each kind of event should hold."""

import sqlite3

from effortgate.experiments import definition
from effortgate.experiments.assignment import ASSIGNMENT, Assignment, is_replay_assignment
from effortgate.experiments.replay import history
from effortgate.gates.lessons.probation import LESSON
from effortgate.gates.verdict.results import FirstGiven
from effortgate.tracking.ledger.damage import Damage
from effortgate.tracking.ledger.forgetting import FORGET, markers_of
from effortgate.tracking.ledger.repair import find_damage
from effortgate.tracking.sessions.events import Event

_Types = dict[str, type | tuple[type, ...]]
_FIELDS: dict[str, _Types] = {
    definition.EXTEND: {"number": int},
    definition.READOUT: {"extensions": int},
    LESSON: {"action": str, "n": int},
    definition.REPLAY_EXTEND: {"task_file": str, "tasks": list, "task_digests": dict},
    history.LOSS: {"slot": list},
    history.DROP: {"task": str},
    history.PAUSE: {"stopped_by": str, "budget": (int, float)},
}
"""For each kind of event, the fields that are read straight from its body."""
_ATTEMPT_FIELDS: _Types = {"slot": list, "method": str}


def damaged_rows(db: sqlite3.Connection, thorough: bool) -> list[Damage]:
    return find_damage(db, use_event, thorough)


def use_event(event: Event) -> None:
    """Read an event's body as the commands do, and so raise if it is damaged."""
    is_attempt = event.kind == ASSIGNMENT and is_replay_assignment(event.id)
    for name, kind in (_ATTEMPT_FIELDS if is_attempt else _FIELDS.get(event.kind, {})).items():
        if not isinstance(event.body[name], kind):
            raise TypeError(f"{name} is of the wrong type")
    if event.kind == ASSIGNMENT:
        Assignment.of(event)
    elif event.kind == FORGET:
        markers_of(event)
    elif event.kind in (definition.START, definition.REPLAY_START):
        definition.experiments_from([event], [], [])
    elif event.kind in (definition.READOUT, definition.REPLAY_VERDICT):
        FirstGiven.model_validate(event.body | {"at": event.at})
