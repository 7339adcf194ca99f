"""Where the experiments stand, as routing sees them: which cells need sessions, and which advice it follows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.experiments.assignment import AssignedArm, launch_of
from effortgate.experiments.definition import Cell, Experiment, covers
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings


class CellAdvice(NamedTuple):
    """What a randomised experiment advises in one of its cells. There it takes the place of all other arms."""

    experiment: Experiment
    cell: Cell
    arm: str | None
    """The control or a treatment. None if the verdicts favour neither, which still overrules earlier advice."""
    stale: str | None = None
    """Where that is because the verdict no longer holds: why, and the command that tests again."""

    @property
    def launch(self) -> AssignedArm:
        assert self.arm is not None, "advice that names no arm is never followed"
        return launch_of(self.experiment, self.cell, self.arm)

    @property
    def in_words(self) -> str:
        choice = f"{self.experiment.tag}={self.arm}" if self.experiment.tag else self.launch.arm.name
        return f"the randomised experiment {self.experiment.name} advises {choice} here"

    def concerns(self, arm: Arm) -> bool:
        """Whether the arm lies in the cell. A verdict on one model's efforts says nothing of other models."""
        return self.experiment.harness in (None, arm.harness) and self.cell.model in (None, arm.model)

    def is_met_by(self, arm: Arm, settings: Settings) -> bool:
        """Whether the arm runs what is advised. Advice that names no effort is met by any."""
        advised = self.launch.arm
        effort = arm.effort or settings.default_effort_of(arm.harness, arm.model)
        return arm.parent == advised.parent and advised.effort in (None, effort)


class Followed(NamedTuple):
    """What the advice leaves of a caller's arms."""

    arms: list[Arm]
    followed: list[CellAdvice]
    left_out: list[CellAdvice]
    """Advice for a cell in which the caller has arms, but not the advised one."""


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
    advice: Sequence[CellAdvice] = ()


class _Loss(NamedTuple):
    arm: Arm
    experiment_name: str


def in_force(advice: Iterable[CellAdvice], category: str) -> list[CellAdvice]:
    """From advice with the oldest first, the latest on each question about this category, with the newest first."""
    return [given for given in _latest(advice, category) if given.arm is not None]


def no_longer_followed(advice: Iterable[CellAdvice], category: str) -> list[str]:
    """What to say of each piece that would be in force, were it not stale."""
    return [f"{given.experiment.name} is stale, as {given.stale}" for given in _latest(advice, category) if given.stale]


def _latest(advice: Iterable[CellAdvice], category: str) -> Iterable[CellAdvice]:
    latest: dict[tuple[str, str | None, str | None], CellAdvice] = {}
    for given in reversed(list(advice)):
        if covers(given.experiment, given.cell, category):
            latest.setdefault((given.experiment.vary, given.experiment.harness, given.cell.model), given)
    return latest.values()


def follow(advice: Sequence[CellAdvice], arms: Sequence[Arm], settings: Settings) -> Followed:
    """Narrow canonical arms by the advice in force. Each piece chooses among the arms that newer ones have left."""
    remaining = list(arms)
    followed, left_out = [], []
    for given in advice:
        in_cell = [arm for arm in remaining if given.concerns(arm)]
        if given.experiment.tag or not in_cell:
            continue
        advised = [arm for arm in in_cell if given.is_met_by(arm, settings)]
        if given.launch.arm.effort and given.launch.arm in advised:
            advised = [given.launch.arm]  # surer than an arm that leaves the effort to the harness
        if advised:
            remaining = [arm for arm in remaining if arm in advised or arm not in in_cell]
            followed.append(given)
        else:
            left_out.append(given)
    return Followed(remaining, followed, left_out)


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
