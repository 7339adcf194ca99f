"""Whether a readout's pick may become a client's setting, which holds for all work."""

from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.gates.verdict import wording
from effortgate.gates.verdict.advice import advise, agreed_arm
from effortgate.gates.verdict.results import CellResult, Readout
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.harnesses.registry import harness_named
from effortgate.tracking.sessions.arms import Arm


class Tested(NamedTuple):
    experiment: Experiment
    readout: Readout
    repositories: Set[Path] = frozenset()
    """Those of a replay's tasks, where they are known."""

    @property
    def weight(self) -> tuple[bool, float]:
        """Of two verdicts on one question, a randomised one stands, and else the later."""
        at = self.readout.released_at or self.experiment.started_at
        return self.readout.design == "randomised", at.timestamp()


def arm_to_apply(tested: Tested, all_tested: Sequence[Tested], project: Path | None) -> Arm:
    """The pick, or InputError with why not. `project` is None where the setting is for all projects."""
    experiment, readout, _ = tested
    name = quoted(experiment.name)
    if experiment.tag:
        raise InputError(f"{name} varies {experiment.tag}, which no client's settings choose")
    if readout.stale:
        retests = dict.fromkeys(f"`{cell.stale.retest}`" for cell in readout.cells if cell.stale)
        raise InputError(f"{name} is stale: {readout.stale}. To test again: {' and '.join(retests)}")
    advice = advise(readout.cells)
    picks = {one.work.arm(one.arm) for one in advice if one.arm}
    if len(picks) != 1 or not agreed_arm(advice):
        raise InputError(f"{name} {_why_no_pick(readout)}. {readout.next_step_now}")

    (arm,) = picks
    for other, cell in _latest_verdicts_on(arm, [one for one in all_tested if _bears_on(one, project)]):
        if cell.verdict == ("better" if _name_in(cell, arm) == cell.control else "worse"):
            raise InputError(
                f"{name} picks {arm.name}, but {quoted(other.experiment.name)} found that "
                f"{wording.finding(cell, other.readout.margin)}, and a setting holds for all work. "
                "`effortgate report` says how to use each arm for just its own work"
            )
    return arm


def _why_no_pick(readout: Readout) -> str:
    advice = advise(readout.cells)
    if any(one.arm for one in advice):
        return "has no one pick: its verdicts differ between kinds of work, and a setting holds for all work"
    return "has no pick yet, and a guess is not applied"


def _bears_on(tested: Tested, project: Path | None) -> bool:
    """A replay of another repository says nothing about this one."""
    elsewhere = project is not None and tested.repositories and project not in tested.repositories
    return not tested.experiment.tag and not elsewhere


def _latest_verdicts_on(arm: Arm, all_tested: Sequence[Tested]) -> Iterator[tuple[Tested, CellResult]]:
    """For each kind of work, the verdicts on this arm of the weightiest experiment that has any.

    A stale verdict that the arm is worse still counts, as the best that is known. One that it is beaten does not.
    """
    standing: dict[object, Tested] = {}
    for tested in sorted(all_tested, key=lambda tested: tested.weight, reverse=True):
        for cell in tested.readout.cells:
            name = _name_in(cell, arm)
            if name and cell.is_decided and not (cell.stale and cell.verdict != "worse"):
                work = cell.work.categories, cell.work.arm(name).model, frozenset(tested.repositories)
                if standing.setdefault(work, tested) is tested:
                    yield tested, cell


def _name_in(cell: CellResult, arm: Arm) -> str | None:
    """Which of a comparison's arms this one is. An effort that is left open may be any."""
    lines = harness_named(arm.harness).lines_for_settings({arm.model: arm.effort}, None)
    if cell.work.vary == "effort" and cell.work.model and any(line.for_every_model for line in lines):
        arm = arm._replace(model=cell.work.model)
    for name in (cell.treatment, cell.control):
        compared = cell.work.arm(name)
        if compared.parent == arm.parent and (compared.effort == arm.effort or None in (compared.effort, arm.effort)):
            return name
    return None
