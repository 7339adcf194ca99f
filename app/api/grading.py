"""`grade`, `regrade` and `audit`."""

import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import overload

from effortgate.gates.grader.audit import Audit
from effortgate.gates.grader.survey import GradeSurvey, survey
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.scoring.journal.grading import Grade, grade_journal
from effortgate.tracking.scoring.journal.reading import read_journal
from effortgate.tracking.sessions.settings import load_settings
from effortgate.workspace.auditing import audit_in
from effortgate.workspace.journal_files import read_journals
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.regrading import Regrade, regrade_in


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
    journals, notices = read_journals([Path(path) for path in journal])
    return survey(journals, rubric, rate, notices)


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
        result = regrade_in(workspace, dry_run)
        if not dry_run:
            workspace.sync_later(sync)
    return result


def audit(*, home: HomeLike = None) -> Audit:
    """Look for signs that the grader misreads journals.

    Args:
        home: The home to use.

    Example:
        effortgate.audit().findings
    """
    with open_workspace(home) as workspace:
        return audit_in(workspace)
