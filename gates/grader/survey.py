"""Trying the grader on many journals at once, before any reward rests on it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, quantiles

from msgspec.structs import replace

from effortgate.gates.grader.audit import OFTEN, names_work_done
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.result import Result
from effortgate.tracking.journal.grading import Journal, grade_journal, rubric_version, unknown_headings
from effortgate.tracking.journal.outline import loose
from effortgate.tracking.sessions.settings import Rubric

MAX_OTHER_HEADINGS = 10
"""How many of the unknown headings that do not name work done are reported."""


class GradedFile(Result):
    path: str
    grade: float | None
    deliverables: int
    reason: str | None
    """Why the journal is ungraded."""


class Spread(Result):
    """How the grades are distributed. Grades that hardly differ cannot tell two arms apart."""

    mean: float
    lowest: float
    lower_quartile: float
    median: float
    upper_quartile: float
    highest: float
    by_tenth: dict[str, int]
    """How many grades lie from `0.3` up to the next tenth, and so on. Empty tenths are left out."""


class HeadingCount(Result):
    heading: str
    journals: int
    """Journals without deliverables that have items under it."""
    suggested: bool
    """Whether it is common and names work done."""


class GradeSurvey(Result):
    """What today's rubric makes of many journals."""

    journals: int
    """Those that could be read."""
    graded: int
    share_graded: float
    spread: Spread | None
    """Null if none was graded."""
    unknown_headings: list[HeadingCount]
    """The suggested ones first, and then the commonest others."""
    suggested_work_headings: list[str]
    """The whole setting `grading.work_headings` with the suggestions added, or empty if there are none."""
    graded_with_suggestions: int
    rubric: str
    files: list[GradedFile]
    notices: list[Notice]
    """The files and folders that could not be read."""


def survey(
    journals: Mapping[str, Journal], rubric: Rubric, blocked_rate: float | None, notices: Sequence[Notice] = ()
) -> GradeSurvey:
    """Grade one or more journals, which are given by their paths."""
    files = [_graded_file(path, journal, rubric, blocked_rate) for path, journal in journals.items()]
    grades = [file.grade for file in files if file.grade is not None]
    headings = _count_headings([journals[file.path] for file in files if not file.deliverables], rubric)

    suggested = [found.heading for found in headings if found.suggested]
    wider = replace(rubric, work_headings=(*rubric.work_headings, *suggested))
    graded_by_wider = len(grades)
    if suggested:
        graded_by_wider = sum(grade_journal(journal, wider).grade is not None for journal in journals.values())
    return GradeSurvey(
        journals=len(files),
        graded=len(grades),
        share_graded=len(grades) / len(files),
        spread=_spread(grades) if grades else None,
        unknown_headings=headings,
        suggested_work_headings=list(wider.work_headings) if suggested else [],
        graded_with_suggestions=graded_by_wider,
        rubric=rubric_version(rubric),
        files=files,
        notices=list(notices),
    )


def _graded_file(path: str, journal: Journal, rubric: Rubric, blocked_rate: float | None) -> GradedFile:
    found = grade_journal(journal, rubric, blocked_rate)
    return GradedFile(path=path, grade=found.grade, deliverables=len(found.deliverables), reason=found.reason)


def _spread(grades: Sequence[float]) -> Spread:
    ordered = sorted(grades)
    lower, median, upper = quantiles(ordered, method="inclusive") if len(ordered) > 1 else ordered * 3
    tenths = Counter(f"{int(round(grade * 10, 6)) / 10:.1f}" for grade in ordered)
    return Spread(
        mean=fmean(ordered),
        lowest=ordered[0],
        lower_quartile=lower,
        median=median,
        upper_quartile=upper,
        highest=ordered[-1],
        by_tenth=dict(tenths),
    )


def _count_headings(journals: Sequence[Journal], rubric: Rubric) -> list[HeadingCount]:
    first_spelling: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for journal in journals:
        names = sorted(unknown_headings(journal, rubric))
        counts.update({first_spelling.setdefault(loose(name), name) for name in names})

    often = min(OFTEN, len(journals))
    ranked = [
        HeadingCount(heading=name, journals=count, suggested=count >= often and names_work_done(name))
        for name, count in sorted(counts.items(), key=lambda counted: (-counted[1], counted[0]))
    ]
    others = [found for found in ranked if not found.suggested]
    return [*(found for found in ranked if found.suggested), *others[:MAX_OTHER_HEADINGS]]
