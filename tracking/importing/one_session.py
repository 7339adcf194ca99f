"""Logging one session: what `log`, `run` and the hook write to the ledger."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice, logger
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.ledger.intake import ForgottenError, Intake, exact_session, provisional_id
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.session_rows import Entry
from effortgate.tracking.sessions.events import new_id
from effortgate.tracking.sessions.record import WAITING, Record, SessionKey, first_wins, stamp_now
from effortgate.tracking.sessions.session import Session

if TYPE_CHECKING:  # the readers and the grader are slow to import, and most calls need neither
    from effortgate.tracking.importing.files import Transcripts
    from effortgate.tracking.journal.grading import Journal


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
    is_automatic: bool = False
    """Whether nobody asked for it, as with the hook. It then brings no forgotten session back."""


def record_session(ledger: Ledger, request: LogRequest) -> Session:
    """Store what a request says, all of it or none of it, and return the session as it now is."""
    # Files are read first, so that the write lock is held only briefly.
    request, transcripts = _read_transcripts(request)
    request, journal = _read_journal(ledger, request)
    is_whole_session = bool(request.transcript or request.assignment or "model" in request.fields)
    intake = Intake(ledger, recalls=is_whole_session and not request.is_automatic)
    with ledger.transaction():
        _store_transcripts(intake, transcripts)
        key = _identify(intake, request)
        old = ledger.entry(key)
        claims = _claims_of(request, key, old)
        _grade(ledger, request, journal, claims, old)
        intake.add(claims, latest=True)
        if request.formerly:
            intake.absorb(request.formerly, key)
        if request.assignment:
            _join(intake, request.assignment, key, old)
        return _stored_session(ledger, key)


def _stored_session(ledger: Ledger, key: SessionKey) -> Session:
    """The stored session of this key, or the one that it was merged into."""
    entry = ledger.entry(key) if key.harness == WAITING else exact_session(ledger, key.session_id, key.harness)
    if entry is None:
        raise NotFoundError(f"no session has the id {quoted(key.session_id)}")
    if entry.state == "forgotten":
        raise ForgottenError(key.session_id)
    return Session.model_validate_json(entry.derived)


def _read_transcripts(request: LogRequest) -> tuple[LogRequest, "Transcripts"]:
    """Read the request's transcript and its subagents', and name their session in the request."""
    if not request.transcript:
        return request, []
    from effortgate.tracking.importing.files import read_transcript

    key, transcripts = read_transcript(request.transcript)
    if request.session_id not in (None, key.session_id) or request.harness not in (None, key.harness):
        raise InputError(
            f"is the transcript of {key.harness} session {quoted(key.session_id)}, not of this one", request.transcript
        )
    return request._replace(session_id=key.session_id, harness=key.harness), transcripts


def _read_journal(ledger: Ledger, request: LogRequest) -> tuple[LogRequest, "Journal | None"]:
    """Read the request's journal. Where nothing else names the session, the journal does."""
    if not request.journal:
        return request, None
    from effortgate.tracking.journal.grading import read_journal
    from effortgate.tracking.journal.matching import session_of

    journal = read_journal(request.journal)
    if request.session_id or request.assignment:
        return request, journal
    if owner := session_of(ledger, request.journal, journal):
        return request._replace(session_id=owner.record.session_id, harness=owner.record.harness), journal
    return request._replace(session_id=journal.session_id), journal


def _store_transcripts(intake: Intake, transcripts: "Transcripts") -> None:
    if not transcripts:
        return
    from effortgate.tracking.importing.importer import Importer

    notices: list[Notice] = []
    importer = Importer(intake, notices)
    for path, findings in transcripts:
        importer.take(path, findings)
    for notice in notices:
        logger.warning("%s", notice)


def _identify(intake: Intake, request: LogRequest) -> SessionKey:
    """The session that the request is about."""
    assignment = request.assignment
    if request.session_id:
        stands_alone = "model" in request.fields and assignment is None
        key = intake.key_for(request.session_id, request.harness, stands_alone)
        if assignment and key.harness in (WAITING, UNKNOWN):
            return SessionKey(assignment.harness, request.session_id)
        return key
    if assignment is None:
        return SessionKey(request.harness or UNKNOWN, f"log-{new_id()}")
    if joined := intake.holders(assignment.id):
        return joined[0].record.key
    return SessionKey(request.harness or assignment.harness, provisional_id(assignment.id))


def _claims_of(request: LogRequest, key: SessionKey, old: Entry | None) -> Record:
    """What the request states. Its lessons add to those that were logged before."""
    claims = Record(*key).claim("user", request.fields, stamp_now())
    if old and "lessons" in request.fields:
        lessons = {*request.fields["lessons"], *old.record.user.get("lessons", ())}
        claims.claim("user", {"lessons": sorted(lessons)}, stamp_now())
    if assignment := request.assignment:
        claims.claim("assignment", assignment.claims(), int(assignment.at.timestamp() * 1e6))
    if _needs_end_time(request, key, old):
        claims.claim("fill", {"ended_at": iso(now())}, first_wins())
    return claims


def _needs_end_time(request: LogRequest, key: SessionKey, old: Entry | None) -> bool:
    """Whether this call is news that the session has ended. A late reward for an undated import is not."""
    if key.harness == WAITING:
        return False
    if old is None or request.transcript or request.assignment:
        return True
    was_imported = bool(old.record.threads or old.record.table)
    return not was_imported or "model" in request.fields or "effort" in request.fields


def _grade(ledger: Ledger, request: LogRequest, journal: "Journal | None", claims: Record, old: Entry | None) -> None:
    """Add to the claims the grade of the request's journal, or that of an earlier one at a new blocked rate."""
    if request.journal and journal:
        from effortgate.tracking.journal.matching import grading_claim

        claim = grading_claim(request.journal, journal, ledger.settings.grading, claims, old.record if old else None)
        claims.claim("journal", claim, stamp_now())
        if reason := claim["grading"]["result"]["reason"]:
            logger.warning("%s is ungraded: %s", request.journal, reason)
    elif "blocked_rate" in request.fields and old and old.record.grading:
        from effortgate.tracking.journal.matching import grading_claim, journal_again

        path, earlier = journal_again(ledger, old.record)
        claims.claim("journal", grading_claim(path, earlier, ledger.settings.grading, claims), stamp_now())


def _join(intake: Intake, assignment: Joinable, key: SessionKey, old: Entry | None) -> None:
    """Tie the session to its assignment: an assignment belongs to one session, and a session has one assignment."""
    if old and (held := old.record.assigned.get("id")) not in (None, assignment.id):
        raise InputError(f"session {quoted(key.session_id)} already has the assignment {held}")
    for other in intake.holders(assignment.id):
        if other.record.key != key and other.record.session_id != provisional_id(assignment.id):
            raise InputError(
                f"assignment {assignment.id} already came back as session {quoted(other.record.session_id)}"
            )
    intake.unite(assignment.id, key)
