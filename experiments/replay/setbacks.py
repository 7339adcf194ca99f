"""Attempts that gave no result: when to try again, when to give a slot up, and when to stop.

A slot that keeps failing is set aside. If its arm then works on another, the slot gets one last try, and is given up if
that fails too. If the arm fails on others as well, the fault is not the task's, so the replay stops and loses nothing.
"""

from collections import Counter
from dataclasses import dataclass, field

from effortgate.experiments.replay.definition import Slot

PROVIDER_TRIES = 4
WAIT_FACTOR = 3
"""Each wait for the provider is this many times the one before."""
MAX_SET_ASIDE = 3
"""So many slots of one arm, with no result between them, show that the arm cannot work."""


@dataclass
class Setbacks:
    """Those of one `replay run`. Times are seconds on any steady clock."""

    first_wait: float
    not_before: float = 0.0
    """No attempt starts before this time: a provider that is down is down for every task."""
    set_aside: set[Slot] = field(default_factory=set)
    _failures: Counter[Slot] = field(default_factory=Counter)
    _on_last_try: set[Slot] = field(default_factory=set)

    def note_result(self, slot: Slot) -> None:
        waiting = {other for other in self.set_aside if other.arm == slot.arm}
        self.set_aside -= waiting
        self._on_last_try |= waiting

    def note_failure(self, slot: Slot, by_provider: bool, now: float) -> bool:
        """Returns whether to give the slot up."""
        if slot in self._on_last_try:
            return True
        self._failures[slot] += 1
        if by_provider and self._failures[slot] < PROVIDER_TRIES:
            wait = self.first_wait * WAIT_FACTOR ** (self._failures[slot] - 1)
            self.not_before = max(self.not_before, now + wait)
        else:
            self.set_aside.add(slot)
        return False

    def arm_cannot_work(self, arm: str) -> bool:
        return sum(slot.arm == arm for slot in self.set_aside) >= MAX_SET_ASIDE
