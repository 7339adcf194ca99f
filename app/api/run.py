"""`run`: select an arm, launch the agent, find its transcript, take the reward and log, all in one process."""

import os
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from effortgate.api.routing import select_in
from effortgate.experiments.routing.selection import Request, Selection
from effortgate.gates.verdict.cautions import CHANGED_TESTS
from effortgate.runner.agent import starting_folder
from effortgate.runner.changed_tests import WatchedTests, count_that_existed
from effortgate.runner.checks import Check
from effortgate.runner.executor import Executor
from effortgate.runner.job import Job, check_command, prepare
from effortgate.runner.rating import ask_for_rating, reward_of, store_rating
from effortgate.runner.session import FinishedSession, Scorer, run_session
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import UNCATEGORIZED
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.processes import noting_signals
from effortgate.tracking.basics.result import Result
from effortgate.tracking.harnesses.commands import has_placeholder
from effortgate.tracking.harnesses.registry import GENERIC
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.intake import provisional_id
from effortgate.tracking.sessions.record import WAITING, SessionKey
from effortgate.tracking.sessions.session import Session
from effortgate.workspace.experiments import find_assignment
from effortgate.workspace.launches import key_of
from effortgate.workspace.opening import Workspace, open_workspace


class RunResult(Result):
    """How the agent exited, the arm that it was given, and the session that was logged."""

    exit_status: int
    """The agent's own; or 124 for a timeout, 4 for a halt, and 128 plus its number for a signal."""
    selection: Selection
    session: Session


