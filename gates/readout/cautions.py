"""A readout's warnings: what to keep in mind before trusting it."""

from collections.abc import Iterator, Sequence

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.means import OTHER_SESSIONS
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.readout.fairness import tasks_of
from effortgate.gates.readout.looks import Comparison
from effortgate.gates.readout.results import CellResult, FirstGiven
from effortgate.gates.readout.sentences import place
from effortgate.gates.readout.validity import count_rewarded_crashes
from effortgate.gates.readout.window import Window
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief

MIN_EQUAL_REWARDS = 10
"""Before release, fewer equal rewards than this are no news."""
MANY_REPEATS = 2
"""From this many sessions a task on, an arm's sessions are a few tasks repeated."""


def warnings(
    experiment: Experiment, window: Window, counted: Sequence[Observation], cells: Sequence[CellResult]
) -> list[str]:
    """What to know about the `counted` sessions, and about the way that the cells were decided."""
    sessions = [seen.session for seen in counted if seen.session]
    found = list(_about_design(experiment, counted))
    for cell, comparison in zip(cells, window.comparisons, strict=True):
        found += _about_look(experiment, cell, comparison)
    found += _about_equal_rewards(experiment, counted, cells)
    found += about_journals([seen.source for seen in counted])
    found += about_crashes(sessions)
    found += _about_efforts(experiment, sessions)
    if any(cell.cost_ratio for cell in cells):
        found += about_costs(sessions)
    if flagged := sum(session.flagged for session in sessions):
        found.append(f"The guard flagged {plural(flagged, 'session')}; intermediate rewards never count.")
    return list(dict.fromkeys(found))


def what_changed(first: FirstGiven, cells: Sequence[CellResult], only_rules_changed: bool) -> str:
    """The warning for a readout that is no longer as it was first given."""
    if first.verdicts == [cell.verdict for cell in cells]:
        return f"Late or corrected data changed the figures since {minute(first.at)}, but no verdict."
    cause = "A correction to the gate's rule" if only_rules_changed else "Late or corrected data"
    return f"{cause} changed this readout. First given on {minute(first.at)}: {first.summary}"


def about_earlier_cut(first: FirstGiven, cells: Sequence[CellResult], data_changed: bool) -> str:
    """The warning for a readout that an earlier version gave from an unfair cut, whether or not a verdict differs."""
    cause = "A correction to the gate's rule" + (", and late or corrected data," if data_changed else "")
    why = "An earlier version took each arm's earliest sessions, which can favour one arm."
    if first.verdicts == [cell.verdict for cell in cells]:
        return f"{cause} changed the figures since {minute(first.at)}, but no verdict. {why}"
    return f"{cause} changed this readout. {why} First given on {minute(first.at)}: {first.summary}"


def _about_look(experiment: Experiment, cell: CellResult, comparison: Comparison) -> Iterator[str]:
    what = f"{cell.treatment} against {cell.control} {place(experiment, cell)}"
    if look := comparison.one_look:
        way = "by task" if look.paired else "not by task, so the work may differ"
        yield (
            f"As {comparison.unfair}, {what} is one look at all that had ended by "
            f"{minute(experiment.started_at)}, {way}. Later sessions do not count."
        )
        for arm, figures in ((cell.control, look.control), (cell.treatment, look.treatment)):
            if figures.unshared:
                yield (
                    f"{what} leaves out {plural(figures.unshared, 'session')} on tasks that only {arm} ran. "
                    "If the other arm failed those and logged nothing, that flatters it."
                )
    elif comparison.looks and not comparison.unfair:
        standing = comparison.looks[-1]
        arms = [arm for arm in (standing.control, standing.treatment) if arm]
        if any(len(arm) >= MANY_REPEATS * tasks_of(arm).size for arm in arms):
            tasks = tasks_of([*standing.control, *standing.treatment]).size
            yield f"{what} rests on {plural(tasks, 'repeated task')}, and may not hold for other tasks."


def _about_equal_rewards(
    experiment: Experiment, counted: Sequence[Observation], cells: Sequence[CellResult]
) -> Iterator[str]:
    rewards: dict[Cell | None, list[float]] = {}
    for seen in counted:
        rewards.setdefault(seen.cell, []).append(seen.reward)
    for cell in cells:
        in_cell = rewards.get(cell.key, [])
        enough = len(in_cell) >= (2 if cell.verdict else MIN_EQUAL_REWARDS)
        if enough and len(set(in_cell)) == 1:
            yield (
                f"Every reward {place(experiment, cell)} is equal ({in_cell[0]:g}), so these sessions do not tell the "
                "arms apart. Make sure that the same check or grader can give another reward."
            )


def about_journals(reward_sources: Sequence[str | None]) -> Iterator[str]:
    """`reward_sources` has the source of each counted reward."""
    if graded := reward_sources.count("journal"):
        yield (
            f"{graded:,} of {plural(len(reward_sources), 'reward')} are journal grades. They count what the agent "
            "reported, not what it did, so an arm that lists more can look better."
        )


def about_crashes(sessions: Sequence[SessionBrief]) -> Iterator[str]:
    if crashes := count_rewarded_crashes(sessions):
        yield (
            f"A check rewarded {plural(crashes, 'session')} that crashed or timed out. "
            "Make sure that it fails on unfinished work."
        )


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
    yield from about_partial_costs(sessions)


def about_partial_costs(sessions: Sequence[SessionBrief]) -> Iterator[str]:
    if partial := sum(session.cost_source == "partial" for session in sessions):
        yield (
            f"The cost of {plural(partial, 'session')} is partial: it leaves out calls that have no price, so the "
            "cost ratio may be off. Add their model to [prices] in the settings."
        )
    if split := sum(OTHER_SESSIONS in session.tags for session in sessions):
        yield (
            f"The cost of {plural(split, 'session')} is partial: `run`'s command also worked in other sessions, as it "
            f"does after /clear, so the cost ratio may be off. They have the tag {OTHER_SESSIONS}."
        )
