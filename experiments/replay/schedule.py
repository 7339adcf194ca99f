"""Which attempt a replay starts next."""

from collections import Counter
from collections.abc import Collection, Iterator

from effortgate.experiments.replay.budget import Spending
from effortgate.experiments.replay.definition import Slot
from effortgate.experiments.replay.history import History
from effortgate.experiments.replay.setbacks import Setbacks


def open_slots(history: History, undecided: Collection[str]) -> Iterator[Slot]:
    """The slots that the undecided treatments still need, theirs and the control's, in their order."""
    replay = history.replay
    arms = {replay.control, *undecided} if undecided else set()
    for task in history.tasks:
        if all(history.outcomes_of(task, arm) for arm in arms):
            continue
        for slot in replay.slots_of(task):
            if slot.arm in arms and slot not in history.outcomes:
                yield slot


def next_slot(
    history: History,
    undecided: Collection[str],
    spending: Spending,
    in_flight: Collection[Slot],
    setbacks: Setbacks,
) -> Slot | None:
    """The slot whose turn it is, whatever the budget. None if there is none, or it must wait for those in flight."""
    control = history.replay.control
    passed_over = {*in_flight, *setbacks.set_aside}
    slots = (slot for slot in open_slots(history, undecided) if slot not in passed_over)
    if control not in history.arms_that_worked:
        # The control runs alone until it has worked. The least tried goes first, so that no one task can block that.
        tries = Counter(attempt.slot for attempt in history.attempts)
        of_control = [slot for slot in slots if slot.arm == control]
        first = min(of_control, key=lambda slot: (not setbacks.is_retrying(slot), tries[slot]), default=None)
        return None if in_flight else first

    # An arm may cost far more than the others, so it runs one attempt at a time until a cost is seen.
    unmeasured = {slot.arm for slot in in_flight if slot.arm not in spending.usual}
    slot = next(slots, None)
    return None if slot is None or slot.arm in unmeasured else slot
