"""Grading an attempt's changes in a clean copy of its task, and making sure that a task can tell arms apart at all."""

import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.checks import reward_from
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Executor
from effortgate.runner.tasks.folders import WorkCopy, followed, prepared_folder, run_shell, solution_of, work_root
from effortgate.runner.tasks.git import Change, TaskError, write_changes
from effortgate.runner.tasks.protection import is_manifest, lists_dependencies, sift, words_in

_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")


class Graded(NamedTuple):
    reward: float | None
    """None only where a score command gave no number."""
    remark: str | None
    """What the user should be told, such as why there is no reward."""
    discarded: list[str]
    """Tests and their configuration, which the attempt changed and which were put back."""
    output: str
    """The end of what the check printed."""
    status: int | None
    """The check's exit status, or None if it ran out of time."""

    @property
    def lacked_a_program(self) -> bool:
        return self.status in (NOT_EXECUTABLE, NOT_FOUND)


def grade(task: Task, changes: Sequence[Change], environment: Mapping[str, str], executor: Executor) -> Graded:
    """The setup runs before the changes are made, so that its failure is never the attempt's doing.

    Unlike in `run`, a check that lacks a program fails: it ran before the attempt, which must have removed it.
    """
    kept, discarded = sift(task, changes)
    with prepared_folder(task, environment, executor, with_tests=True) as clean:
        kept = _with_the_clean_test_sections(task, kept, clean)
        if task.setup and any(lists_dependencies(change.path) for change in kept):
            copy = followed(clean)
            write_changes(kept, clean)
            run_shell(
                task.in_its_folder(task.setup), clean, environment, task.timeout, executor
            )  # if it fails, the check will say
            _restore_tests(task, copy)
        write_changes(kept, clean)
        with _refusing_anothers_install(task, clean, environment):
            ending, output, last_line = run_shell(task.command, clean, environment, task.timeout, executor)
    reward, remark, _ = reward_from(ending, last_line, bool(task.score), f"{task.timeout:g} s")
    return Graded(reward, remark, discarded, output, None if ending.cause == "timeout" else ending.exit_status)


def _with_the_clean_test_sections(task: Task, changes: list[Change], clean: Path) -> list[Change]:
    """An attempt from which the tests were hidden started with a manifest that lacks what they need."""
    rebased = [
        change._replace(before=(clean / change.path).read_bytes())
        if (is_manifest(change.path) or change.path.endswith(".rs")) and (clean / change.path).is_file()
        else change
        for change in changes
    ]
    return sift(task, rebased).kept


def _restore_tests(task: Task, clean: WorkCopy) -> None:
    """The setup has run the attempt's code, which may have written anything."""
    changes = clean.changes(clean.snapshot())
    discarded = set(sift(task, changes).discarded)
    write_changes([change.undone() for change in changes if change.path in discarded], clean.folder)


class Verifier:
    """Refuses a task that, here and now, passes unsolved or fails solved: it would make any two arms look equal.

    Each task is tried once, so all of its arms get the same answer. Any number of threads may share one.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._lock = threading.Lock()
        self._task_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._faults: dict[str, TaskError | None] = {}

    def verify(self, task: Task, environment: Mapping[str, str]) -> None:
        with self._lock:
            task_lock = self._task_locks[task.fingerprint]
        with task_lock:
            if task.fingerprint not in self._faults:
                self._faults[task.fingerprint] = self._fault(task, environment)
        if fault := self._faults[task.fingerprint]:
            raise fault

    def _fault(self, task: Task, environment: Mapping[str, str]) -> TaskError | None:
        unsolved = grade(task, [], environment, self._executor)
        if unsolved.reward == 1 and task.must_fail_first:
            cause = leads_to_the_checkout(task.repository, task.command, environment)
            advice = cause or "If that is meant, give it `must_fail_first = false`."
            return TaskError(f"task {task.id} passes before any work is done. {advice}", unsolved.output)
        if task.solution and not task.score:
            solved = grade(task, solution_of(task), environment, self._executor)
            if solved.reward != 1:
                cause = leads_to_the_checkout(task.repository, task.command, environment)
                advice = cause or "Is this the environment that it was mined in?"
                return TaskError(f"task {task.id} fails even with its own solution. {advice}", solved.output)
        elif unsolved.lacked_a_program and task.must_fail_first:
            advice = "If the agent is to write that program, give the task `must_fail_first = false`."
            return TaskError(f"the command of task {task.id} could not be started. {advice}", unsolved.output)
        return None


class _Install(NamedTuple):
    """What makes Python import a project from one fixed folder, whichever folder its tests run in."""

    pointer: str
    """The file or variable that leads there."""
    target: Path


@contextmanager
def _refusing_anothers_install(task: Task, clean: Path, environment: Mapping[str, str]) -> Iterator[None]:
    """A setup such as `pip install -e .` points a shared environment at whichever folder ran it last."""

    def installs() -> set[_Install]:
        return set(_installs_into(work_root(), task.command, clean, environment)) if task.setup else set()

    before = installs()
    suspect = {install for install in before if install.target.exists()}
    yield
    for install in suspect | (installs() - before):
        if not install.target.is_relative_to(clean):
            raise TaskError(
                f"the tests of task {task.id} may have imported another attempt's code, through {install.pointer}; "
                "have the setup make an environment inside the work folder, or run one attempt at a time"
            )


def leads_to_the_checkout(checkout: Path, command: str, environment: Mapping[str, str]) -> str | None:
    """A sentence on the install that makes the tests import the user's checkout, if there is one."""
    for install in _installs_into(checkout, command, checkout, environment):
        inner = "src" if (checkout / "src").is_dir() else "."
        kind = "" if install.pointer == "PYTHONPATH" else "an editable install, "
        return (
            f"The tests import your checkout and not the work folder, through {kind}{install.pointer}. "
            f"Begin the test command with PYTHONPATH={inner}, or have the setup install it in the work folder."
        )
    return None


def _installs_into(place: Path, command: str, folder: Path, environment: Mapping[str, str]) -> list[_Install]:
    """The editable installs, among those that a command in `folder` would see, that lead into `place`."""
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    found = [_Install("PYTHONPATH", Path(entry)) for entry in entries if Path(entry).is_relative_to(place)]
    inside = re.compile(re.escape(str(place)) + r"""(/[^'"\n]*)?(?=['"\n]|$)""")
    for pointer in _pointers(command, folder, environment):
        with suppress(OSError):
            if target := inside.search(pointer.read_text(errors="replace")):
                found.append(_Install(str(pointer), Path(target[0])))
    return found


def _pointers(command: str, folder: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    programs = _programs_in(command, folder, environment)
    if python := shutil.which("python3", path=environment.get("PATH")):  # which a script or a Makefile may call
        programs.append(Path(python))
    for prefix in dict.fromkeys(program.parent.parent for program in programs):
        for packages in prefix.glob("lib/python*/site-packages"):
            for pattern in _POINTERS:
                yield from packages.glob(pattern)


def _programs_in(command: str, folder: Path, environment: Mapping[str, str]) -> list[Path]:
    """The installed programs that a command's words name."""
    names = (folder / os.path.expanduser(word) if "/" in word else word for word in words_in(command))
    found = (shutil.which(name, path=environment.get("PATH")) for name in names)
    return [Path(program) for program in found if program]
