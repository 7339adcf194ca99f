"""An experiment's window, worked out from its sessions: when it opened, when it looked, and when it released."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.live.observations import Observation, Observed, arm_sessions
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Verdict, planned_sizes
from effortgate.gates.verdict.evidence import Evidence, Work
from effortgate.gates.verdict.judge import Ruling, judge
from effortgate.gates.verdict.objections import IN_TURN, LIFTED_BY_MORE_DATA, unfair_look, why_unfair
from effortgate.gates.verdict.results import State
from effortgate.tracking.basics.times import LATEST

WINDOW_RULES = 3
"""Raise this when the same sessions could give another window: what an earlier version cached is then passed over."""


class Look(NamedTuple):
    at: datetime
    planned: bool
    ruling: Ruling

    @property
    def counts(self) -> tuple[int, int]:
        control, treatment = self.ruling.evidence.arms
        return len(control.counted), len(treatment.counted)

    @property
    def n(self) -> int:
        return min(self.counts)


@dataclass
class Series:
    """The looks at one treatment against the control in one cell."""

    cell: Cell
    treatment: str
    seen: tuple[list[Observation], list[Observation]]
    """All of the control's observations and all of the treatment's, counted or not."""
    planned_at: list[datetime] = field(default_factory=list)
    """The times of the planned looks that have been reached."""
    looks: list[Look] = field(default_factory=list)
    ruling: Ruling | None = None
    """That of the last look, or of the single look at history that stands in for unfair ones. None while observing."""
    unfair: str | None = None
    """Why the looks would favour one arm."""
    closed: bool = False
    """Whether it has had its last planned look."""

    @property
    def verdict(self) -> Verdict | None:
        return self.ruling.verdict if self.ruling else None

    @property
    def took_one_look(self) -> bool:
        return self.ruling is not None and self.ruling.evidence.rule == "one_look"

    @property
    def settled(self) -> bool:
        """Whether no extension can change it."""
        return self.closed or self.verdict not in (None, "inconclusive")

    def counted(self, until: datetime) -> list[list[Observation]]:
        """The control's and the treatment's observations that a look at this time counts."""
        return [[seen for seen in arm if seen.reason is None and seen.entered <= until] for arm in self.seen]

    def looks_due(self, cutoff: datetime | None) -> int:
        return bisect_right(self.planned_at, cutoff) if cutoff else 0

    def next_look_after(self, cutoff: datetime | None) -> datetime:
        """When it reached its next planned size, or `LATEST` if it has not."""
        due = self.looks_due(cutoff)
        return self.planned_at[due] if due < len(self.planned_at) else LATEST


@dataclass
class Window:
    state: State
    series: list[Series]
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
    """While observing: for each open series' index, the count at which its look comes."""
    looked_at: datetime | None = None
    """The cutoff of the last stage that has ended."""

    def until(self, now: datetime) -> datetime:
        return min(self.cutoff or now, now)


def window_of(experiment: Experiment, observed: Observed, now: datetime) -> Window:
    """The window as it stands at `now`. It runs in stages: one from its opening, and one for each extension."""
    all_series = _series_of(experiment, observed.observations)
    stopped_at = experiment.stopped_at or LATEST
    counted = (seen for seen in observed.observations if seen.reason is None and seen.entered <= stopped_at)
    opened_at = next((seen.ended for seen in counted), None)
    if opened_at is None and stopped_at > now:
        return Window("not_started", all_series)

    window = Window("observing", all_series, opened_at)
    for stage, begun_at in enumerate([opened_at or stopped_at, *experiment.extensions]):
        undecided = [series for series in all_series if not series.settled]
        if not undecided or window.looked_at == stopped_at:
            break
        full_at = max(series.next_look_after(window.looked_at) for series in undecided)
        out_of_time_at = max(begun_at, window.looked_at or begun_at) + timedelta(days=experiment.days)
        cutoff = min(full_at, out_of_time_at, stopped_at)
        waits_end = [wait.until for wait in observed.waits if wait.assigned_at <= cutoff]
        releases_at = max([cutoff, *waits_end])
        window.stage = stage
        window.cutoff = cutoff

        if releases_at > now:
            _keep_observing(window, experiment)
            if cutoff <= now:
                window.waiting_for = sum(until > now for until in waits_end)
            break
        for series in undecided:
            _decide(experiment, series, opened_at or cutoff, cutoff)
        is_open = any(series.verdict == "inconclusive" for series in all_series)
        window.state = "inconclusive" if is_open else "conclusive"
        window.released_at = releases_at
        window.looked_at = cutoff
    _cover_history(window, min(experiment.started_at, now))
    return window


def series_alpha(experiment: Experiment) -> float:
    """The chance of a false verdict that each treatment may take in each cell."""
    return intervals.ALPHA / (len(experiment.cells) * len(experiment.treatments))


def look_share(experiment: Experiment, planned: bool) -> float:
    """The part of that chance which one look spends."""
    return series_alpha(experiment) * (intervals.PLANNED_SHARE if planned else intervals.UNPLANNED_SHARE)


