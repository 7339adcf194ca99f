"""`experiment start`, `list`, `show`, `extend` and `stop`, and `gate`."""

from collections.abc import Iterable
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, overload

from effortgate.experiments.assignment import is_replayed
from effortgate.experiments.definition import DEFAULT_MARGIN, Experiment, covers, extend_event, start_event, stop_event
from effortgate.experiments.drafting import Draft, define, refuse_families, unseen_names
from effortgate.gates.live.planning import Plan, plan
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.home import HomeLike
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now, parse_time
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import Workspace, open_workspace
from effortgate.workspace.replays import stop_replay

if TYPE_CHECKING:
    from effortgate.gates.verdict.results import Readout


class StartedExperiment(Experiment):
    """A definition, with what it can be expected to show."""

    plan: Plan


def experiment_start(
    name: str,
    *,
    control: str,
    treatments: str | Iterable[str],
    harness: str | None = None,
    models: str | Iterable[str] = (),
    categories: str | Iterable[str] = (),
    pool: bool = False,
    vary: str = "effort",
    effort: str | None = None,
    since: datetime | str | None = None,
    days: float = 7,
    per_cell: int = 24,
    margin: float = DEFAULT_MARGIN,
    trust_hint: bool = False,
    reward_source: str | None = None,
    assigned_only: bool = False,
    dry_run: bool = False,
    sync: bool = True,
    home: HomeLike = None,
) -> StartedExperiment:
    """Define an experiment, and say what it can be expected to show. The definition cannot be edited afterwards.

    Args:
        name: What to call it. No other experiment in the home may have it.
        control: The arm that runs today, such as `high`.
        treatments: The arms to compare with it.
        harness: Required unless it is what varies.
        models: Each is a cell of its own. Required unless the model is what varies.
        categories: Each is a cell of its own.
        pool: Merge the categories, or all of them if none is named.
        vary: `effort`, `model`, `harness` or a tag's name.
        effort: The effort to hold fixed while something else varies.
        since: Admit history from this time on.
        days: Release this long after the window opens, if the cells are not full by then.
        per_cell: The sessions that each arm needs for the first look.
        margin: The loss of reward that still counts as no worse.
        trust_hint: Count sessions whose effort was selected but not confirmed.
        reward_source: Count only `explicit`, `human`, `check`, `checkpoints`, `judge` or `journal` rewards.
        assigned_only: Count only the sessions that `select` or `run` assigned.
        dry_run: Give the plan, and start nothing.
        sync: Copy the definition to MLflow in the background.
        home: The home's folder, if not the usual one.

    Example:
        effortgate.experiment_start("cheaper", harness="codex", models="gpt-5.5", categories="code",
                                    control="high", treatments="low")
    """
    draft = Draft(
        name=name,
        control=control,
        treatments=treatments,
        harness=harness,
        models=models,
        categories=categories,
        pool=pool,
        vary=vary,
        effort=effort,
        since=since,
        days=days,
        per_cell=per_cell,
        margin=margin,
        trust_hint=trust_hint,
        reward_source=reward_source,
        assigned_only=assigned_only,
    )
    with open_workspace(home) as workspace:
        experiment = define(draft, workspace.settings.aliases, now())
        sessions = [session for session in workspace.ledger.briefs() if not is_replayed(session)]
        refuse_families(experiment, sessions)
        expected = plan(experiment, sessions, experiment.started_at)
        _store_definition(workspace, experiment, dry_run)
        for warning in unseen_names(experiment, sessions):
            logger.warning("%s", warning)
        if not dry_run:
            workspace.sync_later(sync)
    return StartedExperiment(**dict(experiment), plan=expected)


def _store_definition(workspace: Workspace, experiment: Experiment, dry_run: bool) -> None:
    """Store a definition, if its name is free. A dry run only checks and warns."""
    with workspace.ledger.transaction():
        if any(other.name == experiment.name for other in all_experiments(workspace)):
            raise InputError(f"the experiment {quoted(experiment.name)} exists and cannot be edited; use a new name")
        for name in _open_for_same_work(workspace, experiment):
            logger.warning("%s is open for the same work; `run` and `select` serve it first, until it releases", name)
        if not dry_run:
            workspace.ledger.events.add(start_event(experiment))


def _open_for_same_work(workspace: Workspace, new: Experiment) -> list[str]:
    """The names of older experiments that would get the assignments meant for a new one."""
    from effortgate.workspace.routing import standings  # not at the top, since `gate` needs no routing

    names = []
    for open_cell in standings(workspace, new.started_at).open_cells:
        old = open_cell.experiment
        same_harness = old.harness is None or new.harness is None or old.harness == new.harness
        same_category = not new.categories or any(covers(old, open_cell.cell, name) for name in new.categories)
        if same_harness and same_category and old.name not in names:
            names.append(old.name)
    return names


