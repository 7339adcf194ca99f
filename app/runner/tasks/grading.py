"""Grading an attempt's changes in a clean copy of its task: it earns 1 only if every required test passes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from effortgate.experiments.replay.grades import GradedBy, LostBecause
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.checks import reward_from
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Executor
from effortgate.runner.tasks.folders import WorkCopy, followed, prepared_folder, run_shell
from effortgate.runner.tasks.git import LINK, Change, write_changes
from effortgate.runner.tasks.installs import refusing_anothers_install
from effortgate.runner.tasks.protection import changes_the_build, lists_dependencies, sift
from effortgate.runner.tasks.stages import EXIT_STATUS, Stage, StageRun, run_stage


class Standard(Struct, frozen=True):
    """What every attempt at one task is held to. `verify` finds it."""

    stages: tuple[Stage, ...]
    graded_by: GradedBy
    set_aside: tuple[str, ...] = ()
    """The task's own tests that fail or flake with its solution."""
    build_may_change: bool = False
    """Whether changes to a Makefile and the like count. That takes a check which is known to fail without a fix."""

    @classmethod
    def of_the_command_alone(cls, task: Task) -> "Standard":
        stage = Stage(task.tests, reporting=False, required=frozenset([EXIT_STATUS]))
        return cls((stage,), "score" if task.score else "exit_status")


class Graded(NamedTuple):
    reward: float | None
    """None only where a score command gave no number."""
    remark: str | None
    """What the user should be told, such as why there is no reward."""
    discarded: list[str]
    """Frozen files, which the attempt changed and which were put back."""
    output: str
    """The end of what the check printed."""
    status: int | None
    """The check's exit status, or None if it ran out of time."""
    graded_by: GradedBy = "exit_status"
    lost_because: LostBecause | None = None
    unpassed: Sequence[str] = ()
    """The required tests that did not pass."""
    overran: bool = False
    """Whether a check ran out of time, though it may not have when it was run again."""

    @property
    def lacked_a_program(self) -> bool:
        return self.status in (NOT_EXECUTABLE, NOT_FOUND)


def grade(
    task: Task,
    changes: Sequence[Change],
    environment: Mapping[str, str],
    executor: Executor,
    standard: Standard | None = None,
) -> Graded:
    """Without a `standard`, the command's exit status or its score decides.

    Unlike in `run`, a check that lacks a program fails: it ran before the attempt, which must have removed it.
    """
    grader = _Grader(task, standard or Standard.of_the_command_alone(task), environment, executor)
    graded = grader.check_with_a_second_chance(changes)
    if graded.reward == 1 and grader.build_alone_passes(changes):
        graded = grader.with_the_build_frozen().check_with_a_second_chance(changes)
        if graded.reward != 1:
            graded = graded._replace(lost_because="changed_the_check")
    if graded.lost_because in ("own_tests", "skipped") and not changes:
        return graded._replace(lost_because="no_change")
    return graded


class _Grader(NamedTuple):
    task: Task
    standard: Standard
    environment: Mapping[str, str]
    executor: Executor

    def check_with_a_second_chance(self, changes: Sequence[Change]) -> Graded:
        """A busy machine can make a check overrun, and a large suite has tests that flake too rarely to be known."""
        first = self._check(changes, self.standard.stages)
        if not first.overran and first.lost_because != "other_tests":
            return first
        second = self._check(changes, self.standard.stages)
        if first.lost_because == second.lost_because == "other_tests" and set(first.unpassed).isdisjoint(
            second.unpassed
        ):
            second = second._replace(reward=1.0, lost_because=None, unpassed=())
        return second._replace(overran=first.overran or second.overran)

    def build_alone_passes(self, changes: Sequence[Change]) -> bool:
        """Whether the changes to build files pass the task's tests with no work done, as `test: true` would.

        New files are there, since the build may name them, but they are empty.
        """
        build = [change for change in changes if changes_the_build(self.task, change)]
        if not (build and self.standard.build_may_change):
            return False
        new = [change for change in changes if change.before is None and change.mode_after != LINK]
        empty = [change._replace(after=b"") for change in new if change not in build]
        return self._check([*build, *empty], [stage for stage in self.standard.stages if stage.is_own]).reward == 1

    def with_the_build_frozen(self) -> "_Grader":
        return self._replace(standard=replace(self.standard, build_may_change=False))

    def _check(self, changes: Sequence[Change], stages: Sequence[Stage]) -> Graded:
        """It ends with the first stage that is lost."""
        task, standard, environment, executor = self
        outputs = []
        with changed_folder(task, changes, environment, executor, standard.build_may_change) as (folder, discarded):
            for stage in stages:
                run = run_stage(task, stage, folder, environment, executor)
                outputs.append(run.shell.output)
                if run.overran or stage.required - run.passed:
                    break
        ending, _, last_line = run.shell
        reward, remark, _ = reward_from(ending, last_line, bool(task.score), f"{task.timeout:g} s")
        status = None if run.overran else ending.exit_status
        graded = Graded(
            reward, remark, discarded, "\n\n".join(outputs), status, standard.graded_by, overran=run.overran
        )
        if task.score:
            return graded
        lost_because = _why_lost(stage, run)
        unpassed = [] if run.overran else sorted(stage.required - run.passed - {EXIT_STATUS})
        return graded._replace(reward=float(lost_because is None), lost_because=lost_because, unpassed=unpassed or ())


def _why_lost(stage: Stage, run: StageRun) -> LostBecause | None:
    if run.overran:
        return "overran"
    if stage.required <= run.passed:
        return None
    if not stage.is_own:
        return "other_tests"
    unpassed = stage.required - run.passed
    outcomes = {run.cases[name].outcome for name in unpassed if name in run.cases}
    is_quiet = not any(run.exits.values()) or outcomes == {"skipped"}
    return "skipped" if is_quiet and outcomes <= {"skipped"} else "own_tests"


@contextmanager
def changed_folder(
    task: Task, changes: Sequence[Change], environment: Mapping[str, str], executor: Executor, build_may_change: bool
) -> Iterator[tuple[Path, list[str]]]:
    """A clean copy with the tests and the changes that count, and the files whose changes do not.

    The setup runs before the changes are made, so that its failure is never the attempt's doing.
    """
    kept, discarded = sift(task, changes, build_may_change)
    with prepared_folder(task, environment, executor, with_tests=True) as clean:
        kept = sift(task, [_set_against(change, clean) for change in kept], build_may_change).kept
        if task.setup and any(lists_dependencies(change.path) for change in kept):
            copy = followed(clean)
            write_changes(kept, clean)
            # If it fails, the check will say.
            run_shell(task.in_its_folder(task.setup), clean, environment, task.timeout, executor)
            _restore_tests(task, copy, build_may_change)
        write_changes(kept, clean)
        with refusing_anothers_install(task, clean, environment):
            yield clean, discarded


def _set_against(change: Change, clean: Path) -> Change:
    """An attempt from which the tests were hidden started without them, and without what they need in a manifest."""
    file = clean / change.path
    return change._replace(before=file.read_bytes()) if file.is_file() and not file.is_symlink() else change


def _restore_tests(task: Task, clean: WorkCopy, build_may_change: bool) -> None:
    """The setup has run the attempt's code, which may have written anything."""
    changes = clean.changes(clean.snapshot())
    discarded = set(sift(task, changes, build_may_change).discarded)
    write_changes([change.undone() for change in changes if change.path in discarded], clean.folder)
