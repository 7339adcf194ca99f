"""Acting on what is known about a home's lessons: reviewing, restoring, and widening their keywords."""

from collections.abc import Iterable
from pathlib import Path

from effortgate.experiments.lessons.keywords import further_keywords
from effortgate.gates.lessons.probation import LESSON, LessonDecision, review
from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.times import now
from effortgate.tracking.lessons.editing import add_keywords, set_status
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.workspace.lessons import Library, last_decisions_in, report_in
from effortgate.workspace.opening import Workspace

TEXT_SUFFIXES = (".md", ".txt")


class Suggestion(Result):
    """A further keyword for a helpful lesson."""

    lesson: str
    keyword: str
    reach: int
    """The given texts that the lesson would match only thanks to this keyword."""
    texts: int
    applied: bool


def due_decisions(workspace: Workspace, library: Library) -> list[LessonDecision]:
    """What a review proposes. Lessons whose files are not active are passed over."""
    decisions = review(workspace.ledger.briefs(), last_decisions_in(workspace))
    inactive = {name for name, lesson in library.items() if lesson.status != "active"}
    return [decision for decision in decisions if decision.lesson not in inactive]


def apply_decision(workspace: Workspace, library: Library, decision: LessonDecision) -> LessonDecision:
    """Carry out a decision. It comes back unapplied if it is to wait, or the lesson's file cannot be archived."""
    if decision.action == "wait":
        return decision
    if decision.action == "archive":
        try:
            set_status(library[_name_in(library, decision.lesson)], "archived")
        except (InputError, NotFoundError, OSError) as error:
            logger.warning("%s was not archived: %s", decision.lesson, error)
            return decision
    return _store(workspace, decision)


def restore_in(workspace: Workspace, library: Library, name: str) -> LessonDecision:
    """End a lesson's archiving or probation."""
    lesson = library[_name_in(library, name)]
    last = last_decisions_in(workspace).get(lesson.name)
    if lesson.status == "archived":
        set_status(lesson, "active")
    elif last is None or last.action not in ("probation", "archive"):
        raise InputError(f"the lesson {quoted(name)} is neither archived nor on probation")
    n = sum(lesson.name in session.lessons and session.reward is not None for session in workspace.ledger.briefs())
    return _store(workspace, LessonDecision(lesson=lesson.name, action="restore", reason="on request", n=n))


def _name_in(library: Library, name: str) -> str:
    """A lesson's name in the library, given with or without `.md`."""
    for spelling in (name, name.removesuffix(".md")):
        if spelling in library:
            return spelling
    raise NotFoundError(f"there is no file for the lesson {quoted(name)} in the lessons folder")


def _store(workspace: Workspace, decision: LessonDecision) -> LessonDecision:
    body = decision.model_dump(exclude={"applied"})
    workspace.ledger.events.add(Event(new_id(), LESSON, decision.lesson, now(), body))
    return decision.model_copy(update={"applied": True})


def read_texts(paths: Iterable[Path]) -> list[str]:
    """The text of each file, and of each Markdown or text file under a folder."""
    files = []
    for path in paths:
        if path.is_dir():
            files += sorted(file for file in path.rglob("*") if file.suffix.lower() in TEXT_SUFFIXES)
        else:
            files.append(path)
    return [read_text(file) for file in files]


def suggest_in(workspace: Workspace, library: Library, texts: list[str], apply: bool) -> list[Suggestion]:
    """Further keywords for the helpful lessons, the most helpful first. With `apply` they are written to the files."""
    suggestions = []
    for report in reversed(report_in(workspace, workspace.ledger.briefs(), library)):
        lesson = library.get(report.lesson)
        if report.status != "helpful" or lesson is None or lesson.status != "active":
            continue
        reach_of = dict(further_keywords(lesson, list(library.values()), texts))
        if apply and reach_of:
            add_keywords(lesson, list(reach_of))
        for keyword, reach in reach_of.items():
            suggestions.append(
                Suggestion(lesson=lesson.name, keyword=keyword, reach=reach, texts=len(texts), applied=apply)
            )
    return suggestions
