"""A readout in words: the answer, what to distrust, and what to do next."""

import shlex
from collections import Counter
from collections.abc import Sequence

from effortgate.experiments.definition import Experiment
from effortgate.gates.grader.drift import Alarm
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.readout.results import CellResult, FirstGiven
from effortgate.gates.readout.window import Window
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import plural, times
from effortgate.tracking.sessions.reasons import in_words

_RELATIONS = {"better": "is better than", "worse": "is worse than", "no_worse": "is no worse than"}


def place(experiment: Experiment, cell: CellResult) -> str:
    """`for triage`, with the model where the experiment has several."""
    where = f"for {cell.category}"
    if experiment.pool:
        where = f"across {', '.join(experiment.categories) or 'all categories'}"
    return where + (f" on {cell.model}" if len(experiment.models) > 1 else "")


def finding(experiment: Experiment, cell: CellResult) -> str:
    if cell.verdict not in _RELATIONS:
        return f"{cell.treatment} against {cell.control} is inconclusive {place(experiment, cell)} ({cell.reason})"
    cost = f", at {times(cell.cost_ratio)} the cost" if cell.cost_ratio else ""
    return f"{cell.treatment} {_RELATIONS[cell.verdict]} {cell.control} {place(experiment, cell)}{cost}"


def summary(experiment: Experiment, window: Window, cells: Sequence[CellResult], excluded: dict[str, int]) -> str:
    if window.state == "not_started":
        if not excluded:
            return f"Not started: no session has ended since {minute(experiment.counts_from)}."
        return f"Not started: no session is attributable yet. Left out: {in_words(excluded)}."
    if window.state == "observing":
        if window.waiting_for:
            return f"No verdict yet: the look waits for {plural(window.waiting_for, 'assigned session')} to come back."
        short = {
            (cell.model, cell.category, arm): cell.target - n
            for cell in cells
            for arm, n in ((cell.control, cell.n_control), (cell.treatment, cell.n_treatment))
            if cell.target and n < cell.target
        }
        by = f", or on {minute(window.cutoff)}" if window.cutoff else ""
        return f"No verdict yet: the gate releases after {plural(sum(short.values()), 'more session')}{by}."
    if len(cells) <= 3:
        return "; ".join(finding(experiment, cell) for cell in cells) + "."
    parts = []
    for treatment in experiment.treatments:
        counts = Counter(cell.verdict or "" for cell in cells if cell.treatment == treatment)
        tally = ", ".join(f"{verdict.replace('_', ' ')} in {plural(n, 'cell')}" for verdict, n in counts.most_common())
        parts.append(f"against {experiment.control}, {treatment} is {tally}")
    return "; ".join(parts) + "."


def warnings(
    experiment: Experiment,
    counted: Sequence[Observation],
    cells: Sequence[CellResult],
    first: FirstGiven | None,
    alarms: Sequence[Alarm],
) -> list[str]:
    found = []
    if first and (first.verdicts != [cell.verdict for cell in cells]):
        found.append(f"Late or corrected data changed this readout. First given on {minute(first.at)}: {first.summary}")
    elif first:
        found.append(f"Late or corrected data changed the figures since {minute(first.at)}, but no verdict.")
    if chosen := sum(not seen.randomised for seen in counted):
        found.append(
            f"Observational: {chosen:,} of {plural(len(counted), 'session')} were not assigned at random, so a "
            "difference may come from the work that each arm was given."
        )
    if experiment.since:
        found.append(f"Retrospective: it admits sessions from {minute(experiment.since)}, chosen with hindsight.")
    sessions = [seen.row for seen in counted if seen.row]
    if experiment.trust_hint and (hints := sum(row.effort_source == "hint" for row in sessions)):
        found.append(f"For {plural(hints, 'session')} the effort is only what was selected.")
    if mismatched := sum(row.effort_mismatch for row in sessions):
        found.append(f"{plural(mismatched, 'session')} ran another effort than selected; the one that ran counts.")
    if any(cell.cost_ratio for cell in cells) and (unpriced := sum(row.cost_usd is None for row in sessions)):
        found.append(f"The cost ratio leaves out {plural(unpriced, 'session')} of unknown cost.")
    if ran_out := sum(row.flagged for row in sessions):
        found.append(f"The guard flagged {plural(ran_out, 'session')}; intermediate rewards never count.")
    found += [f"Grader alarm: {alarm.sentence} Run `effortgate audit`." for alarm in alarms]
    return found


