"""How well each kind of checkpoint has predicted the final outcome."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from effortgate.gates.guard.checkpoint import Checkpoint
from effortgate.gates.guard.judging import History
from effortgate.gates.stats.correlation import Correlation, correlate
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.settings import GuardPolicy


class Finished(NamedTuple):
    """A session with checkpoints and a final outcome."""

    checkpoints: Sequence[Checkpoint]
    outcome: float


class KindReport(Result):
    """How well one kind of checkpoint predicts the final outcome."""

    kind: str | None
    n: int
    """Sessions with such a checkpoint and a final outcome."""
    correlation: float | None
    """Of the reward at a session's last such checkpoint and its outcome. This is what the guard uses."""
    low: float | None
    high: float | None
    own_correlation: float | None
    """The same for only the reward that this kind paid, without what earlier kinds had."""
    own_low: float | None
    verified: bool
    """Whether both intervals lie above `min_correlation`, so that the kind may be optimised directly."""


def history_of(sessions: Sequence[Finished], kind: str | None, policy: GuardPolicy) -> History:
    """What finished sessions say about one kind of checkpoint."""
    costs = [cost for session in sessions for cost in _costs_of_progress(session.checkpoints)]
    correlation, _ = _correlations(sessions, kind, policy)
    return History(correlation=correlation, typical_cost=median(costs) if len(costs) >= policy.min_history else None)


def rank_kinds(sessions: Sequence[Finished], policy: GuardPolicy) -> list[KindReport]:
    """A report on each kind of checkpoint: the verified ones first, and then by falling correlation."""
    kinds = {checkpoint.kind for session in sessions for checkpoint in session.checkpoints}
    reports = [_report_on(sessions, kind, policy) for kind in kinds]
    return sorted(reports, key=_rank)


def _rank(report: KindReport) -> tuple[bool, bool, float, str]:
    return not report.verified, report.correlation is None, -(report.correlation or 0), report.kind or ""


def _report_on(sessions: Sequence[Finished], kind: str | None, policy: GuardPolicy) -> KindReport:
    total, own = _correlations(sessions, kind, policy)
    return KindReport(
        kind=kind,
        n=total.n,
        correlation=total.value,
        low=total.low,
        high=total.high,
        own_correlation=own.value,
        own_low=own.low,
        verified=all(low is not None and low >= policy.min_correlation for low in (total.low, own.low)),
    )


def _correlations(
    sessions: Sequence[Finished], kind: str | None, policy: GuardPolicy
) -> tuple[Correlation, Correlation]:
    """The outcome's correlation with the reward at a kind's last checkpoint, and with the reward that the kind paid."""
    # One pair for each session: its checkpoints share one outcome, so they are not independent evidence.
    totals, own_parts = [], []
    for checkpoints, outcome in sessions:
        rewards, gains = [], []
        previous_reward = 0.0
        for checkpoint in checkpoints:
            if checkpoint.kind == kind:
                rewards.append(checkpoint.reward)
                gains.append(checkpoint.reward - previous_reward)
            previous_reward = checkpoint.reward
        if rewards:
            totals.append((rewards[-1], outcome))
            own_parts.append((sum(gains), outcome))
    return correlate(totals, policy.min_history), correlate(own_parts, policy.min_history)


def _costs_of_progress(checkpoints: Sequence[Checkpoint]) -> list[float]:
    """The cost of each checkpoint that made progress."""
    costs = []
    previous_progress = 0.0
    for checkpoint in checkpoints:
        if checkpoint.progress > previous_progress:
            costs.append(checkpoint.cost)
        previous_progress = checkpoint.progress
    return costs
