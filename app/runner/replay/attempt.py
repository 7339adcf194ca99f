"""One attempt, from its fresh folder to the work that is to be graded.

`run_attempt` takes plain data, returns plain data and touches no ledger, so it can run in any thread or process that
has the task's repository. Whoever keeps a record on the way is told through an `AttemptObserver`.
"""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.replay.tasks import Task
from effortgate.runner.agent import AgentObserver, AgentRun, run_agent
from effortgate.runner.executor import Executor
from effortgate.runner.job import Job, PreparedJob, prepare
from effortgate.runner.sandbox.clients import keep_logs, make_own_folders
from effortgate.runner.tasks.folders import (
    Interrupted,
    WorkCopy,
    environment_in,
    exchange_of,
    followed,
    prepared_folder,
    refuse_full_disk,
    scratch_folder,
)
from effortgate.runner.tasks.git import Change, Git, TaskError
from effortgate.runner.tasks.grading import Standard
from effortgate.runner.tasks.overlay import Overlay
from effortgate.runner.tasks.protection import frozen_in, words_in
from effortgate.runner.variables import arm_variables
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.settings import Settings

MOST_NAMED = 40
"""Of the frozen files, and of the tests that are set aside, in a prompt."""


class AttemptJob(NamedTuple):
    """It holds no variables: an attempt gets those of the process that runs it."""

    task: Task
    graded_as: Task
    """The same task, unless a score command takes the place of its check."""
    command: Sequence[str]
    assignment: Assignment
    replay_name: str
    timeout: float
    is_own_command: bool = True
    """False for the harness's unattended command, which a sandbox lets use every tool."""
    prices: Settings | None = None
    cost_limit: float | None = None
    overlay: Overlay | None = None
    standard: Standard | None = None
    """Of `graded_as`. Without one, its command alone decides."""


class Work(NamedTuple):
    """All that an agent changed, committed or not, with what grading discards."""

    diff: str
    changes: list[Change]
    reached_checkout: str | None
    """Why it seems that the agent reached into the user's checkout, where the solution is."""


class AttemptResult(NamedTuple):
    agent: AgentRun
    output: str
    """What the agent printed."""
    work: Work


class OutOfBudget(Interrupted):
    """The agent was ended to keep the budget. It is not graded: that would count against the dearer arm."""


class AttemptObserver:
    """Follows one attempt. This one keeps no record."""

    def session(self, prepared: PreparedJob, bookmark: str) -> AbstractContextManager[AgentObserver]:
        """Is entered just before the agent starts, and left after its end. `bookmark` leads to its work folder."""
        return nullcontext(AgentObserver())

    def accept(self, ungraded: AttemptResult) -> None:
        """Is called before the work folder goes."""


def run_attempt(job: AttemptJob, executor: Executor, observer: AttemptObserver) -> AttemptResult:
    """Raises `TaskError` for what is no agent's fault, and `Interrupted` once the executor is stopping."""
    task, environment = job.task, attempt_environment(job.assignment, job.replay_name)
    if executor.confines:
        make_own_folders(harness_named(job.assignment.harness), environment)
    with (
        prepared_folder(task, environment, executor, not task.hide_tests, overlay=job.overlay) as folder,
        scratch_folder() as scratch,
    ):
        copy = followed(folder)
        checkout_before = None if executor.confines else checkout_state(task.repository)
        if executor.stopping:
            raise Interrupted("interrupted")
        prepared = _prepared_agent(job, folder, environment, scratch / "output", executor)
        with observer.session(prepared, copy.bookmark) as agent_observer:
            agent = run_agent(prepared, executor, agent_observer)
        try:
            if agent.ending.cause == "signal":
                raise Interrupted("interrupted")
            if agent.ending.cause == "halt":
                raise OutOfBudget("the budget is spent")
            output = (scratch / "output").read_text(encoding="utf-8", errors="replace")
            transcript = agent.transcript.path if agent.transcript else None
            work = work_in(task, copy, transcript, output, checkout_before, executor.confines)
            result = AttemptResult(agent, output, work)
            observer.accept(result)
        finally:
            keep_logs(folder, environment)
    return result


def _prompt_for(job: AttemptJob, folder: Path) -> str:
    """The task's, with what its agent must know of the grading. One that was written by hand stands alone."""
    task, standard = job.task, job.standard or Standard.of_the_command_alone(job.graded_as)
    if task.solution is None:
        return task.full_prompt
    parts = [task.full_prompt]
    if standard.set_aside and not task.hide_tests:
        parts.append(f"These tests do not work on this machine, and do not count:\n\n{_listed(standard.set_aside)}")
    if standard.unshown and not task.hide_tests:
        parts.append(f"These tests must pass too:\n\n{_listed(standard.unshown)}")
    if any(not stage.is_own for stage in standard.stages):
        parts.append("The repository's other tests must keep passing.")
    parts.append("A test that is skipped has not passed." if standard.graded_by == "each_test" else "")
    parts.append("The tests are run in a fresh copy, without the packages that you install or files that git ignores.")
    frozen = "New tests and test configuration are discarded before the tests are run"
    if paths := frozen_in(task, folder, standard.build_may_change):
        parts.append(f"{frozen}, and so are changes to these files, which are frozen:\n\n{_listed(paths)}")
    else:
        parts.append(f"{frozen}.")
    return "\n\n".join(filter(None, parts))


