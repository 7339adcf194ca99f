"""A home's lessons: its files with what has been decided about each, and drawing them for a session."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.random import default_rng

from effortgate.experiments.lesson_matching import Injection, choose, keeping_earlier_coins, lesson_counters, matching
from effortgate.gates.lessons.probation import LESSON, LastDecision, last_decisions
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.lessons import Lesson, read_lessons
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import Assigned, Record, SessionKey, stamp_now
from effortgate.workspace.opening import Workspace

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport, LessonStatus


Folder = str | PathLike[str] | None
Library = dict[str, Lesson]
"""Lessons by name."""


class LessonMatch(Result):
    """The lessons for one task."""

    matched: list[str]
    injected: list[str]
    withheld: list[str]
    """On probation, and kept out by the coin."""
    text: str
    """The injected lessons, ready for a prompt."""


def lesson_folder(workspace: Workspace, folder: Folder = None) -> Path:
    """The given folder, or else the home's own."""
    if folder:
        return Path(folder)
    if workspace.home.simulated:
        return workspace.home.store / "simulated" / "lessons"
    return workspace.home.folder / Path(workspace.settings.lessons.folder).expanduser()


def library_of(workspace: Workspace, folder: Folder, required: bool = True) -> Library:
    """The lessons in a folder. Unless it is `required` or was given, a missing folder is an empty one."""
    path = lesson_folder(workspace, folder)
    if not required and not folder and not path.is_dir():
        return {}
    lessons, skipped = read_lessons(path)
    _warn_of(skipped)
    decisions = last_decisions_in(workspace)
    library = {}
    for lesson in lessons:
        archived = _was_archived_elsewhere(lesson, decisions.get(lesson.name))
        library[lesson.name] = lesson._replace(status="archived") if archived else lesson
    return library


def _was_archived_elsewhere(lesson: Lesson, last: LastDecision | None) -> bool:
    """A file from before its archiving is another machine's copy. One saved since then was restored by hand."""
    return last is not None and last.action == "archive" and lesson.path.stat().st_mtime < last.at.timestamp()


def _warn_of(skipped: list[str]) -> None:
    for message in skipped:
        logger.warning("%s; skipped", message)


def last_decisions_in(workspace: Workspace) -> dict[str, LastDecision]:
    """The last decision about each lesson that has one."""
    return last_decisions(workspace.ledger.events.of(LESSON))


def match_in(
    workspace: Workspace,
    text: str,
    key: SessionKey | None,
    folder: Folder,
    limit: int | None = None,
    seed: int | None = None,
) -> LessonMatch:
    """Draw the lessons for a task. With a `key`, the draw is stored with that session."""
    library = library_of(workspace, folder)
    found = matching(library.values(), text)
    _warn_of(found.skipped)
    matched = [lesson.name for lesson in found.lessons]
    drawn = _draw(workspace, matched, key, limit, seed)
    if key:
        drawn = _store_draw(workspace, key, matched, drawn)
    advice = "\n\n".join(library[name].body for name in drawn.injected)
    return LessonMatch(matched=matched, injected=drawn.injected, withheld=drawn.withheld, text=advice)


def _draw(
    workspace: Workspace, matched: list[str], key: SessionKey | None, limit: int | None, seed: int | None
) -> Injection:
    limit = workspace.settings.lessons.limit if limit is None else values.count(limit, "--limit")
    counters = {}
    if len(matched) > limit:
        counters = lesson_counters(workspace.ledger.briefs(), workspace.settings.routing.decay)
    # Withhold a lesson only when a session will record it; otherwise the trial learns nothing.
    probation = set()
    if key:
        probation = {name for name, last in last_decisions_in(workspace).items() if last.action == "probation"}
    # A loop may pass the same seed for every session, and each must still get its own coin.
    session_seed = None if seed is None else [values.count(seed, "--seed"), int(digest(key), 16)]
    return choose(matched, limit, probation, counters, default_rng(session_seed))


def _store_draw(workspace: Workspace, key: SessionKey, matched: list[str], drawn: Injection) -> Injection:
    """Add a draw to what the session has drawn before, and return it as it then stands."""
    with workspace.ledger.transaction():
        entry = workspace.ledger.entry(key)
        assigned = entry.record.assigned if entry else Assigned()
        earlier = Injection(
            injected=assigned.get("lessons") or [],
            on_trial=assigned.get("lessons_on_trial") or [],
            withheld=assigned.get("lessons_withheld") or [],
        )
        matched_earlier = assigned.get("lessons_matched") or []
        drawn = keeping_earlier_coins(drawn, earlier)
        claim = Assigned(
            lessons=sorted({*drawn.injected, *earlier.injected}),
            lessons_matched=sorted({*matched, *matched_earlier}),
            lessons_withheld=sorted({*drawn.withheld, *earlier.withheld}),
            lessons_on_trial=sorted({*drawn.on_trial, *earlier.on_trial}),
        )
        Intake(workspace.ledger).add(Record(*key).claim("assignment", claim, stamp_now()), latest=True)
    return drawn


def report_in(
    workspace: Workspace, sessions: Sequence[SessionBrief], library: Library | None = None
) -> "list[LessonReport]":
    """Each lesson's effect. Where a `library` is given, its files say which lessons are archived."""
    from effortgate.gates.lessons.effects import report  # scipy would slow `lessons match`

    library = library or {}
    statuses: dict[str, LessonStatus] = {}
    for name, last in last_decisions_in(workspace).items():
        if last.action == "probation":
            statuses[name] = "probation"
        elif last.action == "archive" and name not in library:
            statuses[name] = "archived"
    for name, lesson in library.items():
        if lesson.status == "archived":
            statuses[name] = "archived"
    active = [name for name, lesson in library.items() if lesson.status == "active"]
    return report(sessions, statuses, active)
