"""`lessons match`, `report`, `review`, `restore` and `suggest`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.gates.lessons.probation import LessonDecision
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.lesson_decisions import (
    Suggestion,
    apply_decision,
    due_decisions,
    read_texts,
    restore_in,
    suggest_in,
)
from effortgate.workspace.lessons import Folder, LessonMatch, library_of, match_in, report_in, session_to_draw_for
from effortgate.workspace.opening import open_workspace

if TYPE_CHECKING:
    from effortgate.gates.lessons.effects import LessonReport

__all__ = ["Suggestion", "lessons_match", "lessons_report", "lessons_restore", "lessons_review", "lessons_suggest"]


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
        key = session_to_draw_for(workspace, assignment, session_id)
        return match_in(workspace, text, key, folder, limit, seed)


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
        decisions = due_decisions(workspace, library)
        if apply:
            decisions = [apply_decision(workspace, library, decision) for decision in decisions]
            workspace.sync_later(sync and any(decision.applied for decision in decisions))
        return decisions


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
        decision = restore_in(workspace, library_of(workspace, folder), name)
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
    all_texts = [*texts, *read_texts(map(Path, paths))]
    if not all_texts:
        raise InputError("there is no text to look for keywords in: name journals or task texts")
    with open_workspace(home) as workspace:
        return suggest_in(workspace, library_of(workspace, folder), all_texts, apply)
