"""Which attempt a replay starts next, whether its budget allows it, and what follows a try that gave no result."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import fsum
from statistics import fmean
from typing import Literal, NamedTuple

from effortgate.experiments.assignment import LOST_WORKER_TAG
from effortgate.experiments.replay.history import Attempt, History, Slot
from effortgate.tracking.sessions.brief import SessionBrief

ROUNDING = 1e-9
MAX_BLIND_ATTEMPTS = 3
"""So many graded attempts may leave no record of their cost while there is none to judge them by."""
Fault = Literal["provider", "result", "setup"]
"""The provider failed; the agent ran but gave nothing that counts; or no agent could be started on the task."""
PROVIDER_TRIES = 4
WAIT_FACTOR = 3
"""Each wait for the provider is this many times the one before."""
MAX_SET_ASIDE: dict[Fault, int] = {"provider": 3, "result": 3, "setup": 10}
"""So many slots of one arm, with no result between them, show that the arm cannot work. A setup costs no money."""


class ReplayCosts(NamedTuple):
    """What a replay has spent, and what its next attempts will cost."""

    known: float
    """The dollars of every attempt, whether it counts or not."""
    assumed: float
    """For the attempts that were cut short and logged no cost, or whose worker was lost: up to their arm's usual."""
    usual: dict[str, float]
    """For each arm, the mean cost of the attempts that ran to their end."""
    unknown: list[Attempt]
    """The attempts whose cost is needed and not known. With any of these, no budget can be kept."""

    def expected(self, arm: str) -> float:
        """What the next attempt will cost. An arm that has not run is taken to be like the dearest that has."""
        return self.usual.get(arm, max(self.usual.values(), default=0.0))

    def allows(self, budget: float, arms: Iterable[str]) -> bool:
        """Whether the budget covers a further attempt on each of these arms: those in flight, and the new one."""
        so_far = self.known + self.assumed
        return so_far < budget and so_far + fsum(map(self.expected, arms)) <= budget + ROUNDING


def costs_of(attempts: Sequence[Attempt]) -> ReplayCosts:
    """The attempts in flight are left to `ReplayCosts.allows`, so leave them out here."""
    by_arm = defaultdict(list)
    known, unknown, unrecorded, lost = [], [], [], []
    for attempt in attempts:
        session = attempt.session
        if session is None:
            continue
        known.append(session.cost_usd or 0.0)
        if attempt.cost is not None:
            if _ran_to_its_end(session):
                by_arm[attempt.slot.arm].append(attempt.cost)
            elif LOST_WORKER_TAG in session.tags:  # it may have gone on after it was last heard of
                lost.append(attempt)
        elif session.status == "completed" or (_used_tokens(session) and _ran_to_its_end(session)):
            unknown.append(attempt)
        elif session.status != "infra_failure" or _used_tokens(session):
            unrecorded.append(attempt)

    costs = ReplayCosts(fsum(known), 0.0, {arm: fmean(seen) for arm, seen in by_arm.items()}, unknown)
    if not by_arm:  # there is no usual cost to count them at
        unknown += [attempt for attempt in unrecorded if attempt.session and _used_tokens(attempt.session)]
    blind = [attempt for attempt in unrecorded if attempt.reason is None]
    if not by_arm and len(blind) >= MAX_BLIND_ATTEMPTS:
        unknown += blind
    return costs._replace(assumed=fsum(_beyond_what_is_known(attempt, costs) for attempt in (*unrecorded, *lost)))


def _beyond_what_is_known(attempt: Attempt, costs: ReplayCosts) -> float:
    priced_part = (attempt.session.cost_usd if attempt.session else None) or 0.0
    return max(0.0, costs.expected(attempt.slot.arm) - priced_part)


def _ran_to_its_end(session: SessionBrief) -> bool:
    """One that was cut short, or could not edit, would make the next seem cheaper than it will be."""
    if session.rewards.check is not None:
        return True
    return session.status in ("completed", "timeout") and not session.denied_edits


def _used_tokens(session: SessionBrief) -> bool:
    return bool(session.input_tokens or session.output_tokens or session.cache_read_tokens or session.cost_usd)


class Purse:
    """What one `replay run` has spent, with its attempts in flight as far as they have got. Threads share it."""

    def __init__(self, budget: float, before: ReplayCosts) -> None:
        self._left_at_first = budget - before.known - before.assumed
        self._spent: dict[str, float] = {}

    def note(self, attempt_id: str, dollars_so_far: float) -> None:
        self._spent[attempt_id] = dollars_so_far

    @property
    def is_overdrawn(self) -> bool:
        return fsum(list(self._spent.values())) > self._left_at_first + ROUNDING


@dataclass
class Retries:
    """When one `replay run` tries again, gives a slot up, or stops. Times are seconds on any steady clock.

    A slot that keeps failing is set aside. If its arm then works on another, the slot gets one last try, and is given
    up if that fails too. If the arm fails on others as well, the fault is not the task's, so the replay stops and
    loses nothing.
    """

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


def turns_ahead(jobs: int) -> int:
    """How far beyond an awaited result attempts may start. A slow attempt must not let the others spend without end."""
    return max(16, 2 * jobs)


def attempts_past_verdict(jobs: int) -> int:
    """About how many more attempts a verdict takes than with one job. benchmarks/bench_cluster.py simulates it."""
    return round((jobs - 1) * (1 + math.log10(jobs)))


def next_slot(
    history: History,
    wanted: Iterable[Slot],
    costs: ReplayCosts,
    in_flight: Collection[Slot],
    retries: Retries,
) -> Slot | None:
    """The first of the wanted slots that can start, whatever the budget. None if it must wait for those in flight."""
    control = history.replay.control
    passed_over = {*in_flight, *retries.set_aside}
    slots = (slot for slot in wanted if slot not in passed_over)
    if control not in history.arms_that_worked:
        # The control runs alone until it has worked. The least tried goes first, so that no one task can block that.
        tries = Counter(attempt.slot for attempt in history.attempts)
        of_control = [slot for slot in slots if slot.arm == control]
        first = min(of_control, key=lambda slot: (not retries.is_retrying(slot), tries[slot]), default=None)
        return None if in_flight else first

    # An arm may cost far more than the others, so it runs one attempt at a time until a cost is seen.
    unmeasured = {slot.arm for slot in in_flight if slot.arm not in costs.usual}
    slot = next(slots, None)
    return None if slot is None or slot.arm in unmeasured else slot
