"""A home's experiments and assignments, and each readout as it was first given."""

import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from effortgate.experiments.assignment import ASSIGNMENT, Assignment
from effortgate.experiments.definition import EXTEND, READOUT, START, STOP, Experiment, experiments_from
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import NotFoundError, quoted
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.opening import Workspace

if TYPE_CHECKING:
    from effortgate.gates.verdict.results import FirstGiven, Readout


NAMES_TO_LIST = 8


def load_experiments(workspace: Workspace) -> list[Experiment]:
    """The live experiments, the oldest first. Replays are not among them."""
    events = workspace.ledger.events
    return experiments_from(events.of(START), events.of(EXTEND), events.of(STOP))


def all_experiments(workspace: Workspace) -> list[Experiment]:
    """The live experiments and the replays, the oldest first."""
    from effortgate.workspace.replays import load_replays  # not at the top, since `select` loads this module

    both = [*load_experiments(workspace), *load_replays(workspace)]
    return sorted(both, key=lambda experiment: experiment.started_at)


def find_experiment(workspace: Workspace, name: str) -> Experiment:
    """A live experiment or a replay."""
    by_name = {experiment.name: experiment for experiment in all_experiments(workspace)}
    if found := by_name.get(unicodedata.normalize("NFC", name.strip())):
        return found
    latest = list(by_name)[-NAMES_TO_LIST:]
    hint = f"there are: {', '.join(latest)}" if latest else "`effortgate experiment start` makes one"
    raise NotFoundError(f"there is no experiment {quoted(name)} in {workspace.home.folder}; {hint}")


def find_assignment(workspace: Workspace, assignment_id: str) -> Assignment:
    """The assignment with this id. Raises NotFoundError if the home has none."""
    event = workspace.ledger.events.get(ASSIGNMENT, values.text(assignment_id, "assignment"))
    if event is None:
        raise NotFoundError(
            f"there is no assignment {quoted(assignment_id)} in this home; `effortgate select` makes one. If another "
            "machine made it, run `effortgate sync` there and then here"
        )
    return Assignment.of(event)


def assignments_of(workspace: Workspace, experiment: Experiment) -> dict[str, Assignment]:
    """The assignments that an experiment has handed out, by id."""
    assignments = {event.id: Assignment.of(event) for event in workspace.ledger.events.of(ASSIGNMENT, experiment.id)}
    for name, stored_name in experiment.stored_as.items():
        for assignment in assignments.values():
            if (assignment.cell_model or assignment.model) == stored_name:
                assignment.cell_model = name
            if experiment.vary == "model" and assignment.arm == stored_name:
                assignment.arm = name
    return assignments


def evaluate(
    workspace: Workspace,
    experiments: Sequence[Experiment],
    sessions: Sequence[SessionBrief] | None = None,
    at: datetime | None = None,
    remember: bool = True,
) -> "list[Readout]":
    """Read out each experiment, and with `remember` keep any readout that is given for the first time.

    `sessions` are all of them, the deleted ones too, if the caller has them already. A readout `at` another time is
    neither kept nor compared with the one first given.
    """
    # Not at the top, since `select` loads this module.
    from effortgate.gates.live.readout import read_out
    from effortgate.workspace.replays import evaluate_replay

    if experiments and sessions is None:
        sessions = workspace.ledger.briefs(deleted=True)
    readouts: list[Readout] = []
    for experiment in experiments:
        if experiment.kind == "replay":
            readouts.append(evaluate_replay(workspace, experiment, at, remember, sessions))
            continue
        given = _first_given(workspace, experiment) if at is None else {}
        readout = read_out(experiment, sessions or (), assignments_of(workspace, experiment), at or now(), given)
        if remember and at is None and readout.released_at and readout.extensions not in given:
            _keep(workspace, experiment, readout)
        readouts.append(readout)
    return readouts


def _first_given(workspace: Workspace, experiment: Experiment) -> "dict[int, FirstGiven]":
    """The earliest readout that was kept at each number of extensions."""
    from effortgate.gates.verdict.results import FirstGiven

    given: dict[int, FirstGiven] = {}
    for event in workspace.ledger.events.of(READOUT, experiment.id):
        given.setdefault(event.body["extensions"], FirstGiven.model_validate(event.body | {"at": event.at}))
    return given


def _keep(workspace: Workspace, experiment: Experiment, readout: "Readout") -> None:
    from effortgate.gates.live.window import WINDOW_RULES

    body = readout.model_dump(mode="json", include={"extensions", "state", "digest", "summary", "cells"})
    body["verdicts"] = [cell.verdict for cell in readout.cells]
    body["rules"] = WINDOW_RULES
    with suppress(sqlite3.OperationalError):  # a home that is read-only or full can still be read out
        workspace.ledger.events.add(Event(new_id(), READOUT, experiment.id, now(), body))
