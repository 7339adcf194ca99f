"""`gate`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command, experiment_names
from effortgate.cli.output import say, show_json
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, plural, times
from effortgate.tracking.sessions.reasons import in_words

if TYPE_CHECKING:
    from effortgate.gates.readout.results import CellResult, Readout

EXIT_STATUS = {"conclusive": 0, "inconclusive": 3, "observing": 4, "not_started": 5}
BAR = 24


def words(name: str) -> str:
    return name.replace("_", " ")


def show_readout(readout: "Readout", preface: str = "") -> None:
    say(preface + readout.summary, lead=True)
    say()
    say(", ".join([words(readout.state), readout.design, *["retrospective"] * readout.retrospective]), "State     ")
    if readout.opened_at:
        end = f"to {minute(readout.released_at)}" if readout.released_at else "and still open"
        say(f"from {minute(readout.opened_at)} {end}", "Window    ")
    for cell in readout.cells:
        say()
        _show_cell(cell)
    if readout.excluded:
        say()
        for index, (arm, counts) in enumerate(sorted(readout.excluded_by_arm.items(), key=lambda i: i[0] == "unknown")):
            say(
                ("" if arm == "unknown" else f"from {arm}: ") + in_words(counts),
                "Left out  " if index == 0 else " " * 10,
            )
    if readout.warnings:
        say()
    for warning in readout.warnings:
        say(warning, "Warning   ")
    say()
    if readout.released_at and readout.sessions_since_release:
        use = "an extension counts them" if readout.state == "inconclusive" else "the verdict rests on those before"
        say(f"{plural(readout.sessions_since_release, 'session')} ended after the release; {use}.", "Since     ")
    say(readout.next_step, "Next      ")


def _show_cell(cell: "CellResult") -> None:
    title = f"{' · '.join(filter(None, (cell.category, cell.model)))}: {cell.treatment} against {cell.control}"
    say(title)
    if cell.verdict is None:
        width = max(len(cell.control), len(cell.treatment))
        for arm, n in ((cell.control, cell.n_control), (cell.treatment, cell.n_treatment)):
            filled = min(BAR, BAR * n // (cell.target or 1))
            say(f"{arm:<{width}} [{'#' * filled}{'.' * (BAR - filled)}] {n} of {cell.target}", "  ")
        return
    first = f" (first given as {words(cell.first_verdict)})" if cell.first_verdict else ""
    say(words(cell.verdict) + first + (f": {cell.reason}" if cell.reason else ""), "  verdict   ")
    say(f"{cell.n_treatment} against {cell.n_control}", "  sessions  ")
    if cell.difference is not None:
        means = f"{cell.mean_treatment:.3f} against {cell.mean_control:.3f}"
        say(f"{means}: {cell.difference:+.3f}, from {cell.low:+.3f} to {cell.high:+.3f}", "  reward    ")
    if cell.cost_ratio and cell.cost_ratio_low and cell.cost_ratio_high:
        means = f"{dollars(cell.cost_treatment or 0)} against {dollars(cell.cost_control or 0)}"
        say(
            f"{means}: {times(cell.cost_ratio)}, from {times(cell.cost_ratio_low)} to {times(cell.cost_ratio_high)}",
            "  cost      ",
        )
    if cell.flagged_control or cell.flagged_treatment:
        say(f"{cell.flagged_treatment or 0:.0%} against {cell.flagged_control or 0:.0%}", "  flagged   ")
    if cell.sessions_needed:
        say(f"about {cell.sessions_needed} more sessions for each arm", "  needed    ")


def show_gates(readouts: Sequence["Readout"]) -> None:
    for readout in readouts:
        labels = [
            words(readout.state),
            *["observational"] * (readout.design == "observational" and bool(readout.opened_at)),
        ]
        changed = ["changed since first given"] * bool(readout.first_given)
        say(f"{readout.experiment}: {', '.join(labels + changed + ['grader alarm'] * bool(readout.alarms))}", lead=True)
        say(readout.summary, "  ")


@command("gate", "effortgate gate triage-medium", "effortgate gate triage-medium --at 2026-03-01T00:00:00Z")
@click.argument("name", required=False, shell_complete=experiment_names)
@click.option("--at", metavar="TIME", help="Use the sessions that had ended by then, and store nothing.")
def gate(home: str | None, as_json: bool, name: str | None, at: str | None) -> None:
    """Say what an experiment lets you conclude, or list all gates.

    With NAME the exit status is 0 for conclusive, 3 for inconclusive, 4 for observing and 5 for not started.
    """
    if name is not None:
        readout = effortgate.gate(name, at=at, home=home)
        show_json(readout) if as_json else show_readout(readout)
        raise SystemExit(EXIT_STATUS[readout.state])
    readouts = effortgate.gate(at=at, home=home)
    if as_json:
        show_json(readouts)
    elif readouts:
        show_gates(readouts)
    else:
        say("There is no experiment yet. `effortgate experiment start --help` shows how to start one.")
