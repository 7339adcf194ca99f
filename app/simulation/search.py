"""The demo's search for the cheapest arm. The real schedule asks for each attempt, and a simulated result is stored."""

from datetime import datetime, timedelta
from itertools import count

from msgspec.structs import replace
from numpy.random import default_rng

from effortgate.experiments.assignment import REPLAY_ID_PREFIX
from effortgate.experiments.definition import ARM, Experiment, shuffled, start_event
from effortgate.experiments.drafting import DEFAULT_CATEGORY, DEFAULT_TIMEOUT, SEARCH_COST_LIMIT
from effortgate.experiments.replay.history import Slot, assignment_for, attempt_event
from effortgate.gates.replay.search import Search
from effortgate.simulation.agent import MODEL, OTHER_MODEL
from effortgate.simulation.work import HARNESS
from effortgate.tracking.basics import values
from effortgate.tracking.importing.one_session import LogRequest, record_session
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.sessions.brief import SessionBrief

NAME = "tune-shop"
_TASKS = 60
_ARMS = {
    f"{OTHER_MODEL}@high": (0.9, 0.62),
    f"{OTHER_MODEL}@medium": (0.9, 0.44),
    f"{OTHER_MODEL}@low": (0.8, 0.29),
    f"{MODEL}@high": (0.9, 0.33),
    f"{MODEL}@medium": (0.9, 0.21),
    f"{MODEL}@low": (0.5, 0.12),
}
"""The control first, each with the share of the tasks that it can solve, and the dollars of a usual attempt."""
_SLIPS = 0.02
"""The chance that an attempt fails on a task that it can solve."""
_ATTEMPT = timedelta(minutes=2)


def simulate_search(ledger: Ledger, now: datetime, seed: int) -> Experiment:
    """Store a search as `tune` would leave it, begun the day before. No agent or test runs."""
    rng = default_rng([seed, _TASKS])
    tasks = [f"simulated-{number + 1}" for number in range(_TASKS)]
    hardness = dict(zip(tasks, (rng.permutation(_TASKS) / _TASKS).tolist(), strict=True))
    control, *treatments = _ARMS
    replay = Experiment(
        id=rng.bytes(8).hex(),
        name=NAME,
        kind="replay",
        vary=ARM,
        harness=HARNESS,
        models=[],
        categories=[DEFAULT_CATEGORY],
        control=control,
        treatments=treatments,
        started_at=now - timedelta(days=1),
        task_file="simulated.toml",
        tasks=shuffled(tasks, seed),
        task_digests=dict.fromkeys(tasks, ""),
        repeats="auto",
        seed=seed,
        timeout=DEFAULT_TIMEOUT,
        cost_limit=SEARCH_COST_LIMIT,
    )
    ledger.events.add(start_event(replay))

    results: dict[Slot, SessionBrief | None] = {}
    search, numbers = Search(replay, results), count()
    while slot := next(search.wanted(0), None):
        skill, usual_usd = _ARMS[slot.arm]
        reward = float(hardness[slot.task] < skill and rng.random() > _SLIPS)
        usd = round(usual_usd * (0.5 + hardness[slot.task]) * rng.lognormal(0, 0.15), 4)
        _store(ledger, replay, slot, next(numbers), reward, usd)
        results[slot] = SessionBrief("", HARNESS, reward=reward, cost_usd=usd)
        search.advance()
    return replay


def _store(ledger: Ledger, replay: Experiment, slot: Slot, number: int, reward: float, usd: float) -> None:
    began = replay.started_at + number * _ATTEMPT
    assignment = replace(assignment_for(replay, slot, began), id=f"{REPLAY_ID_PREFIX}{replay.id}-{number}")
    ledger.events.add(attempt_event(assignment, slot, "simulated"))
    facts = {"model": assignment.model, "effort": assignment.effort, "reward_check": reward, "cost_usd": usd}
    fields = values.checked(facts | {"started_at": began, "ended_at": began + _ATTEMPT}, {})
    record_session(ledger, LogRequest(fields, f"simulated-attempt-{number}", HARNESS, assignment=assignment))
