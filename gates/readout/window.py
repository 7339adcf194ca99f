"""An experiment's window, replayed from its sessions: when it opened, when it released, and each look on the way."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.readout.attribution import Evidence, Observation
from effortgate.gates.readout.validity import objection
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Interval, Sample, Verdict
from effortgate.tracking.basics.times import LATEST

WINDOW_RULES = 1
"""Raise this when the same sessions could give another window: what an earlier version cached is then passed over."""

State = Literal["not_started", "observing", "conclusive", "inconclusive"]


class Look(NamedTuple):
    at: datetime
    planned: bool
    p: float
    control: list[Observation]
    treatment: list[Observation]
    interval: Interval | None
    verdict: Verdict

    @property
    def n(self) -> int:
        return min(len(self.control), len(self.treatment))


@dataclass
class Comparison:
    """One treatment against the control in one cell."""

    cell: Cell
    treatment: str
    seen: tuple[list[Observation], list[Observation]]
    """The control's sessions and the treatment's, counted or not."""
    planned_at: list[datetime] = field(default_factory=list)
    """The times of the planned looks that have been reached."""
    looks: list[Look] = field(default_factory=list)
    """The last is the one that stands."""
    verdict: Verdict | None = None
    reason: str | None = None
    objected: bool = False
    closed: bool = False
    """Whether it has had its last planned look."""

    def counted(self, until: datetime) -> tuple[list[Observation], list[Observation]]:
        control, treatment = ([s for s in arm if s.reason is None and s.entered <= until] for arm in self.seen)
        return control, treatment

    @property
    def settled(self) -> bool:
        return self.closed or self.verdict not in (None, "inconclusive")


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


def look_share(experiment: Experiment, planned: bool, alpha: float = intervals.ALPHA) -> float:
    comparisons = len(experiment.cells) * len(experiment.treatments)
    return alpha / comparisons * (intervals.PLANNED_SHARE if planned else intervals.UNPLANNED_SHARE)


def replay(experiment: Experiment, evidence: Evidence, now: datetime) -> Window:
    comparisons = _comparisons(experiment, evidence.observations)
    stop = experiment.stopped_at or LATEST
    opened = next((s.ended for s in evidence.observations if s.reason is None and s.entered <= stop), None)
    if opened is None and stop > now:
        return Window("not_started", comparisons)

    window = Window("observing", comparisons, opened)
    days, sizes = timedelta(days=experiment.days), intervals.planned_sizes(experiment.per_cell)
    previous: datetime | None = None
    for stage, begun in enumerate([opened or stop, *experiment.extensions]):
        undecided = {index: c for index, c in enumerate(comparisons) if not c.settled}
        if not undecided or previous == stop:
            break
        taken = {i: bisect_right(c.planned_at, previous) if previous else 0 for i, c in undecided.items()}
        reached = max(c.planned_at[taken[i]] if taken[i] < len(c.planned_at) else LATEST for i, c in undecided.items())
        cutoff = min(reached, max(begun, previous or begun) + days, stop)
        back = [until for made, until in evidence.waits if made <= cutoff]
        window.stage, window.cutoff = stage, cutoff
        if max([cutoff, *back]) > now:
            window.state, window.released_at = "observing", None
            window.waiting_for = sum(until > now for until in back) if cutoff <= now else 0
            window.targets = {index: sizes[taken[index]] for index in undecided}
            for comparison in undecided.values():
                comparison.looks, comparison.verdict, comparison.reason, comparison.objected = [], None, None, False
            return window
        for comparison in undecided.values():
            _decide(experiment, comparison, opened or cutoff, cutoff)
        window.state = "inconclusive" if any(c.verdict == "inconclusive" for c in comparisons) else "conclusive"
        window.released_at, previous = max([cutoff, *back]), cutoff
    return window


def _comparisons(experiment: Experiment, observations: list[Observation]) -> list[Comparison]:
    by_arm: dict[tuple[Cell | None, str | None], list[Observation]] = {}
    for seen in observations:
        by_arm.setdefault((seen.cell, seen.arm), []).append(seen)
    comparisons = []
    for cell in experiment.cells:
        for treatment in experiment.treatments:
            arms = by_arm.get((cell, experiment.control), []), by_arm.get((cell, treatment), [])
            comparison = Comparison(cell, treatment, arms)
            a, b = comparison.counted(LATEST)
            sizes = [size for size in intervals.planned_sizes(experiment.per_cell) if size <= min(len(a), len(b))]
            comparison.planned_at = [max(a[size - 1].ended, b[size - 1].ended) for size in sizes]
            comparisons.append(comparison)
    return comparisons


def _decide(experiment: Experiment, comparison: Comparison, opened: datetime, cutoff: datetime) -> None:
    def look(at: datetime, planned: bool) -> Look:
        control, treatment = comparison.counted(at)
        p = look_share(experiment, planned)
        if min(len(control), len(treatment)) < 2:
            return Look(at, planned, p, control, treatment, None, "inconclusive")
        return Look(
            at,
            planned,
            p,
            control,
            treatment,
            *intervals.compare(rewards(control), rewards(treatment), p, experiment.margin),
        )

    planned = [at for at in comparison.planned_at if at <= cutoff]
    comparison.closed = len(planned) == len(intervals.LOOK_MULTIPLES)
    looks: list[Look] = []
    for at in dict.fromkeys(planned):
        looks.append(look(at, planned=True))
        if looks[-1].verdict != "inconclusive":
            break
    else:
        if not comparison.closed:
            last = look(cutoff, planned=False)
            if not looks or (len(last.control), len(last.treatment)) != (
                len(looks[-1].control),
                len(looks[-1].treatment),
            ):
                looks.append(last)

    names = experiment.control, comparison.treatment
    control, treatment = (
        [s for s in arm if opened <= s.ended and s.entered <= cutoff and s.back_at > looks[-1].at]
        for arm in comparison.seen
    )
    doubt = objection(control, treatment, names, experiment.pool)
    comparison.looks, comparison.objected = looks, doubt is not None
    comparison.verdict = "inconclusive" if doubt else looks[-1].verdict
    comparison.reason = (
        _why_not(looks[-1], names, doubt, experiment.margin) if comparison.verdict == "inconclusive" else None
    )


def _why_not(look: Look, names: tuple[str, str], doubt: str | None, margin: float) -> str:
    empty = [name for name, arm in zip(names, (look.control, look.treatment), strict=True) if not arm]
    if len(empty) == 2:
        return "the cell is empty"
    if empty:
        return f"{empty[0]} has no sessions" + (f", and {doubt}" if doubt else "")
    if doubt or look.interval is None:
        return doubt or "an arm has only one session"
    if look.interval.low > -margin:
        return "there are too few sessions to rule out rare failures"
    return "the interval is too wide to decide"


def rewards(arm: list[Observation]) -> Sample:
    return Sample.of([seen.reward for seen in arm])


def costs(arm: list[Observation]) -> Sample:
    return Sample.of([seen.row.cost_usd for seen in arm if seen.row and seen.row.cost_usd is not None])
