"""An experiment's window, replayed from its sessions: when it opened, when it released, and what was decided."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.attribution import Evidence
from effortgate.gates.readout.fairness import check_fairness
from effortgate.gates.readout.looks import Comparison, comparisons_of, decide
from effortgate.gates.stats.intervals import planned_sizes
from effortgate.tracking.basics.times import LATEST

WINDOW_RULES = 2
"""Raise this when the same sessions could give another window: what an earlier version cached is then passed over."""

State = Literal["not_started", "observing", "conclusive", "inconclusive"]


@dataclass
class Window:
    state: State
    comparisons: list[Comparison]
    opened_at: datetime | None = None
    cutoff: datetime | None = None
    """The time of the last look, or while observing the time by which it will come."""
    released_at: datetime | None = None
    """The cutoff, or later if the look had to wait for assignments."""
    stage: int = 0
    """How many extensions are in effect."""
    waiting_for: int = 0
    """Assignments that hold up a look that is due."""
    targets: dict[int, int] = field(default_factory=dict)
    """While observing: for each open comparison's index, the count at which its look comes."""


def replay(experiment: Experiment, evidence: Evidence, now: datetime, rules: int = WINDOW_RULES) -> Window:
    """The window as it stands at `now`. It runs in stages: one from its opening, and one for each extension.

    Earlier `rules` give the window that a stored readout had. The first did not check that a look was fair.
    """
    comparisons = comparisons_of(experiment, evidence.observations)
    stopped_at = experiment.stopped_at or LATEST
    opened_at = _first_counted_end(evidence, stopped_at)
    if opened_at is None and stopped_at > now:
        return Window("not_started", comparisons)

    window = Window("observing", comparisons, opened_at)
    last_cutoff: datetime | None = None
    for stage, begun_at in enumerate([opened_at or stopped_at, *experiment.extensions]):
        undecided = [comparison for comparison in comparisons if not comparison.settled]
        if not undecided or last_cutoff == stopped_at:
            break
        full_at = max(_next_planned_time(comparison, last_cutoff) for comparison in undecided)
        out_of_time_at = max(begun_at, last_cutoff or begun_at) + timedelta(days=experiment.days)
        cutoff = min(full_at, out_of_time_at, stopped_at)
        waits_end = [wait.until for wait in evidence.waits if wait.assigned_at <= cutoff]
        releases_at = max([cutoff, *waits_end])
        window.stage = stage
        window.cutoff = cutoff

        if releases_at > now:
            _keep_observing(window, experiment, last_cutoff)
            if cutoff <= now:
                window.waiting_for = sum(until > now for until in waits_end)
            break
        for comparison in undecided:
            decide(experiment, comparison, opened_at or cutoff, cutoff)
            if rules >= 2:
                check_fairness(experiment, comparison, opened_at or cutoff)
        any_inconclusive = any(comparison.verdict == "inconclusive" for comparison in comparisons)
        window.state = "inconclusive" if any_inconclusive else "conclusive"
        window.released_at = releases_at
        last_cutoff = cutoff
    _cover_history(window, min(experiment.started_at, now))
    return window


def _cover_history(window: Window, history_ends: datetime) -> None:
    """Make the window hold the sessions of any comparison that took one look at all history."""
    took_one_look = [comparison.one_look is not None for comparison in window.comparisons]
    if window.cutoff is None or not any(took_one_look):
        return
    window.cutoff = history_ends if all(took_one_look) else max(window.cutoff, history_ends)
    if window.released_at:
        window.released_at = max(window.released_at, history_ends)


def _first_counted_end(evidence: Evidence, stopped_at: datetime) -> datetime | None:
    for seen in evidence.observations:
        if seen.reason is None and seen.entered <= stopped_at:
            return seen.ended
    return None


def _planned_looks_taken(comparison: Comparison, last_cutoff: datetime | None) -> int:
    return bisect_right(comparison.planned_at, last_cutoff) if last_cutoff else 0


def _next_planned_time(comparison: Comparison, last_cutoff: datetime | None) -> datetime:
    """When the comparison reached its next planned size, or `LATEST` if it has not."""
    taken = _planned_looks_taken(comparison, last_cutoff)
    return comparison.planned_at[taken] if taken < len(comparison.planned_at) else LATEST


def _keep_observing(window: Window, experiment: Experiment, last_cutoff: datetime | None) -> None:
    window.state = "observing"
    window.released_at = None
    sizes = planned_sizes(experiment.per_cell)
    for index, comparison in enumerate(window.comparisons):
        if not comparison.settled:
            window.targets[index] = sizes[_planned_looks_taken(comparison, last_cutoff)]
            comparison.reopen()
