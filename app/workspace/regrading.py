"""Applying today's rubric to the journals of a home, and saying what that changed."""

from collections import defaultdict
from math import fsum
from typing import NamedTuple

from effortgate.gates.readout.results import Readout
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.result import Result
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.scoring.journal.grading import rubric_version
from effortgate.tracking.scoring.journal.matching import grading_claim, journal_again
from effortgate.tracking.sessions.record import Record, SessionKey
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.opening import Workspace

MOVED_MOST = 10
_JOURNALS_PER_TRANSACTION = 200


class CategoryChange(Result):
    category: str
    graded_before: int
    graded_after: int
    mean_before: float | None
    """The mean journal grade."""
    mean_after: float | None


class GradeChange(Result):
    session_id: str
    harness: str
    category: str
    before: float | None
    after: float | None


class ReadoutChange(Result):
    experiment: str
    before: str
    after: str


class Regrade(Result):
    """What regrading changed, or would change."""

    dry_run: bool
    rubric: str
    journals: int
    changed: int
    vanished: int
    """Journals that are gone, or whose path now holds another session's. They keep their grade."""
    categories: list[CategoryChange]
    moved_most: list[GradeChange]
    readouts: list[ReadoutChange]
    """Those whose state or verdicts change."""


class _Graded(NamedTuple):
    category: str
    grade: float | None


class _Snapshot(NamedTuple):
    """All that regrading can change."""

    grades: dict[SessionKey, _Graded]
    readouts: dict[str, Readout]


def regrade_in(workspace: Workspace, dry_run: bool) -> Regrade:
    """Regrade every journal. This always writes, so for a dry run the workspace must be a scratch copy."""
    before = _snapshot(workspace, remember=True)
    journals, vanished = _regrade_all(workspace)
    after = _snapshot(workspace, remember=False)
    moved = _grade_changes(before, after)
    return Regrade(
        dry_run=dry_run,
        rubric=rubric_version(workspace.settings.grading),
        journals=journals,
        changed=len(moved),
        vanished=vanished,
        categories=_category_changes(before, after),
        moved_most=moved[:MOVED_MOST],
        readouts=_readout_changes(before, after),
    )


def _regrade_all(workspace: Workspace) -> tuple[int, int]:
    """Returns the number of journals, and of those that have vanished."""
    journals = vanished = 0
    for page in workspace.ledger.pages_with_journals(_JOURNALS_PER_TRANSACTION):
        journals += len(page)
        updates = []
        for entry in page:
            try:
                update = _new_grade(workspace, entry.record)
            except InputError:
                vanished += 1
                continue
            if update is not None:
                updates.append(update)
        with workspace.ledger.transaction():
            intake = Intake(workspace.ledger)
            for update in updates:
                intake.add(update)
    return journals, vanished


def _new_grade(workspace: Workspace, record: Record) -> Record | None:
    """A record that claims today's grade for a session, or None if it has that grade already."""
    claim = grading_claim(*journal_again(workspace.ledger, record), workspace.settings.grading, record)
    if claim["grading"] == record.grading:
        return None
    # Just after the grade that it replaces, so that a journal logged meanwhile still wins.
    return Record(*record.key).claim("journal", claim, record.graded_at + 1)


def _snapshot(workspace: Workspace, remember: bool) -> _Snapshot:
    sessions = workspace.ledger.briefs(deleted=True)
    grades = {
        SessionKey(session.harness, session.session_id): _Graded(session.category, session.journal.grade)
        for session in sessions
        if session.journal and not session.deleted
    }
    readouts = evaluate(workspace, load_experiments(workspace), sessions, remember=remember)
    return _Snapshot(grades, {readout.experiment: readout for readout in readouts})


def _grade_changes(before: _Snapshot, after: _Snapshot) -> list[GradeChange]:
    """The grades that changed, the largest change first."""
    changes = []
    for key, (category, new) in after.grades.items():
        old = before.grades[key].grade if key in before.grades else None
        if old != new:
            changes.append(
                GradeChange(session_id=key.session_id, harness=key.harness, category=category, before=old, after=new)
            )
    return sorted(changes, key=lambda change: abs((change.after or 0) - (change.before or 0)), reverse=True)


def _category_changes(before: _Snapshot, after: _Snapshot) -> list[CategoryChange]:
    old = _grades_by_category(before)
    new = _grades_by_category(after)
    categories = {graded.category for graded in (*before.grades.values(), *after.grades.values())}
    return [
        CategoryChange(
            category=category,
            graded_before=len(old[category]),
            graded_after=len(new[category]),
            mean_before=_mean(old[category]),
            mean_after=_mean(new[category]),
        )
        for category in sorted(categories)
    ]


def _grades_by_category(snapshot: _Snapshot) -> defaultdict[str, list[float]]:
    grades = defaultdict(list)
    for category, grade in snapshot.grades.values():
        if grade is not None:
            grades[category].append(grade)
    return grades


def _mean(grades: list[float]) -> float | None:
    return fsum(grades) / len(grades) if grades else None


def _readout_changes(before: _Snapshot, after: _Snapshot) -> list[ReadoutChange]:
    changes = []
    for name, new in after.readouts.items():
        old = before.readouts.get(name)
        if old is not None and _conclusions(old) != _conclusions(new):
            changes.append(ReadoutChange(experiment=name, before=old.summary, after=new.summary))
    return changes


def _conclusions(readout: Readout) -> list[str | None]:
    return [readout.state, *(cell.verdict for cell in readout.cells)]
