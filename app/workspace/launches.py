"""Logging a session that effortgate launched, also if its `run` was killed or met a full disk.

Before the launch, all that logging needs is written to a note in the home, and the note's lock is taken. A note whose
lock is free has lost its `run`, and the next command logs its session.
"""

import glob
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock
from msgspec import Struct

from effortgate.experiments.assignment import Assignment
from effortgate.gates.means import OTHER_SESSIONS
from effortgate.tracking.basics.errors import EffortgateError, InputError
from effortgate.tracking.basics.home import Home
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.text_files import write_atomically
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import harness_named, known_harnesses
from effortgate.tracking.importing.files import transcript_findings, transcript_session
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.record import BESIDE, LATER, WAITING, Record, SessionKey, stamp_now
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.agents_home import take_logged


class LaunchNote(Struct):
    """What is known of a session from its launch."""

    assignment: Assignment
    launch_id: str
    """The id that the agent was given, in `EFFORTGATE_SESSION_ID`."""
    own_id: str | None
    """The id of its transcript, once that is known."""
    fields: dict[str, Any]
    """Checked by `values.checked`."""
    folder_variables: dict[str, str]
    """The part of its environment that says where transcripts are kept."""
    finished: bool = False
    """Whether the agent has ended with status 0, or at one of its limits."""
    agents_home: str | None = None
    """The folder that a confined agent has in place of this home."""
    is_wrapper: bool = False
    """Whether the command is no known client. What one of those logs of itself adds nothing to its transcript."""

    @property
    def launched_as(self) -> SessionKey:
        return SessionKey(self.assignment.harness, self.launch_id)

    def environment(self) -> dict[str, str]:
        """One in which its transcripts can be found."""
        return {**os.environ, **self.folder_variables}


@contextmanager
def launched(home: Home, ledger: Ledger, note: LaunchNote) -> Iterator[None]:
    """Mark a session as running. If the block raises, the note stays for the next command."""
    home.launches.mkdir(parents=True, exist_ok=True)
    path = _path_of(home, note)
    with _locked(path):
        save_note(home, note)
        path.with_suffix(".running").touch()
        mark_running(ledger, SessionKey(WAITING, note.launch_id), True)
        yield
        _remove_note(path)


def save_note(home: Home, note: LaunchNote) -> None:
    write_atomically(_path_of(home, note), msgspec.json.encode(note))


def mark_ended(home: Home, note: LaunchNote) -> None:
    """Say that the agent has done all that it will, by a file's name: renaming works on a full disk too."""
    path = _path_of(home, note)
    ended_as = "timeout" if note.fields.get("status") == "timeout" else "finished"
    path.with_suffix(".running").rename(path.with_suffix(f".{ended_as}"))


def _remove_note(path: Path) -> None:
    for suffix in (".json", ".running", ".finished", ".timeout"):
        path.with_suffix(suffix).unlink(missing_ok=True)


def mark_running(ledger: Ledger, key: SessionKey, running: bool) -> None:
    """While a session runs, its progress so far is not its reward, and a look waits for it."""
    with ledger.transaction():
        Intake(ledger).add(Record(*key).claim("guard", {"running": running}, stamp_now()), latest=True)


def find_transcript(session_id: str, environment: Mapping[str, str], client: Harness | None = None) -> Path | None:
    """A session's own first file in its client's usual folders, or else in any harness's: a wrapper may start any."""
    for harness in [client] if client else known_harnesses():
        for path in sorted(harness.usual_files(glob.escape(session_id), environment)):
            if session_id in path.name or session_id == path.parent.name:  # and not a subagent's
                return path
    return None


