"""Category normalisation: raw − category mean + global mean, clamped to [0, 1]. It happens on reading only."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import fsum
from typing import NamedTuple

from effortgate.tracking.sessions.brief import SessionBrief

MIN_SESSIONS = 10
"""A category with fewer graded sessions keeps its raw rewards."""


class Baselines(NamedTuple):
    overall: float
    by_category: Mapping[str, float]

    @classmethod
    def of(cls, rows: Iterable[SessionBrief]) -> "Baselines":
        rewards: defaultdict[str, list[float]] = defaultdict(list)
        for row in rows:
            if row.reward is not None:
                rewards[row.category].append(row.reward)
        count = sum(map(len, rewards.values()))
        means = {name: fsum(values) / len(values) for name, values in rewards.items() if len(values) >= MIN_SESSIONS}
        return cls(fsum(map(fsum, rewards.values())) / count if count else 0.0, means)

    def normalise(self, reward: float, category: str) -> float:
        mean = self.by_category.get(category)
        return reward if mean is None else min(1.0, max(0.0, reward - mean + self.overall))
