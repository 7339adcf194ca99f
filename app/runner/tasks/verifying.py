"""Finding which tests a task's attempts must pass, and refusing a task that cannot tell arms apart.

A task that passes unsolved, or fails solved, would make any two arms look equal.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from effortgate.experiments.replay.grades import GradedBy
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Executor
from effortgate.runner.tasks.folders import followed, prepared_folder, solution_of
from effortgate.runner.tasks.git import Change, Git, TaskError, write_changes
from effortgate.runner.tasks.grading import Standard, changed_folder, grade
from effortgate.runner.tasks.installs import leads_to_the_checkout
from effortgate.runner.tasks.protection import changes_the_build, is_test, matches, runnable_tests, sift
from effortgate.runner.tasks.runners import runners_in
from effortgate.runner.tasks.stages import EXIT_STATUS, Stage, StageRun, run_stage
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.text_files import write_atomically

Unfitness = Literal["passes_on_parent", "fails_on_commit", "flaky", "timed_out", "cannot_start", "lost_in_route"]
_SHOWN_OUTPUT = 8000
_FIRST_SUITE_TIMEOUTS = 6
"""Mining never runs the whole suite, so nothing has shown that it fits a task's timeout. At first it gets so many."""
_SUITE_ALLOWANCE = 3
"""After that it gets so many times what it took, if that is more than the timeout."""
_CASE_OF_A_TEST = re.compile(r"\[.*|(::Test\w*)/.*")
"""What follows a test's name in pytest's parameters and Go's subtests."""
_Runs = list[tuple[Stage, StageRun]]


class UnfitTask(TaskError):
    def __init__(self, message: str, output: str = "", reason: Unfitness = "fails_on_commit") -> None:
        super().__init__(message, output[-_SHOWN_OUTPUT:])
        self.reason = reason


def verify(task: Task, environment: Mapping[str, str], executor: Executor, earlier: Standard | None = None) -> Standard:
    """The standard of a task, here and now. An `earlier` one, by which attempts were graded, is only confirmed."""
    trial = _Trial(task, environment, executor)
    if earlier is None and not task.score:
        return trial.standard_from_the_solution() if task.solution else trial.standard_from_the_start()
    standard = earlier or Standard.of_the_command_alone(task)
    trial.confirm(standard)
    return standard


def verify_whole(task: Task, environment: Mapping[str, str], executor: Executor) -> Standard:
    """As `verify`, but it gives up after one run if any of the task's own tests fails with the solution."""
    return _Trial(task, environment, executor).standard_from_the_solution(sets_aside=False)


class Verifier:
    """Each task is verified once, so all of its arms get the same answer. Any number of threads may share one.

    With a `folder` the standards are kept there, so that a later run grades the other arms by the same tests.
    """

    def __init__(self, executor: Executor, folder: Path | None = None) -> None:
        self._executor, self._folder = executor, folder
        self._lock = threading.Lock()
        self._task_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._found: dict[str, Standard | UnfitTask] = {}

    def verify(self, task: Task, environment: Mapping[str, str], earlier: Standard | None = None) -> Standard:
        with self._lock:
            task_lock = self._task_locks[task.fingerprint]
        with task_lock:
            if task.fingerprint not in self._found:
                try:
                    self._found[task.fingerprint] = self._verify_and_keep(task, environment, earlier)
                except UnfitTask as unfit:
                    self._found[task.fingerprint] = unfit
        if isinstance(found := self._found[task.fingerprint], UnfitTask):
            raise found
        return found

    def _verify(self, task: Task, environment: Mapping[str, str], earlier: Standard | None) -> Standard:
        return verify(task, environment, self._executor, earlier)

    def _verify_and_keep(self, task: Task, environment: Mapping[str, str], earlier: Standard | None) -> Standard:
        file = self._folder / f"{task.fingerprint}.json" if self._folder else None
        if file and file.exists():
            try:
                earlier = msgspec.json.decode(file.read_bytes(), type=Standard)
            except msgspec.DecodeError:
                raise TaskError(f"{file}, which lists the tests of task {task.id}, is damaged; remove it") from None
        standard = self._verify(task, environment, earlier)
        if file and not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, msgspec.json.encode(standard, order="deterministic"))
        return standard


