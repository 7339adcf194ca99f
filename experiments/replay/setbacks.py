"""Tries that gave no result: when to try again, when to give a slot up, and when to stop.

A slot that keeps failing is set aside. If its arm then works on another, the slot gets one last try, and is given up if
that fails too. If the arm fails on others as well, the fault is not the task's, so the replay stops and loses nothing.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from effortgate.experiments.replay.definition import Slot

Fault = Literal["provider", "result", "setup"]
"""The provider failed; the agent ran but gave nothing that counts; or no agent could be started on the task."""

PROVIDER_TRIES = 4
WAIT_FACTOR = 3
"""Each wait for the provider is this many times the one before."""
MAX_SET_ASIDE: dict[Fault, int] = {"provider": 3, "result": 3, "setup": 10}
"""So many slots of one arm, with no result between them, show that the arm cannot work. A setup costs no money."""


@dataclass
class Setbacks:
    """Those of one `replay run`. Times are seconds on any steady clock."""

    first_wait: float
    not_before: float = 0.0
    """No attempt starts before this time: a provider that is down is down for every task."""
    set_aside: dict[Slot, Fault] = field(default_factory=dict)
    _failures: Counter[Slot] = field(default_factory=Counter)
    _on_last_try: set[Slot] = field(default_factory=set)

    def is_retrying(self, slot: Slot) -> bool:
        return self._failures[slot] > 0

    def note_result(self, slot: Slot) -> None:
        for waiting in [other for other in self.set_aside if other.arm == slot.arm]:
            del self.set_aside[waiting]
            self._on_last_try.add(waiting)

    def note_failure(self, slot: Slot, fault: Fault, now: float) -> bool:
        """Returns whether to give the slot up."""
        if slot in self._on_last_try:
            return True
        self._failures[slot] += 1
        if fault == "provider" and self._failures[slot] < PROVIDER_TRIES:
            wait = self.first_wait * WAIT_FACTOR ** (self._failures[slot] - 1)
            self.not_before = max(self.not_before, now + wait)
        else:
            self.set_aside[slot] = fault
        return False

    def cannot_work(self, arm: str, has_worked: bool) -> bool:
        """Whether to stop. An arm that has never worked gets only one round of waits for its provider."""
        faults = Counter(fault for slot, fault in self.set_aside.items() if slot.arm == arm)
        if faults["provider"] and not has_worked:
            return True
        return any(count >= MAX_SET_ASIDE[fault] for fault, count in faults.items())
