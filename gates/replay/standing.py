"""Where each treatment of a replay stands: the tasks that count for it, and its verdict."""

from datetime import datetime
from typing import NamedTuple

from effortgate.experiments.replay.history import History
from effortgate.experiments.replay.history import SlotOutcome as Outcome
from effortgate.gates.replay.rule import alpha_for, decide
from effortgate.gates.stats.betting import TaskDifference, difference_interval
from effortgate.gates.stats.intervals import Interval, Verdict


class Pair(NamedTuple):
    """One task, with every repeat of the control and of one treatment."""

    task: str
    control: list[Outcome]
    treatment: list[Outcome]

    @property
    def difference(self) -> TaskDifference:
        return TaskDifference.of([seen.reward for seen in self.control], [seen.reward for seen in self.treatment])

    @property
    def is_whole(self) -> bool:
        """Whether no attempt was lost for good."""
        return all(outcome.attempt for outcome in self.control + self.treatment)

    @property
    def back_at(self) -> datetime:
        return max(outcome.at for outcome in self.control + self.treatment)


class Standing(NamedTuple):
    treatment: str
    pairs: list[Pair]
    """Up to the verdict, or else up to the first task that is not back."""
    verdict: Verdict
    alpha: float

    @property
    def is_decided(self) -> bool:
        return self.verdict != "inconclusive"

    @property
    def differences(self) -> list[TaskDifference]:
        return [pair.difference for pair in self.pairs]

    @property
    def interval(self) -> Interval | None:
        return difference_interval(self.differences, self.alpha) if self.pairs else None


def standings_of(history: History) -> list[Standing]:
    """One for each treatment, in the definition's order."""
    replay = history.replay
    alpha = alpha_for(len(replay.treatments))
    standings = []
    for treatment in replay.treatments:
        pairs = _pairs_back(history, treatment)
        verdict, n_tasks = decide([pair.difference for pair in pairs], alpha, replay.margin)
        standings.append(Standing(treatment, pairs[:n_tasks], verdict, alpha))
    return standings


def _pairs_back(history: History, treatment: str) -> list[Pair]:
    """A task counts only once all before it are back, so that quick ones do not jump the queue."""
    pairs = []
    for task in history.tasks:
        of_control = history.outcomes_of(task, history.replay.control)
        of_treatment = history.outcomes_of(task, treatment)
        if of_control is None or of_treatment is None:
            break
        pairs.append(Pair(task, of_control, of_treatment))
    return pairs