def _supports_switch(cell: CellResult) -> bool:
    """Whether the verdict supports a switch to the treatment."""
    cheaper = (
        cell.cost_control is not None and cell.cost_treatment is not None and cell.cost_treatment < cell.cost_control
    )
    return cell.verdict == "better" or (cell.verdict == "no_worse" and cheaper)


def recommended(cells: Sequence[CellResult]) -> list[CellResult]:
    """At most one treatment for each cell: the best of those that are better, else the cheapest that is no worse."""

    def merit(cell: CellResult) -> tuple[bool, float]:
        better = cell.verdict == "better"
        return better, (cell.mean_treatment or 0.0) if better else -(cell.cost_treatment or 0.0)

    best = {(cell.model, cell.category): cell for cell in sorted(filter(_supports_switch, cells), key=merit)}
    return [cell for cell in cells if best.get((cell.model, cell.category)) is cell]


def next_step(experiment: Experiment, window: Window, cells: Sequence[CellResult], excluded: dict[str, int]) -> str:
    if window.state == "not_started":
        history = (
            " To read out earlier sessions, start an experiment with --since." if "before_start" in excluded else ""
        )
        return f"Run sessions in its cells; `effortgate doctor` finds the broken link if they do not count.{history}"
    if window.waiting_for:
        return (
            "Log each with `effortgate log --assignment`. One that does not come back expires after "
            "routing.assignment_hours, and is left out."
        )
    if window.state == "observing":
        return "Keep running sessions; `effortgate run` and `effortgate select` hand out the arms evenly."
    steps, chosen = [], {(cell.model, cell.category): cell for cell in recommended(cells)}
    for cell in cells:
        if winner := chosen.get((cell.model, cell.category)):
            if cell is winner:
                rivals = [
                    c.treatment
                    for c in cells
                    if c is not cell and c.model == cell.model and c.category == cell.category and _supports_switch(c)
                ]
                also = f" ({', '.join(rivals)} passed too; treatments are not tested against each other)"
                steps.append(f"Use {cell.treatment} {place(experiment, cell)}{also if rivals else ''}.")
        elif cell.verdict == "no_worse" and None in (cell.cost_control, cell.cost_treatment):
            either = f"whichever of {cell.treatment} and {cell.control} is cheaper"
            steps.append(f"Use {either} {place(experiment, cell)}; no cost was logged.")
        elif cell.verdict != "inconclusive" and len(experiment.treatments) == 1:
            steps.append(f"Keep {cell.control} {place(experiment, cell)}.")
        elif cell.verdict != "inconclusive":
            steps.append(f"Prefer {cell.control} to {cell.treatment} {place(experiment, cell)}.")
    undecided = [(cell, c) for cell, c in zip(cells, window.comparisons, strict=True) if cell.verdict == "inconclusive"]
    if any(comparison.objected for _, comparison in undecided):
        steps.append("More sessions will not cure arms that differ in more than their rewards: fix that cause first.")
    if reopenable := [cell for cell, comparison in undecided if not cell.closed and not comparison.objected]:
        needed = max((cell.sessions_needed or 0 for cell in reopenable), default=0)
        outlook = f"Equal arms would need about {needed:,} more sessions each. " if needed else ""
        if not needed and any(cell.low is not None for cell in reopenable):
            outlook = "No planned look is likely to show equal arms to be no worse, though a real difference may show. "
        command = f"`effortgate experiment extend {shlex.quote(experiment.name)}` goes on to the next look."
        steps.append(
            outlook + ("It is stopped, so going on takes a new experiment." if experiment.stopped_at else command)
        )
    elif any(cell.closed for cell, _ in undecided):
        steps.append("The last planned look has passed, so going on takes a new experiment.")
    return " ".join(steps)
