"""What routing has learned: a fold over the sessions in order of ending. Nothing else updates an arm."""

from typing import Literal

from msgspec import Struct

from effortgate.tracking.basics.names import is_known
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings

LEARNER = 1
"""Raise this when a rule or a type in this file changes: what an earlier version cached is then passed over."""

Outcome = Literal["updated", "penalised", "held_back", "no_reward", "no_model"]
CellKey = tuple[str, Arm]
"""A category, and an arm whose effort is the one that ran, or None if that is unknown."""


class Beta(Struct, array_like=True, gc=False):
    updates: int = 0
    alpha: float = 1.0
    beta: float = 1.0

    def update(self, reward: float, decay: float) -> None:
        """Decay acts on the excess over the prior, and only at an update: decaying idle arms would erase rare ones."""
        self.updates += 1
        self.alpha = 1 + decay * (self.alpha - 1) + reward
        self.beta = 1 + decay * (self.beta - 1) + 1 - reward


class Tally(Struct, array_like=True, gc=False):
    """A cell's sums, weighted by age where there is a half-life."""

    n: float = 0
    total: float = 0
    squares: float = 0
    costed: float = 0
    cost: float = 0
    as_of: int = 0

    def plus(self, other: "Tally", weight: float = 1.0) -> "Tally":
        return Tally(
            self.n + weight * other.n,
            self.total + weight * other.total,
            self.squares + weight * other.squares,
            self.costed + weight * other.costed,
            self.cost + weight * other.cost,
            max(self.as_of, other.as_of),
        )


class Learned(Struct):
    """All that a `Learner` holds, so that it can be stored and resumed."""

    seen: int = 0
    streaks: dict[Arm, int] = {}
    counters: dict[tuple[str | None, Arm], Beta] = {}
    """By category, and under None across categories."""
    categories: dict[str, Beta] = {}
    cells: dict[CellKey, Tally] = {}


def arms_of(row: SessionBrief, settings: Settings) -> list[Arm]:
    """The parent, and the qualified arm where a known effort other than the default ran."""
    if row.model is None or not is_known(row.model):
        return []
    parent = Arm(row.harness, row.model)
    if is_known(row.effort) and row.effort != settings.default_effort_of(row.harness, row.model):
        return [parent, Arm(row.harness, row.model, row.effort)]
    return [parent]


class Learner:
    def __init__(self, settings: Settings, learned: Learned | None = None) -> None:
        self.settings = settings
        self.learned = learned or Learned()
        self._arms: dict[tuple[str, str | None, str | None], tuple[Arm, list[Arm]]] = {}

    def update(self, row: SessionBrief) -> Outcome:
        reward, learned, routing = row.reward, self.learned, self.settings.routing
        if reward is None:
            return "no_reward"
        identity = row.harness, row.model, row.effort
        if identity not in self._arms:
            ran = Arm(row.harness, row.model or "", row.effort if is_known(row.effort) else None)
            self._arms[identity] = ran, arms_of(row, self.settings)
        ran, arms = self._arms[identity]

        outcome: Outcome = "updated"
        if row.reward_source == "journal":
            streak = learned.streaks[ran] = learned.streaks.get(ran, 0) + 1 if reward <= routing.floor else 0
            if 0 < streak < routing.floor_streak:
                return "held_back"
            outcome = "penalised" if streak else "updated"

        counters, category = learned.counters, row.category
        (learned.categories.get(category) or learned.categories.setdefault(category, Beta())).update(
            reward, routing.decay
        )
        if not arms:
            return "no_model"
        for arm in arms:
            for key in ((None, arm), (category, arm)):
                (counters.get(key) or counters.setdefault(key, Beta())).update(reward, routing.decay)

        learned.seen += 1
        tally = learned.cells.get((category, ran)) or Tally()
        tally = learned.cells[category, ran] = self.aged(tally) if routing.half_life else tally
        tally.n += 1
        tally.total += reward
        tally.squares += reward * reward
        tally.as_of = learned.seen
        if row.cost_usd is not None:
            tally.costed += 1
            tally.cost += row.cost_usd
        return outcome

    def aged(self, tally: Tally) -> Tally:
        half_life = self.settings.routing.half_life
        return Tally().plus(tally, 0.5 ** ((self.learned.seen - tally.as_of) / half_life)) if half_life else tally

    def counter(self, arm: Arm, category: str | None = None) -> Beta:
        """An arm's Beta counters. The default effort has none of its own, so it reads its parent's."""
        if arm.effort == self.settings.default_effort_of(arm.harness, arm.model):
            arm = arm.parent
        return self.learned.counters.get((category, arm)) or Beta()
