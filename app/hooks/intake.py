"""The slow half of the hook: from a note in the inbox to a session in the ledger."""

import json
import sqlite3
import time
from pathlib import Path

from effortgate.hooks.inbox import note_failure
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import EffortgateError, InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.seen_files import state_of
from effortgate.workspace.assignments import find_assignment
from effortgate.workspace.opening import Workspace, open_workspace, syncing

HARNESS = "claude-code"
QUIET_SECONDS = 4
"""A transcript counts as finished once it has not changed for this long."""
PATIENCE_SECONDS = 60
"""After this a note's own process is taken for dead, and the next command finishes its work."""


def finish(folder: str, note: Path) -> bool:
    """Log the session, and again for as long as its transcript grows. Returns whether to sync."""
    home = Home(folder)
    try:
        payload = json.loads(note.read_text(encoding="utf-8"))
        started = changed = time.monotonic()
        logged = None
        while time.monotonic() - changed < QUIET_SECONDS and time.monotonic() - started < PATIENCE_SECONDS / 2:
            if not note.exists():  # the home was removed
                return False
            if (state := state_of(payload["transcript_path"])) != logged:
                logged, changed = state, time.monotonic()
                with open_workspace(folder, collect=False) as workspace:
                    failure = _log(workspace, payload)
            time.sleep(0.1)
    except Exception as error:  # the note stays, so the next command tries again
        note_failure(home, error)
        return False
    _close(home, note, failure)
    return failure is None and syncing()


def collect_inbox(workspace: Workspace) -> None:
    """Take in what the hook has accepted, so that no command answers without it."""
    for note in sorted(workspace.home.inbox.glob("*.json")):
        try:
            abandoned = time.time() - note.stat().st_mtime > PATIENCE_SECONDS
            failure = _log(workspace, json.loads(note.read_text(encoding="utf-8")))
            if abandoned:
                _close(workspace.home, note, failure)
        except (OSError, ValueError, sqlite3.OperationalError):  # finished meanwhile, or the home cannot be written
            continue


def _close(home: Home, note: Path, failure: EffortgateError | None) -> None:
    if failure:
        note_failure(home, failure)
    note.unlink(missing_ok=True)


def _log(workspace: Workspace, payload: dict[str, str]) -> EffortgateError | None:
    try:
        workspace.refuse_demo()
        fields = values.checked({name: payload.get(name) or None for name in ("category", "effort_override")})
        report = LogRequest(fields, harness=HARNESS, transcript=Path(payload["transcript_path"]))
        session = record_session(workspace.ledger, report)
        if assignment := payload.get("assignment"):
            record_session(
                workspace.ledger,
                LogRequest({}, session.session_id, HARNESS, assignment=find_assignment(workspace, assignment)),
            )
    except InputError as error:
        # Someone who opens Claude Code and leaves at once has had no session, and that is no failure.
        nothing_ran = error.reason in ("holds no session", "is empty") or not Path(payload["transcript_path"]).exists()
        return (
            None
            if nothing_ran and payload.get("reason") in ("prompt_input_exit", "clear", "logout", "resume")
            else error
        )
    except EffortgateError as error:
        return error
    return None
