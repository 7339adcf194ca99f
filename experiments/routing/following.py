"""Following a gate's advice: within its cell, the advised arm takes the place of all others."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from effortgate.experiments.assignment import AssignedArm as Launch
from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import Cell, Experiment, covers
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.settings import Settings


class Advice(NamedTuple):
    """What a randomised experiment advises in one of its cells."""

    experiment: Experiment
    cell: Cell
    arm: str | None
    """The control or a treatment. None if the verdicts favour neither, which still overrules earlier advice."""

    @property
    def launch(self) -> Launch:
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
    followed: list[Advice]
    left_out: list[Advice]
    """Advice for a cell in which the caller has arms, but not the advised one."""


def in_force(advice: Iterable[Advice], category: str) -> list[Advice]:
    """From advice with the oldest first, the latest on each question about this category, with the newest first."""
    latest: dict[tuple[str, str | None, str | None], Advice] = {}
    for given in reversed(list(advice)):
        if covers(given.experiment, given.cell, category):
            latest.setdefault((given.experiment.vary, given.experiment.harness, given.cell.model), given)
    return [given for given in latest.values() if given.arm is not None]


def follow(advice: Sequence[Advice], arms: Sequence[Arm], settings: Settings) -> Followed:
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
