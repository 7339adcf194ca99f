"""A task's starting point in a folder of its own, and what has changed there since."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.changes import Change, changes_between, write_changes
from effortgate.runner.tasks.errors import SetupError, TaskError
from effortgate.runner.tasks.fresh_repository import copy_ignored, make_repository
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.protection import tests_among
from effortgate.runner.tasks.scratch import scratch_folder
from effortgate.runner.tasks.shell import run_shell
from effortgate.tracking.basics.kept_process import Stop

_BYTE_FOR_BYTE = "* -text -eol -ident -filter -working-tree-encoding\n"


class WorkCopy:
    """Changes are followed in a git folder of our own, since an agent may commit, reset or delete the one inside."""

    def __init__(self, folder: Path, store: Path, beginning: str | None = None) -> None:
        self.folder = folder
        self._git = Git(folder, ours=True, store=store)
        (store / "info/attributes").write_text(_BYTE_FOR_BYTE)
        self._beginning = beginning or self.snapshot()
        self.bookmark = json.dumps([str(folder), str(store), self._beginning])
        """With which `reopened` finds it again, after this process was killed."""

    def snapshot(self) -> str:
        """The id of a tree of the files as they are now, without those that git ignores."""
        self.folder.mkdir(exist_ok=True)
        self._git.run("add", "--all", "--ignore-errors", may_exit=[1])  # such as an unreadable file
        return self._git.line("write-tree")

    def changes(self, snapshot: str) -> list[Change]:
        return changes_between(self._git, self._beginning, snapshot)

    def diff(self, snapshot: str) -> str:
        printed = self._git.run("diff-tree", "--patch", "--find-renames", self._beginning, snapshot)
        return printed.decode(errors="replace")


@contextmanager
def prepared_folder(
    task: Task, root: Path, environment: Mapping[str, str], stop: Stop, with_tests: bool
) -> Iterator[Path]:
    """The task's starting commit in a fresh repository, set up, and with the solution's tests if they are wanted."""
    source = Git(task.repository)
    start = commit_of(task, task.start)
    with scratch_folder(root) as scratch:
        folder = scratch / "work" / task.repository.name
        try:
            fresh = make_repository(source, start, folder)
            if with_tests:
                _add_tests(fresh, tests_among(task, solution_of(task)))
            copy_ignored(source, task.copied, folder)
        except OSError as error:
            raise TaskError(f"no work folder could be made for task {task.id}: {error}") from None
        if task.setup:
            ran = run_shell(task.setup, folder, environment, task.timeout, stop)
            if ran.status != 0:
                how = f"ran past {task.timeout:g} s" if ran.status is None else f"exited with status {ran.status}"
                raise SetupError(f"the setup of task {task.id} {how}", ran.output)
        yield folder


def followed(folder: Path) -> WorkCopy:
    """Follow the changes to a prepared folder from now on."""
    store = folder.parents[1] / "store"
    try:
        shutil.copytree(folder / ".git", store)
    except OSError as error:
        raise TaskError(f"the work folder's repository could not be copied: {error}") from None
    return WorkCopy(folder, store)


def reopened(bookmark: str) -> WorkCopy | None:
    """A work copy that a killed process left, unless it has been removed since, or was being removed."""
    folder, store, beginning = json.loads(bookmark)
    if not (Path(store).is_dir() and Path(folder).is_dir()):
        return None
    Path(store, "index.lock").unlink(missing_ok=True)
    return WorkCopy(Path(folder), Path(store), beginning)


def commit_of(task: Task, revision: str) -> str:
    [commit] = Git(task.repository).commits([revision])
    if commit is None:
        raise TaskError(f"task {task.id} needs the commit {revision}, which {task.repository} does not have")
    return commit


def solution_of(task: Task) -> list[Change]:
    """All that the solution changed, its tests included."""
    if task.solution is None:
        return []
    return changes_between(Git(task.repository), task.start, commit_of(task, task.solution))


def _add_tests(fresh: Git, tests: list[Change]) -> None:
    """They are staged, so that `git diff` shows an agent only its own work."""
    if not tests:
        return
    write_changes(tests, fresh.folder)
    paths = b"".join(os.fsencode(test.path) + b"\0" for test in tests)
    fresh.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=paths)
