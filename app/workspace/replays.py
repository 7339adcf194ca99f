"""A home's replays: their definitions, their histories and readouts, and the local folder of each."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.experiments.assignment import ASSIGNMENT
from effortgate.experiments.definition import (
    REPLAY_EXTEND,
    REPLAY_START,
    REPLAY_STOP,
    REPLAY_VERDICT,
    START,
    Experiment,
    experiments_from,
    new_tasks_event,
    stop_event,
)
from effortgate.experiments.replay.history import KINDS, History, history_of
from effortgate.experiments.replay.tasks import Task, parse_tasks
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.times import LATEST, now
from effortgate.tracking.sessions.brief import SessionBrief, decode_brief
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.opening import Workspace

if TYPE_CHECKING:
    from effortgate.gates.verdict.results import ReplayReadout


def load_replays(workspace: Workspace, at: datetime = LATEST) -> list[Experiment]:
    """All replays, the oldest first, without the extensions and stops that came after `at`."""
    events = workspace.ledger.events
    extensions, stops = (
        [event for event in events.of(kind) if event.at <= at] for kind in (REPLAY_EXTEND, REPLAY_STOP)
    )
    starts = [*events.of(START), *events.of(REPLAY_START)]  # of two with one name, a live experiment keeps it
    return [experiment for experiment in experiments_from(starts, extensions, stops) if experiment.kind == "replay"]


def load_history(workspace: Workspace, replay: Experiment, at: datetime = LATEST) -> History:
    """What had happened by `at`. The definition is read again too, since another command may have stopped it."""
    ledger = workspace.ledger
    replay = next((stored for stored in load_replays(workspace, at) if stored.id == replay.id), replay)
    events = [event for kind in KINDS for event in ledger.events.of(kind, replay.id) if event.at <= at]
    sessions: dict[str, SessionBrief] = {}
    for event in events:
        session = session_of(workspace, event.id) if event.kind == ASSIGNMENT else None
        if session and (session.ended_at or event.at) <= at:
            sessions[event.id] = session
    return history_of(replay, events, sessions)


def session_of(workspace: Workspace, attempt_id: str) -> SessionBrief | None:
    entries = workspace.ledger.entries_of_assignment(attempt_id)
    return decode_brief(entries[0].derived) if entries else None


def evaluate_replay(
    workspace: Workspace,
    replay: Experiment,
    at: datetime | None = None,
    remember: bool = True,
    sessions: Sequence[SessionBrief] | None = None,
) -> "ReplayReadout":
    """Read a replay out, and with `remember` keep its verdicts if they are given for the first time."""
    # Not at the top, since `spend` and `import` load this module only to list the replays.
    from effortgate.gates.replay.readout import read_out
    from effortgate.gates.verdict.results import FirstGiven

    if sessions is None:
        sessions = workspace.ledger.briefs()
    if at is not None:
        return read_out(load_history(workspace, replay, at), None, sessions, at)
    kept = workspace.ledger.events.of(REPLAY_VERDICT, replay.id)
    first = FirstGiven.model_validate(kept[0].body | {"at": kept[0].at}) if kept else None
    readout = read_out(load_history(workspace, replay), first, sessions, now())
    if remember and first is None and readout.state == "conclusive":
        body = readout.model_dump(mode="json", include={"state", "digest", "summary"})
        body["verdicts"] = [cell.verdict for cell in readout.cells]
        with suppress(sqlite3.OperationalError):  # a home that is read-only or full can still be read out
            workspace.ledger.events.add(Event(new_id(), REPLAY_VERDICT, replay.id, now(), body))
    return readout


def has_had_verdict(workspace: Workspace, replay: Experiment) -> bool:
    return workspace.ledger.events.count(REPLAY_VERDICT, replay.id) > 0


def extend_replay(
    workspace: Workspace, replay: Experiment, task_file: Path, new_digests: Mapping[str, str]
) -> Experiment:
    """Append tasks, given by their ids with their fingerprints, in a random order."""
    name = quoted(replay.name)
    if replay.stopped_at:
        raise InputError(f"{name} was stopped, and cannot be extended")
    if evaluate_replay(workspace, replay).state == "conclusive":
        raise InputError(f"{name} has its verdict, which more tasks would not change")
    if not new_digests:
        raise InputError(f"holds no task that {name} does not have; add some, or give a larger --budget", task_file)
    last_round = load_history(workspace, replay).last_round_begun
    workspace.ledger.events.add(new_tasks_event(replay, str(task_file), dict(new_digests), now(), last_round))
    return load_history(workspace, replay).replay


def stop_replay(workspace: Workspace, replay: Experiment) -> Experiment:
    """End a replay for good. A `replay run` that is at work on it ends too."""
    workspace.ledger.events.add(stop_event(replay, now()))
    return load_history(workspace, replay).replay


def task_subjects(replay: Experiment) -> dict[str, str]:
    """The first line of each task's prompt, by its id. For a mined task, that is its commit's subject.

    They are the user's own text, so they are read from the task file, and must never be stored or mirrored. A machine
    that lacks the file has none.
    """
    return {task.id: task.prompt.strip().splitlines()[0] for task in stored_tasks(replay)}


def stored_tasks(replay: Experiment) -> list[Task]:
    """A replay's tasks as its task file has them now, where this machine has that."""
    path = Path(replay.task_file)
    try:
        tasks = parse_tasks(read_text(path), path) if path.is_file() else []
    except (InputError, OSError):
        return []
    return [task for task in tasks if task.id in replay.task_digests]


def replay_folder(home: Home, replay: Experiment) -> Path:
    """Where a replay's diffs and its agents' output are kept. Nothing in it is mirrored."""
    return home.store / "replays" / replay.id


def diff_path(home: Home, replay: Experiment, attempt_id: str) -> Path:
    """The file of an attempt's diff. It exists only on the machine where the replay ran."""
    return replay_folder(home, replay) / f"{attempt_id}.diff"


def changes_path(home: Home, replay: Experiment, attempt_id: str) -> Path:
    """The file of an attempt's changes. It exists from the agent's end until they are graded."""
    return diff_path(home, replay, attempt_id).with_suffix(".changes")
