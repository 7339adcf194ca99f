"""`grade`, `regrade` and `audit`: trying the journal grader, applying it again, and checking it."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import fsum
from os import PathLike
from pathlib import Path
from typing import NamedTuple, overload

from effortgate.gates.grader.audit import Audit, audit_grades
from effortgate.gates.grader.survey import GradeSurvey, survey
from effortgate.gates.verdict.results import Readout
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.result import Result
from effortgate.tracking.importing.inputs import JOURNAL_SUFFIXES, find_files
from effortgate.tracking.journal.grading import (
    Grade,
    Journal,
    grade_journal,
    read_journal,
    rubric_version,
    unknown_headings,
)
from effortgate.tracking.journal.matching import grading_claim, journal_again
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import Record, SessionKey
from effortgate.tracking.sessions.settings import load_settings
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.opening import Workspace, open_workspace

MOVED_MOST = 10
AUDIT_SAMPLE = 200
"""The most recent journals of each category, with deliverables and without, whose headings are read again."""
_JOURNALS_PER_TRANSACTION = 200


@overload
def grade(journal: str | PathLike[str], *, blocked_rate: float | None = None, home: HomeLike = None) -> Grade: ...  # type: ignore[overload-overlap]
@overload
def grade(
    journal: Sequence[str | PathLike[str]], *, blocked_rate: float | None = None, home: HomeLike = None
) -> GradeSurvey: ...
def grade(
    journal: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    blocked_rate: float | None = None,
    home: HomeLike = None,
) -> Grade | GradeSurvey:
    """Grade a journal, or many, by today's rubric. Nothing is stored.

    Args:
        journal: The path of a Markdown journal, which gives a `Grade`. A folder, or a list of files and folders,
            gives a `GradeSurvey`: the share graded, the spread and the unknown headings. A type checker cannot tell a
            folder from a file, so typed code passes a folder in a list.
        blocked_rate: From 0 to 1. By default the front matter's `blocked_rate`.
        home: The home whose settings hold the rubric.

    Example:
        effortgate.grade("journal.md").grade
        effortgate.grade(["journals"]).share_graded
    """
    rate = None if blocked_rate is None else values.share(blocked_rate, "blocked rate")
    rubric = load_settings(Home.find(home).settings).grading
    if isinstance(journal, str | PathLike):
        if not os.path.isdir(journal):
            return grade_journal(read_journal(Path(journal)), rubric, rate)
        journal = [journal]
    journals, notices = _read_journals([Path(path) for path in journal])
    return survey(journals, rubric, rate, notices)


def _read_journals(paths: Sequence[Path]) -> tuple[dict[str, Journal], list[Notice]]:
    """The journals by path, and what could not be read. Raises InputError for a missing path, or if there is none."""
    for path in paths:
        if not path.exists():
            raise InputError("there is no such file or folder", path)

    journals = {}
    notices: list[Notice] = []
    for found in find_files(paths, notices):
        if found.is_named or found.is_journal:
            try:
                journals[str(found.path)] = read_journal(found.path)
            except InputError as error:
                notices.append(Notice(error.reason, error.line).in_file(found.path))
    if not journals and notices:
        raise InputError(f"no journal could be read; the first: {notices[0]}")
    if not journals:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        raise InputError(f"there is no journal ({' or '.join(JOURNAL_SUFFIXES)}) in {where}")
    return journals, notices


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


def regrade(*, dry_run: bool = False, sync: bool = True, home: HomeLike = None) -> Regrade:
    """Apply today's rubric to every journal. The old grades stay as revisions.

    Args:
        dry_run: Say what would change, and store nothing.
        sync: Start a sync afterwards.
        home: The home to use.

    Example:
        effortgate.regrade(dry_run=True).changed
    """
    with open_workspace(home, scratch=dry_run) as workspace:
        rubric = rubric_version(workspace.settings.grading)
        before = _snapshot(workspace, remember=True)
        journals, vanished = _regrade_all(workspace)
        after = _snapshot(workspace, remember=False)
        if not dry_run:
            workspace.sync_later(sync)
    moved = _grade_changes(before, after)
    return Regrade(
        dry_run=dry_run,
        rubric=rubric,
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


def audit(*, home: HomeLike = None) -> Audit:
    """Look for signs that the grader misreads journals.

    Args:
        home: The home to use.

    Example:
        effortgate.audit().findings
    """
    with open_workspace(home) as workspace:
        sessions, settings = workspace.ledger.briefs(), workspace.settings
    headings = {}
    for session in _sample(sessions):
        with suppress(InputError):  # no journal text is stored, so one that has vanished cannot be looked at
            journal = read_journal(Path(session.journal_path or ""))
            headings[SessionKey(session.harness, session.session_id)] = unknown_headings(journal, settings.grading)
    return audit_grades(sessions, headings, settings.routing.floor, rubric_version(settings.grading))


def _sample(sessions: Sequence[SessionBrief]) -> list[SessionBrief]:
    """The sessions whose journals to read, from the categories in which some journal has no deliverables."""
    suspect_categories = {
        session.category for session in sessions if session.journal and not session.journal.deliverables
    }
    taken: Counter[tuple[str, bool]] = Counter()
    sample = []
    for session in reversed(sessions):
        if session.journal and session.category in suspect_categories:
            group = (session.category, session.journal.deliverables > 0)
            if taken[group] < AUDIT_SAMPLE:
                taken[group] += 1
                sample.append(session)
    return sample
