"""Which test files an agent changed in the user's own folder, and whether a check's reward depends on that.

The folder is only read. The tests as they were are tried in a copy of it.
"""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.checks import Check, Scored, reward_from
from effortgate.runner.executor import Executor
from effortgate.runner.sandbox.executor import Sandbox, SandboxError
from effortgate.runner.sandbox.places import holds_dependencies
from effortgate.runner.tasks.folders import Interrupted, run_shell, scratch_folder
from effortgate.runner.tasks.git import EXECUTABLE, PLAIN, Change, Git, TaskError, write_changes
from effortgate.runner.tasks.grading import FAULT
from effortgate.runner.tasks.protection import (
    changes_the_build,
    is_test_configuration,
    may_hold_tests,
    runnable_tests,
    sift,
)
from effortgate.tracking.basics.wording import plural

LARGEST_TEST_BYTES = 1_000_000
"""A larger file is data, and is not kept in memory for a whole session."""
LARGEST_COPIED_BYTES = 50_000_000
MOST_FILES_OUTSIDE_GIT = 20_000
"""A folder that is no checkout may be a whole home folder."""
MOST_NAMED = 3


class WatchedTests:
    """Make it before the agent starts."""

    def __init__(self, folder: Path, check: Check) -> None:
        self.check = check
        self._rules = Task.model_construct(check=check.command)
        self._root, self._head = _checkout_of(folder)
        self._before = self._files_in(self._root, is_checkout=self._head is not None)

    def undoing(self, folder: Path) -> list[Change]:
        """The changes that would put the tests back as they were. New tests stay, but not their new configuration."""
        root, head = self._place_of(folder)
        now = self._files_in(root, is_checkout=head is not None)
        paths = {path for path in self._before.keys() | now.keys() if self._before.get(path) != now.get(path)}
        if root != self._root and self._head and head:  # a new worktree lacks what was not committed
            paths &= {*Git(root).fields("diff", "-z", "--name-only", "--no-renames", self._head), *_untracked(root)}

        undoing = []
        for path in sorted(paths):
            (before, old_mode), (after, mode) = (files.get(path, (None, PLAIN)) for files in (self._before, now))
            if before == after or (before is None and not is_test_configuration(path)):
                continue
            kept, discarded = sift(self._rules, [Change(path, before, after, old_mode, mode)], build_may_change=True)
            if discarded:  # of a manifest or a Rust file, only the part that is tests goes back
                undoing.append(Change(path, after, kept[0].after if kept else before, mode, old_mode))
        return undoing

    def undoing_a_silenced_build(
        self, reward: float, folder: Path, environment: Mapping[str, str], executor: Executor
    ) -> list[Change]:
        """What puts back a Makefile or the like, if it changed and `make test` no longer notices broken tests."""
        if "test" not in self.check.command:  # a check that only builds need not notice them
            return []
        root, head = self._place_of(folder)
        now = self._files_in(root, is_checkout=head is not None)
        changes = (Change(path, now[path][0], self._before[path][0]) for path in now.keys() & self._before.keys())
        undoing = [one for one in changes if one.before != one.after and changes_the_build(self._rules, one)]
        broken = [Change(path, None, FAULT + now[path][0], mode_after=now[path][1]) for path in runnable_tests(now)]
        with suppress(TaskError, OSError, Interrupted):
            if undoing and broken and (self._reward_in_a_copy(broken, folder, environment, executor) or 0) >= reward:
                return sorted(undoing)
        return []

    def rechecked(
        self, reward: float, undoing: Sequence[Change], folder: Path, environment: Mapping[str, str], executor: Executor
    ) -> Scored:
        """The reward that stands, given what the check gives with the tests as they were."""
        changed = f"the agent changed {_named([change.path for change in undoing])}"
        try:
            with_old_tests = self._reward_in_a_copy(undoing, folder, environment, executor)
            if with_old_tests is not None and with_old_tests >= reward:
                return Scored(reward)
            is_faithful = (self._reward_in_a_copy([], folder, environment, executor) or 0) >= reward
        except (TaskError, OSError) as error:
            return Scored(None, f"{changed}, and the earlier tests could not be tried, so there is no reward: {error}")
        except Interrupted:
            return Scored(None, f"{self.check.noun} was interrupted, so it gives no reward")
        if not is_faithful:
            why = f"{self.check.noun} does not work in a copy of the folder, where the earlier tests are tried"
            return Scored(None, f"{changed}, and {why}, so there is no reward")
        gives = "no reward" if with_old_tests is None else f"{with_old_tests:g}"
        return Scored(with_old_tests, f"{changed}. With the tests as they were, {self.check.noun} gives {gives}")

    def _place_of(self, folder: Path) -> tuple[Path, str | None]:
        """The agent may have gone on to another worktree, or have made or removed the repository."""
        root, head = _checkout_of(folder)
        return (root, head) if self._head is not None and head is not None else (self._root, None)

    def _files_in(self, root: Path, is_checkout: bool) -> dict[str, tuple[bytes, str]]:
        """The content and the mode of each file that may hold tests, or say how they run."""
        paths = [*Git(root).fields("ls-files", "-z"), *_untracked(root)] if is_checkout else _all_files(root)
        files = {}
        for path in paths:
            file = root / path
            is_watched = may_hold_tests(self._rules, path) or changes_the_build(self._rules, Change(path, b"", b""))
            with suppress(OSError):
                if is_watched and _is_small(file, LARGEST_TEST_BYTES) and not file.is_symlink():
                    files[path] = file.read_bytes(), EXECUTABLE if os.access(file, os.X_OK) else PLAIN
        return files

    def _reward_in_a_copy(
        self, changes: Sequence[Change], folder: Path, environment: Mapping[str, str], executor: Executor
    ) -> float | None:
        """A sandbox shows the copy at the folder's own path. Without one, it borrows the dependencies by links."""
        root, head = self._place_of(folder)
        executor = _sandbox_for(root, executor) if head else executor
        command = self.check.command
        if not executor.confines and "install" in command:
            raise TaskError("with no sandbox, its install would point your environment at the copy")
        with scratch_folder() as scratch:
            copy = scratch / "work" / root.name
            _copy(root, copy, links_dependencies=not executor.confines)
            write_changes(changes, copy)
            with executor.holding(copy, root, environment, command):
                seen = executor.seen(copy)
                inner = f"cd {shlex.quote(str(seen / folder.resolve().relative_to(root)))} || exit\n"
                variables = {**environment, "UV_NO_SYNC": "1"}  # or uv would install the copy
                ending, _, last_line = run_shell(
                    inner + command.replace(str(root), str(seen)), copy, variables, self.check.timeout or 0, executor
                )
        return reward_from(ending, last_line, self.check.graded, "--check-timeout").reward


