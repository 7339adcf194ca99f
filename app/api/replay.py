"""`replay mine` and `replay run`."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.definition import ARM, DEFAULT_MARGIN, DIMENSIONS
from effortgate.experiments.drafting import DEFAULT_CATEGORY, Draft, ReplayDraft
from effortgate.experiments.replay.tasks import CHECKOUT, DEFAULT_TIMEOUT
from effortgate.gates.replay.planning import ReplayPlan, plan
from effortgate.gates.verdict.results import ReplayReadout
from effortgate.runner.cluster import check_address
from effortgate.runner.executor import Executor
from effortgate.runner.replay.loop import (
    MAX_JOBS,
    Limits,
    ReplayProgress,
    checked_jobs,
    history_to_go_on,
    only_run_of,
    run_replay,
)
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.recording import AttemptRunner
from effortgate.runner.sandbox.executor import executor_for
from effortgate.runner.tasks.commits import commits_with_tests
from effortgate.runner.tasks.folders import ignored_files
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.mining import Mined, Miner, pattern_task, project_folder
from effortgate.runner.tasks.overlay import fingerprints, paths_of, read_overlays
from effortgate.runner.tasks.rejections import Cause, causes_of, likely_cause
from effortgate.runner.tasks.task_file import add_tasks, checkout_root, earlier_tasks, read_tasks
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import Home, HomeLike
from effortgate.tracking.basics.processes import noting_signals
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import parse_time
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.workspace.opening import open_workspace
from effortgate.workspace.replays import has_had_verdict


class Proposal(NamedTuple):
    """What `tune` has found in the user's logs, for the plan to show."""

    sources: Mapping[Arm, str]
    """Where each arm came from, by its canonical name."""
    sessions: Sequence[SessionBrief]
    """The home's, and those in logs that it has not imported."""


class MineResult(Result):
    """What became of a repository's commits."""

    path: Path
    """The task file. It is not made if there is no task."""
    tasks: int
    """The commits that make a task, with those that the file held already."""
    test: str | None
    """The test command of the latest commit. None if there was no commit to try."""
    test_chosen_because: str | None
    """None if it was given."""
    dated: int
    """The tasks that have the dependencies of their own day."""
    untried: int
    """The commits that were left when there were enough tasks, or mining was stopped."""
    rejected: dict[str, int]
    """The other commits, by reason."""
    examples: dict[str, dict[str, str]]
    """For each reason, one `commit` and the end of its `output`."""
    causes: list[Cause]
    """The rejected commits, by their reason and the error that they share."""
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
    output: str | os.PathLike[str],
    test: str | None = None,
    setup: str | None = None,
    copy: Sequence[str] = (),
    since: datetime | str | None = None,
    limit: int = 200,
    enough: int | None = None,
    jobs: int | None = None,
    install: bool = True,
    fresh: bool = False,
    hide_tests: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    sandbox: bool = True,
    allow: Sequence[str | PathLike[str]] = (),
    progress: Callable[[str, int, int | None], None] | None = None,
    home: HomeLike = None,
) -> MineResult:
    """Turn a repository's commits that change both code and tests into tasks for a replay.

    Args:
        repo: A git checkout, or the folder of one project in it. It is only read.
        output: The task file. One that exists gets the new tasks added.
        test: The shell command that runs tests, with `{tests}` for a task's test files. By default the project's own.
        setup: A shell command that makes each fresh folder ready.
        copy: Files that git ignores, to copy from the checkout into each fresh folder.
        since: Try only commits from this time on.
        limit: How many such commits, or merged branches, to try, the newest first.
        enough: Stop at this many tasks.
        jobs: How many commits are tried at once. By default one for each core.
        install: Whether to fetch an old commit's dependencies from your package registry, where yours cannot run it.
        fresh: Try again the commits that an earlier run tried.
        hide_tests: Withhold the tests from the agent.
        timeout: Seconds for the setup, and again for the tests.
        sandbox: False runs the setup and the tests unconfined.
        allow: Files and folders that they may read and write, though the sandbox would hide or protect them.
        progress: Called with a step's name, how many more commits are done, and their total.
        home: Taken as by every function, though mining stores nothing there.

    Example:
        effortgate.replay_mine(".", output="tasks.toml").tasks
    """
    for name, number in (("limit", limit), ("enough", enough)):
        if number is not None and number < 1:
            raise InputError(f"{name} must be at least 1, not {number}")
    if test is not None and not test.strip():
        raise InputError("test must be a command, such as 'pytest {tests}'")
    jobs = checked_jobs(min(usable_cores(), MAX_JOBS) if jobs is None else jobs)
    place, path = Path(repo).expanduser().resolve(), Path(output).expanduser().absolute()
    git = Git(checkout_root(place))
    settings: dict[str, object] = {"check": test, "setup": setup, "copy": [copy] if isinstance(copy, str) else copy}
    settings |= {"hide_tests": hide_tests, "timeout": timeout, "folder": project_folder(git, place)}
    pattern = pattern_task(git.folder, settings)
    ignored_files(git, pattern.copied)
    earlier = earlier_tasks(path)
    commits = commits_with_tests(git, pattern.folder, parse_time(since, "--since") if since else None, limit)

    executor = executor_for(sandbox, allow, [git.folder], Home.find(home))

    mined = Mined([], [])
    with noting_signals() as signals:
        executor.signals = signals
        if commits:
            mined = Miner(pattern, executor, install, fresh).mine(commits, earlier, jobs, enough, progress)
        new = [task for task in mined.tasks if task not in earlier]
        backup = add_tasks(path, new) if new else None

    tasks, rejections, trial = mined
    return MineResult(
        path=path,
        tasks=len(tasks),
        test=trial and trial.command,
        test_chosen_because=trial and trial.chosen_because,
        dated=sum(task.dependencies not in (None, CHECKOUT) for task in tasks),
        untried=len(commits) - len(tasks) - len(rejections),
        rejected=dict(Counter(rejection.reason for rejection in rejections).most_common()),
        examples={one.reason: {"commit": one.commit, "output": one.output} for one in reversed(rejections)},
        causes=causes_of(rejections),
        likely_cause=likely_cause(rejections, len(tasks), git.folder, test, os.environ),
        thin_prompts=[task.id for task in tasks if task.has_thin_prompt],
        tasks_in_file=len({task.id for task in (*earlier, *tasks)}),
        backup=backup,
        interrupted=bool(signals),
    )


