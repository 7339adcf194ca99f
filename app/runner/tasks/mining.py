"""Turning commits into tasks, and saying what is probably wrong when hardly any makes one.

A commit that changes both code and tests is kept if its tests fail without its change and pass with it, twice each.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from effortgate.experiments.replay.tasks import SHARED_KEYS, TESTS, Task, make_task
from effortgate.runner.executor import Executor
from effortgate.runner.tasks.folders import SetupError, remove_abandoned, solution_of
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.runner.tasks.grading import grade, leads_to_the_checkout
from effortgate.runner.tasks.protection import is_code, is_launcher, is_test, runnable_tests
from effortgate.tracking.basics.errors import InputError

RUNS = 2
_SET_BY_MINING = {"check", "setup", "copied", "hide_tests", "timeout"}
REASONS = {
    "passes_on_parent": "its tests pass without the change",
    "fails_on_commit": "its tests fail even with the change",
    "flaky": "its tests gave two different results",
    "timed_out": "its tests ran past --timeout",
    "cannot_start": "the test command could not be started",
    "setup_failed": "the setup failed",
    "no_test_to_run": "it changes only the data or helpers of tests",
    "duplicate": "it is the same change as a later commit",
    "unusable": "no work folder or task could be made of it",
}
NEARLY_ALL = 0.8
_PAGE = 500
_TRAILER = re.compile(r"(?im)^([a-z-]+-by|change-id):.*\n?")


class Commit(NamedTuple):
    hash: str
    parent: str
    tests: list[str]
    """The tests that it adds or changes, and that a runner can be handed."""


class Rejection(NamedTuple):
    commit: str
    reason: str
    output: str = ""


def commits_with_tests(git: Git) -> Iterator[Commit]:
    """The newest first. A merge is passed over, since the commits that it brings in are met by themselves."""
    if git.commits(["HEAD"]) == [None]:
        raise TaskError(f"{git.folder} has no commits")
    lines = git.line("rev-list", "--parents", "--min-parents=1", "--max-parents=1", "HEAD", "--").splitlines()
    parents = dict(line.split() for line in lines)
    hashes = list(parents)
    for first in range(0, len(hashes), _PAGE):
        for commit, statuses in _changed_files(git, hashes[first : first + _PAGE]).items():
            remaining = [path for path, status in statuses.items() if status != "D"]
            if any(map(is_test, remaining)) and any(map(is_code, statuses)):
                yield Commit(commit, parents[commit], runnable_tests(remaining))


def _changed_files(git: Git, commits: list[str]) -> dict[str, dict[str, str]]:
    """For each commit, the letter that says what it did to each path."""
    arguments = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--name-status")
    printed = git.run(*arguments, given="\n".join(commits).encode() + b"\n")
    fields = iter(printed.decode(errors="surrogateescape").split("\0")[:-1])
    changed: dict[str, dict[str, str]] = {}
    statuses: dict[str, str] = {}
    for field in fields:
        if len(field) == 1:
            statuses[next(fields)] = field
        else:
            statuses = changed[field] = {}
    return changed


def _message_of(git: Git, commit: str) -> str:
    """A commit's message, without the lines that name people."""
    arguments = ("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%B", commit, "--")
    message = git.run(*arguments).decode(errors="replace").partition("\n")[2]
    return _TRAILER.sub("", "\n".join(message.splitlines())).strip()


def _patch_id(git: Git, commit: str) -> bytes:
    """The same for a commit and its cherry-picks."""
    return git.run("patch-id", "--stable", given=git.run("diff-tree", "--patch", commit)).partition(b" ")[0]


def pattern_task(checkout: Path, settings: Mapping[str, Any]) -> Task:
    """A task with what all mined ones share, which shows a bad setting before any commit is tried."""
    blanks = {"id": "pattern", "start": "HEAD", "prompt": "pattern", "tests": ["pattern"], "repository": checkout}
    return make_task(blanks | {key: value for key, value in settings.items() if key in SHARED_KEYS})


