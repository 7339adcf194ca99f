"""What routing needs from the ledger, resumed from its cache so that the time does not grow with history."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from effortgate.experiments.assignment import ASSIGNMENT, Assignment
from effortgate.experiments.definition import Cell, Experiment
from effortgate.experiments.routing.learner import LEARNER, Learned, Learner
from effortgate.experiments.routing.standings import CellAdvice, Conclusion, OpenCell, Standings
from effortgate.gates.live.observations import cell_of_assignment, gather
from effortgate.gates.live.window import WINDOW_RULES, window_of
from effortgate.gates.verdict.watching import Later, Watch, staleness
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.ledger.session_rows import UNDATED
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.experiments import assignments_of, load_experiments
from effortgate.workspace.opening import Workspace

UNCACHED_TAIL = 1000
"""The snapshot stays this many sessions behind, so that late rewards for recent ones do not void it."""
SUMMARY_RULES = 3
"""Raise this when `_WindowSummary`, its advice or its watches change: older caches are then passed over."""


def current_learner(workspace: Workspace) -> Learner:
    """A learner that has seen all of the home's sessions. Call it inside a transaction."""
    ledger, routing = workspace.ledger, workspace.settings.routing
    key = f"learner {LEARNER} {digest([routing.decay, routing.half_life, routing.floor, routing.floor_streak])}"
    cached_upto, snapshot = ledger.cache.get(key) or (UNDATED - 1, None)
    learned = msgspec.msgpack.decode(snapshot, type=Learned) if snapshot else None
    learner = Learner(workspace.settings, learned)
    for sessions in _unseen(workspace, key, cached_upto, lambda: learner.learned):
        for session in sessions:
            learner.update(session)
    return learner


def _since_verdicts(workspace: Workspace, watches: Sequence[Watch], now: datetime) -> list[Later]:
    """What the sessions since each of these verdicts have shown."""
    if not watches:
        return []
    key = f"watches {SUMMARY_RULES} {digest(msgspec.to_builtins(watches))}"
    cached_upto, snapshot = workspace.ledger.cache.get(key) or (min(watch.since for watch in watches).timestamp(), None)
    seen = msgspec.msgpack.decode(snapshot, type=list[Later]) if snapshot else [Later() for _ in watches]
    for sessions in _unseen(workspace, key, cached_upto, lambda: seen):
        for watch, later in zip(watches, seen, strict=True):
            watch.see(later, sessions, now)
    return seen


def _unseen(
    workspace: Workspace, key: str, cached_upto: float, state: Callable[[], object]
) -> Iterator[list[SessionBrief]]:
    """The sessions after a snapshot, in batches. If they are many, the caller's state is kept anew between two."""
    sessions = workspace.ledger.briefs_after(cached_upto)
    if len(sessions) > 2 * UNCACHED_TAIL:
        upto = _end_time(sessions[-UNCACHED_TAIL - 1])
        settled = sum(_end_time(session) <= upto for session in sessions)
        yield sessions[:settled]
        workspace.ledger.cache.put(key, upto, msgspec.msgpack.encode(state()))
        sessions = sessions[settled:]
    yield sessions


def _end_time(session: SessionBrief) -> float:
    return session.ended_at.timestamp() if session.ended_at else UNDATED


class _WindowSummary(NamedTuple):
    """What routing keeps of an experiment's window. It is cached by position once the window has released."""

    assignment_count: int
    verdicts: list[tuple[Cell, str, str]]
    """Each cell and treatment with its verdict, if the readout is conclusive."""
    undecided: list[tuple[Cell, str]]
    """Each cell and treatment that has no verdict yet."""
    bindings: list[tuple[datetime, Cell, str | None]]
    """When each cell was decided and the arm that is advised there, if the experiment was randomised."""
    watches: list[tuple[Cell, Watch]]


