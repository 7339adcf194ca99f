"""Grading an attempt's changes in a clean copy of its task: it earns 1 only if every required test passes."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from effortgate.experiments.replay.grades import GradedBy, LostBecause
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.checks import reward_from
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Executor
from effortgate.runner.tasks.folders import WorkCopy, followed, prepared_folder, run_shell, solution_of
from effortgate.runner.tasks.git import LINK, Change, Git, TaskError, write_changes
from effortgate.runner.tasks.installs import refusing_anothers_install
from effortgate.runner.tasks.protection import (
    changes_the_build,
    lists_dependencies,
    matches,
    runnable_tests,
    sift,
    tests_among,
    with_what_tests_need,
)
from effortgate.runner.tasks.stages import EXIT_STATUS, Stage, StageRun, run_stage

FAULT = b"effortgate_spoiled_this_test(0)\n"
"""An error in any language. An interpreter comes to it only when it gets that far."""
_MOST_SPOILED = 10


class Standard(Struct, frozen=True):
    """What every attempt at one task is held to. `verify` finds it."""

    stages: tuple[Stage, ...]
    graded_by: GradedBy
    set_aside: tuple[str, ...] = ()
    """The task's own tests that fail or flake with its solution."""
    build_may_change: bool = False
    """Whether changes to a Makefile and the like count. That takes a check which is known to fail without a fix."""
    to_be_fixed: frozenset[str] = frozenset()
    """The task's own tests that fail without its solution."""
    unshown: tuple[str, ...] = ()
    """The required tests that do not pass at the start, though the task's command does not show them failing."""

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
    is_the_solution: bool = False,
) -> Graded:
    """Without a `standard`, the command's exit status or its score decides.

    Unlike in `run`, a check that lacks a program fails: it ran before the attempt, which must have removed it.
    """
    standard = standard or Standard.of_the_command_alone(task)
    solution = solution_of(task) if standard.to_be_fixed and not is_the_solution else []
    grader = _Grader(task, standard, environment, executor, solution)
    graded = grader.check_with_a_second_chance(changes)
    if graded.reward == 1 and grader.dodges_the_tests(changes):
        grader = grader._replace(standard=replace(standard, build_may_change=False))
        graded = grader.check_with_a_second_chance(changes)
        if graded.reward != 1 or grader.dodges_the_tests(changes):
            graded = graded._replace(reward=0.0, lost_because="changed_the_check")
    if graded.lost_because in ("own_tests", "skipped") and not changes:
        return graded._replace(lost_because="no_change")
    return graded


