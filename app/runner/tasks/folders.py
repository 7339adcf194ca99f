"""A task's starting point in a folder of its own: making it, running commands there, and following what changes.

A folder lasts as long as one use of it. What a killed process left is removed by the next.
"""

import errno
import json
import os
import re
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock, Timeout

from effortgate.experiments.replay.tasks import CHECKOUT, Task
from effortgate.runner.checks import in_shell
from effortgate.runner.executor import Ending, Executor
from effortgate.runner.tasks.git import Change, Git, TaskError, changes_between, make_repository, write_changes
from effortgate.runner.tasks.overlay import Overlay
from effortgate.runner.tasks.protection import tests_among
from effortgate.runner.tasks.toolchains.registry import provide_dependencies
from effortgate.runner.tasks.toolchains.toolchain import Builder, InstallError, environments_root
from effortgate.tracking.basics.errors import EffortgateError
from effortgate.tracking.basics.home import cache_folder

_PREFIX = "task-"
_BYTE_FOR_BYTE = "* -text -eol -ident -filter -working-tree-encoding\n"
_KEPT_BYTES = 8000
_INSTALL_SECONDS = 900
_FULL_BELOW_BYTES = 2**20
_WANTED_FOR_SECONDS = 30 * 86400
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LEADS_ELSEWHERE = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|PREFIX"
    r"|NAMESPACE|GRAFT_FILE|SHALLOW_FILE|REPLACE_REF_BASE|QUARANTINE_PATH|CONFIG)|OLDPWD|CARGO_(BUILD_)?TARGET_DIR"
)
"""Variables that would lead git to another repository, or give one folder what was built in another."""


class SetupError(TaskError):
    """The task's setup command failed in a folder that no agent had touched."""


class _SetupErrorBesideLent(SetupError):
    """It failed with some of the checkout's dependency folders in place."""


class Interrupted(EffortgateError):
    """A stop was asked for while a setup, an agent or a check ran."""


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
    task: Task,
    environment: Mapping[str, str],
    executor: Executor,
    with_tests: bool,
    for_installing: bool = False,
    overlay: Overlay | None = None,
) -> Iterator[Path]:
    """The task's starting commit in a fresh repository, set up, and with the solution's tests if they are wanted.

    A setup that makes its own `.venv` or `node_modules` may trip over the checkout's, and then gets a folder without.
    """
    made = partial(_prepared_folder, task, environment, executor, with_tests, for_installing, overlay)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(made(lends=task.dependencies in (None, CHECKOUT) and not for_installing))
        except _SetupErrorBesideLent:
            folder = stack.enter_context(made(lends=False))
        yield folder


@contextmanager
def _prepared_folder(
    task: Task,
    environment: Mapping[str, str],
    executor: Executor,
    with_tests: bool,
    for_installing: bool,
    overlay: Overlay | None,
    lends: bool,
) -> Iterator[Path]:
    source = Git(task.repository)
    start = _commit_of(task, task.start)
    with scratch_folder() as scratch, ExitStack() as held:
        folder = scratch / "work" / task.repository.name
        try:
            fresh = make_repository(source, start, folder)
            if overlay:
                overlay.lay_over(fresh)
            if with_tests:
                _add_tests(fresh, tests_among(task, solution_of(task)))
            _copy_ignored(source, task.copied, folder)
            exchange_of(folder).mkdir()
            commands = f"{task.setup} {task.command}"
            held.enter_context(executor.holding(folder, task.repository, environment, commands, lends))
            if task.dependencies and not for_installing:
                builder = partial(_builder, task, environment, executor)
                provide_dependencies(task, folder, executor.seen(folder), builder)
        except OSError as error:
            raise TaskError(f"no work folder could be made for task {task.id}: {error}") from None
        if task.setup:
            ending, output, _ = run_shell(task.in_its_folder(task.setup), folder, environment, task.timeout, executor)
            if ending.cause == "timeout":
                raise SetupError(f"the setup of task {task.id} ran past {task.timeout:g} s", output)
            if ending.exit_status:
                failure = _SetupErrorBesideLent if executor.has_lent(folder) else SetupError
                raise failure(f"the setup of task {task.id} exited with status {ending.exit_status}", output)
        yield folder


def exchange_of(folder: Path) -> Path:
    """A folder beside a prepared one, which has the same path inside a sandbox and outside."""
    return folder.parents[1] / "exchange"


def keep_while(folder: Path, note: Path) -> None:
    """A prepared folder holds work that is paid for. Nothing removes it while a file elsewhere exists."""
    (folder.parents[1] / "wanted").symlink_to(note)


def _is_wanted(scratch: Path) -> bool:
    with suppress(OSError):
        return (scratch / "wanted").stat().st_mtime > time.time() - _WANTED_FOR_SECONDS
    return False


def refuse_full_disk() -> None:
    """What fails on a full disk says nothing about a task or an arm, so this raises no `TaskError`."""
    if work_root().exists() and shutil.disk_usage(work_root()).free < _FULL_BELOW_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(work_root()))


