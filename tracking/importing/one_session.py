"""Logging one session: what `log`, `run` and the hook write to the ledger."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.ledger.entries import Entry
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.events import new_id
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey, first_wins, stamp_now
from effortgate.tracking.sessions.session import Session


class Joinable(Protocol):
    """What logging needs to know of an assignment."""

    id: str
    at: datetime
    harness: str

    def claims(self) -> dict[str, Any]: ...


class LogRequest(NamedTuple):
    """What a runner or a user says about a session."""

    fields: dict[str, Any]
    session_id: str | None = None
    harness: str | None = None
    transcript: Path | None = None
    journal: Path | None = None
    assignment: Joinable | None = None
    formerly: SessionKey | None = None
    """A provisional session that turns out to be this one."""


def record_session(ledger: Ledger, report: LogRequest) -> Session:
    """All of it or none of it."""
    intake = Intake(ledger)
    session_id, harness = report.session_id, report.harness
    if report.transcript:
        from effortgate.tracking.importing.files import read_transcript
        from effortgate.tracking.importing.importer import Importer

        (found_harness, found_id), files = read_transcript(report.transcript)
        if session_id not in (None, found_id) or harness not in (None, found_harness):
            raise InputError(
                f"is the transcript of {found_harness} session {quoted(found_id)}, not of this one", report.transcript
            )
        session_id, harness = found_id, found_harness
    if report.journal:
        from effortgate.tracking.scoring.journal import grading
        from effortgate.tracking.scoring.journal import matching as journals

        journal = grading.read_journal(report.journal)
        if not (session_id or report.assignment):
            owner = journals.session_of(ledger, report.journal, journal)
            harness, session_id = owner.record.key if owner else (harness, journal.session_id)

    with ledger.transaction():
        if report.transcript:
            importer = Importer(intake)
            for path, findings in files:
                importer.take(path, findings)
            for notice in importer.notices:
                logger.warning("%s", notice)
        assignment = report.assignment
        key = _identify(intake, session_id, harness, assignment, "model" in report.fields)
        old = ledger.entry(key)
        claims = Record(*key).claim("user", report.fields, stamp_now())
        if old and "lessons" in report.fields:
            lessons = {*report.fields["lessons"], *(old.record.user.get("lessons") or ())}
            claims.claim("user", {"lessons": sorted(lessons)}, stamp_now())
        if assignment:
            claims.claim("assignment", assignment.claims(), int(assignment.at.timestamp() * 1e6))
        if _needs_end_time(key, old, report):
            claims.claim("fill", {"ended_at": iso(now())}, first_wins())
        if report.journal:
            graded = journals.grading_claim(
                report.journal, journal, ledger.settings.grading, claims, old and old.record
            )
            claims.claim("journal", graded, stamp_now())
            if reason := graded["grading"]["result"]["reason"]:
                logger.warning("%s is ungraded: %s", report.journal, reason)
        elif "blocked_rate" in report.fields and old and old.record.grading:
            claims.claim("journal", _graded_again(ledger, old.record, claims), stamp_now())
        intake.add(claims, latest=True)
        if report.formerly:
            intake.absorb(report.formerly, key)
        if assignment:
            _join(intake, assignment, key, old)
        entry = ledger.entry(intake.resolve(key) if key[0] else key)
    assert entry is not None
    return Session.model_validate_json(entry.derived)


def _graded_again(ledger: Ledger, record: Record, claims: Record) -> dict[str, Any]:
    from effortgate.tracking.scoring.journal.matching import grading_claim, journal_again

    return grading_claim(*journal_again(ledger, record), ledger.settings.grading, claims)


def _identify(
    intake: Intake, session_id: str | None, harness: str | None, assignment: Joinable | None, stands_alone: bool
) -> SessionKey:
    if session_id:
        key = intake.key_for(session_id, harness, stands_alone and assignment is None)
        return SessionKey(assignment.harness, session_id) if assignment and key[0] in (WAITING, UNKNOWN) else key
    if assignment:
        joined = intake.holders(assignment.id)
        return (
            joined[0].record.key if joined else SessionKey(harness or assignment.harness, provisional_id(assignment.id))
        )
    return SessionKey(harness or UNKNOWN, f"log-{new_id()}")


def _needs_end_time(key: SessionKey, old: Entry | None, report: LogRequest) -> bool:
    """Whether this call is news that the session has ended. A late reward for an undated import is not."""
    if old is None or report.transcript or report.assignment:
        return key[0] != WAITING
    imported = old.record.threads or any(name.startswith("table.") for name in old.record.claims)
    return key[0] != WAITING and (not imported or "model" in report.fields or "effort" in report.fields)


def _join(intake: Intake, assignment: Joinable, key: SessionKey, old: Entry | None) -> None:
    """An assignment belongs to one session, and a session has one assignment."""
    if old and (held := old.record.assigned.get("id")) not in (None, assignment.id):
        raise InputError(f"session {quoted(key[1])} already has the assignment {held}")
    for other in intake.holders(assignment.id):
        if other.record.key != key and other.record.session_id != provisional_id(assignment.id):
            raise InputError(
                f"assignment {assignment.id} already came back as session {quoted(other.record.session_id)}"
            )
    intake.unite(assignment.id, key)
