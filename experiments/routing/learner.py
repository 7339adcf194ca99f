"""What routing has learned: a fold over the sessions in order of ending. Nothing else updates an arm."""

from typing import Literal, TypeVar

from msgspec import Struct

from effortgate.experiments.assignment import is_replayed
from effortgate.tracking.basics.names import is_known
from effortgate.tracking.sessions.arms import Arm
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.settings import Settings

LEARNER = 2
"""Raise this when a rule, a type or a built-in default effort changes: older caches are then passed over."""

LearnerOutcome = Literal["updated", "penalised", "held_back", "no_reward", "no_model", "replayed"]
"""What routing did with one session."""
CellKey = tuple[str, Arm]
"""A category, and an arm whose effort is the one that ran, or None if that is unknown."""
_Key = TypeVar("_Key")


class Beta(Struct, array_like=True, gc=False):
    """A Beta distribution over a mean reward. It starts out uniform."""

    updates: int = 0
    alpha: float = 1.0
    beta: float = 1.0

    def update(self, reward: float, decay: float) -> None:
        """Add one reward, and fade the earlier ones."""
        # Only the excess over the prior fades, and only at an update: fading idle arms would erase rare ones.
        self.updates += 1
        self.alpha = 1 + decay * (self.alpha - 1) + reward
        self.beta = 1 + decay * (self.beta - 1) + 1 - reward


class Tally(Struct, array_like=True, gc=False):
    """A cell's sums, weighted by age where there is a half-life."""

    n: float = 0
    total: float = 0
    squares: float = 0
    costed: float = 0
    """How many of the sessions have a cost."""
    cost: float = 0
    as_of: int = 0
    """`Learned.seen` at the cell's last update."""

    def plus(self, other: "Tally", weight: float = 1.0) -> "Tally":
        """The sum of this tally and a weighted other."""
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
    """How many sessions have updated an arm."""
    streaks: dict[Arm, int] = {}
    """How many journal grades in a row each arm has had at or below the floor."""
    counters: dict[tuple[str | None, Arm], Beta] = {}
    """By category, and under None across categories."""
    categories: dict[str, Beta] = {}
    cells: dict[CellKey, Tally] = {}


def arms_of(session: SessionBrief, settings: Settings) -> list[Arm]:
    """The arms that a session updates: the parent, and one with its effort if that is known and not the default."""
    if session.model is None or not is_known(session.model):
        return []
    parent = Arm(session.harness, session.model)
    if is_known(session.effort) and session.effort != settings.default_effort_of(session.harness, session.model):
        return [parent, Arm(session.harness, session.model, session.effort)]
    return [parent]


class Learner:
    """Learns each arm's rewards and costs from sessions, which it must be given in order of ending."""

    def __init__(self, settings: Settings, learned: Learned | None = None) -> None:
        self.settings = settings
        self.learned = learned or Learned()
        self._known_arms: dict[tuple[str, str | None, str | None], tuple[Arm, list[Arm]]] = {}

    def update(self, session: SessionBrief) -> LearnerOutcome:
        """Learn from one session, and say what was done with it."""
        reward = session.reward
        if reward is None:
            return "no_reward"
        if is_replayed(session):  # its tasks are not the work that is routed
            return "replayed"
        arm_that_ran, arms_to_update = self._arms_of(session)

        streak = 0
        if session.reward_source == "journal":
            streak = self._advance_streak(arm_that_ran, reward)
        if 0 < streak < self.settings.routing.floor_streak:
            return "held_back"

        self._update_counter(self.learned.categories, session.category, reward)
        if not arms_to_update:
            return "no_model"
        for arm in arms_to_update:
            self._update_counter(self.learned.counters, (None, arm), reward)
            self._update_counter(self.learned.counters, (session.category, arm), reward)
        self._update_cell((session.category, arm_that_ran), reward, session.cost_usd)
        return "penalised" if streak else "updated"

    def aged(self, tally: Tally) -> Tally:
        """A tally as it weighs now: halved for each half-life of sessions since its last update."""
        half_life = self.settings.routing.half_life
        if not half_life:
            return tally
        age = self.learned.seen - tally.as_of
        return Tally().plus(tally, 0.5 ** (age / half_life))

    def counter(self, arm: Arm, category: str | None = None) -> Beta:
        """An arm's Beta counters. The default effort has none of its own, so it reads its parent's."""
        if arm.effort == self.settings.default_effort_of(arm.harness, arm.model):
            arm = arm.parent
        return self.learned.counters.get((category, arm)) or Beta()

    def _arms_of(self, session: SessionBrief) -> tuple[Arm, list[Arm]]:
        """The arm that ran, and the arms to update. They are remembered, because a long history has few arms."""
        key = (session.harness, session.model, session.effort)
        if key not in self._known_arms:
            effort = session.effort if is_known(session.effort) else None
            arm_that_ran = Arm(session.harness, session.model or "", effort)
            self._known_arms[key] = (arm_that_ran, arms_of(session, self.settings))
        return self._known_arms[key]

    def _advance_streak(self, arm: Arm, grade: float) -> int:
        """Count a journal grade, and return how many in a row have now been at or below the floor."""
        streaks = self.learned.streaks
        if grade <= self.settings.routing.floor:
            streaks[arm] = streaks.get(arm, 0) + 1
        else:
            streaks[arm] = 0
        return streaks[arm]

    def _update_counter(self, counters: dict[_Key, Beta], key: _Key, reward: float) -> None:
        counter = counters.get(key)
        if counter is None:
            counter = counters[key] = Beta()
        counter.update(reward, self.settings.routing.decay)

    def _update_cell(self, key: CellKey, reward: float, cost: float | None) -> None:
        self.learned.seen += 1
        tally = self.aged(self.learned.cells.get(key) or Tally())
        tally.n += 1
        tally.total += reward
        tally.squares += reward * reward
        tally.as_of = self.learned.seen
        if cost is not None:
            tally.costed += 1
            tally.cost += cost
        self.learned.cells[key] = tally