class _Trial(NamedTuple):
    task: Task
    environment: Mapping[str, str]
    executor: Executor

    def confirm(self, standard: Standard) -> None:
        task, environment, executor = self
        unsolved = grade(task, [], environment, executor, standard)
        if unsolved.reward == 1 and task.must_fail_first:
            raise self._passes_unsolved(unsolved.output)
        if task.solution and not task.score:
            solved = grade(task, self._solution_as_an_attempt(), environment, executor, standard, is_the_solution=True)
            if solved.reward != 1:
                raise self._fails_solved(solved.output, solved.status)
        elif unsolved.lacked_a_program and task.must_fail_first:
            raise self._cannot_start(unsolved.output)

    def standard_from_the_start(self) -> Standard:
        """With no solution to go by, the check must pass, and with it each test that runs before any work is done."""
        task = self.task
        [(stage, first)] = self._run([], [Stage(task.tests)])
        if task.must_fail_first and first.exits[EXIT_STATUS] == 0:
            raise self._passes_unsolved(first.shell.output)
        if task.must_fail_first and first.exits[EXIT_STATUS] in (NOT_EXECUTABLE, NOT_FOUND):
            raise self._cannot_start(first.shell.output)
        names = _tests_that_ran(first)
        if names:  # some names differ from run to run
            names &= _tests_that_ran(self._run([], [stage])[0][1])
        stage = replace(stage, reporting=bool(names), required=names | {EXIT_STATUS})
        stages = (stage, *self._suite_at_the_start(stage, bool(first.cases)))
        return Standard(stages, "each_test" if names else "exit_status", build_may_change=task.must_fail_first)

    def _suite_at_the_start(self, own: Stage, has_cases: bool) -> list[Stage]:
        """Only where the task names one: without a solution, nothing else shows that its tests can all be kept."""
        task, environment, executor = self
        if not task.suite:
            return []
        with changed_folder(task, [], environment, executor, task.must_fail_first) as (folder, _):
            first = self._explore_the_rest(folder, replace(own, reporting=has_cases), has_cases)
        second = self._run([], [replace(stage, required=_required(stage, run)) for stage, run in first])
        return [replace(stage, required=stage.required & run.passed) for stage, run in second]

    def standard_from_the_solution(self, sets_aside: bool = True) -> Standard:
        """The tests that pass twice with the solution are required, and one of them must fail twice without it."""
        task, solution = self.task, self._solution_as_an_attempt()
        first = self._run_solved(solution, None)
        own_run = first[0][1]
        stages = [replace(stage, required=_required(stage, run)) for stage, run in first]
        own = [stage for stage in stages if stage.is_own]
        if not any(stage.required for stage in own) or (_failed(first) and not sets_aside):
            raise self._fails_solved(own_run.shell.output, own_run.exits[EXIT_STATUS], solution)

        code = [change.path for change in sift(task, solution).kept]
        unsolved = self._run([], own)
        failing = _unpassed(unsolved) - _brought_by_the_solution(task, first, unsolved, code)
        if task.must_fail_first and not failing and own_run.exits[EXIT_STATUS]:
            raise self._fails_solved(own_run.shell.output, own_run.exits[EXIT_STATUS], solution)
        if task.must_fail_first and not failing:
            raise self._passes_unsolved(unsolved[0][1].shell.output)

        second = self._run_solved(solution, stages)
        stages = [replace(stage, required=stage.required & run.passed) for stage, run in second]
        overran = any(run.overran for _, run in unsolved)
        unsolved = self._run([], [stage for stage in stages if stage.is_own or not overran])
        brought = _brought_by_the_solution(task, second, unsolved, code)
        stages = [replace(stage, required=stage.required - brought) for stage in stages]
        failing &= _unpassed([(stage, run) for stage, run in unsolved if stage.is_own]) - brought
        if not any(stage.required for stage in stages if stage.is_own) or (task.must_fail_first and not failing):
            message = f"the tests of task {task.id} gave two different results"
            raise UnfitTask(message, second[0][1].shell.output, "flaky")

        required = tuple(stage for stage in stages if stage.required)
        unshown = tuple(sorted(_unshown(unsolved) - brought))
        way, set_aside = _way_of_grading(first), _failed([*first, *second])
        standard = Standard(required, way, set_aside, task.must_fail_first, frozenset(failing), unshown)
        if any(changes_the_build(task, change) for change in solution):
            solved = grade(task, solution, self.environment, self.executor, standard, is_the_solution=True)
            if solved.reward != 1:
                why = "its change to a build file passes the tests by itself. List that file under `unprotect`"
                raise UnfitTask(f"task {task.id} cannot be graded: {why}", solved.output, "lost_in_route")
        return standard

    def _solution_as_an_attempt(self) -> list[Change]:
        """What is seen of the solution when it is written into a work folder, as an agent would write it."""
        bare = self.task.model_copy(update={"setup": None, "copied": (), "dependencies": None})
        with prepared_folder(bare, self.environment, self.executor, with_tests=True) as folder:
            copy = followed(folder)
            write_changes(solution_of(self.task), folder)
            return copy.changes(copy.snapshot())

    def _run(self, changes: Sequence[Change], stages: Sequence[Stage] | None) -> _Runs:
        """Without `stages`, they are chosen on the way."""
        task, environment, executor = self
        with changed_folder(task, changes, environment, executor, task.must_fail_first) as (folder, _):
            if stages is None:
                return self._explore(folder)
            return [self._run_in(folder, stage) for stage in stages]

    def _run_in(self, folder: Path, stage: Stage) -> tuple[Stage, StageRun]:
        return stage, run_stage(self.task, stage, folder, self.environment, self.executor)

    def _run_solved(self, solution: Sequence[Change], stages: Sequence[Stage] | None) -> _Runs:
        """As for an attempt, a run that overruns gets one more chance."""
        for _ in range(2):
            runs = self._run(solution, stages)
            if not any(run.overran for _, run in runs):
                return runs
        raise self._overran(*next((stage, run) for stage, run in runs if run.overran))

    def _explore(self, folder: Path) -> _Runs:
        """Run the task's own tests and then the rest, in the finest way that its command allows."""
        task, runners = self.task, runners_in(self.task.command, folder)
        own, run = self._run_in(folder, Stage(task.tests))
        if runners and not run.cases and not run.overran:  # it may run where it cannot report, as in a container
            own, run = self._run_in(folder, replace(own, reporting=False))
        runs, has_cases = [(own, run)], bool(run.cases)
        if run.overran or not task.takes_tests:
            return runs
        if not has_cases and len(task.tests) > 1:
            runs.append(self._run_in(folder, replace(own, one_by_one=True)))
        if task.suite == () or not any(run.passed for _, run in runs):
            return runs
        return [*runs, *self._explore_the_rest(folder, own, has_cases)]

    def _explore_the_rest(self, folder: Path, own: Stage, has_cases: bool) -> _Runs:
        task, runners = self.task, runners_in(self.task.command, folder)
        rest = replace(own, files=_other_tests(task, folder), is_own=False)
        is_found = task.suite is None and bool(runners) and all(runner.finds_its_tests for runner in runners)
        if has_cases and (is_found or rest.files):
            stage, run = self._timed_in(folder, replace(rest, files=()) if is_found else rest)
            if run.passed - {EXIT_STATUS}:  # or else one broken file has stopped them all
                return [(stage, run)]
        return [self._timed_in(folder, replace(rest, one_by_one=True))] if rest.files else []

    def _timed_in(self, folder: Path, rest: Stage) -> tuple[Stage, StageRun]:
        """The first run of the other tests, which sets their timeout."""
        task = self.task
        stage, run = self._run_in(folder, replace(rest, timeout=_FIRST_SUITE_TIMEOUTS * task.timeout))
        if run.overran:
            raise self._overran(stage, run)
        if run.seconds > task.timeout:
            logger.warning(
                "the other tests of task %s take %.0f s for each attempt; `suite` in the task file narrows them",
                task.id,
                run.seconds,
            )
        return replace(rest, timeout=max(task.timeout, _SUITE_ALLOWANCE * run.seconds)), run

    def _overran(self, stage: Stage, run: StageRun) -> UnfitTask:
        what, advice = "the tests", "Raise its `timeout`."
        if not stage.is_own:
            what, advice = "the other tests", "Narrow them with `suite` in the task file."
        message = f"{what} of task {self.task.id} ran past {stage.timeout or self.task.timeout:.4g} s. {advice}"
        return UnfitTask(message, run.shell.output, "timed_out")

    def _passes_unsolved(self, output: str) -> UnfitTask:
        advice = self._wrong_import() or "If that is meant, give it `must_fail_first = false`."
        return UnfitTask(f"task {self.task.id} passes before any work is done. {advice}", output, "passes_on_parent")

    def _fails_solved(self, output: str, status: int | None, seen: Sequence[Change] | None = None) -> UnfitTask:
        """`seen` is what an attempt's route lets through of the solution."""
        fails = f"task {self.task.id} fails even with its own solution"
        if seen is not None:
            added = {change.path for change in solution_of(self.task) if change.before is None}
            if ignored := sorted(path for path in added - {change.path for change in seen} if not is_test(path)):
                return UnfitTask(f"{fails}, which adds {ignored[0]}, a file that git ignores", output, "lost_in_route")
        advice = self._wrong_import() or "Is this the environment that it was mined in?"
        reason: Unfitness = "cannot_start" if status in (NOT_EXECUTABLE, NOT_FOUND) else "fails_on_commit"
        return UnfitTask(f"{fails}. {advice}", output, reason)

    def _cannot_start(self, output: str) -> UnfitTask:
        advice = "If the agent is to write that program, give the task `must_fail_first = false`."
        return UnfitTask(f"the command of task {self.task.id} could not be started. {advice}", output, "cannot_start")

    def _wrong_import(self) -> str | None:
        if self.executor.confines:  # there the checkout's path leads to the work folder
            return None
        return leads_to_the_checkout(self.task.repository, self.task.command, self.environment)


