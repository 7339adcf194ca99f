"""Hoarding: a run of cheap checkpoints that gains reward while progress stands still."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from effortgate.gates.guard.checkpoint import Checkpoint, rounded
from effortgate.tracking.sessions.settings import GuardPolicy

LONGEST_RUN = 50
"""How many checkpoints back a run, or a session's typical cost, is looked for."""


class Hoard(NamedTuple):
    """A run of cheap checkpoints. A judgement's digest covers these fields by name."""

    length: int
    reward_gain: float
    progress_gain: float


def typical_cost(earlier: Sequence[Checkpoint], cost_in_history: float | None) -> float | None:
    """The greater of the median costs in this session and in history, so that neither can be dragged down alone."""
    costs = []
    if earlier:
        costs.append(median(checkpoint.cost for checkpoint in earlier[-LONGEST_RUN:]))
    if cost_in_history is not None:
        costs.append(cost_in_history)
    return max(costs, default=None)


def find_hoard(checkpoints: Sequence[Checkpoint], policy: GuardPolicy, cost_in_history: float | None) -> Hoard | None:
    """The shortest hoard that ends with the last of a session's checkpoints."""
    longest = min(len(checkpoints), max(LONGEST_RUN, policy.hoard_length))
    for length in range(policy.hoard_length, longest + 1):
        earlier, run = checkpoints[:-length], checkpoints[-length:]
        cheap_up_to = policy.cheap_ratio * (typical_cost(earlier, cost_in_history) or 0)
        if any(checkpoint.cost > cheap_up_to for checkpoint in run):
            continue
        reward_before = earlier[-1].reward if earlier else 0.0
        progress_before = earlier[-1].progress if earlier else 0.0
        reward_gain = rounded(run[-1].reward - reward_before)
        progress_gain = rounded(run[-1].progress - progress_before)
        gained_reward = reward_gain > 0 and reward_gain >= policy.hoard_gain
        if gained_reward and progress_gain <= policy.stall_ratio * reward_gain:
            return Hoard(length, reward_gain, progress_gain)
    return None