def log_launched(
    ledger: Ledger, note: LaunchNote, transcript: Path | None, key: SessionKey | None, reported: dict[SessionKey, Path]
) -> Session:
    """Log the session with its assignment.

    `key` is the session that the transcript is of. `reported` has those of all that ran in the launch.
    """
    renamed = None
    if note.agents_home and (key is None or note.is_wrapper):
        own_ids = {note.launch_id, note.own_id or note.launch_id, *([key.session_id] if key else [])}
        renamed = take_logged(ledger, Path(note.agents_home), note.assignment, own_ids)
    harness, session_id = key or renamed or (note.assignment.harness, note.own_id or note.launch_id)
    own = SessionKey(harness, session_id)
    later = harness_named(harness).later_sessions(session_id, note.assignment.at, note.environment())
    others = {SessionKey(harness, other): find_transcript(other, note.environment()) for other in later} | reported
    fields = note.fields
    if left_out := _attach_others(ledger, note, own, transcript if key else None, others):
        fields = fields | {f"tag.{OTHER_SESSIONS}": str(len(left_out))}
        logger.warning(
            "the cost logged here is too low: it leaves out %s in which the command also worked (%s)",
            plural(len(left_out), "other session"),
            ", ".join(left_out),
        )
    request = LogRequest(
        fields,
        session_id,
        harness,
        transcript if key else None,
        assignment=note.assignment,
        formerly=note.launched_as,
    )
    with ledger.transaction():
        try:
            with ledger.undone_on_error():
                session = record_session(ledger, request)
        except InputError as error:  # the agent gave its assignment to another session; this one is still logged
            logger.warning("%s", error)
            session = record_session(ledger, request._replace(assignment=None))
        for early_harness in (WAITING, UNKNOWN):  # where the agent's own calls of `guard check` and `log` went
            Intake(ledger).absorb(SessionKey(early_harness, note.launch_id), key_of(session))
    return session


def _attach_others(
    ledger: Ledger, note: LaunchNote, own: SessionKey, transcript: Path | None, others: Mapping[SessionKey, Path | None]
) -> list[str]:
    """Make the other sessions of a launch part of its own. Returns the ids of those that cannot be.

    One that began before the launch and was resumed in it, or that another `run` launched, stays a session of its own.
    """
    others = {key: path for key, path in others.items() if key != own}
    if not others:
        return []
    left_out = []
    with ledger.transaction():
        first = record_session(ledger, LogRequest({}, transcript=transcript)) if transcript else None
        for key, path in sorted(others.items()):
            other = None
            with suppress(InputError), ledger.undone_on_error():
                other = record_session(ledger, LogRequest({}, transcript=path)) if path else None
            if other and key_of(other) == own:
                continue
            if other is None or other.assignment or not other.started_at or other.started_at < note.assignment.at:
                left_out.append(key.session_id)
                continue
            ran_meanwhile = first and first.ended_at and other.ended_at and other.ended_at < first.ended_at
            Intake(ledger).attach(key, own, BESIDE if ran_meanwhile or key.harness != own.harness else LATER)
    return left_out


def key_of(session: Session) -> SessionKey:
    return SessionKey(session.harness or WAITING, session.session_id)


def collect_abandoned(home: Home, ledger: Ledger) -> None:
    """Log the sessions whose `run` has gone."""
    for path in sorted(home.launches.glob("*.json")):
        # Its `run` is alive or has just finished, or the home cannot be written: a later command tries again.
        with suppress(OSError, ValueError, EffortgateError, sqlite3.OperationalError), _locked(path):
            note = msgspec.json.decode(path.read_bytes(), type=LaunchNote)
            if path.with_suffix(".timeout").exists():
                note.fields["status"] = "timeout"
            note.finished |= path.with_suffix(".timeout").exists() or path.with_suffix(".finished").exists()
            _log_abandoned(ledger, note)
            _remove_note(path)


def _log_abandoned(ledger: Ledger, note: LaunchNote) -> None:
    with ledger.transaction():
        holders = ledger.entries_of_assignment(note.assignment.id)
        logged = [entry.record.key for entry in holders if "ended_at" in entry.record.user]
        if logged:  # only its reward was still to come
            key = logged[0]
        else:
            transcript = find_transcript(note.own_id, note.environment()) if note.own_id else None
            found = None
            if transcript:
                found = transcript_session(transcript, transcript_findings(transcript))
            if not note.finished:
                note.fields["status"] = "interrupted"
            key = key_of(log_launched(ledger, note, transcript, found, {}))
        mark_running(ledger, key, False)
    logger.warning("the `run` of session %s did not finish, so it is logged as far as it got", key.session_id)


def _path_of(home: Home, note: LaunchNote) -> Path:
    return home.launches / f"{note.assignment.id}.json"


@contextmanager
def _locked(note_path: Path) -> Iterator[None]:
    """Raises TimeoutError at once if another holds the lock."""
    lock_path = note_path.with_suffix(".lock")
    with FileLock(lock_path, timeout=0):
        try:
            yield
        finally:
            if not note_path.exists():
                lock_path.unlink(missing_ok=True)
