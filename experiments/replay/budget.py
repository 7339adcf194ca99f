"""What a replay has spent, and whether its budget allows one more attempt."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from statistics import fmean
from typing import NamedTuple

from effortgate.experiments.replay.attempts import Attempt
from effortgate.tracking.sessions.brief import SessionBrief

ROUNDING = 1e-9
MAX_BLIND_ATTEMPTS = 3
"""So many graded attempts may leave no record of their cost while there is none to judge them by."""


class Spending(NamedTuple):
    known: float
    """The dollars of every attempt, whether it counts or not."""
    assumed: float
    """For the attempts that were cut short and logged no cost: each at the usual cost of its arm."""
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


def spending_of(attempts: Sequence[Attempt]) -> Spending:
    """The attempts in flight are left to `Spending.allows`, so leave them out here."""
    costs = defaultdict(list)
    known, unknown, unrecorded = [], [], []
    for attempt in attempts:
        session = attempt.session
        if session is None:
            continue
        known.append(session.cost_usd or 0.0)
        if attempt.cost is not None:
            if _ran_to_its_end(session):
                costs[attempt.slot.arm].append(attempt.cost)
        elif session.status == "completed" or (_used_tokens(session) and _ran_to_its_end(session)):
            unknown.append(attempt)
        elif session.status != "infra_failure" or _used_tokens(session):
            unrecorded.append(attempt)

    spending = Spending(fsum(known), 0.0, {arm: fmean(seen) for arm, seen in costs.items()}, unknown)
    if not costs:  # there is no usual cost to count them at
        unknown += [attempt for attempt in unrecorded if attempt.session and _used_tokens(attempt.session)]
    blind = [attempt for attempt in unrecorded if attempt.reason is None]
    if not costs and len(blind) >= MAX_BLIND_ATTEMPTS:
        unknown += blind
    return spending._replace(assumed=fsum(_beyond_what_is_known(attempt, spending) for attempt in unrecorded))


def _beyond_what_is_known(attempt: Attempt, spending: Spending) -> float:
    priced_part = (attempt.session.cost_usd if attempt.session else None) or 0.0
    return max(0.0, spending.expected(attempt.slot.arm) - priced_part)


def _ran_to_its_end(session: SessionBrief) -> bool:
    """One that was cut short, or could not edit, would make the next seem cheaper than it will be."""
    if session.rewards.check is not None:
        return True
    return session.status in ("completed", "timeout") and not session.denied_edits


def _used_tokens(session: SessionBrief) -> bool:
    return bool(session.input_tokens or session.output_tokens or session.cache_read_tokens or session.cost_usd)
