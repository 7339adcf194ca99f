"""Finding the damage in a home's ledger, which takes knowing what each kind of event should hold."""

import sqlite3

from effortgate.experiments import definition
from effortgate.experiments.assignment import ASSIGNMENT, Assignment
from effortgate.experiments.replay import definition as replay_definition
from effortgate.gates.readout.results import FirstGiven
from effortgate.tracking.ledger.damage import Damage
from effortgate.tracking.ledger.inspection import find_damage
from effortgate.tracking.sessions.events import Event


def damaged_rows(db: sqlite3.Connection, thorough: bool) -> list[Damage]:
    return find_damage(db, _use_event, thorough)


def _use_event(event: Event) -> None:
    """Read an event's body as the commands do."""
    if event.kind == ASSIGNMENT:
        Assignment.of(event)
    elif event.kind == definition.START:
        definition.experiments_from([event], [], [])
    elif event.kind == definition.EXTEND:
        definition.experiments_from([], [event], [])
    elif event.kind == replay_definition.START:
        replay_definition.replay_from(event, [], [])
    elif event.kind == "readout":
        int(event.body["extensions"])
        FirstGiven.model_validate(event.body | {"at": event.at})