def run(
    command: Sequence[str],
    *,
    category: str | None = None,
    arms: str | Iterable[str] = (),
    check: str | None = None,
    score: str | None = None,
    must_fail_first: bool = False,
    rate: bool = False,
    check_timeout: float | None = None,
    journal: str | PathLike[str] | None = None,
    transcript: str | PathLike[str] | None = None,
    timeout: float | None = None,
    task: str | None = None,
    lessons: str | PathLike[str] | None = None,
    halt_on_lock_in: bool = False,
    tags: Mapping[str, str] | None = None,
    seed: int | None = None,
    policy: Literal["pooled", "beta"] | None = None,
    cost_price: float | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> RunResult:
    """Run one session of an agent on a selected arm. However it ends, it is logged.

    Args:
        command: The program and its arguments. No shell reads them.
        category: The kind of work. Without it, one is chosen.
        arms: The candidates, as `harness:model@effort`. By default those of the settings.
        check: A shell command that gives reward 1 if it succeeds, and else 0. It runs where the agent worked.
        score: In place of `check`, a shell command whose last line is a reward from 0 to 1.
        must_fail_first: Run the check beforehand too. If it passes, raise `InputError`, and launch and log nothing.
            If the agent changes tests, the check must also pass with them as they were.
        rate: When the agent exits, ask on the terminal for a rating from 1 to 5. It beats the check's reward.
        check_timeout: The seconds that `check` or `score` may take.
        journal: A journal that the agent writes, to grade; or a folder or pattern in which it writes one file. Like
            `transcript`, it may hold `{session_id}`.
        transcript: Where the agent writes its transcript, if not in a usual folder.
        timeout: The seconds after which the agent, and all that it started, is stopped.
        task: Inject the lessons that match this text.
        lessons: The folder to take lessons from.
        halt_on_lock_in: Stop the agent when the guard says HALT.
        tags: Further dimensions of the session.
        seed: Makes the choice of an arm repeatable.
        policy: How to sample where no experiment is open. By default `routing.policy`.
        cost_price: How much reward one dollar is worth. By default `routing.cost_price`.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        result = effortgate.run(["my-agent", "--model", "{model}"], category="code", check="make test")
        print(result.selection.arm, result.session.reward)
    """
    # Lessons are drawn only on request, so that none is recorded as injected that the agent never saw.
    with_lessons = task is not None or lessons is not None or has_placeholder(command or (), "lessons")
    harness = check_command(command, with_lessons)
    reward_command = _check_of(check, score, check_timeout, must_fail_first)
    time_limit = _seconds(timeout, "--timeout")
    candidates = [arms] if isinstance(arms, str) else arms
    request = Request(category, candidates, seed, policy, cost_price, harness.name if harness else None)

    with noting_signals() as signals:
        executor = Executor(signals)
        folder = starting_folder(harness or GENERIC, command, Path.cwd())
        if must_fail_first and reward_command:
            reward_command.require_failure(folder, executor)
        tests = WatchedTests(folder, reward_command) if reward_command else None
        # One transaction, so that an error before the launch leaves no assignment behind.
        with open_workspace(home) as workspace, workspace.ledger.transaction():
            workspace.home.refuse_demo()
            selection = select_in(workspace, request)
            job = Job(
                command,
                find_assignment(workspace, selection.assignment),
                Path.cwd(),
                os.environ,
                experiment=selection.experiment,
                lessons=_lessons_for(workspace, command, selection, task, lessons) if with_lessons else "",
                tags=tags,
                timeout=time_limit,
                halt_on_lock_in=halt_on_lock_in,
                journal=os.fspath(journal) if journal else None,
                transcript=os.fspath(transcript) if transcript else None,
            )
            prepared = prepare(job)
        if not category:
            _warn_of_unused_category(command, selection)
        scorer = _scorer(tests, must_fail_first, rate, executor, workspace.home.folder)
        finished = run_session(workspace.home.folder, prepared, scorer, executor, sync)
    exit_status = 128 + signals[0] if signals else finished.ending.exit_status
    return RunResult(exit_status=exit_status, selection=selection, session=finished.session)


def _seconds(value: float | None, option: str) -> float | None:
    return None if value is None else values.number(value, option, 0.001, 1e8)


def _check_of(check: str | None, score: str | None, timeout: float | None, must_fail_first: bool) -> Check | None:
    """The one command that gives the reward, if there is one."""
    limit = _seconds(timeout, "--check-timeout")
    if check and score:
        raise InputError("--check and --score each give the reward, so pass only one")
    if command := check or score:
        return Check(command, limit, graded=bool(score))
    if must_fail_first:
        raise InputError("--must-fail-first needs --check or --score")
    return None


def _scorer(
    tests: WatchedTests | None, must_fail_first: bool, rate: bool, executor: Executor, home: Path
) -> Scorer | None:
    """A rating is stored while the session still counts as running, so that a look waits for it."""

    def score(finished: FinishedSession) -> float | None:
        reward = _checked(tests, must_fail_first, finished, executor, home) if tests else None
        if rate and (answer := ask_for_rating()).rating:
            with open_workspace(home) as workspace:
                store_rating(workspace, key_of(finished.session), reward_of(answer.rating), answer.category)
        return reward

    return score if tests or rate else None


def _checked(
    tests: WatchedTests, must_fail_first: bool, finished: FinishedSession, executor: Executor, home: Path
) -> float | None:
    """The check's reward. The tests are looked at first, since a check may itself write some, such as snapshots."""
    session, folder = finished.session, finished.folder
    if folder.resolve() != Path.cwd():
        logger.warning("the agent worked in %s, so %s runs there", folder, tests.check.noun)
    undoing = tests.undoing(folder)
    if count := count_that_existed(undoing):
        with open_workspace(home) as workspace:
            fields = values.checked({}, {CHANGED_TESTS: str(count)})
            record_session(workspace.ledger, LogRequest(fields, session.session_id, session.harness))
    scored = tests.check.run(folder, finished.environment, executor)
    if must_fail_first and scored.reward:
        undoing += tests.undoing_a_silenced_build(scored.reward, folder, finished.environment, executor)
        if undoing:
            scored = tests.rechecked(scored.reward, undoing, folder, finished.environment, executor)
    if scored.remark:
        logger.warning("%s", scored.remark)
    return scored.reward


def _lessons_for(
    workspace: Workspace,
    command: Sequence[str],
    selection: Selection,
    task: str | None,
    folder: str | os.PathLike[str] | None,
) -> str:
    """Draw the lessons that match the task, or else the command's own words, and note them for the session."""
    from effortgate.workspace.lessons import match_in

    if task is None:
        task = " ".join(argument for argument in command[1:] if not argument.startswith("-"))
    return match_in(workspace, task, SessionKey(WAITING, provisional_id(selection.assignment)), folder).text


def _warn_of_unused_category(command: Sequence[str], selection: Selection) -> None:
    """For a category that routing chose: the agent must be told, or it does other work than the session is filed as."""
    if selection.category != UNCATEGORIZED and not has_placeholder(command, "category"):
        logger.warning(
            "the category %s was chosen; unless the agent reads EFFORTGATE_CATEGORY, pass --category",
            selection.category,
        )
