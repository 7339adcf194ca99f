"""A home's experiments, and their readouts as first given."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from effortgate.experiments.assignment import ASSIGNMENT, Assignment
from effortgate.experiments.definition import EXTEND, START, STOP, Experiment, experiments_from
from effortgate.tracking.basics.errors import NotFoundError, quoted
from effortgate.tracking.basics.times import now
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.opening import Workspace

if TYPE_CHECKING:
    from effortgate.gates.readout.results import Readout


def load_experiments(workspace: Workspace) -> list[Experiment]:
    return experiments_from(*(workspace.ledger.events.of(kind) for kind in (START, EXTEND, STOP)))


def find_experiment(workspace: Workspace, name: str) -> Experiment:
    import unicodedata

    experiments = {experiment.name: experiment for experiment in load_experiments(workspace)}
    if found := experiments.get(unicodedata.normalize("NFC", name.strip())):
        return found
    known = (
        f"there are: {', '.join(list(experiments)[-8:])}" if experiments else "`effortgate experiment start` makes one"
    )
    raise NotFoundError(f"there is no experiment {quoted(name)} in {workspace.home.folder}; {known}")


def assignments_of(workspace: Workspace, experiment: Experiment) -> dict[str, Assignment]:
    return {event.id: Assignment.of(event) for event in workspace.ledger.events.of(ASSIGNMENT, experiment.id)}


def evaluate(
    workspace: Workspace,
    experiments: Sequence[Experiment],
    rows: Sequence[SessionBrief] | None = None,
    at: datetime | None = None,
    remember: bool = True,
) -> "list[Readout]":
    """`rows` are all sessions, the deleted ones too, if the caller has them already."""
    from effortgate.gates.readout.gate import read_out
    from effortgate.gates.readout.results import READOUT, FirstGiven

    if experiments and rows is None:
        rows = workspace.ledger.briefs(deleted=True)
    readouts = []
    for experiment in experiments:
        given: dict[int, FirstGiven] = {}
        for event in workspace.ledger.events.of(READOUT, experiment.id) if at is None else ():
            given.setdefault(event.body["extensions"], FirstGiven.model_validate(event.body | {"at": event.at}))
        readout = read_out(experiment, rows or (), assignments_of(workspace, experiment), at or now(), given)
        if remember and at is None and readout.released_at and readout.extensions not in given:
            body = readout.model_dump(mode="json", include={"extensions", "state", "digest", "summary", "cells"})
            body["verdicts"] = [cell.verdict for cell in readout.cells]
            with suppress(sqlite3.OperationalError):  # a home that is read-only or full can still be read out
                workspace.ledger.events.add(Event(new_id(), READOUT, experiment.id, now(), body))
        readouts.append(readout)
    return readouts
