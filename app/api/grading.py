"""`grade`, `regrade` and `audit`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from math import fsum
from os import PathLike
from pathlib import Path

from effortgate.gates.grader import audit as auditing
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.scoring.journal.grading import (
    Grade,
    grade_journal,
    read_journal,
    rubric_version,
    unknown_headings,
)
from effortgate.tracking.scoring.journal.matching import grading_claim, journal_again
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import Record, SessionKey
from effortgate.tracking.sessions.settings import load_settings
from effortgate.workspace.experiments import evaluate, load_experiments
from effortgate.workspace.opening import Workspace, open_workspace

MOVED_MOST = 10
AUDIT_SAMPLE = 200
"""The most recent journals of each category, with deliverables and without, whose headings are read again."""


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


def grade(journal: str | PathLike[str], *, blocked_rate: float | None = None, home: HomeLike = None) -> Grade:
    """Grade a journal by today's rubric. Nothing is stored."""
    rate = None if blocked_rate is None else values.share(blocked_rate, "blocked rate")
    return grade_journal(read_journal(Path(journal)), load_settings(Home.find(home).settings).grading, rate)


def regrade(*, dry_run: bool = False, sync: bool = True, home: HomeLike = None) -> Regrade:
    """Apply today's rubric to every journal. The old grades stay as revisions."""
    with open_workspace(home, scratch=dry_run) as workspace:
        before, readouts_before = _snapshot(workspace, remember=True)
        journals, vanished = _regrade_all(workspace)
        after, readouts_after = _snapshot(workspace, remember=False)
        if not dry_run:
            workspace.sync_later(sync)

    moved = [
        GradeChange(session_id=key[1], harness=key[0], category=category, before=old, after=new)
        for key, (category, new) in after.items()
        if (old := before.get(key, (category, None))[1]) != new
    ]
    moved.sort(key=lambda change: -abs((change.after or 0) - (change.before or 0)))
    was, is_now = _by_category(before), _by_category(after)
    return Regrade(
        dry_run=dry_run,
        rubric=rubric_version(workspace.settings.grading),
        journals=journals,
        changed=len(moved),
        vanished=vanished,
        categories=[
            CategoryChange(
                category=name,
                graded_before=len(a := was.get(name, [])),
                graded_after=len(b := is_now.get(name, [])),
                mean_before=fsum(a) / len(a) if a else None,
                mean_after=fsum(b) / len(b) if b else None,
            )
            for name in sorted(was.keys() | is_now.keys())
        ],
        moved_most=moved[:MOVED_MOST],
        readouts=[
            ReadoutChange(experiment=name, before=readouts_before[name][1], after=summary)
            for name, (verdicts, summary) in readouts_after.items()
            if name in readouts_before and readouts_before[name][0] != verdicts
        ],
    )


_Grades = dict[SessionKey, tuple[str, float | None]]


def _snapshot(workspace: Workspace, remember: bool) -> tuple[_Grades, dict[str, tuple[object, str]]]:
    rows = workspace.ledger.briefs(deleted=True)
    grades = {
        SessionKey(r.harness, r.session_id): (r.category, r.journal.grade) for r in rows if r.journal and not r.deleted
    }
    readouts = evaluate(workspace, load_experiments(workspace), rows, remember=remember)
    return grades, {r.experiment: ((r.state, [cell.verdict for cell in r.cells]), r.summary) for r in readouts}


def _by_category(grades: _Grades) -> dict[str, list[float]]:
    result: dict[str, list[float]] = {}
    for category, value in grades.values():
        result.setdefault(category, []).extend(() if value is None else (value,))
    return result


def _regrade_all(workspace: Workspace) -> tuple[int, int]:
    journals = vanished = 0
    for page in workspace.ledger.pages_with_journals(200):
        claims = []
        for entry in page:
            journals += 1
            try:
                claim = grading_claim(
                    *journal_again(workspace.ledger, entry.record), workspace.settings.grading, entry.record
                )
            except InputError:
                vanished += 1
                continue
            # Just after the grade that it replaces, so that a journal logged meanwhile still wins.
            held, stamp = entry.record.grading, entry.record.graded_at
            if claim["grading"] != held:
                claims.append(Record(*entry.record.key).claim("journal", claim, stamp + 1))
        with workspace.ledger.transaction():
            intake = Intake(workspace.ledger)
            for record in claims:
                intake.add(record)
    return journals, vanished


def audit(*, home: HomeLike = None) -> auditing.Audit:
    """Look for signs that the grader misreads journals."""
    with open_workspace(home) as workspace:
        rows, settings = workspace.ledger.briefs(), workspace.settings
    headings = {}
    for row in _sample(rows):
        with suppress(InputError):  # no journal text is stored, so one that has vanished cannot be looked at
            journal = read_journal(Path(row.journal_path or ""))
            headings[row.harness, row.session_id] = unknown_headings(journal, settings.grading)
    return auditing.audit(rows, headings, settings.routing.floor, rubric_version(settings.grading))


def _sample(rows: Sequence[SessionBrief]) -> list[SessionBrief]:
    suspect = {row.category for row in rows if row.journal and not row.journal.deliverables}
    taken: Counter[tuple[str, bool]] = Counter()
    sample = []
    for row in reversed(rows):
        if row.journal and row.category in suspect:
            taken[row.category, row.journal.deliverables > 0] += 1
            if taken[row.category, row.journal.deliverables > 0] <= AUDIT_SAMPLE:
                sample.append(row)
    return sample
