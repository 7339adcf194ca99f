"""Starting, extending and stopping a home's experiments."""

from effortgate.experiments.definition import Experiment, covers, extend_event, start_event, stop_event
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.notices import logger
from effortgate.tracking.basics.times import now
from effortgate.workspace.experiments import all_experiments, evaluate, find_experiment
from effortgate.workspace.opening import Workspace
from effortgate.workspace.routing_state import standings


def start(workspace: Workspace, experiment: Experiment, dry_run: bool) -> None:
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
    names = []
    for open_cell in standings(workspace, new.started_at).open_cells:
        old = open_cell.experiment
        same_harness = old.harness is None or new.harness is None or old.harness == new.harness
        same_category = not new.categories or any(covers(old, open_cell.cell, name) for name in new.categories)
        if same_harness and same_category and old.name not in names:
            names.append(old.name)
    return names


def extend(workspace: Workspace, experiment: Experiment) -> Experiment:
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


def stop(workspace: Workspace, experiment: Experiment) -> Experiment:
    """End an experiment, and keep its last readout."""
    workspace.ledger.events.add(stop_event(experiment, now()))
    stopped = find_experiment(workspace, experiment.name)
    evaluate(workspace, [stopped])
    return stopped
