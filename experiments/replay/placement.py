"""Which machine of a cluster may run an attempt.

All arms of a task's round run on one machine, so whatever sets a machine apart falls on each arm alike.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from effortgate.experiments.assignment import MACHINE_TAG
from effortgate.experiments.replay.history import Attempt, Slot

ENOUGH_TO_FAIL = 2
"""A task that fails on so many machines, each of which has run another, is at fault itself."""


class Placement:
    def __init__(self, earlier: Iterable[Attempt] = ()) -> None:
        self._of_round: dict[tuple[str, int], str] = {}
        self._failed_on: defaultdict[str, set[str]] = defaultdict(set)
        self._arms_that_worked: defaultdict[str, set[str]] = defaultdict(set)
        for attempt in earlier:
            if attempt.reason is None and attempt.session and (machine := attempt.session.tags.get(MACHINE_TAG)):
                self.note_start(attempt.slot, machine)
                self.note_result(attempt.slot, machine)

    def machines_for(self, slot: Slot, present: Collection[str]) -> Collection[str]:
        able = [machine for machine in present if machine not in self._failed_on[slot.task]] or present
        usual = self._of_round.get((slot.task, slot.repeat))
        return [usual] if usual is not None and usual in able else able

    def has_worked(self, arm: str, machine: str) -> bool:
        return arm in self._arms_that_worked[machine]

    def note_start(self, slot: Slot, machine: str) -> None:
        self._of_round[slot.task, slot.repeat] = machine

    def note_result(self, slot: Slot, machine: str) -> None:
        self._arms_that_worked[machine].add(slot.arm)

    def note_unfit(self, task: str, machine: str, present: Collection[str]) -> bool:
        """A task could not be set up on a machine. Returns whether to try another."""
        failed = self._failed_on[task]
        failed.add(machine)
        sound = [one for one in failed if self._arms_that_worked[one]]
        if len(sound) < ENOUGH_TO_FAIL and not failed.issuperset(present):
            return True
        failed.clear()
        return False
