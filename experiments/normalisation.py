"""Category normalisation: raw − category mean + global mean, clamped to [0, 1]. It happens on reading only."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import fsum
from typing import NamedTuple

from effortgate.tracking.sessions.brief import SessionBrief

MIN_SESSIONS = 10
"""A category with fewer graded sessions keeps its raw rewards."""


class Baselines(NamedTuple):
    """The mean rewards that show how hard each category is."""

    overall: float
    by_category: Mapping[str, float]

    @classmethod
    def of(cls, sessions: Iterable[SessionBrief]) -> "Baselines":
        rewards: defaultdict[str, list[float]] = defaultdict(list)
        for session in sessions:
            if session.reward is not None:
                rewards[session.category].append(session.reward)
        count = sum(len(values) for values in rewards.values())
        total = fsum(fsum(values) for values in rewards.values())
        means = {name: fsum(values) / len(values) for name, values in rewards.items() if len(values) >= MIN_SESSIONS}
        return cls(total / count if count else 0.0, means)

    def normalise(self, reward: float, category: str) -> float:
        category_mean = self.by_category.get(category)
        if category_mean is None:
            return reward
        return min(1.0, max(0.0, reward - category_mean + self.overall))