def experiment_list(*, home: HomeLike = None) -> list[Experiment]:
    """All definitions in the home, the oldest first.

    Args:
        home: The home to use.

    Example:
        [experiment.name for experiment in effortgate.experiment_list()]
    """
    with open_workspace(home) as workspace:
        return all_experiments(workspace)


def experiment_show(name: str, *, home: HomeLike = None) -> Experiment:
    """One experiment's definition, with its extensions and its stop.

    Args:
        name: The experiment.
        home: The home to use.

    Example:
        effortgate.experiment_show("cheaper").margin
    """
    with open_workspace(home) as workspace:
        return find_experiment(workspace, name)


def experiment_extend(
    name: str, *, tasks: str | PathLike[str] | None = None, sync: bool = True, home: HomeLike = None
) -> Experiment:
    """Go on with an experiment that has no verdict yet.

    A live experiment reopens its undecided cells, with the sessions since release, until its next planned look or for
    as many days again. A replay gets the new tasks of its task file, appended in a random order.

    Args:
        name: The experiment.
        tasks: A replay's task file, if not the one that it last had.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        effortgate.experiment_extend("cheaper")
    """
    with open_workspace(home) as workspace:
        experiment = find_experiment(workspace, name)
        if experiment.kind == "replay":
            from effortgate.runner.replay.loop import append_new_tasks

            extended = append_new_tasks(workspace, experiment, Path(tasks or experiment.task_file))
        elif tasks is not None:
            raise InputError(f"--tasks is for a replay, and {quoted(experiment.name)} is a live experiment")
        else:
            extended = _reopen(workspace, experiment)
        workspace.sync_later(sync)
        return extended


def _reopen(workspace: Workspace, experiment: Experiment) -> Experiment:
    """Reopen an inconclusive readout that has a planned look left."""
    (readout,) = evaluate(workspace, [experiment])
    name = quoted(experiment.name)
    if experiment.stopped_at:
        raise InputError(f"{name} was stopped, and cannot be extended")
    if readout.state != "inconclusive":
        raise InputError(f"{name} is {readout.state}; only an inconclusive readout can be extended")
    undecided = [cell for cell in readout.cells if cell.verdict == "inconclusive"]
    if all(cell.one_look for cell in undecided):
        raise InputError(f"{name} took its one look at history, which cannot be repeated; start a new experiment")
    if all(cell.closed for cell in undecided):
        raise InputError(f"{name} has had its last planned look; start a new experiment")
    workspace.ledger.events.add(extend_event(experiment, now()))
    return find_experiment(workspace, experiment.name)


def experiment_stop(name: str, *, sync: bool = True, home: HomeLike = None) -> Experiment:
    """End an experiment with a last, unplanned look. A readout that is already released stays as it is.

    Args:
        name: The experiment.
        sync: Whether to update MLflow in the background.
        home: The home to use.

    Example:
        effortgate.experiment_stop("cheaper")
    """
    with open_workspace(home) as workspace:
        experiment = find_experiment(workspace, name)
        if experiment.stopped_at is None:
            if experiment.kind == "replay":
                experiment = stop_replay(workspace, experiment)
            else:
                workspace.ledger.events.add(stop_event(experiment, now()))
                experiment = find_experiment(workspace, name)
                evaluate(workspace, [experiment])  # which keeps its last readout
            workspace.sync_later(sync)
        return experiment


@overload
def gate(name: str, *, at: datetime | str | None = None, home: HomeLike = None) -> "Readout": ...
@overload
def gate(name: None = None, *, at: datetime | str | None = None, home: HomeLike = None) -> "list[Readout]": ...
def gate(
    name: str | None = None, *, at: datetime | str | None = None, home: HomeLike = None
) -> "Readout | list[Readout]":
    """Say what an experiment lets you conclude.

    Args:
        name: The experiment. Without it the result is a list of every experiment's readout.
        at: Use the sessions that had ended by then, and store nothing.
        home: The home's folder, if not the usual one.

    Example:
        print(effortgate.gate("cheaper").summary)
    """
    moment = parse_time(at, "--at") if at else None
    if moment and moment > now():
        logger.warning("--at lies in the future: this is what the gate would say then if no further session ended")
    with open_workspace(home) as workspace:
        if name is None:
            return evaluate(workspace, all_experiments(workspace), at=moment)
        (readout,) = evaluate(workspace, [find_experiment(workspace, name)], at=moment)
        return readout