def work_of(experiment: Experiment, cell: Cell) -> Work:
    place = (
        f"across {', '.join(experiment.categories) or 'all categories'}" if experiment.pool else f"for {cell.category}"
    )
    if len(experiment.models) > 1:
        place += f" on {cell.model}"
    categories = tuple(experiment.categories) if experiment.pool else (cell.category,)
    return Work(experiment.vary, experiment.harness, cell.model, experiment.effort, categories, place)


def _series_of(experiment: Experiment, observations: list[Observation]) -> list[Series]:
    by_arm: dict[tuple[Cell | None, str | None], list[Observation]] = {}
    for seen in observations:
        by_arm.setdefault((seen.cell, seen.arm), []).append(seen)

    all_series = []
    for cell in experiment.cells:
        for treatment in experiment.treatments:
            both = by_arm.get((cell, experiment.control), []), by_arm.get((cell, treatment), [])
            series = Series(cell, treatment, both)
            counted = series.counted(LATEST)
            reached = [size for size in planned_sizes(experiment.per_cell) if size <= min(map(len, counted))]
            series.planned_at = [max(arm[size - 1].ended for arm in counted) for size in reached]
            all_series.append(series)
    return all_series


def _decide(experiment: Experiment, series: Series, opened_at: datetime, cutoff: datetime) -> None:
    """Take the planned looks up to the first verdict. Without one, also an unplanned look at any sessions since."""

    def look(at: datetime, planned: bool) -> Look:
        return Look(at, planned, judge(_evidence(experiment, series, opened_at, at, cutoff, planned)))

    planned_times = series.planned_at[: series.looks_due(cutoff)]
    series.closed = len(planned_times) == len(intervals.LOOK_MULTIPLES)
    series.looks = []
    for at in dict.fromkeys(planned_times):  # sizes that were reached at one moment make one look
        series.looks.append(look(at, planned=True))
        ruling = series.looks[-1].ruling
        if ruling.estimate.verdict != "inconclusive" and ruling.objection not in LIFTED_BY_MORE_DATA:
            break
    else:
        has_news = not series.looks or series.looks[-1].counts != tuple(map(len, series.counted(cutoff)))
        if has_news and not series.closed:
            series.looks.append(look(cutoff, planned=False))

    series.ruling = series.looks[-1].ruling
    series.unfair = why_unfair(series.ruling.evidence) if series.ruling.objection is unfair_look else None
    if experiment.since and (series.unfair or series.looks[-1].n == 0):
        _look_once_at_history(experiment, series)


def _evidence(
    experiment: Experiment, series: Series, opened_at: datetime, at: datetime, cutoff: datetime, planned: bool
) -> Evidence:
    in_window = [
        [seen for seen in arm if opened_at <= seen.ended and seen.entered <= cutoff and at < seen.back_at]
        for arm in series.seen
    ]
    control, treatment = ([seen for seen in arm if seen.entered <= at] for arm in in_window)
    assigned = [sum(seen.randomised for seen in arm if seen.reason is None) for arm in in_window]
    return Evidence(
        control=arm_sessions(experiment.control, control),
        treatment=arm_sessions(series.treatment, treatment),
        rule="live",
        alpha=look_share(experiment, planned),
        margin=experiment.margin,
        work=work_of(experiment, series.cell),
        randomised=all(seen.randomised for seen in (*control, *treatment) if seen.reason is None),
        window=(arm_sessions(experiment.control, in_window[0]), arm_sessions(series.treatment, in_window[1])),
        assigned=(assigned[0], assigned[1]),
    )


def _look_once_at_history(experiment: Experiment, series: Series) -> None:
    """What had ended when the experiment started does not grow, so a look at all of it is never repeated."""
    control, treatment = (
        arm_sessions(name, [seen for seen in arm if seen.ended <= experiment.started_at])
        for name, arm in zip((experiment.control, series.treatment), series.seen, strict=True)
    )
    if control.counted and treatment.counted:
        work = work_of(experiment, series.cell)
        series.ruling = judge(
            Evidence(control, treatment, "one_look", series_alpha(experiment), experiment.margin, work)
        )
        series.unfair = series.unfair or IN_TURN
        series.looks = []
        series.closed = True


def _cover_history(window: Window, history_ends: datetime) -> None:
    """Make the window hold the sessions of any series that took one look at all history."""
    took_one_look = [series.took_one_look for series in window.series]
    if window.cutoff is None or not any(took_one_look):
        return
    window.cutoff = history_ends if all(took_one_look) else max(window.cutoff, history_ends)
    if window.released_at:
        window.released_at = max(window.released_at, history_ends)


def _keep_observing(window: Window, experiment: Experiment) -> None:
    """An inconclusive verdict is withdrawn while an extension is observing."""
    window.state = "observing"
    window.released_at = None
    sizes = planned_sizes(experiment.per_cell)
    for index, series in enumerate(window.series):
        if not series.settled:
            window.targets[index] = sizes[series.looks_due(window.looked_at)]
            series.looks, series.ruling, series.unfair = [], None, None
