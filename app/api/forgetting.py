"""`forget`: undoing an import or a log."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from effortgate.api.importing import sync_after_import
from effortgate.experiments.assignment import ASSIGNMENT, is_replay_assignment
from effortgate.experiments.replay.history import LOSS
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.from_mlflow.source import MlflowSource
from effortgate.tracking.harnesses.registry import canonical_harness
from effortgate.tracking.importing.batch import Progress
from effortgate.tracking.importing.from_experiments import entries_from
from effortgate.tracking.importing.inputs import Found, as_inputs, find_inputs, with_experiments
from effortgate.tracking.importing.reading import read_sessions
from effortgate.tracking.ledger import forgetting
from effortgate.tracking.ledger.intake import exact_session, find_session
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import Seen
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.mirror.target import tracking_uri
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.opening import open_workspace


class Forgotten(Result):
    """What `forget` did, or would do."""

    sessions: int
    """How many it removed. Those that were forgotten already do not count."""


def forget(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    *,
    mlflow_experiments: str | Iterable[str] | None = None,
    session_id: str | Iterable[str] = (),
    harness: str | None = None,
    dry_run: bool = False,
    sync: bool = True,
    progress: Progress | None = None,
    home: HomeLike = None,
) -> Forgotten:
    """Remove sessions from the home and from MLflow, so that neither a sync nor a plain import brings them back.

    Args:
        paths: The files or folders that they came from, which need not exist any more. No file is changed.
        mlflow_experiments: As they were named to `import_`, in the MLflow store among `paths` or else on the tracking
            server. They are read, and not changed.
        session_id: A session's id or the start of it, or several.
        harness: Needed only where several harnesses have an id.
        dry_run: Count them, and remove nothing.
        sync: False leaves MLflow to a later `sync`.
        progress: As in `import_`.
        home: The home to use.

    Example:
        effortgate.forget("wrong-results.csv", dry_run=True).sessions
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in given:  # as from a shell variable that is not set; it would mean the whole current folder
        raise InputError("a path is empty")
    inputs = as_inputs(given)
    named = [item for item in inputs if isinstance(item, Path)]
    ids = [values.text(one, "session id") for one in ([session_id] if isinstance(session_id, str) else session_id)]
    if not (inputs or ids or mlflow_experiments):
        raise InputError("there is nothing to forget: give a file, a folder or --session-id")
    wanted_harness = canonical_harness(values.text(harness, "harness")) if harness else None
    with open_workspace(home) as workspace:
        ledger = workspace.ledger
        entry_ids = [entry_id for one in ids for entry_id in _entries_named(ledger, one, wanted_harness)]
        notes = [seen for seen in ledger.files.each() if os.path.isabs(seen.name)] if named else []  # of files only
        entry_ids += [entry_id for path in named for entry_id in _entries_from(ledger, path, notes)]
        for source in with_experiments(inputs, mlflow_experiments, tracking_uri(workspace.home, workspace.settings)):
            if isinstance(source, MlflowSource):
                entry_ids += entries_from(ledger, source)
        if dry_run:
            return Forgotten(sessions=len(forgetting.sessions_behind(ledger, entry_ids)))
        with ledger.transaction():
            _give_up_graded_attempts(ledger, forgetting.sessions_behind(ledger, entry_ids))
            count = forgetting.forget(ledger, entry_ids)
    if sync:
        sync_after_import(progress, home)
    return Forgotten(sessions=count)


def _entries_named(ledger: Ledger, session_id: str, harness: str | None) -> list[int]:
    """Its session, or else the reward that waits for one."""
    if entry := exact_session(ledger, session_id, harness):
        return [entry.id]
    waiting = [entry.id for entry in ledger.entries_named(session_id) if entry.state == "waiting"]
    return waiting or [find_session(ledger, session_id, harness).id]


def _entries_from(ledger: Ledger, path: Path, notes: Sequence[Seen]) -> list[int]:
    """The entries that a file, or the files under a folder, gave. A journal only grades a session, so it gives none."""
    place = Path(os.path.realpath(path))
    entry_ids = []
    noted = set()
    for seen in notes:
        file = Path(os.fsdecode(seen.name))
        real_file = Path(os.path.realpath(file))
        is_inside = real_file.is_relative_to(place) or file.is_relative_to(os.path.abspath(path))
        if is_inside and not Found(file, "").is_journal:
            noted.add(real_file)
            dropped_rows = [member.key for member in seen.table.members if member.index is None] if seen.table else []
            entry_ids += [*seen.rows, *seen.dropped, *(entry.id for entry in map(ledger.entry, dropped_rows) if entry)]

    # `log`, `run` and the hook leave no note of a transcript, and one may have been moved since its import.
    found, _ = find_inputs([path], []) if path.exists() else ([], None)
    unknown = [file.path for file in found if not file.is_journal and Path(os.path.realpath(file.path)) not in noted]
    for session in read_sessions(unknown, Options(), ledger.settings).sessions if unknown else ():
        entry = exact_session(ledger, session.session_id, session.harness)
        if entry and (entry.record.threads or entry.state == "forgotten"):  # a table's ids may be another's too
            entry_ids.append(entry.id)
    if not entry_ids:
        raise NotFoundError(f"no session of this home came from {path}; give the path by which it was imported")
    return entry_ids


def _give_up_graded_attempts(ledger: Ledger, entries: Sequence[Entry]) -> None:
    """Otherwise forgetting a failure would buy its arm another try in a replay."""
    for entry in entries:
        assignment_id = entry.record.assigned.get("id", "")
        is_graded = is_replay_assignment(assignment_id) and "reward_check" in entry.record.user
        if is_graded and (attempt := ledger.events.get(ASSIGNMENT, assignment_id)):
            ledger.events.add(Event(new_id(), LOSS, attempt.subject, now(), {"slot": attempt.body["slot"]}))
