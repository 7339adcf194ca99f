"""An arm's plain means. They describe what happened, and are no verdict."""

from collections.abc import Iterable, Sequence
from math import fsum
from typing import NamedTuple

from effortgate.gates.stats.intervals import Sample, mean_interval
from effortgate.tracking.sessions.brief import SessionBrief

OTHER_SESSIONS = "other_sessions"
"""The tag that counts the other sessions in which a session's `run` worked. Its reward covers them; its cost not."""


class Means(NamedTuple):
    n: int
    reward: float
    low: float | None
    """With `high`, a 95% interval. One session gives none."""
    high: float | None
    cost: float | None
    """Over the sessions whose cost is known."""
    partial_costs: int
    """How many of those costs lack calls that have no price or were not logged, or their `run`'s other sessions."""
    unpriced: int
    """How many sessions have no cost at all."""

    @classmethod
    def of(cls, rewarded: Sequence[SessionBrief]) -> "Means":
        rewards = Sample.of([session.reward or 0.0 for session in rewarded])
        low, high = mean_interval(rewards)
        partial = sum(
            one.cost_source == "partial" or one.cost_uncertain or OTHER_SESSIONS in one.tags for one in rewarded
        )
        return cls(rewards.n, rewards.mean, low, high, mean_cost(rewarded), partial, count_unpriced(rewarded))

    @property
    def cost_is_partial(self) -> bool:
        """Whether the mean cost leaves anything out, and so needs a mark."""
        return self.cost is not None and bool(self.partial_costs or self.unpriced)


def mean_reward(sessions: Sequence[SessionBrief]) -> float:
    return fsum([session.reward or 0.0 for session in sessions]) / len(sessions)


def mean_cost(sessions: Iterable[SessionBrief]) -> float | None:
    """Over the sessions whose cost is known, or None if there is none."""
    return mean_of([session.cost_usd for session in sessions if session.cost_usd is not None])


def mean_of(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def has_whole_cost(session: SessionBrief) -> bool:
    return session.cost_usd is not None and session.cost_source != "partial"


def count_unpriced(sessions: Iterable[SessionBrief]) -> int:
    return [session.cost_usd for session in sessions].count(None)
