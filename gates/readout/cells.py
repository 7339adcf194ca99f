"""From a comparison's looks to the figures of its cell."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from effortgate.experiments.definition import Experiment
from effortgate.gates.readout.attribution import Observation
from effortgate.gates.readout.looks import Comparison, Look, costs, look_share, rewards
from effortgate.gates.readout.results import CellResult, LookResult
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Interval, Verdict
from effortgate.tracking.sessions.brief import SessionBrief

Figures = dict[str, Any]
"""Some of the fields of a `CellResult`."""


def cell_result(
    experiment: Experiment, comparison: Comparison, until: datetime, target: int, first_verdict: Verdict | None
) -> CellResult:
    """The figures of the look that stands. Before any look, only the counts up to `until` and their `target`."""
    if comparison.looks:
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


def _live_figures(experiment: Experiment, comparison: Comparison) -> Figures:
    look = comparison.looks[-1]
    control_costs, treatment_costs = costs(look.control), costs(look.treatment)
    figures = _counts(_sessions(look.control), _sessions(look.treatment)) | {
        "mean_control": rewards(look.control).mean if look.control else None,
        "mean_treatment": rewards(look.treatment).mean if look.treatment else None,
        "cost_control": control_costs.mean if control_costs.n else None,
        "cost_treatment": treatment_costs.mean if treatment_costs.n else None,
        "looks": [_look_result(taken, taken.interval) for taken in comparison.looks if taken.interval],
    }
    if look.interval:
        figures |= _difference(look.interval)
        figures |= _cost_ratio(intervals.cost_ratio(control_costs, treatment_costs, look.p))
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
