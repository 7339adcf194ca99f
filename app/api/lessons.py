"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.experiments.lessons.keywords import further_keywords
from effortgate.gates.lessons.probation import LESSON, LessonDecision, last_decisions, review
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.times import now
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.lessons.files import Lesson, add_keywords, set_status
from effortgate.tracking.sessions.events import Event, new_id
from effortgate.tracking.sessions.record import WAITING, SessionKey
from effortgate.workspace.assignments import find_assignment
from effortgate.workspace.lessons import Folder, LessonMatch, library_of, match_in, report_in
from effortgate.workspace.opening import Workspace, open_workspace

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport


class Suggestion(Result):
    lesson: str
    keyword: str
    reach: int
    """The given texts that the lesson would match only thanks to this keyword."""
    texts: int
    applied: bool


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
    """The lessons to inject for a task. With an assignment or a session id, the draw is tied to that session."""
    with open_workspace(home) as workspace:
        key = None
        if assignment:
            joined = Intake(workspace.ledger).holders(find_assignment(workspace, assignment).id)
            key = joined[0].record.key if joined else SessionKey(WAITING, provisional_id(assignment))
        elif session_id:
            key = Intake(workspace.ledger).key_for(values.text(session_id, "session id"), None)
        return match_in(workspace, text, key, folder, limit, seed)


def lessons_report(*, folder: Folder = None, home: HomeLike = None) -> "list[LessonReport]":
    """Each lesson's effect, the most harmful first. The files are needed only to list those that never fire."""
    with open_workspace(home) as workspace:
        return report_in(workspace, workspace.ledger.briefs(), library_of(workspace, folder, required=False))


def lessons_review(
    *, apply: bool = False, folder: Folder = None, sync: bool = True, home: HomeLike = None
) -> list[LessonDecision]:
    """Put suspects on probation, and archive or clear those whose trial has decided. Acts only with `apply`."""
    with open_workspace(home) as workspace:
        library = library_of(workspace, folder, required=False)
        decisions = [
            decision
            for decision in review(workspace.ledger.briefs(), last_decisions(workspace.ledger.events.of(LESSON)))
            if decision.lesson not in library or library[decision.lesson].status == "active"
        ]
        if not apply:
            return decisions
        results = []
        for decision in decisions:
            try:
                if decision.action == "archive":
                    set_status(_find(library, decision.lesson), "archived")
            except (InputError, NotFoundError, OSError) as error:
                logger.warning("%s was not archived: %s", decision.lesson, error)
                results.append(decision)
                continue
            results.append(decision if decision.action == "wait" else _record(workspace, decision))
        workspace.sync_later(sync and any(decision.applied for decision in results))
        return results


def _find(library: dict[str, Lesson], name: str) -> Lesson:
    if found := library.get(name) or library.get(name.removesuffix(".md")):
        return found
    raise NotFoundError(f"there is no file for the lesson {quoted(name)} in the lessons folder")


def _record(workspace: Workspace, decision: LessonDecision) -> LessonDecision:
    workspace.ledger.events.add(
        Event(new_id(), LESSON, decision.lesson, now(), decision.model_dump(exclude={"applied"}))
    )
    return decision.model_copy(update={"applied": True})


def lessons_restore(name: str, *, folder: Folder = None, sync: bool = True, home: HomeLike = None) -> LessonDecision:
    """Return an archived lesson, or one on probation, to full exposure."""
    with open_workspace(home) as workspace:
        lesson = _find(library_of(workspace, folder), name)
        last = last_decisions(workspace.ledger.events.of(LESSON)).get(lesson.name)
        if lesson.status == "archived":
            set_status(lesson, "active")
        elif last is None or last.action not in ("probation", "archive"):
            raise InputError(f"the lesson {quoted(name)} is neither archived nor on probation")
        n = sum(lesson.name in row.lessons and row.reward is not None for row in workspace.ledger.briefs())
        decision = _record(workspace, LessonDecision(lesson=lesson.name, action="restore", reason="on request", n=n))
        workspace.sync_later(sync)
        return decision


def lessons_suggest(
    paths: Iterable[str | PathLike[str]] = (),
    *,
    texts: Iterable[str] = (),
    apply: bool = False,
    folder: Folder = None,
    home: HomeLike = None,
) -> list[Suggestion]:
    """Further keywords for the helpful lessons, from journals or task texts: files, folders of them, or strings."""
    given = [*texts]
    for path in map(Path, paths):
        found = sorted(p for p in path.rglob("*") if p.suffix.lower() in (".md", ".txt")) if path.is_dir() else [path]
        given += map(read_text, found)
    if not given:
        raise InputError("there is no text to look for keywords in: name journals or task texts")
    with open_workspace(home) as workspace:
        library = library_of(workspace, folder)
        helpful = [
            found.lesson
            for found in report_in(workspace, workspace.ledger.briefs(), library)
            if found.status == "helpful"
        ]
    suggestions = []
    for lesson in (library[name] for name in reversed(helpful) if name in library and library[name].status == "active"):
        keywords = further_keywords(lesson, list(library.values()), given)
        if apply and keywords:
            add_keywords(lesson, [keyword for keyword, _ in keywords])
        suggestions += [
            Suggestion(lesson=lesson.name, keyword=keyword, reach=reach, texts=len(given), applied=apply)
            for keyword, reach in keywords
        ]
    return suggestions
