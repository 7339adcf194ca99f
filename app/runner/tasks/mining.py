"""Turning commits into tasks: one is kept if its tests fail without its change and pass with it, twice each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from effortgate.experiments.replay.tasks import SHARED_KEYS, TESTS, Task, make_task
from effortgate.runner.tasks.errors import SetupError, TaskError
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.history import Commit, message_of, patch_id
from effortgate.runner.tasks.rejections import Rejection
from effortgate.runner.tasks.workshop import Workshop
from effortgate.tracking.basics.errors import InputError

RUNS = 2
_SET_BY_MINING = {"check", "setup", "copied", "hide_tests", "timeout"}


def pattern_task(checkout: Path, settings: Mapping[str, Any]) -> Task:
    """A task with what all mined ones share, which shows a bad setting before any commit is tried."""
    blanks = {"id": "pattern", "start": "HEAD", "prompt": "pattern", "tests": ["pattern"], "repository": checkout}
    return make_task(blanks | {key: value for key, value in settings.items() if key in SHARED_KEYS})


def mine(
    commits: Sequence[Commit], pattern: Task, earlier: Sequence[Task], workshop: Workshop
) -> Iterator[Task | Rejection]:
    """What becomes of each commit. One of the `earlier` tasks with the same settings is not tried again."""
    git = Git(pattern.repository)
    known = {task.solution: task for task in earlier}
    patches = {patch_id(git, commit.hash) for commit in commits if commit.hash in known}
    for commit in commits:
        before = known.get(commit.hash)
        patch = patch_id(git, commit.hash)
        if before and before.model_dump(include=_SET_BY_MINING) == pattern.model_dump(include=_SET_BY_MINING):
            yield before
        elif patch in patches and not before:  # two tasks that are one would count as twice the evidence
            yield Rejection(commit.hash, "duplicate")
        else:
            outcome = _try(commit, pattern, before, workshop)
            if isinstance(outcome, Task):
                patches.add(patch)
            yield outcome


def _try(commit: Commit, pattern: Task, before: Task | None, workshop: Workshop) -> Task | Rejection:
    if TESTS in (pattern.check or "") and not commit.tests:
        return Rejection(commit.hash, "no_test_to_run")
    try:
        task = _task_for(commit, pattern, before)
        return _rejection(task, commit.hash, workshop) or task
    except SetupError as error:
        return Rejection(commit.hash, "setup_failed", f"{error.output}\n{error}".strip())
    except (TaskError, InputError) as error:
        return Rejection(commit.hash, "unusable", str(error))
    except UnicodeEncodeError:
        return Rejection(commit.hash, "unusable", "a test's name is not UTF-8, so a task file cannot hold it")


def _task_for(commit: Commit, pattern: Task, before: Task | None) -> Task:
    """What the user has edited in an earlier task for this commit, such as its prompt, is kept."""
    if before:
        kept = before.model_dump() | {"repository": pattern.repository, "score": None}
        return make_task(kept | pattern.model_dump(include=_SET_BY_MINING))
    "".join(commit.tests).encode()  # fails for a name that is not UTF-8
    own = {
        "id": f"{pattern.repository.name}-{commit.hash[:10]}",
        "start": commit.parent,
        "solution": commit.hash,
        "tests": commit.tests,
        "prompt": message_of(Git(pattern.repository), commit.hash) or "Make the tests pass.",
    }
    return make_task(pattern.model_dump() | own)


def _rejection(task: Task, commit: str, workshop: Workshop) -> Rejection | None:
    for run in range(RUNS):
        unsolved = workshop.grade_unsolved(task, os.environ)
        if unsolved.status is None:
            return Rejection(commit, "timed_out", unsolved.output)
        if unsolved.reward == 1:
            return Rejection(commit, "flaky" if run else "passes_on_parent", unsolved.output)

        solved = workshop.grade_solution(task, os.environ)
        if solved.status is None:
            return Rejection(commit, "timed_out", solved.output)
        if solved.lacked_a_program:
            return Rejection(commit, "cannot_start", solved.output)
        if solved.reward != 1:
            return Rejection(commit, "flaky" if run else "fails_on_commit", solved.output)
    return None
