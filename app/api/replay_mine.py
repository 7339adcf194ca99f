"""`replay mine`."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from effortgate.experiments.replay.tasks import DEFAULT_TIMEOUT, Task
from effortgate.runner.tasks.errors import Interrupted
from effortgate.runner.tasks.fresh_repository import ignored_files
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.history import commits_with_tests
from effortgate.runner.tasks.mining import mine, pattern_task
from effortgate.runner.tasks.rejections import Rejection, likely_cause
from effortgate.runner.tasks.task_file import add_tasks, checkout_root, earlier_tasks
from effortgate.runner.tasks.workshop import Workshop
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.kept_process import Stop
from effortgate.tracking.basics.processes import noting_signals
from effortgate.tracking.basics.result import Result


class MineResult(Result):
    """What became of a repository's commits."""

    path: Path
    """The task file. It is not made if there is no task."""
    tasks: int
    """The commits that make a task, with those that the file held already."""
    rejected: dict[str, int]
    """The other commits, by reason."""
    examples: dict[str, dict[str, str]]
    """For each reason, one `commit` and the end of its `output`."""
    likely_cause: str | None
    """What to change, if nearly all commits were rejected."""
    thin_prompts: list[str]
    """The tasks whose tests are hidden and whose prompt is too thin to be fair."""
    tasks_in_file: int
    backup: Path | None
    """The file as it was, if tasks in it were replaced."""
    interrupted: bool


def replay_mine(
    repo: str | os.PathLike[str] = ".",
    *,
    test: str,
    output: str | os.PathLike[str],
    setup: str | None = None,
    copy: Sequence[str] = (),
    limit: int = 200,
    hide_tests: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[str, int, int | None], None] | None = None,
    home: HomeLike = None,
) -> MineResult:
    """Turn a repository's commits that change both code and tests into tasks for a replay.

    Args:
        repo: A git checkout, or a folder in one. It is only read.
        test: The shell command that runs tests. `{tests}` stands for a task's test files.
        output: The task file. One that exists gets the new tasks added.
        setup: A shell command that makes each fresh folder ready.
        copy: Files that git ignores, to copy from the checkout into each fresh folder.
        limit: How many such commits to try, the newest first.
        hide_tests: Withhold the tests from the agent.
        timeout: Seconds for the setup, and again for the tests.
        progress: Called with a step's name, how many more commits are done, and their total.
        home: Taken as by every function, though mining stores nothing there.

    Example:
        effortgate.replay_mine(".", test="pytest {tests}", output="tasks.toml").tasks
    """
    if limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    if not test.strip():
        raise InputError("test must be a command, such as 'pytest {tests}'")
    checkout, path = checkout_root(Path(repo).expanduser()), Path(output).expanduser().absolute()
    copied = [copy] if isinstance(copy, str) else copy
    settings = {"check": test, "setup": setup, "copy": copied, "hide_tests": hide_tests, "timeout": timeout}
    pattern = pattern_task(checkout, settings)
    ignored_files(Git(checkout), pattern.copied)
    earlier = earlier_tasks(path)
    commits = list(itertools.islice(commits_with_tests(Git(checkout)), limit))

    tasks: list[Task] = []
    rejections: list[Rejection] = []
    with noting_signals() as signals:
        with suppress(Interrupted):
            for outcome in mine(commits, pattern, earlier, Workshop(Stop(signals))):
                if isinstance(outcome, Task):
                    tasks.append(outcome)
                else:
                    rejections.append(outcome)
                if progress:
                    progress("Trying commits", 1, len(commits))
        new = [task for task in tasks if task not in earlier]
        backup = add_tasks(path, new) if new else None

    return MineResult(
        path=path,
        tasks=len(tasks),
        rejected=dict(Counter(rejection.reason for rejection in rejections).most_common()),
        examples={one.reason: {"commit": one.commit, "output": one.output} for one in reversed(rejections)},
        likely_cause=likely_cause(rejections, len(tasks), checkout, test, os.environ),
        thin_prompts=[task.id for task in tasks if task.has_thin_prompt],
        tasks_in_file=len({task.id for task in (*earlier, *tasks)}),
        backup=backup,
        interrupted=bool(signals),
    )