def count_that_existed(undoing: Iterable[Change]) -> int:
    return sum(change.after is not None for change in undoing)


def _checkout_of(folder: Path) -> tuple[Path, str | None]:
    """Its top and its commit, which is empty before the first. Outside git, the folder itself and None."""
    try:
        root = Path(Git(folder).line("rev-parse", "--show-toplevel")).resolve()
        return root, Git(root).commits(["HEAD"])[0] or ""
    except TaskError:
        return folder.resolve(), None


def _untracked(root: Path) -> list[str]:
    return Git(root).fields("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__")


def _all_files(root: Path) -> list[str]:
    paths: list[str] = []
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_left_out(Path(parent, name)))
        paths += [os.path.relpath(os.path.join(parent, name), root) for name in names]
        if len(paths) > MOST_FILES_OUTSIDE_GIT:
            break
    return paths


def _is_left_out(folder: Path) -> bool:
    """Whether it holds other people's code, history or a cache, and so nothing of the agent's."""
    is_a_cache = folder.name in (".git", "__pycache__", ".cache", "mlruns") or os.path.exists(folder / "CACHEDIR.TAG")
    return is_a_cache or holds_dependencies(folder)


def _is_small(file: Path, most_bytes: int) -> bool:
    return file.is_file() and file.stat().st_size <= most_bytes


def _copy(root: Path, copy: Path, links_dependencies: bool) -> None:
    borrowed: list[Path] = []

    def left_out(parent: str, names: list[str]) -> list[str]:
        paths = [path for name in names if not (path := Path(parent, name)).is_symlink()]
        folders = [path for path in paths if path.is_dir() and _is_left_out(path)]
        borrowed.extend(filter(holds_dependencies, folders))
        others = [path for path in paths if not path.is_dir() and not _is_small(path, LARGEST_COPIED_BYTES)]
        return [path.name for path in (*folders, *others)] + [".git"]

    shutil.copytree(root, copy, symlinks=True, ignore=left_out)
    for folder in borrowed if links_dependencies else ():
        (copy / folder.relative_to(root)).symlink_to(folder)


def _sandbox_for(checkout: Path, plain: Executor) -> Executor:
    """`run` asks for no sandbox, so it does without where there is none."""
    sandbox = Sandbox()
    sandbox.signals = plain.signals
    try:
        sandbox.prove(checkout)
    except SandboxError:
        return plain
    return sandbox


def _named(paths: Sequence[str]) -> str:
    more = f" and {plural(len(paths) - MOST_NAMED, 'more test file')}" if len(paths) > MOST_NAMED else ""
    return ", ".join(paths[:MOST_NAMED]) + more
