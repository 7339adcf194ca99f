"""`gate`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import command, experiment_names
from effortgate.cli.output import say, show_json
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import dollars, plural
from effortgate.tracking.sessions.reasons import in_words

if TYPE_CHECKING:
    from effortgate.gates.readout.client_settings import ClientSetting
    from effortgate.gates.readout.results import CellResult, Readout

EXIT_STATUS = {"conclusive": 0, "inconclusive": 3, "observing": 4, "not_started": 5}
NO_EXPERIMENT = "There is no experiment yet. `effortgate experiment start --help` shows how to start one."
BAR_WIDTH = 24
LABEL_WIDTH = 10
CELL_LABEL_WIDTH = 12


@command("gate", "effortgate gate triage-medium", "effortgate gate triage-medium --at 2026-03-01T00:00:00Z")
@click.argument("name", required=False, shell_complete=experiment_names)
@click.option("--at", metavar="TIME", help="Use the sessions that had ended by then, and store nothing.")
def gate(home: str | None, as_json: bool, name: str | None, at: str | None) -> None:
    """Say what an experiment lets you conclude, or list all gates.

    With NAME the exit status is 0 for conclusive, 3 for inconclusive, 4 for observing and 5 for not started.
    """
    if name is None:
        readouts = effortgate.gate(at=at, home=home)
        if as_json:
            show_json(readouts)
        elif readouts:
            show_gates(readouts)
        else:
            say(NO_EXPERIMENT)
        return

    readout = effortgate.gate(name, at=at, home=home)
    if as_json:
        show_json(readout)
    else:
        show_readout(readout)
    raise SystemExit(EXIT_STATUS[readout.state])


def words(name: str) -> str:
    """A state or a verdict as people write it."""
    return name.replace("_", " ")


def show_gates(readouts: Sequence["Readout"]) -> None:
    """Each readout in two lines."""
    for readout in readouts:
        labels = [words(readout.state)]
        if readout.design == "observational" and readout.opened_at:
            labels.append("observational")
        if readout.first_given:
            labels.append("changed since first given")
        if readout.alarms:
            labels.append("grader alarm")
        say(f"{readout.experiment}: {', '.join(labels)}", lead=True)
        say(readout.summary, "  ")


def show_readout(readout: "Readout", preface: str = "") -> None:
    """A whole readout: the answer, the evidence, and the next step."""
    say(preface + readout.summary, lead=True)
    say()
    _show_window(readout)
    for cell in readout.cells:
        say()
        show_cell(cell)
    if readout.excluded:
        say()
        _show_left_out(readout.excluded_by_arm)
    if readout.warnings:
        say()
    for warning in readout.warnings:
        _fact("Warning", warning)
    say()
    if readout.released_at and readout.sessions_since_release:
        extendable = any(cell.verdict == "inconclusive" and not cell.closed for cell in readout.cells)
        use = "an extension counts them" if extendable else "the verdict rests on those before"
        _fact("Since", f"{plural(readout.sessions_since_release, 'session')} ended after the release; {use}.")
    _fact("Next", readout.next_step)
    show_client_settings(readout.client_settings)


def show_client_settings(settings: Sequence["ClientSetting"]) -> None:
    """Each line is printed whole, so that it can be pasted."""
    for setting in settings:
        _fact("Setting", setting.instruction)
        click.echo(" " * (LABEL_WIDTH + 2) + visible(setting.line))


def _fact(label: str, text: str) -> None:
    say(text, label.ljust(LABEL_WIDTH))


def _cell_fact(label: str, text: str) -> None:
    say(text, "  " + label.ljust(CELL_LABEL_WIDTH))


def _show_window(readout: "Readout") -> None:
    from effortgate.gates.replay.results import ReplayReadout

    labels = [words(readout.state), readout.design]
    if readout.retrospective:
        labels.append("retrospective")
    _fact("State", ", ".join(labels))
    _fact("Level", f"{readout.confidence:.0%} confidence, for all its cells and looks together")
    if readout.opened_at:
        end = f"to {minute(readout.released_at)}" if readout.released_at else "and still open"
        _fact("Window", f"from {minute(readout.opened_at)} {end}")
    if isinstance(readout, ReplayReadout):
        _fact("Spent", f"{dollars(readout.spent_usd)}, with any retries and attempts that were cut short")


def _show_left_out(excluded_by_arm: dict[str, dict[str, int]]) -> None:
    lines = [f"from {arm}: {in_words(counts)}" for arm, counts in excluded_by_arm.items() if arm != UNKNOWN]
    if UNKNOWN in excluded_by_arm:
        lines.append(in_words(excluded_by_arm[UNKNOWN]))
    for index, line in enumerate(lines):
        _fact("Left out" if index == 0 else "", line)


def show_cell(cell: "CellResult") -> None:
    """One comparison: its figures once it has a verdict, and its progress until then."""
    from effortgate.gates.readout.sentences import break_even_in_words

    place = f"{cell.category} · {cell.model}" if cell.model else cell.category
    say(f"{place}: {cell.treatment} against {cell.control}")
    if cell.verdict is None:
        _show_progress(cell)
        _show_reward(cell)  # a replay's figures may be read at any time
        _show_cost(cell)
        return

    verdict = words(cell.verdict)
    if cell.first_verdict:
        verdict += f" (first given as {words(cell.first_verdict)})"
    if cell.reason:
        verdict += f": {cell.reason}"
    _cell_fact("verdict", verdict)
    _cell_fact("sessions", f"{cell.n_treatment} against {cell.n_control}")
    if cell.paired:
        outcomes = f"{cell.tasks_won} won, {cell.tasks_lost} lost, {cell.tasks_tied} tied"
        _cell_fact("tasks", f"{cell.n_tasks} that both ran: {outcomes}")
    _show_reward(cell)
    _show_cost(cell)
    if break_even := break_even_in_words(cell):
        _cell_fact("break-even", break_even)
    if cell.flagged_control or cell.flagged_treatment:
        _cell_fact("flagged", f"{cell.flagged_treatment or 0:.0%} against {cell.flagged_control or 0:.0%}")
    if cell.sessions_needed:
        _cell_fact("needed", f"about {cell.sessions_needed} more sessions for each arm")


def _show_progress(cell: "CellResult") -> None:
    name_width = max(len(cell.control), len(cell.treatment))
    for arm, n in ((cell.control, cell.n_control), (cell.treatment, cell.n_treatment)):
        filled = min(BAR_WIDTH, BAR_WIDTH * n // (cell.target or 1))
        bar = ("#" * filled).ljust(BAR_WIDTH, ".")
        say(f"{arm:<{name_width}} [{bar}] {n} of {cell.target}", "  ")


def _show_reward(cell: "CellResult") -> None:
    if cell.difference is None:
        return
    means = f"{cell.mean_treatment:.3f} against {cell.mean_control:.3f}"
    interval = "" if cell.low is None else f", from {cell.low:+.3f} to {cell.high:+.3f}"
    _cell_fact("reward", f"{means}: {cell.difference:+.3f}{interval}")


def _show_cost(cell: "CellResult") -> None:
    if cell.cost_ratio:
        means = f"{dollars(cell.cost_treatment or 0)} against {dollars(cell.cost_control or 0)}"
        _cell_fact("cost", f"{means}: {cell.cost_ratio_in_words}")