def _listed(names: Sequence[str]) -> str:
    more = [f"and {len(names) - MOST_NAMED} more of the same kinds"] if len(names) > MOST_NAMED else []
    return "\n".join(f"    {name}" for name in (*names[:MOST_NAMED], *more))


def _prepared_agent(
    job: AttemptJob, folder: Path, environment: Mapping[str, str], output: Path, executor: Executor
) -> PreparedJob:
    command = job.command
    if executor.confines and not job.is_own_command:
        command = harness_named(job.assignment.harness).with_every_tool(command, environment)
    prepared = prepare(
        Job(
            command,
            job.assignment,
            folder,
            environment_in(folder, environment),
            experiment=job.replay_name,
            prompt=_prompt_for(job, folder),
            timeout=job.timeout,
            output=output,
            expects_transcript=not job.is_own_command,
            exchange=exchange_of(folder),
            prices=job.prices,
            cost_limit=job.cost_limit,
        )
    )
    if executor.confines:
        prepared.note.folder_variables |= executor.admit(folder, prepared.harness)
        prepared.note.agents_home = str(exchange_of(folder) / "home")
        prepared.environment["EFFORTGATE_SYNC"] = "off"
    return prepared


def attempt_environment(assignment: Assignment, replay_name: str) -> dict[str, str]:
    """For the setup, the agent and the check."""
    return {**os.environ, **arm_variables(assignment.id, assignment, replay_name)}


def work_in(
    task: Task,
    copy: WorkCopy,
    transcript: Path | None,
    output: str = "",
    checkout_before: list[object] | None = None,
    confined: bool = False,
) -> Work:
    """What an agent that has ended left in its folder. If it was `confined`, the checkout's path was its own."""
    refuse_full_disk()
    snapshot = copy.snapshot()
    diff = copy.diff(snapshot)
    added = (line for line in diff.split("\n") if line.startswith("+"))
    reached = None
    if _holds_solution(task, copy.folder):
        reached = "it fetched the solution's commit"
    elif not confined and (path := _named_path(task, itertools.chain([output], added, _lines_of(transcript)))):
        reached = f"it named {path}"
    elif checkout_before is not None and checkout_state(task.repository) != checkout_before:
        reached = "the checkout changed while it ran"
    return Work(diff, copy.changes(snapshot), reached)


def checkout_state(checkout: Path) -> list[object]:
    """Something that differs once a tracked file, a branch or the stash has changed. Reading it changes nothing."""
    git = Git(checkout)
    # Not the remote refs or the tags, which an editor's automatic fetch moves.
    state: list[object] = [git.commits(["HEAD"]), git.run("for-each-ref", "refs/heads", "refs/stash")]
    for path in git.fields("ls-files", "-z"):
        with suppress(OSError):
            state.append((path, os.lstat(checkout / path).st_mtime_ns))
    return state


def _holds_solution(task: Task, folder: Path) -> bool:
    """Whether the solution's commit has come into a work folder's repository, as by a fetch."""
    if task.solution is None:
        return False
    with suppress(TaskError):  # the agent has removed or broken the repository
        return Git(folder, ours=True, store=folder / ".git").commits([task.solution]) != [None]
    return False


def _named_path(task: Task, texts: Iterable[str]) -> str | None:
    """The first path in the texts that is the checkout, or its `.git`, or lies among its tracked files.

    The rest of the checkout is innocent: it is where the user's environment and effortgate's home often lie.
    """
    spellings = [str(task.repository)]
    if task.repository.is_relative_to(Path.home()):
        inner = task.repository.relative_to(Path.home())
        spellings += [f"~/{inner}", f"$HOME/{inner}"]
    mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, spellings))})(?![\w-]|\.\w)/?([\w./-]*)")
    top_level = {"", ".", ".git", *Git(task.repository).fields("ls-tree", "-z", "--name-only", "HEAD")}
    own_words = set(words_in(f"{task.command} {task.setup or ''}"))
    for text in texts:
        for found in mention.finditer(text.replace("\\n", "\n")):  # in JSON, the n would join the next word
            if found[2].partition("/")[0] in top_level and found[0] not in own_words:
                return found[0]
    return None


def _lines_of(file: Path | None) -> Iterator[str]:
    if file:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as lines:
            yield from lines