def mine(
    commits: Sequence[Commit], pattern: Task, earlier: Sequence[Task], executor: Executor
) -> Iterator[Task | Rejection]:
    """What becomes of each commit. One of the `earlier` tasks with the same settings is not tried again."""
    remove_abandoned()
    git = Git(pattern.repository)
    known = {task.solution: task for task in earlier}
    patches = {_patch_id(git, commit.hash) for commit in commits if commit.hash in known}
    for commit in commits:
        before = known.get(commit.hash)
        patch = _patch_id(git, commit.hash)
        if before and before.model_dump(include=_SET_BY_MINING) == pattern.model_dump(include=_SET_BY_MINING):
            yield before
        elif patch in patches and not before:  # two tasks that are one would count as twice the evidence
            yield Rejection(commit.hash, "duplicate")
        else:
            outcome = _try(commit, pattern, before, executor)
            if isinstance(outcome, Task):
                patches.add(patch)
            yield outcome


def _try(commit: Commit, pattern: Task, before: Task | None, executor: Executor) -> Task | Rejection:
    if TESTS in (pattern.check or "") and not commit.tests:
        return Rejection(commit.hash, "no_test_to_run")
    try:
        task = _task_for(commit, pattern, before)
        return _rejection(task, commit.hash, executor) or task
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
        "prompt": _message_of(Git(pattern.repository), commit.hash) or "Make the tests pass.",
    }
    return make_task(pattern.model_dump() | own)


def _rejection(task: Task, commit: str, executor: Executor) -> Rejection | None:
    for run in range(RUNS):
        unsolved = grade(task, [], os.environ, executor)
        if unsolved.status is None:
            return Rejection(commit, "timed_out", unsolved.output)
        if unsolved.reward == 1:
            return Rejection(commit, "flaky" if run else "passes_on_parent", unsolved.output)

        solved = grade(task, solution_of(task), os.environ, executor)
        if solved.status is None:
            return Rejection(commit, "timed_out", solved.output)
        if solved.lacked_a_program:
            return Rejection(commit, "cannot_start", solved.output)
        if solved.reward != 1:
            return Rejection(commit, "flaky" if run else "fails_on_commit", solved.output)
    return None


def likely_cause(
    rejections: Sequence[Rejection], kept: int, checkout: Path, test: str, environment: Mapping[str, str]
) -> str | None:
    """What to change, if nearly all commits were rejected."""
    if not rejections or len(rejections) < NEARLY_ALL * (len(rejections) + kept):
        return None
    [(reason, _)] = Counter(rejection.reason for rejection in rejections).most_common(1)
    outputs = [rejection.output for rejection in rejections if rejection.reason == reason]
    if reason == "fails_on_commit" and (missing := _ignored_file_named_in(outputs, checkout)):
        return (
            f"The tests seem to need {missing}, which git ignores, so a work folder lacks it. "
            f"Pass --copy {missing}, or a --setup command that makes it."
        )
    if reason in ("passes_on_parent", "fails_on_commit") and (
        install := leads_to_the_checkout(checkout, test, environment)
    ):
        return install
    return {
        "passes_on_parent": "The tests seem not to run the work folder's code. Is the project installed elsewhere, "
        "as by an editable install? Does the test command exit with 0 when a test fails?",
        "fails_on_commit": "A work folder holds only what git tracks. Pass --setup to install dependencies or generate "
        "files, and --copy for ignored files. Put a build step into --test, and see that the tests import the work "
        "folder's code, as with PYTHONPATH=src.",
        "flaky": "The tests depend on chance, on timing or on something outside their folder.",
        "timed_out": "Raise --timeout, or put {tests} into --test so that only a commit's own tests run.",
        "cannot_start": "The test command runs in a fresh folder. Put its program on the PATH or give its full path.",
        "setup_failed": "The setup runs in a fresh folder, which holds one commit and no tags or ignored files.",
        "no_test_to_run": "Leave {tests} out of --test, so that all of the tests run.",
    }.get(reason)


def _ignored_file_named_in(outputs: Sequence[str], checkout: Path) -> str | None:
    """An ignored file or folder of the checkout that the errors in most of these outputs name."""
    ignored = Git(checkout).fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    errors = ["\n".join(re.findall(r"(?im)^.*(?:error|no such|not found|cannot).*$", output)) for output in outputs]
    for path in (Path(name) for name in ignored):
        if path.name == "node_modules":
            sign = "Cannot find (module|package) '[^./]"
        elif is_launcher(f"{path}/") or is_launcher(str(path)) or "venv" in path.name:
            continue
        else:
            sign = rf"(?<![^\s./'\"]){re.escape(path.stem)}(?![\w-])"
        if sum(bool(re.search(sign, error)) for error in errors) > len(errors) / 2:
            return str(path)
    return None
