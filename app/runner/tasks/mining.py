"""Turning commits into tasks, several at a time, and remembering what became of each.

A commit is kept if a test of its own fails without its change and passes with it. It is tried with the dependencies
that the user has installed and, where those cannot run it, with the ones of its own day.
"""

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from effortgate.experiments.replay.tasks import CHECKOUT, SHARED_KEYS, TESTS, Task, make_task
from effortgate.runner.executor import NOT_EXECUTABLE, NOT_FOUND, Executor
from effortgate.runner.tasks.commits import Commit, commit_at, message_of, patch_ids
from effortgate.runner.tasks.folders import Interrupted, SetupError, prepared_folder, remove_abandoned
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.runner.tasks.memory import memory_of
from effortgate.runner.tasks.protection import is_test, lists_dependencies, runnable_tests
from effortgate.runner.tasks.rejections import REASONS, Rejection
from effortgate.runner.tasks.stages import EXIT_STATUS, Stage, run_stage
from effortgate.runner.tasks.toolchains.registry import TOOLCHAINS, toolchain_for
from effortgate.runner.tasks.toolchains.toolchain import InstallError, Project, Toolchain
from effortgate.runner.tasks.verifying import UnfitTask, verify, verify_whole
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import write_atomically

TRYING, KEPT = "Trying commits", "Tasks kept"
"""The steps that progress is told of."""
_TO_BE_CHOSEN = "(the project's own)"
_GIVEN = {"setup", "copied", "hide_tests", "timeout"}
_OTHER_DEPENDENCIES_MAY_HELP = ("fails_on_commit", "cannot_start")
_MAY_BE_CHANCE = ("flaky", "timed_out", "install_failed", "setup_failed", "cannot_start", "unusable")
_CHANCE_SECONDS = 6 * 3600
"""How long such a rejection is remembered."""
_TRIAL_FILES = 3
_OUTPUT_LINES = 25
_KEPT_OUTPUT = 8000

Outcome = Task | Rejection


def project_folder(git: Git, place: Path) -> str:
    """The folder of the project that a place is in: the nearest that has a manifest, or tests of its own."""
    folder = place.relative_to(git.folder)
    while folder.parts:
        files = Git(git.folder / folder).fields("ls-files", "-z")
        is_part_of_one = folder.name in ("src", "lib") or is_test(f"{folder}/-")
        if any("/" not in file and lists_dependencies(file) for file in files) or (
            any(map(is_test, files)) and not is_part_of_one
        ):
            return folder.as_posix()
        folder = folder.parent
    return ""


def pattern_task(checkout: Path, settings: Mapping[str, Any]) -> Task:
    """A task with what all mined ones share, which shows a bad setting before any commit is tried."""
    blanks = {"id": "pattern", "start": "HEAD", "prompt": "pattern", "tests": ["pattern"], "repository": checkout}
    shared = {key: value for key, value in settings.items() if key in SHARED_KEYS and value is not None}
    return make_task(blanks | {"check": _TO_BE_CHOSEN} | shared)


class Trial(NamedTuple):
    """The test command on the latest commit."""

    command: str
    chosen_because: str | None
    """None if it was given."""
    uses_installed: bool = True
    """False where only dependencies that mining installs itself could run it."""
    failure: Rejection | None = None


class Mined(NamedTuple):
    tasks: list[Task]
    rejections: list[Rejection]
    trial: Trial | None = None


class _Finding(msgspec.Struct):
    at: float
    task: dict[str, Any] | None = None
    rejection: Rejection | None = None
    trial: Trial | None = None


