"""A readout's warnings: what to keep in mind before trusting it."""

from collections.abc import Iterator, Sequence

from effortgate.experiments.definition import Experiment
from effortgate.gates.grader.drift import Alarm
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.readout.results import CellResult, FirstGiven
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief


def warnings(
    experiment: Experiment,
    counted: Sequence[Observation],
    cells: Sequence[CellResult],
    first: FirstGiven | None,
    alarms: Sequence[Alarm],
) -> list[str]:
    """`first` is the readout as first given, if it has changed since."""
    sessions = [seen.session for seen in counted if seen.session]
    found = [_what_changed(first, cells)] if first else []
    found += _about_design(experiment, counted)
    found += _about_efforts(experiment, sessions)
    if any(cell.cost_ratio for cell in cells):
        found += about_costs(sessions)
    if flagged := sum(session.flagged for session in sessions):
        found.append(f"The guard flagged {plural(flagged, 'session')}; intermediate rewards never count.")
    found += [f"Grader alarm: {alarm.sentence} Run `effortgate audit`." for alarm in alarms]
    return found


def _what_changed(first: FirstGiven, cells: Sequence[CellResult]) -> str:
    if first.verdicts == [cell.verdict for cell in cells]:
        return f"Late or corrected data changed the figures since {minute(first.at)}, but no verdict."
    return f"Late or corrected data changed this readout. First given on {minute(first.at)}: {first.summary}"


def _about_design(experiment: Experiment, counted: Sequence[Observation]) -> Iterator[str]:
    if not_randomised := sum(not seen.randomised for seen in counted):
        yield (
            f"Observational: {not_randomised:,} of {plural(len(counted), 'session')} were not assigned at random, so a "
            "difference may come from the work that each arm was given."
        )
    if experiment.since:
        yield f"Retrospective: it admits sessions from {minute(experiment.since)}, chosen with hindsight."


def _about_efforts(experiment: Experiment, sessions: Sequence[SessionBrief]) -> Iterator[str]:
    if experiment.trust_hint and (hints := sum(session.effort_source == "hint" for session in sessions)):
        yield f"For {plural(hints, 'session')} the effort is only what was selected."
    if mismatched := sum(session.effort_mismatch for session in sessions):
        yield f"{plural(mismatched, 'session')} ran another effort than selected; the one that ran counts."


def about_costs(sessions: Sequence[SessionBrief]) -> Iterator[str]:
    """What a cost ratio over these sessions leaves out."""
    if unpriced := sum(session.cost_usd is None for session in sessions):
        yield f"The cost ratio leaves out {plural(unpriced, 'session')} of unknown cost."
