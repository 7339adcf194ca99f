"""From a comparison's looks to the figures of its cell."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from effortgate.experiments.definition import Experiment
from effortgate.gates.means import mean_cost
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.readout.looks import Comparison, Look, costs, look_share, rewards
from effortgate.gates.readout.one_look import OneLook
from effortgate.gates.readout.results import CellResult, LookResult
from effortgate.gates.stats import intervals
from effortgate.gates.stats.break_even import break_even
from effortgate.gates.stats.intervals import Interval, Verdict
from effortgate.tracking.sessions.brief import SessionBrief

Figures = dict[str, Any]
"""Some of the fields of a `CellResult`."""


def cell_result(
    experiment: Experiment, comparison: Comparison, until: datetime, target: int, first_verdict: Verdict | None
) -> CellResult:
    """The figures of the look that stands. Before any look, only the counts up to `until` and their `target`."""
    if comparison.one_look:
        figures = one_look_figures(comparison.one_look)
        figures["sessions_needed"] = None if comparison.verdict == "inconclusive" else 0
    elif comparison.looks:
        figures = _live_figures(experiment, comparison)
    else:
        control, treatment = comparison.counted(until)
        figures = _counts(_sessions(control), _sessions(treatment)) | {"target": target}
    return CellResult(
        model=comparison.cell.model,
        category=comparison.cell.category,
        control=experiment.control,
        treatment=comparison.treatment,
        verdict=comparison.verdict,
        first_verdict=first_verdict if first_verdict != comparison.verdict else None,
        reason=comparison.reason,
        closed=comparison.closed,
        **figures,
    )


def one_look_figures(look: OneLook) -> Figures:
    """The figures of a single look at all the data."""
    figures = _counts(look.control.sessions, look.treatment.sessions) | {
        "one_look": True,
        "paired": look.paired,
        "n_tasks": look.n_tasks,
        "mean_control": look.control.mean_reward,
        "mean_treatment": look.treatment.mean_reward,
        "cost_control": look.control.mean_cost,
        "cost_treatment": look.treatment.mean_cost,
        "difference": look.difference,
        "confidence": 1 - look.alpha,
        "break_even_usd": look.break_even_usd,
    }
    if look.interval:
        figures |= _difference(look.interval)
    if look.tally is not None:
        figures |= {"tasks_won": look.tally.won, "tasks_lost": look.tally.lost, "tasks_tied": look.tally.tied}
    return figures | _cost_ratio(look.cost_ratio)


def _live_figures(experiment: Experiment, comparison: Comparison) -> Figures:
    look = comparison.looks[-1]
    control, treatment = _sessions(look.control), _sessions(look.treatment)
    if comparison.unfair:  # the figures of an unfair cut would mislead
        return _counts(control, treatment)

    cost_control, cost_treatment = mean_cost(control), mean_cost(treatment)
    figures = _counts(control, treatment) | {
        "mean_control": rewards(look.control).mean if look.control else None,
        "mean_treatment": rewards(look.treatment).mean if look.treatment else None,
        "cost_control": cost_control,
        "cost_treatment": cost_treatment,
        "looks": [_look_result(taken, taken.interval) for taken in comparison.looks if taken.interval],
    }
    if look.interval:
        figures |= _difference(look.interval)
        figures |= _cost_ratio(intervals.cost_ratio(costs(look.control), costs(look.treatment), look.p))
        figures["confidence"] = 1 - look.p
        if not comparison.objected:
            figures["break_even_usd"] = break_even(cost_control, cost_treatment, look.interval.low)
        figures["sessions_needed"] = _sessions_needed(experiment, comparison)
    return figures


def _sessions(arm: Sequence[Observation]) -> list[SessionBrief]:
    return [seen.session for seen in arm if seen.session]


def _counts(control: Sequence[SessionBrief], treatment: Sequence[SessionBrief]) -> Figures:
    return {
        "n_control": len(control),
        "n_treatment": len(treatment),
        "flagged_control": _flagged_share(control),
        "flagged_treatment": _flagged_share(treatment),
    }


def _flagged_share(sessions: Sequence[SessionBrief]) -> float | None:
    return sum(session.flagged for session in sessions) / len(sessions) if sessions else None


def _difference(interval: Interval) -> Figures:
    return {"difference": interval.estimate, "low": interval.low, "high": interval.high}


def _cost_ratio(ratio: Interval | None) -> Figures:
    if ratio is None:
        return {}
    return {"cost_ratio": ratio.estimate, "cost_ratio_low": ratio.low, "cost_ratio_high": ratio.high}


def _look_result(look: Look, interval: Interval) -> LookResult:
    return LookResult(at=look.at, planned=look.planned, n=look.n, **_difference(interval))


def _sessions_needed(experiment: Experiment, comparison: Comparison) -> int | None:
    if comparison.verdict != "inconclusive":
        return 0
    if comparison.objected:  # more of the same would not help
        return None
    look = comparison.looks[-1]
    p = look_share(experiment, planned=True)
    size = intervals.size_for_no_worse(
        rewards(look.control), rewards(look.treatment), look.n, experiment.per_cell, p, experiment.margin
    )
    return None if size is None else size - look.n
