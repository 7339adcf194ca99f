"""Grading an attempt's changes in a clean copy of its task."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.replay.tasks import Task
from effortgate.runner.tasks.changes import Change, write_changes
from effortgate.runner.tasks.errors import TaskError
from effortgate.runner.tasks.file_kinds import lists_dependencies
from effortgate.runner.tasks.installs import Install, installs_into
from effortgate.runner.tasks.manifests import is_manifest
from effortgate.runner.tasks.protection import sift
from effortgate.runner.tasks.shell import Ran, run_shell
from effortgate.runner.tasks.work_copy import WorkCopy, followed, prepared_folder
from effortgate.tracking.basics.kept_process import NOT_EXECUTABLE, NOT_FOUND, Stop
from effortgate.tracking.scoring.checks import score_in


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


def grade(task: Task, changes: Sequence[Change], root: Path, environment: Mapping[str, str], stop: Stop) -> Graded:
    """The setup runs before the changes are made, so that its failure is never the attempt's doing."""
    kept, discarded = sift(task, changes)
    with prepared_folder(task, root, environment, stop, with_tests=True) as clean:
        kept = _with_the_clean_test_sections(task, kept, clean)
        if task.setup and any(lists_dependencies(change.path) for change in kept):
            copy = followed(clean)
            write_changes(kept, clean)
            run_shell(task.setup, clean, environment, task.timeout, stop)  # if it fails, the check will say
            _restore_tests(task, copy)
        write_changes(kept, clean)
        with _refusing_anothers_install(task, clean, root, environment):
            ran = run_shell(task.command, clean, environment, task.timeout, stop)
    reward, remark = _reward(task, ran)
    return Graded(reward, remark, discarded, ran.output, ran.status)


def _with_the_clean_test_sections(task: Task, changes: list[Change], clean: Path) -> list[Change]:
    """An attempt from which the tests were hidden started with a manifest that lacks what they need."""
    rebased = [
        change._replace(before=(clean / change.path).read_bytes())
        if is_manifest(change.path) and (clean / change.path).is_file()
        else change
        for change in changes
    ]
    return sift(task, rebased).kept


def _restore_tests(task: Task, clean: WorkCopy) -> None:
    """The setup has run the attempt's code, which may have written anything."""
    changes = clean.changes(clean.snapshot())
    discarded = set(sift(task, changes).discarded)
    write_changes([change.undone() for change in changes if change.path in discarded], clean.folder)


@contextmanager
def _refusing_anothers_install(task: Task, clean: Path, root: Path, environment: Mapping[str, str]) -> Iterator[None]:
    """A setup such as `pip install -e .` points a shared environment at whichever folder ran it last."""

    def installs() -> set[Install]:
        return set(installs_into(root, task.command, clean, environment)) if task.setup else set()

    before = installs()
    suspect = {install for install in before if install.target.exists()}
    yield
    for install in suspect | (installs() - before):
        if not install.target.is_relative_to(clean):
            raise TaskError(
                f"the tests of task {task.id} may have imported another attempt's code, through {install.pointer}; "
                "have the setup make an environment inside the work folder, or run one attempt at a time"
            )


def _reward(task: Task, ran: Ran) -> tuple[float | None, str | None]:
    """As in `run`, but a check that lacks a program fails: it ran before the attempt, which must have removed it."""
    if ran.status is None and task.score:
        return None, f"the score command ran past {task.timeout:g} s, so it gives no reward"
    if ran.status is None:
        return 0.0, f"the check ran past {task.timeout:g} s, so the reward is 0"
    if task.score:
        scored = score_in(ran.last_line)
        return scored.reward, scored.remark
    return float(ran.status == 0), None
