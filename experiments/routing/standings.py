"""Where the experiments stand, as routing sees them: which cells need sessions, and what the gates have found."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import Cell, Experiment, covers
from effortgate.experiments.routing.following import Advice
from effortgate.tracking.sessions.arms import Arm


class OpenCell(NamedTuple):
    """A cell of an experiment whose arms can be handed out."""

    experiment: Experiment
    cell: Cell
    arms: list[str]
    """The control and the treatments that are still undecided."""
    handed_out: Counter[tuple[Cell | None, str | None]]
    """All of the experiment's assignments, counted by cell and arm."""

    def launched_arms(self) -> list[Arm]:
        """The harness, model and effort of each of `arms`."""
        return [launch_of(self.experiment, self.cell, arm).arm for arm in self.arms]

    def covers(self, category: str) -> bool:
        """Whether work of this category falls in the cell."""
        return covers(self.experiment, self.cell, category)

    def counts(self) -> Counter[str]:
        """How often each of `arms` has been handed out in this cell."""
        return Counter({arm: self.handed_out[self.cell, arm] for arm in self.arms})


class Conclusion(NamedTuple):
    """One verdict of a conclusive readout."""

    experiment: Experiment
    cell: Cell
    treatment: str
    verdict: str


class Standings(NamedTuple):
    """The state of all of a home's experiments. Each list has the oldest first."""

    open_cells: list[OpenCell]
    conclusions: list[Conclusion]
    assigning: list[Experiment]
    """The experiments that have handed out an arm."""
    extendable: list[OpenCell]
    """The undecided cells of their inconclusive readouts, if those were asked for."""
    advice: Sequence[Advice] = ()


class _Loss(NamedTuple):
    arm: Arm
    experiment_name: str


def found_worse(conclusions: Iterable[Conclusion], category: str, arm: Arm, default_effort: str | None) -> str | None:
    """The name of an experiment that found this arm worse in this category, if there is one."""
    as_it_runs = arm._replace(effort=arm.effort or default_effort)
    for loss in _losses(conclusions, category):
        if loss.arm in (arm, arm.parent, as_it_runs):
            return loss.experiment_name
    return None


def _losses(conclusions: Iterable[Conclusion], category: str) -> list[_Loss]:
    """The loser of each pair of arms that was compared. A later verdict on a pair overrules an earlier one."""
    losses: dict[frozenset[Arm], _Loss] = {}
    for experiment, cell, treatment, verdict in conclusions:
        if experiment.tag is not None or not covers(experiment, cell, category):
            continue
        control_arm = launch_of(experiment, cell, experiment.control).arm
        treatment_arm = launch_of(experiment, cell, treatment).arm
        pair = frozenset((control_arm, treatment_arm))
        if verdict == "worse":
            losses[pair] = _Loss(treatment_arm, experiment.name)
        elif verdict == "no_worse":
            # This clears the treatment, but says nothing for the control.
            if pair in losses and losses[pair].arm == treatment_arm:
                del losses[pair]
        else:
            losses[pair] = _Loss(control_arm, experiment.name)
    return list(losses.values())
