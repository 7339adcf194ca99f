"""`log`: one session, or more about one."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import UNKNOWN, canonical_harness
from effortgate.tracking.basics.times import iso, now
from effortgate.tracking.ledger.events import new_id
from effortgate.tracking.ledger.intake import Intake, in_full, provisional_id
from effortgate.tracking.ledger.ledger import Entry
from effortgate.tracking.sessions.record import WAITING, Key, Record, first_wins, stamp_now
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.opening import Workspace, logger, workspace

if TYPE_CHECKING:
    from effortgate.experiments.assignment import Assignment

PathArg = str | PathLike[str]


def log(
    *,
    transcript: PathArg | None = None,
    session_id: str | None = None,
    harness: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    selected_effort: str | None = None,
    category: str | None = None,
    reward: float | None = None,
    journal: PathArg | None = None,
    blocked_rate: float | None = None,
    cost: float | None = None,
    status: str | None = None,
    started_at: datetime | str | None = None,
    ended_at: datetime | str | None = None,
    tags: Mapping[str, str] | None = None,
    lessons: Iterable[str] | None = None,
    assignment: str | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> Session:
    """Record a session, or add to one. It is in the ledger when this returns; MLflow follows in the background."""
    said = {
        "model": model or None,
        "effort": effort,
        "selected_effort": selected_effort,
        "category": category or None,
        "reward": reward,
        "blocked_rate": blocked_rate,
        "cost_usd": cost,
        "status": status or None,
        "started_at": started_at or None,
        "ended_at": ended_at or None,
        "lessons": lessons,
    }
    report = Report(
        values.checked(said, {name: value for name, value in values.tag_map(tags).items() if value != ""}),
        values.text(session_id, "session id") if session_id else None,
        canonical_harness(values.text(harness, "harness")) if harness else None,
        Path(transcript) if transcript else None,
        Path(journal) if journal else None,
        assignment or None,
    )
    if not any(report):
        raise InputError("there is nothing to log: give a transcript, a session id, or what ran and its reward")
    with workspace(home) as opened:
        opened.refuse_demo()
        if report.session_id:
            report = report._replace(session_id=in_full(opened.ledger, report.session_id, report.harness))
        session = record_session(opened, report)
        opened.sync_later(sync)
    if session.ended_at and (session.ended_at - now()).days > 0:
        logger.warning("the session ends in the future (%s); no gate counts it until then", iso(session.ended_at))
    return session


class Report(NamedTuple):
    """What a runner or a user says about a session."""

    fields: dict[str, Any]
    session_id: str | None = None
    harness: str | None = None
    transcript: Path | None = None
    journal: Path | None = None
    assignment: str | None = None
    formerly: Key | None = None
    """A provisional session that turns out to be this one."""


def record_session(opened: Workspace, report: Report) -> Session:
    """All of it or none of it."""
    ledger, intake = opened.ledger, Intake(opened.ledger)
    session_id, harness = report.session_id, report.harness
    if report.transcript:
        from effortgate.api.importing import read_transcript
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
        assignment = find_assignment(opened, report.assignment) if report.assignment else None
        key = _identify(intake, session_id, harness, assignment, "model" in report.fields)
        old = ledger.entry(key)
        claims = Record(*key).claim("user", report.fields, stamp_now())
        if old and "lessons" in report.fields:
            lessons = {*report.fields["lessons"], *(old.record.get("user.lessons") or ())}
            claims.claim("user", {"lessons": sorted(lessons)}, stamp_now())
        if assignment:
            claims.claim("assignment", assignment.claims(), int(assignment.at.timestamp() * 1e6))
        if _dates_it(key, old, report):
            claims.claim("fill", {"ended_at": iso(now())}, first_wins())
        if report.journal:
            graded = journals.grading_claim(
                report.journal, journal, opened.settings.grading, claims, old and old.record
            )
            claims.claim("journal", graded, stamp_now())
            if reason := graded["grading"]["result"]["reason"]:
                logger.warning("%s is ungraded: %s", report.journal, reason)
        elif "blocked_rate" in report.fields and old and old.record.get("journal.grading"):
            claims.claim("journal", _graded_again(opened, old.record, claims), stamp_now())
        intake.add(claims, latest=True)
        if report.formerly:
            intake.absorb(report.formerly, key)
        if assignment:
            _join(intake, assignment, key, old)
        entry = ledger.entry(intake.resolve(key[1], key[0]) if key[0] else key)
    assert entry is not None
    return Session.model_validate_json(entry.derived)


def _graded_again(opened: Workspace, record: Record, claims: Record) -> dict[str, Any]:
    from effortgate.tracking.scoring.journal.matching import grading_claim, journal_again

    return grading_claim(*journal_again(opened.ledger, record), opened.settings.grading, claims)


def find_assignment(opened: Workspace, assignment_id: str) -> "Assignment":
    from effortgate.experiments.assignment import ASSIGNMENT, Assignment

    event = opened.events.get(ASSIGNMENT, values.text(assignment_id, "assignment"))
    if event is None:
        raise NotFoundError(
            f"there is no assignment {quoted(assignment_id)} in this home; `effortgate select` makes one. If another "
            "machine made it, run `effortgate sync` there and then here"
        )
    return Assignment.of(event)


def _identify(
    intake: Intake, session_id: str | None, harness: str | None, assignment: "Assignment | None", stands_alone: bool
) -> Key:
    if session_id:
        key = intake.resolve(session_id, harness, stands_alone and assignment is None)
        return (assignment.harness, session_id) if assignment and key[0] in (WAITING, UNKNOWN) else key
    if assignment:
        joined = intake.holders(assignment.id)
        return joined[0].record.key if joined else (harness or assignment.harness, provisional_id(assignment.id))
    return harness or UNKNOWN, f"log-{new_id()}"


def _dates_it(key: Key, old: Entry | None, report: Report) -> bool:
    """Whether this call is news that the session has ended. A late reward for an undated import is not."""
    if old is None or report.transcript or report.assignment:
        return key[0] != WAITING
    imported = old.record.threads or any(name.startswith("table.") for name in old.record.claims)
    return key[0] != WAITING and (not imported or "model" in report.fields or "effort" in report.fields)


def _join(intake: Intake, assignment: "Assignment", key: Key, old: Entry | None) -> None:
    """An assignment belongs to one session, and a session has one assignment."""
    if old and (held := old.record.get("assignment.id")) not in (None, assignment.id):
        raise InputError(f"session {quoted(key[1])} already has the assignment {held}")
    for other in intake.holders(assignment.id):
        if other.record.key != key and other.record.session_id != provisional_id(assignment.id):
            raise InputError(
                f"assignment {assignment.id} already came back as session {quoted(other.record.session_id)}"
            )
    intake.unite(assignment.id, key)