def standings(workspace: Workspace, now: datetime, with_extendable: bool = False) -> Standings:
    """Where the home's experiments stand. Call it inside a transaction."""
    state = Standings(open_cells=[], conclusions=[], assigning=[], extendable=[])
    released: list[tuple[float, list[Conclusion]]] = []
    advice: list[tuple[datetime, CellAdvice]] = []
    watches: list[tuple[Experiment, Cell, Watch]] = []
    for experiment in load_experiments(workspace):
        assignment_count = workspace.ledger.events.count(ASSIGNMENT, experiment.id)
        if assignment_count:
            state.assigning.append(experiment)

        assignments = None
        cached = _cached_release(workspace, experiment, assignment_count)
        released_at: float | None
        if cached:
            released_at, summary = cached
        else:
            assignments = assignments_of(workspace, experiment)
            released_at, summary = _summarise_window(workspace, experiment, assignments, now)
            if released_at is None:
                state.open_cells.extend(_undecided_cells(experiment, summary, assignments))
            else:
                workspace.ledger.cache.put(_release_key(experiment), released_at, msgspec.json.encode(summary))

        advice += [(decided_at, CellAdvice(experiment, cell, arm)) for decided_at, cell, arm in summary.bindings]
        watches += [(experiment, cell, watch) for cell, watch in summary.watches]
        if released_at is None:
            continue
        released.append((released_at, [Conclusion(experiment, *verdict) for verdict in summary.verdicts]))
        if with_extendable and assignment_count and summary.undecided:
            assignments = assignments or assignments_of(workspace, experiment)
            state.extendable.extend(_undecided_cells(experiment, summary, assignments))
    for _, conclusions in sorted(released, key=lambda release: release[0]):
        state.conclusions.extend(conclusions)
    advice.sort(key=lambda dated: dated[0])
    return _without_stale(workspace, state._replace(advice=[given for _, given in advice]), watches, now)


def _without_stale(
    workspace: Workspace, state: Standings, watches: Sequence[tuple[Experiment, Cell, Watch]], now: datetime
) -> Standings:
    """A stale verdict binds no arm and rules none out, so that sampling can find what is best now."""
    seen = _since_verdicts(workspace, [watch for _, _, watch in watches], now)
    stale = {
        (experiment.id, cell): f"{found.why} (to test again: {found.retest})"
        for (experiment, cell, watch), later in zip(watches, seen, strict=True)
        if (found := staleness(experiment, watch, later))
    }
    return state._replace(
        conclusions=[one for one in state.conclusions if (one.experiment.id, one.cell) not in stale],
        advice=[
            one._replace(arm=None, stale=why) if (why := stale.get((one.experiment.id, one.cell))) else one
            for one in state.advice
        ],
    )


def _release_key(experiment: Experiment) -> str:
    stage = digest([experiment.id, experiment.extensions, experiment.stopped_at])
    return f"release {WINDOW_RULES}.{SUMMARY_RULES} {stage}"


def _cached_release(
    workspace: Workspace, experiment: Experiment, assignment_count: int
) -> tuple[float, _WindowSummary] | None:
    """When a window released and what it said, unless that is not cached or an arm was handed out since."""
    released_at, data = workspace.ledger.cache.get(_release_key(experiment)) or (0, None)
    if not data:
        return None
    summary = msgspec.json.decode(data, type=_WindowSummary)
    if summary.assignment_count != assignment_count:
        return None
    return released_at, summary


def _summarise_window(
    workspace: Workspace, experiment: Experiment, assignments: Mapping[str, Assignment], now: datetime
) -> tuple[float | None, _WindowSummary]:
    """When a window released, or None if it is still open, and what it says."""
    sessions = workspace.ledger.briefs(since=experiment.counts_from, deleted=True)
    evidence = gather(experiment, sessions, assignments, now)
    window = window_of(experiment, evidence, now)
    summary = _WindowSummary(len(assignments), verdicts=[], undecided=[], bindings=[], watches=[])
    if any(series.verdict for series in window.series):
        from effortgate.gates.live.readout import advice_for_routing, watches_for_routing

        summary.bindings.extend(advice_for_routing(experiment, evidence, window, now))
        summary.watches.extend(watches_for_routing(experiment, window, sessions, now))
    for series in window.series:
        if window.state == "conclusive":
            summary.verdicts.append((series.cell, series.treatment, str(series.verdict)))
        elif not series.settled:
            summary.undecided.append((series.cell, series.treatment))
    released_at = window.released_at.timestamp() if window.released_at else None
    return released_at, summary


def _undecided_cells(
    experiment: Experiment, summary: _WindowSummary, assignments: Mapping[str, Assignment]
) -> list[OpenCell]:
    """The cells in which an experiment still needs sessions. A stopped experiment needs none."""
    if experiment.stopped_at is not None:
        return []
    arms_by_cell: dict[Cell, list[str]] = {}
    for cell, treatment in summary.undecided:
        arms_by_cell.setdefault(cell, [experiment.control]).append(treatment)
    handed_out = Counter(
        (cell_of_assignment(experiment, assignment), assignment.arm) for assignment in assignments.values()
    )
    return [OpenCell(experiment, cell, arms, handed_out) for cell, arms in arms_by_cell.items()]