class Miner:
    """Mines one repository, or one folder of it, with one set of settings.

    Args:
        pattern: From `pattern_task`.
        install: Whether the dependencies of a commit's day may be installed.
        fresh: Whether to try again what has been tried before.
    """

    def __init__(self, pattern: Task, executor: Executor, install: bool = True, fresh: bool = False) -> None:
        self._pattern, self._executor, self._fresh = pattern, executor, fresh
        self._git = Git(pattern.repository)
        self._chooses = pattern.check == _TO_BE_CHOSEN
        self._installs = install and not pattern.setup  # a setup provides them itself
        self._uses_installed = True
        self._head = commit_at(self._git, "HEAD")
        latest = self._project(self._head)
        self._installed = {toolchain: toolchain.installed(latest) for toolchain in TOOLCHAINS}
        circumstances = [pattern.model_dump(mode="json"), list(self._installed.values()), install, executor.confines]
        self._memory = memory_of(*circumstances)
        remove_abandoned()

    def mine(
        self,
        commits: Sequence[Commit],
        earlier: Sequence[Task] = (),
        jobs: int = 1,
        enough: int | None = None,
        progress: Callable[[str, int, int | None], None] | None = None,
    ) -> Mined:
        """What was found by the time that there were `enough` tasks, no more commits, or a signal."""
        report = progress or (lambda *_: None)
        mined = Mined([], [])
        with suppress(Interrupted):
            report(TRYING, 0, len(commits))
            trial = self._try_latest(commits)
            mined = mined._replace(trial=trial)
            if trial.failure and trial.chosen_because:
                raise _cannot_work(trial, trial.failure)
            if trial.failure and trial.failure.reason in ("cannot_start", "setup_failed"):
                return mined._replace(rejections=[trial.failure])
            with closing(self._outcomes(commits, earlier, jobs)) as outcomes:
                for outcome in outcomes:
                    report(TRYING, 1, len(commits))
                    if isinstance(outcome, Task):
                        mined.tasks.append(outcome)
                        report(KEPT, 1, enough)
                    else:
                        mined.rejections.append(outcome)
                    if len(mined.tasks) == enough:
                        break
            if not mined.tasks:  # the fault is likelier the machine's than the commits'
                for rejection in mined.rejections:
                    (self._memory / rejection.commit).unlink(missing_ok=True)
        return mined

    def _try_latest(self, commits: Sequence[Commit]) -> Trial:
        """Run the tests that these commits changed last, as they are on HEAD. Commits then get what worked."""
        name = f"trial-{self._head.hash}"
        trial = found.trial if (found := self._recalled(name)) else None
        if trial is None:
            trial = self._trial(commits)
            if not trial.failure:
                self._remember(name, trial=trial)
        self._uses_installed = trial.uses_installed
        return trial

    def _outcomes(
        self, commits: Sequence[Commit], earlier: Sequence[Task], jobs: int
    ) -> Generator[Outcome, None, None]:
        """What becomes of each commit, in their order. To close the iterator early stops the executor."""
        ours = [task for task in earlier if task.repository == self._pattern.repository and task.solution]
        solutions = self._git.commits([task.solution or "" for task in ours])
        starts = self._git.commits([task.start for task in ours])
        known = {
            Commit(solution, start, 0): task
            for task, solution, start in zip(ours, solutions, starts, strict=True)
            if solution and start
        }
        same_folder = {commit.hash: task for commit, task in known.items() if task.folder == self._pattern.folder}
        patches = patch_ids(self._git, list({commit.hash: commit for commit in (*known, *commits)}.values()))
        used = {patch for commit in known for patch in patches[commit.hash]}

        def is_duplicate(commit: Commit) -> bool:
            """Two tasks that are one would count as twice the evidence."""
            return commit.hash not in same_folder and not used.isdisjoint(patches[commit.hash])

        with ThreadPoolExecutor(jobs) as pool:
            futures: dict[Commit, Future[Outcome]] = {
                commit: pool.submit(self._outcome, commit, same_folder.get(commit.hash))
                for commit in commits
                if not is_duplicate(commit)
            }
            try:
                for commit in commits:
                    outcome = Rejection(commit.hash, "duplicate") if is_duplicate(commit) else futures[commit].result()
                    if isinstance(outcome, Task):
                        used |= patches[commit.hash]
                    yield outcome
            except BaseException:
                self._executor.stop()
                pool.shutdown(cancel_futures=True)
                raise

    def _outcome(self, commit: Commit, before: Task | None) -> Outcome:
        if before and self._has_these_settings(before):
            return before
        found = self._recalled(commit.hash)
        if found and found.rejection:
            return found.rejection
        if found and found.task:
            outcome: Outcome = make_task(found.task)
        else:
            outcome = self._best_way(commit)
            if isinstance(outcome, Rejection):
                self._remember(commit.hash, rejection=outcome)
            else:
                self._remember(commit.hash, task=outcome.model_dump(mode="json"))
        if before and isinstance(outcome, Task):  # what the user has edited, such as its prompt, is kept
            settings = outcome.model_dump(include={*_GIVEN, "check", "score", "dependencies", "python"})
            return make_task(before.model_dump() | settings)
        return outcome

    def _has_these_settings(self, task: Task) -> bool:
        """Without a test command of the user's, the one that a task has is as good as any."""
        checks = [self._pattern.check, *(_using(toolchain, self._pattern.check or "") for toolchain in TOOLCHAINS)]
        same_check = self._chooses or task.check in checks
        return same_check and task.model_dump(include=_GIVEN) == self._pattern.model_dump(include=_GIVEN)

    def _best_way(self, commit: Commit) -> Outcome:
        """Tests that the user's dependencies break may be the ones that matter, so those of the day are preferred."""
        passed_over: list[Task] = []

        def rejection_of(task: Task, is_last: bool) -> Rejection | None:
            rejection = self._rejection(task, commit.hash, verify if is_last else verify_whole)
            if rejection and not is_last:
                passed_over.append(task)
            return rejection

        outcome = self._first_that_works(commit, rejection_of)
        if isinstance(outcome, Rejection) and outcome.reason in (*_OTHER_DEPENDENCIES_MAY_HELP, "install_failed"):
            with suppress(TaskError):
                return next((task for task in passed_over if not self._rejection(task, commit.hash, verify)), outcome)
        return outcome

    def _first_that_works(self, commit: Commit, fault_of: Callable[[Task, bool], Rejection | None]) -> Outcome:
        """`fault_of` is also told whether it has the last way to run the commit."""
        rejection = None
        try:
            ways = list(self._ways_to_run(commit))
            for task in ways:
                if isinstance(task, Rejection):
                    return task
                rejection = fault_of(task, task is ways[-1])
                if rejection is None:
                    return task
                if rejection.reason not in _OTHER_DEPENDENCIES_MAY_HELP:
                    break
        except (SetupError, InstallError) as error:
            reason = "setup_failed" if isinstance(error, SetupError) else "install_failed"
            return Rejection(commit.hash, reason, error.output or str(error))
        except (TaskError, InputError) as error:
            return Rejection(commit.hash, "unusable", str(error))
        except UnicodeEncodeError:
            return Rejection(commit.hash, "unusable", "a test's name is not UTF-8, so a task file cannot hold it")
        return rejection or Rejection(commit.hash, "cannot_start", "The checkout has no dependencies installed.")

    def _ways_to_run(self, commit: Commit) -> Iterator[Outcome]:
        """The commit as a task with what the user has installed, and then with the dependencies of its day."""
        "".join(commit.tests).encode()  # fails for a name that is not UTF-8
        project = self._project(commit)
        toolchain = toolchain_for(project, commit.tests)
        check, tests = self._pattern.check or "", list(commit.tests)
        if self._chooses:
            tests = toolchain.own_tests(project, tests) if toolchain else []
            check, _ = (toolchain and toolchain.test_command(project, tests)) or ("", "")
        if not check or (TESTS in check and not tests):
            yield Rejection(commit.hash, "no_test_command" if commit.tests else "no_test_to_run")
            return
        own = {
            "id": f"{(project.repository / project.folder).name}-{commit.hash[:10]}",
            "start": commit.parent,
            "solution": commit.hash,
            "tests": tests,
            "prompt": message_of(self._git, commit) or "Make the tests pass.",
            "check": check,
        }
        fields = self._pattern.model_dump() | own
        can_install = toolchain is not None and self._installs and toolchain.lists_dependencies(project)
        if toolchain is None or self._pattern.setup:
            yield make_task(fields)
        elif toolchain.programs is None:  # it fetches the right ones in any case, but need not build them each time
            yield make_task(fields | {"dependencies": CHECKOUT if can_install and self._chooses else None})
        else:
            if self._uses_installed and not self._chooses:
                yield make_task(fields)
            elif self._uses_installed and self._installed[toolchain]:
                yield make_task(fields | {"dependencies": CHECKOUT})
            if can_install or (self._installs and self._chooses):
                dated = {"dependencies": commit.day, "python": toolchain.interpreter_for(commit.day)}
                yield make_task(fields | dated | {"check": check if self._chooses else _using(toolchain, check)})

    def _rejection(self, task: Task, commit: str, verifying: Callable[..., object]) -> Rejection | None:
        """Only its own tests run, since they decide. A replay finds the rest of the suite before the first attempt."""
        try:
            verifying(self._quickest(task), os.environ, self._executor)
        except UnfitTask as unfit:
            return Rejection(commit, unfit.reason, str(unfit) if unfit.reason == "lost_in_route" else unfit.output)
        return None

    def _quickest(self, task: Task) -> Task:
        project, check = Project(task.repository, task.solution or task.start, task.folder), task.check or ""
        if self._chooses and (toolchain := toolchain_for(project, task.tests)):
            check = toolchain.narrowed(project, check, task.tests)
        return task.model_copy(update={"check": check, "suite": ()})

    def _trial(self, commits: Sequence[Commit]) -> Trial:
        project = self._project(self._head)
        lately = dict.fromkeys(test for commit in commits for test in commit.tests if test in project.blobs)
        tests = list(lately) or [project.from_top(path) for path in runnable_tests(project.paths())]
        toolchain = toolchain_for(project, tests)
        command, because = self._pattern.check or "", None
        if self._chooses:
            tests = toolchain.own_tests(project, tests) if toolchain else []
            chosen = toolchain and toolchain.test_command(project, tests[:_TRIAL_FILES])
            if not chosen:
                raise TaskError(
                    f"no way to run the tests in {project.repository / project.folder} is known. "
                    "Give one, such as --test 'make test' or --test 'rspec {tests}'"
                )
            command, because = chosen
        failures: list[Rejection] = []

        def failure_of(task: Task, _: bool) -> Rejection | None:
            failure = self._failure(task, self._head.hash)
            failures.extend(filter(None, [failure]))
            return failure

        outcome = self._first_that_works(self._head._replace(tests=tuple(tests[:_TRIAL_FILES])), failure_of)
        if isinstance(outcome, Rejection):  # what the user has installed is what they can mend
            return Trial(command, because, failure=failures[0] if failures else outcome)
        return Trial(command, because, uses_installed=outcome.dependencies in (None, CHECKOUT))

    def _failure(self, task: Task, commit: str) -> Rejection | None:
        """A test that fails is no fault of the command's, so long as another passes."""
        with prepared_folder(task, os.environ, self._executor, with_tests=False) as folder:
            run = run_stage(self._quickest(task), Stage(task.tests), folder, os.environ, self._executor)
        if run.passed and not run.overran:
            return None
        reason = "cannot_start" if run.exits[EXIT_STATUS] in (NOT_EXECUTABLE, NOT_FOUND) else "fails_on_commit"
        return Rejection(commit, "timed_out" if run.overran else reason, run.shell.output[-_KEPT_OUTPUT:])

    def _project(self, commit: Commit) -> Project:
        return Project(self._pattern.repository, commit.hash, self._pattern.folder)

    def _recalled(self, name: str) -> _Finding | None:
        with suppress(OSError, msgspec.DecodeError):
            found = msgspec.json.decode((self._memory / name).read_bytes(), type=_Finding)
            may_be_chance = found.rejection is not None and found.rejection.reason in _MAY_BE_CHANCE
            if not self._fresh and not (may_be_chance and time.time() > found.at + _CHANCE_SECONDS):
                return found
        return None

    def _remember(self, name: str, **found: Any) -> None:
        write_atomically(self._memory / name, msgspec.json.encode(_Finding(time.time(), **found)))


def _cannot_work(trial: Trial, failure: Rejection) -> TaskError:
    fault = REASONS[failure.reason].removesuffix(" even with the change")
    error = TaskError(
        f"`{trial.command}` was chosen, since {trial.chosen_because}. It does not work on the latest commit, in a "
        f"fresh folder: {fault}. Install the project's dependencies, or give --test, --setup or --copy.",
        failure.output,
    )
    for line in failure.output.strip().splitlines()[-_OUTPUT_LINES:]:
        error.add_note(line)
    return error


def _using(toolchain: Toolchain, command: str) -> str:
    """The user's command, with the programs of a day's dependencies in place of their own."""
    return f'PATH="$PWD/{toolchain.programs}:$PATH" && {command}'