def usable_cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def replay_run(
    name: str,
    *,
    tasks: str | PathLike[str],
    control: str,
    treatments: str | Iterable[str],
    budget: float,
    harness: str | None = None,
    model: str | None = None,
    vary: str = "effort",
    effort: str | None = None,
    overlay: str | Iterable[str] = (),
    category: str | None = None,
    margin: float = DEFAULT_MARGIN,
    jobs: int | None = 1,
    cluster: str | None = None,
    repeats: int | str = 1,
    seed: int | None = None,
    timeout: float | None = None,
    cost_limit: float | None = None,
    retry_wait: float = 5,
    score: str | None = None,
    command: Sequence[str] = (),
    sandbox: bool = True,
    allow: Sequence[str | PathLike[str]] = (),
    dry_run: bool = False,
    approve: Callable[[ReplayPlan], bool] | None = None,
    progress: Callable[[ReplayProgress], None] | None = None,
    proposal: Proposal | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> ReplayReadout | ReplayPlan:
    """Start a replay, or go on with the one called `name`. It spends money, and asks only through `approve`.

    Args:
        name: What to call it. `gate`, `report` and `experiment_stop` know it by this.
        tasks: The task file, as `replay_mine` writes it.
        control: The arm that runs today, such as `high`, or where whole arms vary `claude-opus-5-6@high`.
        treatments: The arms to compare with it.
        budget: The dollars to spend, in total over all runs of this replay. Attempts in flight are ended at it.
        harness: Required unless it is what varies.
        model: Required unless it is what varies.
        vary: `effort`, `model`, `harness`, a tag's name, or `arm` to search for the cheapest whole arm.
        effort: The effort to hold fixed while something else varies.
        overlay: Files or folders to take from git refs, which `control` and `treatments` then name. `vary` is a tag.
        category: The category of its sessions. By default `replay`.
        margin: The loss of reward that still counts as no worse.
        jobs: How many attempts run at once. None is one, or on a cluster as many as its workers have threads.
        cluster: The address of a Dask scheduler, whose workers then run the attempts.
        repeats: The most rounds, or `auto` to go on until a verdict or the budget. It may be raised later.
        seed: Fixes the order of tasks and of arms. By default one is drawn.
        timeout: The seconds that an attempt may take. By default 1800.
        cost_limit: The dollars that an attempt may cost, where every arm's client is a known one. By default 5, or
            20 where whole arms vary.
        retry_wait: The seconds to wait after a provider's failure. Each further wait is three times as long.
        score: A shell command whose last line is a reward from 0 to 1, in place of each task's check.
        command: Your own agent's program and arguments, with `{prompt}` and the placeholders of `run`.
        sandbox: False runs agents, setups and checks unconfined.
        allow: Files and folders that they may read and write, though the sandbox would hide or protect them.
        dry_run: Return the plan, and start nothing.
        approve: Is given the plan before anything is spent. If it returns False, the plan is returned.
        progress: Is called with `total_tasks`, `spent_usd` and each treatment's standing, as results come in.
        proposal: What `tune` adds to the plan.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        readout = effortgate.replay_run("try-low", tasks="tasks.toml", harness="codex", model="gpt-5.5",
                                        control="high", treatments="low", budget=50)
        print(readout.summary, readout.spent_usd)
    """
    if isinstance(command, str):
        raise InputError("the command must be a list: the program, and then its arguments")
    check_address(cluster)
    limits = Limits.checked(budget, jobs, retry_wait)
    treatments = [treatments] if isinstance(treatments, str) else list(treatments)
    experiment = Draft(
        name=name,
        control=control,
        treatments=treatments,
        harness=harness,
        models=[model] if model else [],
        categories=category or DEFAULT_CATEGORY,
        vary=vary,
        effort=effort,
        margin=margin,
    )
    path = Path(tasks).expanduser()
    draft = ReplayDraft(
        experiment, str(path.absolute()), read_tasks(path), repeats, seed, timeout, cost_limit, bool(command)
    )
    overlaid = [overlay] if isinstance(overlay, str) else list(overlay)
    if overlaid and vary.strip().lower() in (*DIMENSIONS, ARM):
        raise InputError("with --overlay the arms are git refs: give --vary a name for what differs, such as rules")
    overlays = read_overlays(overlaid, [ref.strip() for ref in (control, *treatments)], draft.tasks)
    draft = replace(draft, overlay=paths_of(overlays), overlay_digests=fingerprints(overlays))
    method = Method(command, score, overlays)
    with ExitStack() as stack:
        workspace = stack.enter_context(open_workspace(home))
        if not dry_run:
            stack.enter_context(only_run_of(workspace.home, name))
        workspace.home.refuse_demo()
        history = history_to_go_on(workspace, draft, method)
        replay, runner_class, machines = history.replay, AttemptRunner, []
        method.warn_of_mistakes(replay, draft.tasks, runs_here=cluster is None)
        executor: Executor
        is_open = not has_had_verdict(workspace, replay)
        if cluster is not None and is_open:
            from effortgate.runner.cluster.executor import connected, terms_for
            from effortgate.runner.cluster.runner import ClusterRunner

            terms = terms_for(replay, draft.tasks, method, sandbox, allow, workspace.home)
            joined = stack.enter_context(connected(cluster, terms))
            executor, runner_class, machines = joined, ClusterRunner, joined.machines
            limits = limits._replace(jobs=min(joined.threads, MAX_JOBS if jobs is None else limits.jobs))
        else:
            checkouts = [task.repository for task in draft.tasks]
            nesting = method.nesting_client(replay, draft.tasks[0])
            executor = executor_for(sandbox and is_open and not dry_run, allow, checkouts, workspace.home, nesting)
        if dry_run or approve:
            sources, sessions = proposal or ({}, workspace.ledger.briefs())
            named = {arm: sources[history.replay.whole_arm(arm)] for arm in history.replay.arms if sources}
            expected = plan(history, sessions, limits.budget, limits.jobs)
            expected = expected.model_copy(update={"sandbox": sandbox, "sources": named, "machines": machines})
            if dry_run or (approve and expected.attempts_left and not approve(expected)):
                return expected
        try:
            on_progress = progress or (lambda _: None)
            return run_replay(workspace, replay, draft, method, limits, on_progress, executor, runner_class)
        finally:
            workspace.sync_later(sync)
