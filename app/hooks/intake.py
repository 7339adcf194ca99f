"""The slow half of the hook: from a note in the inbox to a session in the ledger."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from effortgate.hooks.inbox import note_failure
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import EffortgateError, InputError, NotFoundError, quoted
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.json_lines import loads
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.importing.one_session import Joinable, LogRequest, record_session
from effortgate.tracking.ledger.intake import ForgottenError
from effortgate.tracking.ledger.ledger import Ledger

PATIENCE_SECONDS = 60
"""After this a note's own process is taken for dead, and the next command finishes its work."""


class Note(Struct):
    """What the hook was told about a session that has ended."""

    transcript_path: str
    harness: str = "claude-code"
    reason: str | None = None
    effort_override: str | None = None
    assignment: str | None = None
    category: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Note":
        return msgspec.convert(loads(path.read_bytes()), cls)


def collect_inbox(home: Home, ledger: Ledger) -> None:
    """Take in what the hook has accepted."""
    for path in sorted(home.inbox.glob("*.json")):
        # Its own process has finished meanwhile, or the home cannot be written.
        with suppress(OSError, ValueError, sqlite3.OperationalError):
            abandoned = time.time() - path.stat().st_mtime > PATIENCE_SECONDS
            failure = log_note(home, ledger, Note.read(path))
            if abandoned:
                close_note(home, path, failure)


def close_note(home: Home, path: Path, failure: EffortgateError | None) -> None:
    if failure:
        note_failure(home, failure)
    path.unlink(missing_ok=True)


def log_note(home: Home, ledger: Ledger, note: Note) -> EffortgateError | None:
    """Log a note's session as its transcript now stands. Returns what went wrong, if anything did."""
    try:
        home.refuse_demo()
        fields = values.checked({"category": note.category or None, "effort_override": note.effort_override or None})
        request = LogRequest(fields, harness=note.harness, transcript=Path(note.transcript_path), is_automatic=True)
        session = record_session(ledger, request)
        if note.assignment:
            assignment = _assignment(ledger, note.assignment)
            record_session(ledger, LogRequest({}, session.session_id, note.harness, assignment=assignment))
    except ForgottenError:
        return None
    except InputError as error:
        return None if _left_at_once(note, error) else error
    except EffortgateError as error:
        return error
    return None


def _assignment(ledger: Ledger, assignment_id: str) -> Joinable:
    from effortgate.experiments.assignment import ASSIGNMENT, Assignment

    event = ledger.events.get(ASSIGNMENT, values.text(assignment_id, "assignment"))
    if event is None:
        raise NotFoundError(f"EFFORTGATE_ASSIGNMENT was {quoted(assignment_id)}, which is no assignment of this home")
    return Assignment.of(event)


def _left_at_once(note: Note, error: InputError) -> bool:
    """Someone who opens an agent and leaves at once has had no session, and that is no failure."""
    hook = harness_named(note.harness).hook
    nothing_ran = error.reason in ("holds no session", "is empty") or not Path(note.transcript_path).exists()
    return nothing_ran and hook is not None and note.reason in hook.idle_reasons
