"""What an experiment can be expected to show, said before it starts."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.readout.looks import look_share
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Sample
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

RECENT_DAYS = 28
MIN_HISTORY = 10
TYPICAL = Sample(1000, 0.45, 1000 * 0.18**2)
"""Graded rewards, assumed for a cell with too little history."""


class Plan(Result):
    """Each figure is that of the hardest cell."""

    detectable_difference: float
    """What the first look finds four times in five."""
    sessions_for_no_worse: int | None
    """For each arm, if the arms are equal. Null if even the last look would not be enough."""
    reward_sd: float
    from_history: bool
    """False where `reward_sd` is an assumption."""
    sessions_per_day: float | None
    days_to_first_look: float | None
    days_to_no_worse: float | None


def in_cells(experiment: Experiment, rows: Sequence[SessionBrief]) -> dict[Cell, list[SessionBrief]]:
    """All sessions by cell, whichever arm they ran."""
    by_cell: dict[Cell, list[SessionBrief]] = {cell: [] for cell in experiment.cells}
    for row in rows:
        if experiment.harness in (None, row.harness) and (cell := experiment.cell_of(row.model, row.category)):
            by_cell[cell].append(row)
    return by_cell


def daily_rate(rows: Sequence[SessionBrief], now: datetime) -> float:
    """Sessions a day over the last four weeks, or over the whole history where that is shorter."""
    ends = [row.ended_at for row in rows if row.ended_at and row.ended_at <= now]
    days = max(1.0, min(RECENT_DAYS, (now - min(ends)).total_seconds() / 86400)) if ends else 1.0
    return sum(end >= now - timedelta(days=days) for end in ends) / days


def size_if_pass_fail(experiment: Experiment) -> tuple[int | None, int]:
    """`sessions_for_no_worse` if four sessions in five pass, and the size of the last look."""
    p, sample = look_share(experiment, planned=True), Sample(1000, 0.8, 1000 * 0.8 * 0.2)
    size = intervals.size_for_no_worse(sample, sample, 0, experiment.per_cell, p, experiment.margin)
    return size, intervals.planned_sizes(experiment.per_cell)[-1]


def plan(experiment: Experiment, rows: Sequence[SessionBrief], now: datetime) -> Plan:
    p = look_share(experiment, planned=True)
    rewarded = in_cells(experiment, [row for row in rows if row.reward is not None])
    samples = [Sample.of([row.reward or 0.0 for row in cell[-500:]]) for cell in rewarded.values()]
    samples = [sample if sample.n >= MIN_HISTORY else TYPICAL for sample in samples]
    sizes = [intervals.size_for_no_worse(s, s, 0, experiment.per_cell, p, experiment.margin) for s in samples]
    size = None if None in sizes else max(filter(None, sizes))
    widest = max(samples, key=lambda sample: sample.variance)
    error = math.sqrt(
        2 * (widest.squares / widest.n + intervals.PRIOR_SQUARES / experiment.per_cell) / experiment.per_cell
    )
    rate = min(daily_rate(cell, now) for cell in rewarded.values())

    def days(per_arm: int | None) -> float | None:
        return per_arm * len(experiment.arms) / rate if per_arm and rate else None

    return Plan(
        detectable_difference=min(1.0, (intervals.quantile(p, experiment.per_cell) + intervals.POWER_Z) * error),
        sessions_for_no_worse=size,
        reward_sd=math.sqrt(widest.squares / widest.n),
        from_history=widest is not TYPICAL,
        sessions_per_day=rate or None,
        days_to_first_look=days(experiment.per_cell),
        days_to_no_worse=days(size),
    )
