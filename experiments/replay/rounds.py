"""The order in which a replay's tasks count: round after round, each in a random order of its own."""

from collections.abc import Collection
from typing import NamedTuple

from effortgate.experiments.definition import FIRST_RULES, Experiment
from effortgate.experiments.replay.history import Slot
from effortgate.tracking.basics.digests import digest


class Turn(NamedTuple):
    """One place in that order. An arm takes a turn at most once."""

    task: str
    repeats: tuple[int, ...]
    """Its round, from 0. Under the first rules a task had one turn, which held all of its repeats."""

    def slots(self, arm: str) -> list[Slot]:
        return [Slot(self.task, arm, repeat) for repeat in self.repeats]


class Turns:
    """All turns of a replay, by their index. A round is shuffled only once it is asked for."""

    def __init__(self, replay: Experiment, dropped: Collection[str] = ()) -> None:
        self._replay = replay
        self._first_round = {task: replay.first_rounds.get(task, 0) for task in replay.tasks if task not in dropped}
        self._turns: list[Turn] = []
        self._next_round = 0
        self._size = self.up_to(replay.rounds)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> Turn:
        if index >= self._size:
            raise IndexError(index)
        while index >= len(self._turns):
            self._turns += self._round(self._next_round)
            self._next_round += 1
        return self._turns[index]

    def up_to(self, rounds: int) -> int:
        """How many turns so many rounds hold."""
        if self._replay.rules == FIRST_RULES:
            return len(self._first_round)
        return sum(max(0, rounds - first) for first in self._first_round.values())

    def _round(self, number: int) -> list[Turn]:
        """Tasks that join in a round come at its end, so that none moves a turn that has been taken."""
        replay = self._replay
        earlier = [task for task, first in self._first_round.items() if first < number]
        earlier.sort(key=lambda task: digest([replay.seed, number, task]))
        joining = [task for task, first in self._first_round.items() if first == number]
        repeats = tuple(range(replay.rounds)) if replay.rules == FIRST_RULES else (number,)
        return [Turn(task, repeats) for task in earlier + joining]
