"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.random import default_rng

from effortgate.api.log import find_assignment
from effortgate.experiments.lessons.keywords import further_keywords
from effortgate.experiments.lessons.matching import choose, lesson_counters, matching
from effortgate.gates.lessons.probation import LESSON, LessonDecision, review, standings
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError, NotFoundError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.text_files import read_text
from effortgate.tracking.basics.times import now
from effortgate.tracking.ledger.events import Event, new_id
from effortgate.tracking.ledger.intake import Intake, provisional_id
from effortgate.tracking.lessons.files import Lesson, add_keywords, read_lessons, set_status
from effortgate.tracking.sessions.brief import Row
from effortgate.tracking.sessions.record import WAITING, Key, Record, stamp_now
from effortgate.tracking.sessions.settings import digest
from effortgate.workspace.opening import Workspace, logger, workspace

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport, LessonStatus

Folder = str | PathLike[str] | None


class LessonMatch(Result):
    matched: list[str]
    injected: list[str]
    withheld: list[str]
    """On probation, and kept out by the coin."""
    text: str
    """The injected lessons, ready for a prompt."""


class Suggestion(Result):
    lesson: str
    keyword: str
    reach: int
    """The given texts that the lesson would match only thanks to this keyword."""
    texts: int
    applied: bool


def lesson_folder(opened: Workspace, folder: Folder = None) -> Path:
    if opened.home.simulated and not folder:
        return opened.home.store / "simulated" / "lessons"
    return Path(folder) if folder else opened.home.folder / Path(opened.settings.lessons.folder).expanduser()


def _library(opened: Workspace, folder: Folder, required: bool = True) -> dict[str, Lesson]:
    path = lesson_folder(opened, folder)
    lessons, broken = read_lessons(path) if required or folder or path.is_dir() else ([], [])
    for message in broken:
        logger.warning("%s; skipped", message)
    library = {lesson.name: lesson for lesson in lessons}
    for name, last in standings(opened.events.of(LESSON)).items():
        # A file from before the decision is another machine's copy. One saved since then was restored by hand.
        if last.action == "archive" and name in library and library[name].path.stat().st_mtime < last.at.timestamp():
            library[name] = library[name]._replace(status="archived")
    return library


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
    with workspace(home) as opened:
        key = None
        if assignment:
            joined = Intake(opened.ledger).holders(find_assignment(opened, assignment).id)
            key = joined[0].record.key if joined else (WAITING, provisional_id(assignment))
        elif session_id:
            key = Intake(opened.ledger).resolve(values.text(session_id, "session id"), None)
        return match_in(opened, text, key, folder, limit, seed)


def match_in(
    opened: Workspace, text: str, key: Key | None, folder: Folder, limit: int | None = None, seed: int | None = None
) -> LessonMatch:
    library, standing = _library(opened, folder), standings(opened.events.of(LESSON))
    found, skipped = matching(library.values(), text)
    for message in skipped:
        logger.warning("%s; skipped", message)
    names = [lesson.name for lesson in found]
    limit = opened.settings.lessons.limit if limit is None else values.count(limit, "--limit")
    counters = lesson_counters(opened.ledger.rows(), opened.settings.routing.decay) if len(names) > limit else {}
    # A coin that no session records would withhold a lesson for nothing.
    probation = {name for name, last in standing.items() if last.action == "probation" and key}
    # One seed for every session must still give each its own coin.
    rng = default_rng(None if seed is None else [values.count(seed, "--seed"), int(digest(key), 16)])
    injected, on_trial, withheld = choose(names, limit, probation, counters, rng)
    if key:
        with opened.ledger.transaction():
            old = opened.ledger.entry(key)

            def held(field: str) -> set[str]:
                return set((old and old.record.get(f"assignment.{field}")) or ())

            # Asking twice for one session never tosses a lesson's coin again.
            chosen = {*injected, *withheld}
            withheld = sorted((set(withheld) - held("lessons")) | (chosen & held("lessons_withheld")))
            injected = sorted(chosen - set(withheld))
            drawn = {
                "lessons": injected,
                "lessons_matched": names,
                "lessons_withheld": withheld,
                "lessons_on_trial": on_trial,
            }
            fields = {field: sorted({*new, *held(field)}) for field, new in drawn.items()}
            Intake(opened.ledger).add(Record(*key).claim("assignment", fields, stamp_now()), latest=True)
    text = "\n\n".join(library[name].body for name in injected)
    return LessonMatch(matched=names, injected=injected, withheld=withheld, text=text)


def lessons_report(*, folder: Folder = None, home: HomeLike = None) -> "list[LessonReport]":
    """Each lesson's effect, the most harmful first. The files are needed only to list those that never fire."""
    with workspace(home) as opened:
        return report_in(opened, opened.ledger.rows(), _library(opened, folder, required=False))


def report_in(opened: Workspace, rows: Sequence[Row], library: dict[str, Lesson] | None = None) -> "list[LessonReport]":
    from effortgate.gates.lessons.effects import report

    statuses: dict[str, LessonStatus] = {"probation": "probation", "archive": "archived"}
    standing = {n: statuses[s.action] for n, s in standings(opened.events.of(LESSON)).items() if s.action in statuses}
    for name, lesson in (library or {}).items():
        if lesson.status == "archived":
            standing[name] = "archived"
        elif standing.get(name) == "archived":  # restored by hand
            del standing[name]
    return report(rows, standing, [name for name, lesson in (library or {}).items() if lesson.status == "active"])


def lessons_review(
    *, apply: bool = False, folder: Folder = None, sync: bool = True, home: HomeLike = None
) -> list[LessonDecision]:
    """Put suspects on probation, and archive or clear those whose trial has decided. Acts only with `apply`."""
    with workspace(home) as opened:
        library = _library(opened, folder, required=False)
        decisions = [
            decision
            for decision in review(opened.ledger.rows(), standings(opened.events.of(LESSON)))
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
            results.append(decision if decision.action == "wait" else _record(opened, decision))
        opened.sync_later(sync and any(decision.applied for decision in results))
        return results


def _find(library: dict[str, Lesson], name: str) -> Lesson:
    if found := library.get(name) or library.get(name.removesuffix(".md")):
        return found
    raise NotFoundError(f"there is no file for the lesson {quoted(name)} in the lessons folder")


def _record(opened: Workspace, decision: LessonDecision) -> LessonDecision:
    opened.events.add(Event(new_id(), LESSON, decision.lesson, now(), decision.model_dump(exclude={"applied"})))
    return decision.model_copy(update={"applied": True})


def lessons_restore(name: str, *, folder: Folder = None, sync: bool = True, home: HomeLike = None) -> LessonDecision:
    """Return an archived lesson, or one on probation, to full exposure."""
    with workspace(home) as opened:
        lesson = _find(_library(opened, folder), name)
        last = standings(opened.events.of(LESSON)).get(lesson.name)
        if lesson.status == "archived":
            set_status(lesson, "active")
        elif last is None or last.action not in ("probation", "archive"):
            raise InputError(f"the lesson {quoted(name)} is neither archived nor on probation")
        n = sum(lesson.name in row.lessons and row.reward is not None for row in opened.ledger.rows())
        decision = _record(opened, LessonDecision(lesson=lesson.name, action="restore", reason="on request", n=n))
        opened.sync_later(sync)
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
    with workspace(home) as opened:
        library = _library(opened, folder)
        helpful = [
            found.lesson for found in report_in(opened, opened.ledger.rows(), library) if found.status == "helpful"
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
