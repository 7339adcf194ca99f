"""Drives the product's own search with simulated attempts, in place of agents."""

import heapq
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import Slot
from effortgate.experiments.replay.schedule import turns_ahead
from effortgate.gates.replay.search import Search
from effortgate.tracking.sessions.brief import SessionBrief

Attempt = Callable[[Slot], tuple[float | None, float]]
"""Gives a slot's reward, or None if it is lost for good, and its cost."""
QUICK_FAILURE = 0.2
"""A failure takes this share of a pass's time, so that with several jobs the order of return depends on the results."""


class Searched(NamedTuple):
    search: Search
    dollars: float
    started: list[Slot]

    @property
    def states(self) -> dict[str, str]:
        return {name: rung.state for name, rung in self.search.rungs.items()}


def replay_of(arms: Sequence[str], n_tasks: int, **definition: object) -> Experiment:
    """The first arm is the control. A task's id is its number."""
    usual = {"id": "r", "name": "r", "kind": "replay", "harness": "codex", "categories": ["replay"]}
    usual |= {"models": [] if definition.get("vary") in ("arm", "model") else ["m"]}
    tasks = [str(number) for number in range(n_tasks)]
    started_at = datetime(2026, 1, 1, tzinfo=UTC)
    return Experiment(
        **usual | definition, control=arms[0], treatments=list(arms[1:]), tasks=tasks, started_at=started_at
    )


def run_search(replay: Experiment, attempt: Attempt, jobs: int = 1, most_attempts: float = math.inf) -> Searched:
    results: dict[Slot, SessionBrief | None] = {}
    search = Search(replay, results)
    in_flight: list[tuple[float, Slot, float | None, float]] = []
    started, dollars, now = [], 0.0, 0.0
    while search.is_waiting:
        busy = {slot for _, slot, _, _ in in_flight}
        free = (slot for slot in search.wanted(turns_ahead(jobs)) if slot not in busy)
        for slot in list(islice(free, int(min(jobs - len(busy), most_attempts - len(started))))):
            reward, cost = attempt(slot)
            heapq.heappush(in_flight, (now + (1 if reward else QUICK_FAILURE), slot, reward, cost))
            started.append(slot)
            dollars += cost
        if not in_flight:
            break
        now, slot, reward, cost = heapq.heappop(in_flight)
        results[slot] = None if reward is None else SessionBrief("", "codex", reward=reward, cost_usd=cost)
        search.advance()
    return Searched(search, dollars, started)