class _Grader(NamedTuple):
    task: Task
    standard: Standard
    environment: Mapping[str, str]
    executor: Executor
    solution: Sequence[Change]
    """It is run again to tell an attempt's doing from the machine's. Empty where there is none to go by."""

    def check_with_a_second_chance(self, changes: Sequence[Change]) -> Graded:
        """A busy machine can make a check overrun, and a large suite has tests that flake too rarely to be known."""
        first = self._check(changes)
        if not first.overran and first.lost_because != "other_tests":
            return first
        second = self._check(changes)
        finished = [graded for graded in (first, second) if not graded.overran]
        if not finished:
            if self.solution and self._check(self.solution).overran:
                raise TaskError(
                    f"the check of task {self.task.id} now runs out of time even with its solution. "
                    "Run fewer jobs at once, or narrow its `suite`"
                )
            return second
        last = finished[-1]._replace(overran=len(finished) == 1)
        if last.lost_because != "other_tests":
            return last
        broken = set.intersection(*(set(graded.unpassed) for graded in finished))
        if broken and self.solution and (solved := self._check(self.solution)).lost_because == "other_tests":
            broken -= set(solved.unpassed)
        if last.unpassed and not broken:
            return last._replace(reward=1.0, lost_because=None, unpassed=())
        return last._replace(unpassed=sorted(broken))

    def dodges_the_tests(self, changes: Sequence[Change]) -> bool:
        """For changes that pass: whether they do so by keeping tests from running, or from failing the check."""
        task, standard = self.task, self.standard
        build = [change for change in changes if standard.build_may_change and changes_the_build(task, change)]
        if build and self._passes(_the_build_alone(build, changes)):
            return True
        if not self.solution:
            return False
        own = runnable_tests(task.tests or (change.path for change in tests_among(task, self.solution)))
        groups = [own] if own and standard.graded_by != "each_test" else []
        groups += [[test] for test in _tests_on_altered_lines(task, build, own)]
        return any(self._overlooks(changes, tests) for tests in groups)

    def _overlooks(self, changes: Sequence[Change], tests: Sequence[str]) -> bool:
        """An exit status does not say which tests ran. So they are spoiled, which the check must notice.

        A fault at the end shows that they ran to the end, but some tests exit before it, with the solution too.
        """
        for spoiling in (b"%b\n" + FAULT, FAULT + b"%b"):
            if not self._passes(changes, dict.fromkeys(tests, spoiling)):
                return False
            if not self._passes(self.solution, dict.fromkeys(tests, spoiling)):
                return True
        return False

    def _passes(self, changes: Sequence[Change], spoiled: Mapping[str, bytes] | None = None) -> bool:
        """The task's own tests. `spoiled` has a template for the content of some files."""
        task, standard, environment, executor = self[:4]
        with changed_folder(task, changes, environment, executor, standard.build_may_change) as (folder, _):
            for path, template in (spoiled or {}).items():
                if (file := folder / path).is_file() and file.resolve().is_relative_to(folder.resolve()):
                    file.write_bytes(template % file.read_bytes())
            own = (stage for stage in standard.stages if stage.is_own)
            return all(stage.required <= run_stage(task, stage, folder, environment, executor).passed for stage in own)

    def _check(self, changes: Sequence[Change]) -> Graded:
        """It goes on past a broken test, which may be a flake, but not once the task itself is lost."""
        task, standard, environment, executor = self[:4]
        outputs, unpassed = [], set[str]()
        lost_because = None
        with changed_folder(task, changes, environment, executor, standard.build_may_change) as (folder, discarded):
            for stage in standard.stages:
                run = run_stage(task, stage, folder, environment, executor)
                outputs.append(run.shell.output)
                unpassed |= stage.required - run.passed
                lost_because = _why_lost(stage, run, standard.to_be_fixed) or lost_because
                if lost_because not in (None, "other_tests"):
                    break
        ending, _, last_line = run.shell
        reward, remark, _ = reward_from(ending, last_line, bool(task.score), f"{stage.timeout or task.timeout:.4g} s")
        status = None if run.overran else ending.exit_status
        graded = Graded(
            reward, remark, discarded, "\n\n".join(outputs), status, standard.graded_by, overran=run.overran
        )
        if task.score:
            return graded
        named = [] if run.overran else sorted(unpassed - {EXIT_STATUS})
        return graded._replace(reward=float(lost_because is None), lost_because=lost_because, unpassed=named or ())


def _why_lost(stage: Stage, run: StageRun, to_be_fixed: frozenset[str]) -> LostBecause | None:
    unpassed = stage.required - run.passed
    if run.overran:
        return "overran"
    if not unpassed:
        return None
    # One run may hold both the tests to be fixed and those that passed before.
    own, named = (to_be_fixed & stage.required) - {EXIT_STATUS}, unpassed - {EXIT_STATUS}
    if not stage.is_own or (own and named and own.isdisjoint(named)):
        return "other_tests"
    outcomes = {run.cases[name].outcome for name in unpassed if name in run.cases}
    is_quiet = not any(run.exits.values()) or outcomes == {"skipped"}
    return "skipped" if is_quiet and outcomes <= {"skipped"} else "own_tests"


def _the_build_alone(build: Sequence[Change], changes: Sequence[Change]) -> list[Change]:
    """With no work done. New files are there, since the build may name them, but they are empty."""
    new = [change for change in changes if change.before is None and change.mode_after != LINK]
    return [*build, *(change._replace(after=b"") for change in new if change not in build)]


def _tests_on_altered_lines(task: Task, build: Sequence[Change], own: Sequence[str]) -> list[str]:
    """The test files that a build file named, or matched by a pattern, on a line that is no longer as it was."""
    lines = (set((one.before or b"").splitlines()) - set((one.after or b"").splitlines()) for one in build)
    words = set(re.findall(r"[\w*./-]+", os.fsdecode(b"\n".join(set().union(*lines)))))
    if not words:
        return []
    names = {PurePosixPath(word).stem for word in words}
    patterns = [f"*{word}" for word in words if "*" in word and "test" in word.lower()]
    tracked = runnable_tests(Git(task.repository).fields("ls-tree", "-r", "-z", "--name-only", task.start))
    tests = dict.fromkeys([*own, *tracked])
    return [test for test in tests if PurePosixPath(test).stem in names or matches(test, patterns)][:_MOST_SPOILED]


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
    return with_what_tests_need(change, file.read_bytes()) if file.is_file() and not file.is_symlink() else change


def _restore_tests(task: Task, clean: WorkCopy, build_may_change: bool) -> None:
    """The setup has run the attempt's code, which may have written anything."""
    changes = clean.changes(clean.snapshot())
    discarded = set(sift(task, changes, build_may_change).discarded)
    write_changes([change.undone() for change in changes if change.path in discarded], clean.folder)