def _other_tests(task: Task, folder: Path) -> tuple[str, ...]:
    """The files that the task's `suite` names, or else all test files of the same kinds as its own."""
    tracked = Git(folder, ours=True).fields("ls-files", "-z")
    kinds = {PurePosixPath(path).suffix for path in task.tests}
    alike = [path for path in tracked if PurePosixPath(path).suffix in kinds and Path(path).is_relative_to(task.folder)]
    if task.suite is None:
        files = runnable_tests(alike)
    else:
        named = [path for path in tracked if path in task.suite]
        files = [*named, *runnable_tests(path for path in alike if matches(path, task.suite))]
    return tuple(sorted(set(files) - set(task.tests)))


def _required(stage: Stage, run: StageRun) -> frozenset[str]:
    """The rest of the suite is judged by its tests alone: the task's own run has judged the command's other steps."""
    return run.passed - {EXIT_STATUS} if run.cases and not stage.is_own else run.passed


def _unpassed(runs: _Runs) -> set[str]:
    return {name for stage, run in runs for name in stage.required - run.passed}


def _brought_by_the_solution(task: Task, solved: _Runs, unsolved: _Runs, code: Iterable[str]) -> set[str]:
    """Tests that another right answer need not have, since they come from the solution's code and not from its tests.

    Such are its new doctests, and the new cases of an old test that goes through all files, or all functions.
    """
    cases = {name: case for _, run in solved for name, case in run.cases.items()}
    before = {name: case for _, run in unsolved for name, case in run.cases.items()}
    passed = {name for name, case in before.items() if case.outcome == "passed"}
    ends = tuple(f"/{path}" for path in code)
    files = {case.file for case in cases.values() if case.file}
    in_code = {file for file in files if any(end.endswith(f"/{file}") for end in ends)}
    doctests = {name for name, case in cases.items() if case.file in in_code} - passed

    asked = {name for stage, run in solved if stage.is_own and task.takes_tests for name in run.cases}
    families = {_CASE_OF_A_TEST.sub(r"\1", name) for name in passed}
    new = cases.keys() - before.keys() - asked
    return doctests | {name for name in new if _CASE_OF_A_TEST.sub(r"\1", name) in families}


