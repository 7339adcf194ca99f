"""A home's lessons: its files, with what has been decided about each."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, cast

from numpy.random import default_rng

from effortgate.experiments.lessons.matching import choose, lesson_counters, matching
from effortgate.gates.lessons.probation import LESSON, last_decisions
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.result import Result
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.lessons.files import Lesson, read_lessons
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.record import Record, SessionKey, stamp_now
from effortgate.workspace.opening import Workspace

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


def lesson_folder(workspace: Workspace, folder: Folder = None) -> Path:
    if workspace.home.simulated and not folder:
        return workspace.home.store / "simulated" / "lessons"
    return Path(folder) if folder else workspace.home.folder / Path(workspace.settings.lessons.folder).expanduser()


def library_of(workspace: Workspace, folder: Folder, required: bool = True) -> dict[str, Lesson]:
    path = lesson_folder(workspace, folder)
    lessons, broken = read_lessons(path) if required or folder or path.is_dir() else ([], [])
    for message in broken:
        logger.warning("%s; skipped", message)
    library = {lesson.name: lesson for lesson in lessons}
    for name, last in last_decisions(workspace.ledger.events.of(LESSON)).items():
        # A file from before the decision is another machine's copy. One saved since then was restored by hand.
        if last.action == "archive" and name in library and library[name].path.stat().st_mtime < last.at.timestamp():
            library[name] = library[name]._replace(status="archived")
    return library


def match_in(
    workspace: Workspace,
    text: str,
    key: SessionKey | None,
    folder: Folder,
    limit: int | None = None,
    seed: int | None = None,
) -> LessonMatch:
    library, standing = library_of(workspace, folder), last_decisions(workspace.ledger.events.of(LESSON))
    found, skipped = matching(library.values(), text)
    for message in skipped:
        logger.warning("%s; skipped", message)
    names = [lesson.name for lesson in found]
    limit = workspace.settings.lessons.limit if limit is None else values.count(limit, "--limit")
    counters = (
        lesson_counters(workspace.ledger.briefs(), workspace.settings.routing.decay) if len(names) > limit else {}
    )
    # A coin that no session records would withhold a lesson for nothing.
    probation = {name for name, last in standing.items() if last.action == "probation" and key}
    # One seed for every session must still give each its own coin.
    rng = default_rng(None if seed is None else [values.count(seed, "--seed"), int(digest(key), 16)])
    injected, on_trial, withheld = choose(names, limit, probation, counters, rng)
    if key:
        with workspace.ledger.transaction():
            old = workspace.ledger.entry(key)

            def held(field: str) -> set[str]:
                return set((old and cast(dict[str, list[str]], old.record.assigned).get(field)) or ())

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
            Intake(workspace.ledger).add(Record(*key).claim("assignment", fields, stamp_now()), latest=True)
    text = "\n\n".join(library[name].body for name in injected)
    return LessonMatch(matched=names, injected=injected, withheld=withheld, text=text)


def report_in(
    workspace: Workspace, rows: Sequence[SessionBrief], library: dict[str, Lesson] | None = None
) -> "list[LessonReport]":
    from effortgate.gates.lessons.effects import report

    statuses: dict[str, LessonStatus] = {"probation": "probation", "archive": "archived"}
    standing = {
        n: statuses[s.action]
        for n, s in last_decisions(workspace.ledger.events.of(LESSON)).items()
        if s.action in statuses
    }
    for name, lesson in (library or {}).items():
        if lesson.status == "archived":
            standing[name] = "archived"
        elif standing.get(name) == "archived":  # restored by hand
            del standing[name]
    return report(rows, standing, [name for name, lesson in (library or {}).items() if lesson.status == "active"])
