"""What to do after a readout."""

import shlex
from collections.abc import Sequence

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.results import CellResult
from effortgate.gates.readout.sentences import place, recommended, supports_switch
from effortgate.gates.readout.window import Window


def next_step(experiment: Experiment, window: Window, cells: Sequence[CellResult], excluded: dict[str, int]) -> str:
    if window.state == "not_started":
        step = "Run sessions in its cells; `effortgate doctor` finds the broken link if they do not count."
        if "before_start" in excluded:
            step += " To read out earlier sessions, start an experiment with --since."
        return step
    if window.waiting_for:
        return (
            "Log each with `effortgate log --assignment`. One that does not come back expires after "
            "routing.assignment_hours, and is left out."
        )
    if window.state == "observing":
        return "Keep running sessions; `effortgate run` and `effortgate select` hand out the arms evenly."
    return " ".join([*arms_to_use(experiment, cells), *_ways_to_go_on(experiment, window, cells)])


def arms_to_use(experiment: Experiment, cells: Sequence[CellResult]) -> list[str]:
    """A sentence for each cell that has a verdict."""
    winners = {cell.key: cell for cell in recommended(cells)}
    steps = []
    for cell in cells:
        if winners.get(cell.key) is cell:
            steps.append(_use_treatment(experiment, cell, cells))
        elif cell.key not in winners and cell.verdict != "inconclusive":
            steps.append(_without_a_winner(experiment, cell))
    return steps


def _use_treatment(experiment: Experiment, winner: CellResult, cells: Sequence[CellResult]) -> str:
    step = f"Use {winner.treatment} {place(experiment, winner)}"
    others = [
        cell.treatment for cell in cells if cell is not winner and cell.key == winner.key and supports_switch(cell)
    ]
    if others:
        step += f" ({', '.join(others)} passed too; treatments are not tested against each other)"
    return step + "."


def _without_a_winner(experiment: Experiment, cell: CellResult) -> str:
    where = place(experiment, cell)
    if cell.verdict == "no_worse" and (cell.cost_control is None or cell.cost_treatment is None):
        return f"Use whichever of {cell.treatment} and {cell.control} is cheaper {where}; no cost was logged."
    if len(experiment.treatments) == 1:
        return f"Keep {cell.control} {where}."
    return f"Prefer {cell.control} to {cell.treatment} {where}."


def _ways_to_go_on(experiment: Experiment, window: Window, cells: Sequence[CellResult]) -> list[str]:
    """What could decide the inconclusive cells."""
    undecided = [comparison for comparison in window.comparisons if comparison.verdict == "inconclusive"]
    extendable = [
        cell
        for cell, comparison in zip(cells, window.comparisons, strict=True)
        if not comparison.settled and not comparison.objected
    ]
    steps = []
    if any(comparison.unfair and not comparison.one_look for comparison in undecided):
        steps.append(
            "Use `effortgate compare` on finished runs. For a live verdict, start a new experiment and let "
            "`effortgate run` or `effortgate select` choose the arms."
        )
    elif any(comparison.objected for comparison in undecided):
        steps.append("More sessions will not cure arms that differ in more than their rewards: fix that cause first.")
    if extendable:
        steps += _outlook(extendable)
        if experiment.stopped_at:
            steps.append("It is stopped, so going on takes a new experiment.")
        else:
            steps.append(f"`effortgate experiment extend {shlex.quote(experiment.name)}` goes on to the next look.")
    elif any(comparison.one_look for comparison in undecided):
        steps.append("History gets one look only, so going on takes a new experiment, without --since.")
    elif any(comparison.closed for comparison in undecided):
        steps.append("The last planned look has passed, so going on takes a new experiment.")
    return steps


def _outlook(extendable: Sequence[CellResult]) -> list[str]:
    if needed := max(cell.sessions_needed or 0 for cell in extendable):
        return [f"Equal arms would need about {needed:,} more sessions each."]
    if any(cell.low is not None for cell in extendable):
        return ["No planned look is likely to show equal arms to be no worse, though a real difference may show."]
    return []
