"""`tune`: `replay mine` and then `replay run --vary arm --repeats auto`, with arms from the user's own logs."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path

from effortgate.api.replay import MineResult, Proposal, replay_mine, replay_run, usable_cores
from effortgate.experiments.definition import ARM, AUTO, DEFAULT_MARGIN, Experiment
from effortgate.experiments.drafting import DEFAULT_CATEGORY, Draft, ReplayDraft, define_replay
from effortgate.gates.replay.planning import ReplayPlan
from effortgate.gates.replay.proposal import Habits, treatments_for
from effortgate.gates.spend import expenses_of
from effortgate.gates.verdict.results import ReplayReadout
from effortgate.runner.cluster import check_address
from effortgate.runner.replay.loop import Limits, ReplayProgress
from effortgate.runner.replay.method import Method
from effortgate.runner.tasks.git import Git
from effortgate.runner.tasks.mining import project_folder
from effortgate.runner.tasks.task_file import checkout_root
from effortgate.tracking.basics import values
from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.names import slug
from effortgate.tracking.basics.times import now
from effortgate.tracking.formats.findings import Options
from effortgate.tracking.harnesses.registry import harness_of_program
from effortgate.tracking.importing.batch import Progress, import_into
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.replays import load_replays, stored_tasks

ENOUGH_TASKS = 100
"""More would seldom be reached within a budget, and the search can run these again."""


def tune(
    repo: str | PathLike[str] = ".",
    *,
    budget: float,
    name: str | None = None,
    control: str | None = None,
    treatments: str | Iterable[str] = (),
    test: str | None = None,
    margin: float | None = None,
    timeout: float | None = None,
    cost_limit: float | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    install: bool = True,
    command: Sequence[str] = (),
    sandbox: bool = True,
    allow: Sequence[str | PathLike[str]] = (),
    dry_run: bool = False,
    approve: Callable[[ReplayPlan], bool] | None = None,
    preparing: Progress | None = None,
    mined: Callable[[MineResult], None] | None = None,
    progress: Callable[[ReplayProgress], None] | None = None,
    sync: bool = True,
    home: HomeLike = None,
) -> ReplayReadout | ReplayPlan:
    """Find the cheapest model and effort that is good enough for a repository, or go on with that search.

    It spends money, and asks only through `approve`.

    Args:
        repo: A git checkout, or the folder of one project in it. It is only read.
        budget: The dollars to spend, in total over all runs of this search.
        name: What to call it. By default `tune-` and the project's folder.
        control: The arm that runs today, as `[harness:]model@effort`. By default the one that you spend most on.
        treatments: The arms to try. By default the control's lower efforts, and its maker's next cheaper model.
        test: The shell command that runs tests, with `{tests}` for a task's test files. By default the project's own.
        margin: The loss of reward that still counts as no worse. By default 0.10.
        timeout: The seconds that an attempt may take. By default 1800.
        cost_limit: The dollars that it may cost, where every arm's client is a known one. By default 20.
        jobs: How many attempts run at once. By default one, or all of a cluster's threads. Mining uses no more.
        cluster: The address of a Dask scheduler, whose workers then run the attempts.
        install: Whether to fetch an old commit's dependencies from your package registry, where yours cannot run it.
        command: Your own agent's program and arguments, as in `replay_run`.
        sandbox: False runs agents, setups and checks unconfined.
        allow: Files and folders that they may read and write, though the sandbox would hide or protect them.
        dry_run: Mine the tasks and return the plan, but start no agent.
        approve: Is given the plan before anything is spent. If it returns False, the plan is returned.
        preparing: Is called as logs are read and commits are tried, like `progress` in `replay_mine`.
        mined: Is given what became of the repository's commits.
        progress: Is called as results come in, as in `replay_run`.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        print(effortgate.tune(budget=100).pick)
    """
    Limits.checked(budget, jobs)  # mining takes minutes, so what can be refused is refused first
    check_address(cluster)
    treatments = [treatments] if isinstance(treatments, str) else list(treatments)
    place = Path(repo).expanduser().resolve()
    top = checkout_root(place)
    project = top / project_folder(Git(top), place)
    with open_workspace(home) as workspace:
        workspace.home.refuse_demo()
        name, started = _search_of(workspace, project, name)
        task_file = Path(started.task_file) if started else _task_file(workspace, project, name)
        aliases = workspace.settings.aliases
    if margin is None:
        margin = started.margin if started else DEFAULT_MARGIN

    proposal = None
    if started:
        _refuse_other_test(started, test)
        control = control if control and not _is_arm_of(started, control) else started.whole_arm(started.control).name
        treatments = treatments or [started.whole_arm(arm).name for arm in started.treatments]
    else:
        (control, *treatments), proposal = _propose([project, top], control, treatments, command, preparing, home)
        draft = Draft(name, control, treatments, categories=DEFAULT_CATEGORY, vary=ARM, margin=margin)
        # Refuse now what `replay_run` would refuse only after the mining.
        replay = define_replay(ReplayDraft(draft, "", [], timeout=timeout, cost_limit=cost_limit), aliases, now())
        Method(command).check_names(replay, proposal.sessions)
        task_file.parent.mkdir(exist_ok=True)
        found = replay_mine(
            project,
            output=task_file,
            test=test,
            enough=ENOUGH_TASKS,
            jobs=jobs and min(jobs, usable_cores()),
            install=install,
            sandbox=sandbox,
            allow=allow,
            progress=preparing,
            home=home,
        )
        if mined:
            mined(found)
        if found.interrupted:
            raise KeyboardInterrupt
        if not found.tasks:
            raise InputError(f"no commit of {project} makes a task, so there is nothing to compare the arms on")
    return replay_run(
        name,
        tasks=task_file,
        vary=ARM,
        repeats=AUTO,
        control=control,
        treatments=treatments,
        budget=budget,
        margin=margin,
        timeout=timeout,
        cost_limit=cost_limit,
        jobs=jobs,
        cluster=cluster,
        command=command,
        sandbox=sandbox,
        allow=allow,
        dry_run=dry_run,
        approve=approve,
        progress=progress,
        proposal=proposal,
        sync=sync,
        home=home,
    )


def _search_of(workspace: Workspace, project: Path, name: str | None) -> tuple[str, Experiment | None]:
    """The search's name, and its definition if it has started. Two projects' folders may have one name."""
    usual = f"tune-{_plain(project.name)}"
    names = [usual, f"{usual}-{digest(str(project))[:6]}"] if name is None else [values.text(name, "--name")]
    replays = {replay.name: replay for replay in load_replays(workspace)}
    for one in names:
        if one not in replays or _is_search_of(workspace, replays[one], project):
            return one, replays.get(one)
    raise InputError(f"{quoted(names[-1])} is the name of another replay than a search of {project}; give a new --name")


def _is_search_of(workspace: Workspace, replay: Experiment, project: Path) -> bool:
    if Path(replay.task_file) == _task_file(workspace, project, replay.name):
        return True
    return replay.vary == ARM and {task.repository / task.folder for task in stored_tasks(replay)} == {project}


def _task_file(workspace: Workspace, project: Path, name: str) -> Path:
    """Each search has its own, since the tasks of one that has started must not change."""
    return workspace.home.store / "replays" / f"{_plain(name)}-{digest([name, str(project)])[:8]}.toml"


def _plain(name: str) -> str:
    return slug(name)[:50] or "project"


def _is_arm_of(replay: Experiment, control: str) -> bool:
    """Whether this is how its control was given, before `tune` added the harness or the effort."""
    arm = replay.whole_arm(replay.control)
    launched = arm._replace(model=replay.launch_as.get(arm.model, arm.model))
    spellings = {name for one in (arm, arm.parent, launched, launched.parent) for name in (one.name, one.short_name)}
    return control.strip() in spellings


def _refuse_other_test(replay: Experiment, test: str | None) -> None:
    if test and any(task.check != test for task in stored_tasks(replay)):
        raise InputError(f"{quoted(replay.name)} was started with another --test, which cannot change; use a new name")


def _propose(
    places: Sequence[Path],
    control: str | None,
    treatments: Sequence[str],
    command: Sequence[str],
    progress: Progress | None,
    home: HomeLike,
) -> tuple[list[str], Proposal]:
    """The arms as they are to be launched, the control first.

    The logs are read into a copy of the ledger: to store them, and so send them to a team's server, is for `import`.
    """
    with open_workspace(home, scratch=True) as workspace:
        ledger, settings = workspace.ledger, workspace.settings
        import_into(ledger, [], Options(), progress)
        client = harness_of_program(command[0]) if command else None
        first = Habits(expenses_of(ledger.with_timelines(None, None)), settings, places, client).control(control)
        arms = [first, *treatments_for(first.arm, treatments, settings)]
        sources = {settings.canonical(arm): source for arm, source in arms}
        return [arm.name for arm, _ in arms], Proposal(sources, ledger.briefs())
