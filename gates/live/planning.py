"""What an experiment can be expected to show, said before it starts."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from effortgate.experiments.definition import Cell, Experiment
from effortgate.gates.live.observations import question_of
from effortgate.gates.live.window import look_share
from effortgate.gates.means import mean_cost
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Sample
from effortgate.gates.verdict.counting import place
from effortgate.gates.verdict.objections import allowed_loss
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

RECENT_DAYS = 28
STEADY_DAYS = 5
MIN_HISTORY = 10
"""A cell with fewer rewards is planned on `TYPICAL` ones."""
MAX_HISTORY = 500
"""Only this many of a cell's or an arm's latest sessions are used."""
TYPICAL = Sample(1000, 0.45, 1000 * 0.18**2)
"""Graded rewards, assumed for a cell with too little history."""
MOSTLY_PASS = Sample(1000, 0.8, 1000 * 0.8 * 0.2)
"""Pass/fail rewards, of which four in five pass."""


class Plan(Result):
    """Dollars are for the whole experiment. Each other figure is that of the hardest cell."""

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
    usd_to_first_look: float | None = None
    """What all arms' sessions cost up to then. Null where history has no cost to go by."""
    usd_to_no_worse: float | None = None
    costs_assumed_for: list[str] = []  # noqa: RUF012
    """Arms with no cost in history, which are taken to cost what the other sessions did."""


def plan(experiment: Experiment, sessions: Sequence[SessionBrief], now: datetime) -> Plan:
    """What to expect of an experiment, if its work goes on like the `sessions` so far."""
    rewarded = _by_cell(experiment, [session for session in sessions if session.reward is not None])
    samples = [_expected_rewards(history) for history in rewarded.values()]
    widest = max(samples, key=lambda sample: sample.variance)
    size = _largest([_size_for_no_worse(experiment, sample) for sample in samples])
    rate = min(daily_rate(history, now) for history in rewarded.values())
    cost = _round_cost(experiment, sessions)
    return Plan(
        detectable_difference=_detectable_difference(experiment, widest),
        sessions_for_no_worse=size,
        reward_sd=math.sqrt(widest.squares / widest.n),
        from_history=widest is not TYPICAL,
        sessions_per_day=rate or None,
        days_to_first_look=_days_to_fill(experiment, experiment.per_cell, rate),
        days_to_no_worse=_days_to_fill(experiment, size, rate),
        usd_to_first_look=cost.usd * experiment.per_cell if cost else None,
        usd_to_no_worse=cost.usd * size if cost and size else None,
        costs_assumed_for=cost.assumed_arms if cost else [],
    )


def size_if_pass_fail(experiment: Experiment) -> int | None:
    """`sessions_for_no_worse` if rewards are pass/fail, and four sessions in five pass."""
    return _size_for_no_worse(experiment, MOSTLY_PASS)


def daily_rate(sessions: Sequence[SessionBrief], now: datetime) -> float:
    """Sessions a day over the last four weeks, or over the whole history where that is shorter."""
    ends = [session.ended_at for session in sessions if session.ended_at and session.ended_at <= now]
    if not ends:
        return 0.0
    days_of_history = (now - min(ends)) / timedelta(days=1)
    days = max(1.0, min(RECENT_DAYS, days_of_history))
    since = now - timedelta(days=days)
    return sum(end >= since for end in ends) / days


def steady_daily_rate(sessions: Sequence[SessionBrief], now: datetime) -> float | None:
    """`daily_rate`, if the work is regular enough to be expected again. A batch has no rate.

    It must have begun a week ago or more, and have run on `STEADY_DAYS` recent days, of which none holds most of it.
    """
    ends = [session.ended_at for session in sessions if session.ended_at and session.ended_at <= now]
    since = now - timedelta(days=RECENT_DAYS)
    by_day = Counter(end.date() for end in ends if end >= since)
    if len(by_day) < STEADY_DAYS or min(ends) > now - timedelta(weeks=1) or 2 * max(by_day.values()) > by_day.total():
        return None
    return daily_rate(sessions, now)


def _by_cell(experiment: Experiment, sessions: Sequence[SessionBrief]) -> dict[Cell, list[SessionBrief]]:
    """The sessions of each cell, whichever arm they ran."""
    by_cell: dict[Cell, list[SessionBrief]] = {cell: [] for cell in experiment.cells}
    for session in sessions:
        cell = experiment.cell_of(session.model, session.category)
        if cell and experiment.harness in (None, session.harness):
            by_cell[cell].append(session)
    return by_cell


def _expected_rewards(history: list[SessionBrief]) -> Sample:
    if len(history) < MIN_HISTORY:
        return TYPICAL
    return Sample.of([session.reward or 0.0 for session in history[-MAX_HISTORY:]])


def _size_for_no_worse(experiment: Experiment, rewards: Sample) -> int | None:
    p = look_share(experiment, planned=True)
    margin = allowed_loss(experiment.margin, rewards.mean)
    return intervals.size_for_no_worse(rewards, rewards, 0, experiment.per_cell, p, margin) if margin else None


def _largest(sizes: list[int | None]) -> int | None:
    """None stands for more than any planned look."""
    return None if None in sizes else max(size for size in sizes if size)


def _detectable_difference(experiment: Experiment, rewards: Sample) -> float:
    n = experiment.per_cell
    variance = rewards.squares / rewards.n + intervals.PRIOR_SQUARES / n
    standard_error = math.sqrt(2 * variance / n)
    q = intervals.quantile(look_share(experiment, planned=True), n)
    return min(1.0, (q + intervals.POWER_Z) * standard_error)


def _days_to_fill(experiment: Experiment, per_arm: int | None, rate: float) -> float | None:
    if not per_arm or not rate:
        return None
    return per_arm * len(experiment.arms) / rate


class _RoundCost(NamedTuple):
    """The cost of one session on every arm of every cell."""

    usd: float
    assumed_arms: list[str]
    """Those without a cost of their own in some cell, which are taken to cost what its other sessions did."""


def _round_cost(experiment: Experiment, sessions: Sequence[SessionBrief]) -> _RoundCost | None:
    """None where some cell's model has no session of known cost."""
    priced = [session for session in sessions if _shows_the_cost(experiment, session)]
    question = question_of(experiment)
    usd = 0.0
    assumed = set()
    for cell in experiment.cells:
        history = _history_of(experiment, cell, priced)
        for arm in experiment.arms:
            own = [session for session in history if place(session, question).arm == arm]
            cost = mean_cost((own or history)[-MAX_HISTORY:])
            if cost is None:
                return None
            usd += cost
            if not own:
                assumed.add(arm)
    return _RoundCost(usd, [arm for arm in experiment.arms if arm in assumed])


def _shows_the_cost(experiment: Experiment, session: SessionBrief) -> bool:
    """Whether it is a whole, priced session of the experiment's harness, models and fixed effort."""
    if session.cost_usd is None or session.running or session.status == "infra_failure":
        return False
    return (
        session.model in experiment.all_models
        and experiment.harness in (None, session.harness)
        and experiment.effort in (None, session.effort)
    )


def _history_of(experiment: Experiment, cell: Cell, priced: list[SessionBrief]) -> list[SessionBrief]:
    """The cell's own sessions, or without any its model's in all categories."""
    of_model = [session for session in priced if cell.model in (None, session.model)]
    if experiment.pool and not experiment.categories:
        return of_model
    categories = experiment.categories if experiment.pool else [cell.category]
    return [session for session in of_model if session.category in categories] or of_model
