"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.experiments.lesson_matching import further_keywords
from effortgate.gates.lessons.probation import LESSON, LessonDecision, review
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.times import now
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.lessons import add_keywords, set_status
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.tracking.sessions.record import WAITING, SessionKey
from effortgate.workspace.experiments import find_assignment
from effortgate.workspace.lessons import (
    Folder,
    LessonMatch,
    Library,
    last_decisions_in,
    library_of,
    match_in,
    report_in,
)
from effortgate.workspace.opening import Workspace, open_workspace

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport


TEXT_SUFFIXES = (".md", ".txt")


def lessons_match(
    text: str,
    *,
    folder: Folder = None,
    limit: int | None = None,
    assignment: str | None = None,
    session_id: str | None = None,
    seed: int | None = None,
    home: HomeLike = None,
) -> LessonMatch:
    """The lessons to inject for a task.

    Args:
        text: The task.
        folder: The lesson files. By default `lessons.folder`.
        limit: The most lessons to inject. By default `lessons.limit`.
        assignment: Store the draw with the session of this assignment.
        session_id: Store the draw with this session.
        seed: Makes the draw repeatable.
        home: The home folder.

    Example:
        advice = effortgate.lessons_match("Fix the flaky test", session_id="my-session").text
    """
    with open_workspace(home) as workspace:
        key = _session_to_draw_for(workspace, assignment, session_id)
        return match_in(workspace, text, key, folder, limit, seed)


def _session_to_draw_for(workspace: Workspace, assignment: str | None, session_id: str | None) -> SessionKey | None:
    """The session that an assignment or an id stands for, which need not have been logged yet."""
    intake = Intake(workspace.ledger)
    if assignment:
        joined = intake.holders(find_assignment(workspace, assignment).id)
        return joined[0].record.key if joined else SessionKey(WAITING, provisional_id(assignment))
    if session_id:
        return intake.key_for(values.text(session_id, "session id"), None)
    return None


def lessons_report(*, folder: Folder = None, home: HomeLike = None) -> "list[LessonReport]":
    """Each lesson's effect, the most harmful first.

    Args:
        folder: The lesson files, which are needed only to list those that never fire. By default `lessons.folder`.
        home: The home folder.

    Example:
        helpful = [found.lesson for found in effortgate.lessons_report() if found.status == "helpful"]
    """
    with open_workspace(home) as workspace:
        return report_in(workspace, workspace.ledger.briefs(), library_of(workspace, folder, required=False))


def lessons_review(
    *, apply: bool = False, folder: Folder = None, sync: bool = True, home: HomeLike = None
) -> list[LessonDecision]:
    """Put suspects on probation, and archive or clear those whose trial has decided.

    Args:
        apply: Act, instead of only proposing.
        folder: The lesson files. By default `lessons.folder`.
        sync: Whether to update MLflow afterwards.
        home: The home folder.

    Example:
        decisions = effortgate.lessons_review(apply=True)
    """
    with open_workspace(home) as workspace:
        library = library_of(workspace, folder, required=False)
        inactive = {name for name, lesson in library.items() if lesson.status != "active"}
        proposed = review(workspace.ledger.briefs(), last_decisions_in(workspace))
        decisions = [decision for decision in proposed if decision.lesson not in inactive]
        if apply:
            decisions = [_apply(workspace, library, decision) for decision in decisions]
            workspace.sync_later(sync and any(decision.applied for decision in decisions))
        return decisions


def _apply(workspace: Workspace, library: Library, decision: LessonDecision) -> LessonDecision:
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


def lessons_restore(name: str, *, folder: Folder = None, sync: bool = True, home: HomeLike = None) -> LessonDecision:
    """Return an archived lesson, or one on probation, to full exposure.

    Args:
        name: The lesson's file name, with or without `.md`.
        folder: The lesson files. By default `lessons.folder`.
        sync: Whether to update MLflow afterwards.
        home: The home folder.

    Example:
        effortgate.lessons_restore("run-tests-first")
    """
    with open_workspace(home) as workspace:
        library = library_of(workspace, folder)
        lesson = library[_name_in(library, name)]
        last = last_decisions_in(workspace).get(lesson.name)
        if lesson.status == "archived":
            set_status(lesson, "active")
        elif last is None or last.action not in ("probation", "archive"):
            raise InputError(f"the lesson {quoted(name)} is neither archived nor on probation")
        n = sum(lesson.name in session.lessons and session.reward is not None for session in workspace.ledger.briefs())
        decision = _store(workspace, LessonDecision(lesson=lesson.name, action="restore", reason="on request", n=n))
        workspace.sync_later(sync)
        return decision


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


class Suggestion(Result):
    """A further keyword for a helpful lesson."""

    lesson: str
    keyword: str
    reach: int
    """The given texts that the lesson would match only thanks to this keyword."""
    texts: int
    applied: bool


def lessons_suggest(
    paths: Iterable[str | PathLike[str]] = (),
    *,
    texts: Iterable[str] = (),
    apply: bool = False,
    folder: Folder = None,
    home: HomeLike = None,
) -> list[Suggestion]:
    """Further keywords for the helpful lessons, taken from texts that they miss.

    Args:
        paths: Journals or task texts: files, or folders of them.
        texts: Task texts, beside or instead of files.
        apply: Write the keywords to the lesson files.
        folder: The lesson files. By default `lessons.folder`.
        home: The home folder.

    Example:
        suggestions = effortgate.lessons_suggest(["journals"])
    """
    all_texts = [*texts, *_read_texts(map(Path, paths))]
    if not all_texts:
        raise InputError("there is no text to look for keywords in: name journals or task texts")
    with open_workspace(home) as workspace:
        library = library_of(workspace, folder)
        reports = report_in(workspace, workspace.ledger.briefs(), library)
    suggestions = []
    for report in reversed(reports):  # the most helpful first
        lesson = library.get(report.lesson)
        if report.status != "helpful" or lesson is None or lesson.status != "active":
            continue
        reach_of = dict(further_keywords(lesson, list(library.values()), all_texts))
        if apply and reach_of:
            add_keywords(lesson, list(reach_of))
        suggestions += [
            Suggestion(lesson=lesson.name, keyword=keyword, reach=reach, texts=len(all_texts), applied=apply)
            for keyword, reach in reach_of.items()
        ]
    return suggestions


def _read_texts(paths: Iterable[Path]) -> list[str]:
    """The text of each file, and of each Markdown or text file under a folder."""
    files = []
    for path in paths:
        if path.is_dir():
            files += sorted(file for file in path.rglob("*") if file.suffix.lower() in TEXT_SUFFIXES)
        else:
            files.append(path)
    return [read_text(file) for file in files]