@contextmanager
def _builder(task: Task, environment: Mapping[str, str], executor: Executor) -> Iterator[Builder]:
    """Installing runs the project's code and its dependencies', so it is confined like any setup."""
    writing = executor.allowing(environments_root())
    solved = task.model_copy(update={"start": task.solution or task.start, "setup": None, "copied": ()})

    def run(command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        line, timeout = task.in_its_folder(shlex.join(command)), max(task.timeout, _INSTALL_SECONDS)
        ending, output, _ = run_shell(line, folder, {**environment, **(variables or {})}, timeout, writing)
        if ending.exit_status:
            raise InstallError(f"the dependencies of task {task.id} could not be installed", output)

    with prepared_folder(solved, environment, writing, with_tests=False, for_installing=True) as folder:
        yield Builder(folder, writing.seen(folder), run)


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


def _commit_of(task: Task, revision: str) -> str:
    [commit] = Git(task.repository).commits([revision])
    if commit is None:
        raise TaskError(f"task {task.id} needs the commit {revision}, which {task.repository} does not have")
    return commit


def solution_of(task: Task) -> list[Change]:
    """All that the solution changed, its tests included."""
    if task.solution is None:
        return []
    return changes_between(Git(task.repository), task.start, _commit_of(task, task.solution))


def _add_tests(fresh: Git, tests: list[Change]) -> None:
    """They are staged, so that `git diff` shows an agent only its own work."""
    if not tests:
        return
    write_changes(tests, fresh.folder)
    paths = b"".join(os.fsencode(test.path) + b"\0" for test in tests)
    fresh.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=paths)
    if any(path.endswith(".gitattributes") for path in fresh.fields("ls-files", "-z")):  # as for `eol=crlf`
        written = [test.path for test in tests if test.after is not None and (fresh.folder / test.path).is_file()]
        for path in written:
            (fresh.folder / path).unlink()
        fresh.run(
            "checkout-index", "-u", "-z", "--stdin", given=b"".join(os.fsencode(path) + b"\0" for path in written)
        )


def ignored_files(source: Git, patterns: tuple[str, ...]) -> list[str]:
    """The paths that these patterns name. A tracked one is refused: the checkout's version may hold a solution."""
    paths = []
    for pattern in patterns:
        found = [source.folder / pattern] if (source.folder / pattern).exists() else sorted(source.folder.glob(pattern))
        if not found:
            raise TaskError(f"{source.folder} has no {pattern} to copy")
        named = [str(path.relative_to(source.folder)) for path in found]
        if any(".git" in Path(path).parts for path in named) or source.run("ls-files", "--", *named):
            raise TaskError(f"{pattern} cannot be copied, since git tracks it and it may hold a task's solution")
        paths += named
    return paths


def _copy_ignored(source: Git, patterns: tuple[str, ...], folder: Path) -> None:
    for path in ignored_files(source, patterns):
        if not os.path.lexists(folder / path):  # an older commit may track it
            _copy(source.folder / path, folder / path)


def _copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".git"))
    else:
        shutil.copy2(original, copy)


class ShellResult(NamedTuple):
    ending: Ending
    output: str
    """The end of what it printed."""
    last_line: str
    """The last line of standard output that is not blank."""


def run_shell(
    command: str,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    executor: Executor,
    kept_bytes: int = _KEPT_BYTES,
) -> ShellResult:
    """Run a setup or a check. Whatever it started ends with it, since its folder is about to go."""
    variables = environment_in(folder, environment)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        ending = executor.run(in_shell(command), folder, variables, timeout=timeout, stdout=stdout, stderr=stderr)
        printed, complaints = _end_of(stdout, kept_bytes), _end_of(stderr, kept_bytes)
    if executor.stopping:
        raise Interrupted("interrupted")
    if ending.exit_status and folder.is_relative_to(work_root()):
        refuse_full_disk()
    if ending.cause == "not_launched":
        raise TaskError(f"`{command}` could not be started: {ending.error}", complaints)
    return ShellResult(ending, f"{printed}\n{complaints}".strip(), printed.rpartition("\n")[2].strip())


def environment_in(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables for a command in a work folder."""
    kept = {name: value for name, value in environment.items() if not _LEADS_ELSEWHERE.fullmatch(name)}
    return kept | {"PWD": str(folder), "GIT_CEILING_DIRECTORIES": str(folder.parent)}


def _end_of(file: IO[bytes], kept_bytes: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - kept_bytes))
    return _COLOUR.sub("", file.read().decode(errors="replace")).rstrip()


def work_root() -> Path:
    """Where all work folders lie.

    Not in the temporary folder, all of which Codex's sandbox may write, clean copies included. Not in the home, which
    is often inside the checkout, whose instructions, configuration and packages tools would find by looking upwards.
    """
    return cache_folder() / "work-folders"


def cluster_root() -> Path:
    """Where a cluster's worker keeps the commits that it was sent, and the attempts that it has yet to hand over."""
    return cache_folder() / "cluster"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new, private folder. Its lock tells `remove_abandoned` that it is in use."""
    root = work_root()
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root))
        in_use = FileLock(_lock_of(folder), thread_local=False)
        in_use.acquire()
    try:
        yield folder
    finally:
        _remove(folder)
        in_use.release()
        _lock_of(folder).unlink(missing_ok=True)


def remove_abandoned() -> None:
    """Remove the folders of processes that have died."""
    root = work_root()
    if not root.is_dir():
        return
    with FileLock(root / "lock"):
        for folder in {path.with_suffix("") for path in root.glob(f"{_PREFIX}*")}:
            with suppress(Timeout), FileLock(_lock_of(folder), timeout=0):
                _remove(folder)
                _lock_of(folder).unlink(missing_ok=True)


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _remove(folder: Path) -> None:
    """It is renamed first, so that a kill leaves nothing half removed where an agent's work would be looked for."""
    if _is_wanted(folder):
        return
    with suppress(OSError):
        folder = folder.rename(folder.with_name(f"{folder.name}-removed"))
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Tests and package managers leave read-only folders behind.
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
