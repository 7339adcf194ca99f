"""Simulated tables as people really have them: sorted tasks, arms run in turn, repeats and uneven losses.

Rewards are pass/fail. Tasks are drawn anew for each trial, and the truth is the mean effect over all such tasks.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from effortgate.experiments.definition import Experiment
from effortgate.gates.finished.findings import compare_sessions
from effortgate.gates.live.observations import gather
from effortgate.gates.live.window import window_of
from effortgate.gates.verdict.counting import Question
from effortgate.tracking.sessions.brief import SessionBrief

START = datetime(2026, 1, 1, tzinfo=UTC)
END = START + timedelta(days=3)
"""Every session has ended by then."""
LATER = START + timedelta(days=365)
MARGIN = 0.10
ARMS = ("high", "medium")

Schedule = Callable[[int, int, int], float]
"""The minute at which a session ends, from its arm's index, its place in that arm's order and the arm's size."""


def in_turn(arm: int, place: int, size: int) -> float:
    return arm * size + place


def alternating(arm: int, place: int, size: int) -> float:
    return 2 * place + arm


def in_turns_of_ten(arm: int, place: int, size: int) -> float:
    return 20 * (place // 10) + 10 * arm + place % 10


def one_is_slower(arm: int, place: int, size: int) -> float:
    return (place + 1) * (1 + arm / 2)


class TableWorld(NamedTuple):
    schedule: Schedule
    tasks: int = 100
    repeats: int = 1
    pass_rates: tuple[float, float] = (0.1, 1.0)
    """The control's chance of passing a task is uniform between these."""
    easy_first: bool = False
    same_tasks: bool = True
    """Whether both arms run one list of tasks."""
    tasks_named: bool = True
    swing: float = 0.0
    """The treatment gains this much on some tasks, and loses it on as many."""
    failures_lost: float = 0.0
    """The share of the treatment's failures that get no reward."""


_REPEATED = TableWorld(alternating, pass_rates=(0.45, 0.65), swing=0.35)
_MOSTLY_PASS = TableWorld(in_turn, pass_rates=(0.6, 1.0))
_STREAM = _MOSTLY_PASS._replace(schedule=alternating, tasks=200, same_tasks=False, tasks_named=False)
TABLE_WORLDS = {
    "Easy tasks first, arms in turn": TableWorld(in_turn, easy_first=True),
    "The same, tasks not named": TableWorld(in_turn, easy_first=True, tasks_named=False),
    "Easy tasks first, turns of ten": TableWorld(in_turns_of_ten, easy_first=True),
    "Easy tasks first, one arm slower": TableWorld(one_is_slower, easy_first=True),
    "Arms in turn, on different tasks": TableWorld(in_turn, same_tasks=False),
    "5 tasks, 20 times each": _REPEATED._replace(tasks=5, repeats=20),
    "10 tasks, 10 times each": _REPEATED._replace(tasks=10, repeats=10),
    "30 tasks, 4 times each, arms in turn": _REPEATED._replace(schedule=in_turn, tasks=30, repeats=4),
    "30% of failures lost, arms in turn": _MOSTLY_PASS._replace(failures_lost=0.3),
    "10% of failures lost, arms in turn": _MOSTLY_PASS._replace(failures_lost=0.1),
    "30% of failures lost, arms alternate": _STREAM._replace(failures_lost=0.3),
    "10% of failures lost, arms alternate": _STREAM._replace(failures_lost=0.1),
}


def draw_sessions(world: TableWorld, effect: float, rng: Generator) -> list[SessionBrief]:
    """One table, in order of ending, on which the treatment's true mean is the control's plus `effect`."""
    control_rates = _draw_tasks(world, rng)
    treatment_rates = control_rates if world.same_tasks else _draw_tasks(world, rng)
    treatment_rates = treatment_rates + effect + world.swing * rng.choice([-1, 1], world.tasks)

    sessions: list[SessionBrief] = []
    size = world.tasks * world.repeats
    for arm, rates in enumerate((control_rates, treatment_rates)):
        passed = rng.random(size) < np.tile(rates, world.repeats)
        lost = ~passed & (rng.random(size) < world.failures_lost * arm)
        first_task = 0 if world.same_tasks else arm * world.tasks
        for place, (has_passed, is_lost) in enumerate(zip(passed.tolist(), lost.tolist(), strict=True)):
            session = SessionBrief(str(len(sessions)), "h", "m", ARMS[arm], "transcript", category="c")
            session.reward_source = None if is_lost else "explicit"
            session.reward = None if is_lost else float(has_passed)
            session.ended_at = START + timedelta(minutes=world.schedule(arm, place, size))
            if world.tasks_named:
                session.tags = {"task": str(first_task + place % world.tasks)}
            sessions.append(session)
    return sorted(sessions, key=lambda session: session.ended_at)


def _draw_tasks(world: TableWorld, rng: Generator) -> np.ndarray:
    rates = rng.uniform(*world.pass_rates, world.tasks)
    return np.sort(rates)[::-1] if world.easy_first else rates


_LIVE = Experiment(
    id="e",
    name="e",
    harness="h",
    models=["m"],
    categories=["c"],
    control=ARMS[0],
    treatments=[ARMS[1]],
    margin=MARGIN,
    started_at=START,
    extensions=[END] * 3,  # enough for the looks at up to 200 sessions an arm
)
_SINCE = _LIVE.model_copy(update={"since": START, "started_at": END})


def verdicts(sessions: list[SessionBrief]) -> list[str | None]:
    """The verdict of each of `METHODS`. The gate is extended for as long as it is inconclusive."""
    observed = gather(_LIVE, sessions, {}, LATER)  # both definitions count from START, so they share it

    since, live = (window_of(experiment, observed, LATER).series[0] for experiment in (_SINCE, _LIVE))
    unchecked = live.ruling.estimate.verdict if live.ruling and live.unfair else live.verdict
    (compared,) = compare_sessions(sessions, Question(margin=MARGIN)).cells
    return [since.verdict, live.verdict, compared.verdict, unchecked]


METHODS = ("gate, with --since", "gate, live", "compare", "The live rule, unchecked")
"""The last shows what the worlds do to a gate that does not check its cut."""


class ErrorRates(NamedTuple):
    """For each of `METHODS`."""

    false_difference: list[float]
    """`better` or `worse`, where the arms are equal."""
    false_no_worse: list[float]
    """`no_worse` or `better`, where the treatment is worse by exactly the margin."""


def table_error_rates(name: str, trials: int) -> ErrorRates:
    rng = np.random.default_rng(list(TABLE_WORLDS).index(name))

    def share_of(wrong: tuple[str, ...], effect: float) -> list[float]:
        found = [verdicts(draw_sessions(TABLE_WORLDS[name], effect, rng)) for _ in range(trials)]
        return [sum(verdict in wrong for verdict in of_method) / trials for of_method in zip(*found, strict=True)]

    return ErrorRates(share_of(("better", "worse"), 0.0), share_of(("no_worse", "better"), -MARGIN))
