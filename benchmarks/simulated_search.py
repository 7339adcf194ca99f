"""Drives the product's own search with simulated attempts, in place of agents."""

import heapq
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import Slot
from effortgate.experiments.replay.placement import Placement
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
    time: float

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


def run_search(
    replay: Experiment,
    attempt: Attempt,
    jobs: int = 1,
    most_attempts: float = math.inf,
    machines: int = 1,
    time_of: Callable[[Slot], float] | None = None,
) -> Searched:
    """The jobs are spread evenly over the machines. Without `time_of`, all passes take equally long."""
    results: dict[Slot, SessionBrief | None] = {}
    search, placement = Search(replay, results), Placement()
    free = {str(number): jobs // machines for number in range(machines)}
    in_flight: list[tuple[float, Slot, float | None, float]] = []
    busy: dict[Slot, str] = {}
    started, dollars, now = [], 0.0, 0.0
    while search.is_waiting:
        for slot in search.wanted(turns_ahead(jobs)):
            if len(busy) == jobs or len(started) >= most_attempts:
                break
            if slot in busy or not free[machine := max(placement.machines_for(slot, free), key=free.__getitem__)]:
                continue
            placement.note_start(slot, machine)
            busy[slot] = machine
            free[machine] -= 1
            reward, cost = attempt(slot)
            time = time_of(slot) if time_of else 1 if reward else QUICK_FAILURE
            heapq.heappush(in_flight, (now + time, slot, reward, cost))
            started.append(slot)
            dollars += cost
        if not in_flight:
            break
        now, slot, reward, cost = heapq.heappop(in_flight)
        results[slot] = None if reward is None else SessionBrief("", "codex", reward=reward, cost_usd=cost)
        free[busy.pop(slot)] += 1
        search.advance()
    return Searched(search, dollars, started, now)
