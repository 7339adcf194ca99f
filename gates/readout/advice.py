"""What to do after a readout."""

import shlex
from collections.abc import Sequence

from effortgate.experiments.assignment import launch_of
from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.readout.client_settings import AdvisedArm, ClientSetting, client_settings
from effortgate.gates.readout.results import CellResult
from effortgate.gates.readout.sentences import lacks_a_cost, may_keep_control, place, recommended, supports_switch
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


def advised_arms(cells: Sequence[CellResult]) -> dict[Cell, str]:
    """The control or the treatment to use, in each cell where the verdicts name one."""
    by_cell: dict[Cell, list[CellResult]] = {}
    for cell in cells:
        by_cell.setdefault(cell.key, []).append(cell)
    advised = {}
    for key, results in by_cell.items():
        if winners := recommended(results):
            advised[key] = winners[0].treatment
        elif may_keep_control(results):
            advised[key] = results[0].control
    return advised


def settings_for(experiment: Experiment, cells: Sequence[CellResult], work: str | None = None) -> list[ClientSetting]:
    """The client's settings for the advised arms. `work` says what the advice is for, if its categories do not."""
    advised = []
    for cell, arm in advised_arms(cells).items():
        categories = experiment.categories if experiment.pool else [cell.category]
        launched = launch_of(experiment, cell, arm).arm
        advised.append(AdvisedArm(launched, [work] if work else categories))
    return client_settings(experiment.vary, advised)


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
    if lacks_a_cost(cell):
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
