"""How well each kind of checkpoint has predicted the final outcome."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from effortgate.gates.guard.judging import Checkpoint, History
from effortgate.gates.stats.correlation import Correlation, correlate
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.settings import GuardPolicy


class Finished(NamedTuple):
    """A session with checkpoints and a final outcome."""

    checkpoints: Sequence[Checkpoint]
    outcome: float


class KindReport(Result):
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


def _correlations(
    sessions: Sequence[Finished], kind: str | None, policy: GuardPolicy
) -> tuple[Correlation, Correlation]:
    # One pair for each session: its checkpoints share one outcome, so they are not independent evidence.
    levels, gains = [], []
    for checkpoints, outcome in sessions:
        previous = [0.0, *(point.reward for point in checkpoints)]
        own = [(p.reward, p.reward - was) for p, was in zip(checkpoints, previous, strict=False) if p.kind == kind]
        if own:
            levels.append((own[-1][0], outcome))
            gains.append((sum(gain for _, gain in own), outcome))
    return correlate(levels, policy.min_history), correlate(gains, policy.min_history)


def history_of(sessions: Sequence[Finished], kind: str | None, policy: GuardPolicy) -> History:
    productive = [
        point.cost
        for checkpoints, _ in sessions
        for point, was in zip(checkpoints, [0.0, *(p.progress for p in checkpoints)], strict=False)
        if point.progress > was
    ]
    return History(
        correlation=_correlations(sessions, kind, policy)[0],
        typical_cost=median(productive) if len(productive) >= policy.min_history else None,
    )


def rank_kinds(sessions: Sequence[Finished], policy: GuardPolicy) -> list[KindReport]:
    reports = []
    for kind in {point.kind for session in sessions for point in session.checkpoints}:
        level, own = _correlations(sessions, kind, policy)
        reports.append(
            KindReport(
                kind=kind,
                n=level.n,
                correlation=level.value,
                low=level.low,
                high=level.high,
                own_correlation=own.value,
                own_low=own.low,
                verified=all(low is not None and low >= policy.min_correlation for low in (level.low, own.low)),
            )
        )
    return sorted(reports, key=lambda r: (not r.verified, r.correlation is None, -(r.correlation or 0), r.kind or ""))