def _unshown(unsolved: _Runs) -> set[str]:
    """What an agent could not learn from the task's command: a test elsewhere that fails, or one that does not run."""
    own = [(stage, run) for stage, run in unsolved if stage.is_own]
    unshown = set() if any(run.exits.get(EXIT_STATUS) for _, run in own) else _unpassed(own)
    shown = {name for stage, _ in own for name in stage.required}
    for stage, run in unsolved:
        ran = run.cases.keys() | run.exits.keys()  # not those that only a missing import kept from running
        skipped = {name for name, case in run.cases.items() if case.outcome == "skipped"}
        unshown |= (stage.required - run.passed) & (skipped if stage.is_own else ran - shown)
    return unshown - {EXIT_STATUS}


def _tests_that_ran(run: StageRun) -> frozenset[str]:
    return frozenset(
        name
        for name, case in run.cases.items()
        if case.outcome in ("passed", "failed") and (case.file is None or is_test(case.file))
    )


def _failed(runs: _Runs) -> tuple[str, ...]:
    """Among the task's own tests."""
    own = [run for stage, run in runs if stage.is_own]
    cases = {name for run in own for name, case in run.cases.items() if case.outcome in ("failed", "error")}
    files = {name for run in own for name, status in run.exits.items() if status}
    return tuple(sorted((cases | files) - {EXIT_STATUS}))


def _way_of_grading(runs: _Runs) -> GradedBy:
    if runs[0][1].cases:
        return "each_test"
    return "each_file" if any(stage.one_by_one for stage, _ in runs) else "exit_status"
