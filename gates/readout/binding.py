"""The advice that binds routing: that of a live experiment whose arms were all handed out at random."""

from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.readout.advice import advised_arms
from effortgate.gates.readout.attribution import Evidence
from effortgate.gates.readout.cells import cell_result
from effortgate.gates.readout.gate import is_randomised
from effortgate.gates.readout.window import Window


class Binding(NamedTuple):
    decided_at: datetime
    cell: Cell
    arm: str | None
    """None where the cell has a verdict, but no arm is advised."""


def bindings(experiment: Experiment, evidence: Evidence, window: Window, now: datetime) -> list[Binding]:
    """One for each cell that has a verdict. No extension changes a verdict, so a cell does not wait for the others."""
    decided = [comparison for comparison in window.comparisons if comparison.verdict not in (None, "inconclusive")]
    until = min(window.cutoff or now, now)
    if not decided or not is_randomised(experiment, evidence, until):
        return []
    results = [cell_result(experiment, each, until, experiment.per_cell, None) for each in window.comparisons]
    advised = advised_arms(results)

    decided_at: dict[Cell, datetime] = {}
    for comparison in decided:
        looked_at = comparison.looks[-1].at if comparison.looks else until
        decided_at[comparison.cell] = max(looked_at, decided_at.get(comparison.cell, looked_at))
    return [Binding(at, cell, advised.get(cell)) for cell, at in decided_at.items()]
