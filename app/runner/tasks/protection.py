"""Which changes belong to a task's tests, and which of an attempt's changes count."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks import file_kinds
from effortgate.runner.tasks.changes import PLAIN, Change
from effortgate.runner.tasks.manifests import is_manifest, with_test_sections
from effortgate.runner.tasks.shell import words_in

_GRADING_SCRIPT = re.compile(r"(?i)(.*[/_.-])?(run_?)?(tests?|checks?|verify|grader?|scorer?|eval|ci)([/_.-].*)?")


class Sifted(NamedTuple):
    kept: list[Change]
    discarded: list[str]
    """The files whose changes were undone, in whole or in part."""


def tests_among(task: Task, solution: Iterable[Change]) -> list[Change]:
    """The part of a solution that is its tests, with their data and configuration."""
    tests = []
    for change in solution:
        if file_kinds.matches(change.path, task.unprotect):
            continue
        if _belongs_to_the_tests(task, change):
            tests.append(change)
        elif is_manifest(change.path) and change.after is not None:
            merged = with_test_sections(change.path, change.before, source=change.after)
            if merged not in (None, change.before):
                tests.append(change._replace(after=merged))
    return tests


def sift(task: Task, attempt: Iterable[Change]) -> Sifted:
    """Take out of an attempt's changes all that could make tests pass without the work being done."""
    sifted = Sifted([], [])
    for change in attempt:
        allowed = _allowed_part(task, change)
        if allowed is not None:
            sifted.kept.append(allowed)
        if allowed != change:
            sifted.discarded.append(change.path)
    return sifted


def _allowed_part(task: Task, change: Change) -> Change | None:
    if file_kinds.matches(change.path, task.unprotect):
        return change
    if _belongs_to_the_tests(task, change) or file_kinds.is_launcher(change.path) or change.links_outside:
        return None
    if change.before is None and file_kinds.shadows_a_runner(change.path):
        return None
    if is_manifest(change.path):
        merged = with_test_sections(change.path, change.after, source=change.before)
        return None if merged is None or change.mode_after != PLAIN else change._replace(after=merged)
    return change


def _belongs_to_the_tests(task: Task, change: Change) -> bool:
    path = change.path
    if file_kinds.is_test(path) or file_kinds.is_test_configuration(path):
        return True
    if path in task.tests or file_kinds.matches(path, task.protect):
        return True
    # The check may also name the very file that is to be fixed, so its name must say that it grades.
    is_a_script = change.before is not None and _GRADING_SCRIPT.fullmatch(path) is not None
    return is_a_script and path in map(os.path.normpath, words_in(task.command))
