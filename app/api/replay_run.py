"""`replay run`: run every arm on the same tasks, until there is a verdict or the budget is spent."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from effortgate.experiments.drafting import DEFAULT_CATEGORY, Draft, ReplayDraft
from effortgate.gates.replay.planning import ReplayPlan, plan
from effortgate.gates.replay.results import ReplayReadout
from effortgate.runner.replay.loop import Limits, Progress
from effortgate.runner.replay.method import Method
from effortgate.runner.replay.running import history_to_go_on, only_run_of, run_replay
from effortgate.runner.tasks.task_file import read_tasks
from effortgate.tracking.basics import values
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.home import HomeLike
from effortgate.workspace.opening import open_workspace

MAX_JOBS = 64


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
    category: str | None = None,
    margin: float = 0.10,
    jobs: int = 1,
    repeats: int = 1,
    seed: int | None = None,
    timeout: float | None = None,
    cost_limit: float | None = None,
    retry_wait: float = 5,
    score: str | None = None,
    command: Sequence[str] = (),
    dry_run: bool = False,
    approve: Callable[[ReplayPlan], bool] | None = None,
    progress: Callable[[Progress], None] | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> ReplayReadout | ReplayPlan:
    """Start a replay, or go on with the one called `name`. It spends money, and asks only through `approve`.

    Args:
        name: What to call it. `gate`, `report` and `experiment_stop` know it by this.
        tasks: The task file, as `replay_mine` writes it.
        control: The arm that runs today, such as `high`.
        treatments: The arms to compare with it.
        budget: The dollars to spend, in total over all runs of this replay. Only attempts in flight can overshoot it.
        harness: Required unless it is what varies.
        model: Required unless it is what varies.
        vary: `effort`, `model`, `harness` or a tag's name.
        effort: The effort to hold fixed while something else varies.
        category: The category of its sessions. By default `replay`.
        margin: The loss of reward that still counts as no worse.
        jobs: How many attempts run at once.
        repeats: How often each arm runs each task.
        seed: Fixes the order of tasks and of arms. By default one is drawn.
        timeout: The seconds that an attempt may take. By default 1800.
        cost_limit: The dollars that an attempt may cost, where every arm's client has such a limit. By default 5.
        retry_wait: The seconds to wait after a provider's failure. Each further wait is three times as long.
        score: A shell command whose last line is a reward from 0 to 1, in place of each task's check.
        command: Your own agent's program and arguments, with `{prompt}` and the placeholders of `run`.
        dry_run: Return the plan, and start nothing.
        approve: Is given the plan before anything is spent. If it returns False, the plan is returned.
        progress: Is called with `total_tasks`, `spent_usd` and each treatment's standing, as results come in.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        readout = effortgate.replay_run("try-low", tasks="tasks.toml", harness="codex", model="gpt-5.5",
                                        control="high", treatments="low", budget=50)
        print(readout.summary, readout.spent_usd)
    """
    if isinstance(command, str):
        raise InputError("the command must be a list: the program, and then its arguments")
    limits = Limits(
        budget=values.number(budget, "--budget", 1e-6, 1e9),
        jobs=values.count(values.number(jobs, "--jobs", 1, MAX_JOBS), "--jobs"),
        retry_wait=values.number(retry_wait, "--retry-wait", 0, 3600),
    )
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
    method = Method(command, score)
    with open_workspace(home) as workspace, nullcontext() if dry_run else only_run_of(workspace.home, name):
        workspace.refuse_demo()
        history = history_to_go_on(workspace, draft, method)
        method.warn_of_mistakes(history.replay, draft.tasks)
        if dry_run or approve:
            expected = plan(history, workspace.ledger.briefs(), limits.budget, limits.jobs)
            if dry_run or (approve and expected.attempts_left and not approve(expected)):
                return expected
        try:
            return run_replay(workspace, history.replay, draft, method, limits, progress or (lambda _: None))
        finally:
            workspace.sync_later(sync)
