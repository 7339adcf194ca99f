"""What `select` needs from the ledger, resumed from its cache so that the time does not grow with history."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from effortgate.experiments.assignment import ASSIGNMENT, Assignment, launch_of
from effortgate.experiments.definition import Cell, Experiment, covers
from effortgate.experiments.routing.learner import LEARNER, Learned, Learner
from effortgate.gates.readout.attribution import gather
from effortgate.gates.readout.window import WINDOW_RULES, replay
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.ledger.entries import UNDATED
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import assignments_of, load_experiments
from effortgate.workspace.opening import Workspace

UNCACHED_TAIL = 1000
"""The snapshot stays this many sessions behind, so that late rewards for recent ones do not void it."""

Outcome = tuple[Cell, str, str]
"""A cell, a treatment and its verdict."""


def current_learner(workspace: Workspace) -> Learner:
    """Call it inside a transaction."""
    ledger, routing = workspace.ledger, workspace.settings.routing
    key = f"learner {LEARNER} {digest([routing.decay, routing.half_life, routing.floor, routing.floor_streak])}"
    upto, data = ledger.cache.get(key) or (UNDATED - 1, None)
    learner = Learner(workspace.settings, msgspec.msgpack.decode(data, type=Learned) if data else None)
    tail = ledger.briefs_after(upto)
    if len(tail) > 2 * UNCACHED_TAIL:
        upto = _ended(tail[-UNCACHED_TAIL - 1])
        settled = sum(_ended(row) <= upto for row in tail)
        for row in tail[:settled]:
            learner.update(row)
        ledger.cache.put(key, upto, msgspec.msgpack.encode(learner.learned))
        tail = tail[settled:]
    for row in tail:
        learner.update(row)
    return learner


def _ended(row: SessionBrief) -> float:
    return row.ended_at.timestamp() if row.ended_at else UNDATED


class OpenCell(NamedTuple):
    experiment: Experiment
    cell: Cell
    arms: list[str]
    """The control and the treatments that are still undecided."""
    assignments: Mapping[str, Assignment]


class Standings(NamedTuple):
    open_cells: list[OpenCell]
    concluded: list[tuple[Experiment, Outcome]]
    """From conclusive readouts, the oldest first."""
    assigning: list[Experiment]
    """Those that have handed out an arm, the oldest first."""
    extendable: list[OpenCell]
    """The undecided cells of their inconclusive readouts, if those were asked for."""

    def found_worse(self, category: str, arm: Arm, default_effort: str | None) -> str | None:
        """The experiment that found this arm worse here. A later readout on the same two arms overrules an earlier."""
        losers: dict[frozenset[Arm], tuple[Arm, str]] = {}
        for experiment, (cell, treatment, verdict) in self.concluded:
            if experiment.tag is None and covers(experiment, cell, category):
                launches = (launch_of(experiment, cell, name) for name in (experiment.control, treatment))
                control, treated = (Arm(launch["harness"], launch["model"], launch["effort"]) for launch in launches)
                pair = frozenset((control, treated))
                if verdict != "no_worse":
                    losers[pair] = (treated if verdict == "worse" else control), experiment.name
                elif pair in losers and losers[pair][0] == treated:  # it says nothing for the control
                    del losers[pair]
        same = (arm, arm.parent, arm._replace(effort=arm.effort or default_effort))
        return next((name for loser, name in losers.values() if loser in same), None)


def standings(workspace: Workspace, now: datetime, with_extendable: bool = False) -> Standings:
    """Call it inside a transaction."""
    state, released = Standings([], [], [], []), []
    for experiment in load_experiments(workspace):
        key = f"release {WINDOW_RULES} {digest([experiment.id, experiment.extensions, experiment.stopped_at])}"
        count = workspace.ledger.events.count(ASSIGNMENT, experiment.id)
        if count:
            state.assigning.append(experiment)
        upto, data = workspace.ledger.cache.get(key) or (0, None)
        found = msgspec.json.decode(data, type=_Standing) if data else None
        assignments = None
        if found is None or found.assignments != count:
            assignments = assignments_of(workspace, experiment)
            rows = workspace.ledger.briefs(since=experiment.counts_from, deleted=True)
            window = replay(experiment, gather(experiment, rows, assignments, now), now)
            if window.state == "conclusive":
                found = _Standing(count, [(c.cell, c.treatment, str(c.verdict)) for c in window.comparisons], [])
            else:
                found = _Standing(count, [], [(c.cell, c.treatment) for c in window.comparisons if not c.settled])
            if window.released_at is None:
                state.open_cells.extend(_open_cells(experiment, found, assignments))
                continue
            upto = window.released_at.timestamp()
            workspace.ledger.cache.put(key, upto, msgspec.json.encode(found))
        released.append((upto, experiment, found.outcomes))
        if with_extendable and count and found.undecided:
            state.extendable.extend(
                _open_cells(experiment, found, assignments or assignments_of(workspace, experiment))
            )
    for _, experiment, outcomes in sorted(released, key=lambda item: item[0]):
        state.concluded.extend((experiment, outcome) for outcome in outcomes)
    return state


class _Standing(NamedTuple):
    assignments: int
    outcomes: list[Outcome]
    undecided: list[tuple[Cell, str]]


def _open_cells(experiment: Experiment, standing: _Standing, assignments: Mapping[str, Assignment]) -> list[OpenCell]:
    arms: dict[Cell, list[str]] = {}
    for cell, treatment in standing.undecided if experiment.stopped_at is None else ():
        arms.setdefault(cell, [experiment.control]).append(treatment)
    return [OpenCell(experiment, cell, names, assignments) for cell, names in arms.items()]
