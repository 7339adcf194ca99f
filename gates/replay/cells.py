"""From a treatment's standing to the figures of its cell."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from effortgate.experiments.assignment import CHECKOUT_TAG
from effortgate.experiments.replay.history import Attempt, History
from effortgate.experiments.replay.history import SlotOutcome as Outcome
from effortgate.gates.readout.results import CellResult, LookResult
from effortgate.gates.replay.standing import Pair, Standing
from effortgate.gates.stats import paired
from effortgate.gates.stats.betting import difference_interval
from effortgate.gates.stats.break_even import break_even

Figures = dict[str, Any]


def cell_result(history: History, standing: Standing, why_undecided: str | None) -> CellResult:
    """Without `why_undecided` the replay is still going, so an undecided cell has figures but no verdict."""
    replay = history.replay
    (cell,) = replay.cells
    looks = _looks(standing)
    whole = [pair for pair in standing.pairs if pair.is_whole]
    tally = paired.tally([pair.difference.least for pair in whole])
    figures = _rewards(whole) | _costs(whole, standing.alpha)
    if looks:
        low = looks[-1].low
        figures |= {"low": low, "high": looks[-1].high}
        figures["break_even_usd"] = break_even(figures.get("cost_control"), figures.get("cost_treatment"), low)
    if standing.is_decided:
        figures |= {"verdict": standing.verdict, "sessions_needed": 0}
    elif why_undecided:
        figures |= {"verdict": "inconclusive", "reason": why_undecided}
    else:
        figures["target"] = len(history.tasks) * replay.repeats
    return CellResult(
        model=cell.model,
        category=cell.category,
        control=replay.control,
        treatment=standing.treatment,
        n_control=sum(len(_attempts(pair.control)) for pair in standing.pairs),
        n_treatment=sum(len(_attempts(pair.treatment)) for pair in standing.pairs),
        closed=standing.is_decided or replay.stopped_at is not None,
        paired=True,
        n_tasks=len(standing.pairs),
        tasks_won=tally.won,
        tasks_lost=tally.lost,
        tasks_tied=tally.tied,
        confidence=1 - standing.alpha,
        looks=looks,
        **figures,
    )


def reached_checkout(attempt: Attempt) -> bool:
    return attempt.session is not None and CHECKOUT_TAG in attempt.session.tags


def _attempts(outcomes: Sequence[Outcome]) -> list[Attempt]:
    return [outcome.attempt for outcome in outcomes if outcome.attempt]


def _looks(standing: Standing) -> list[LookResult]:
    differences = standing.differences
    looks = []
    for n, at in enumerate(accumulate((pair.back_at for pair in standing.pairs), max), 1):
        estimate, low, high = difference_interval(differences[:n], standing.alpha)
        looks.append(LookResult(at=at, planned=True, n=n, difference=estimate, low=low, high=high))
    return looks


def _rewards(pairs: Sequence[Pair]) -> Figures:
    if not pairs:
        return {}
    return {
        "mean_control": fmean(outcome.reward or 0.0 for pair in pairs for outcome in pair.control),
        "mean_treatment": fmean(outcome.reward or 0.0 for pair in pairs for outcome in pair.treatment),
        "difference": fmean(pair.difference.least for pair in pairs),
    }


def _costs(pairs: Sequence[Pair], alpha: float) -> Figures:
    """Over the tasks whose every cost is known, so that both arms are priced on the same work."""
    control, treatment = [], []
    for pair in pairs:
        of_control, of_treatment = _mean_cost(pair.control), _mean_cost(pair.treatment)
        if of_control is not None and of_treatment is not None:
            control.append(of_control)
            treatment.append(of_treatment)
    if not control:
        return {}
    figures = {"cost_control": fmean(control), "cost_treatment": fmean(treatment)}
    if ratio := paired.cost_ratio(control, treatment, alpha):
        figures |= {"cost_ratio": ratio.estimate, "cost_ratio_low": ratio.low, "cost_ratio_high": ratio.high}
    return figures


def _mean_cost(outcomes: Sequence[Outcome]) -> float | None:
    costs = [attempt.cost for attempt in _attempts(outcomes) if attempt.cost is not None]
    return fmean(costs) if len(costs) == len(outcomes) else None
