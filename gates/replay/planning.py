"""What a `replay run` is about to do: what it will run, what that may cost, and its chance of a verdict."""

from collections import Counter
from collections.abc import Sequence
from math import fsum
from statistics import fmean

from effortgate.experiments.assignment import is_replayed, launch_of
from effortgate.experiments.definition import Experiment
from effortgate.experiments.replay.history import History, Slot
from effortgate.experiments.replay.schedule import ROUNDING, ReplayCosts, costs_of, open_slots
from effortgate.gates.replay.outlook import Outlook, outlook
from effortgate.gates.replay.rulings import rulings_of
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief


class ReplayPlan(Result):
    """What `replay run` says before it spends."""

    replay: Experiment
    total_tasks: int
    tasks_done: int
    attempts_left: int
    """If no verdict comes first, and none has to be tried again."""
    budget_usd: float
    spent_usd: float
    jobs: int
    sandbox: bool = True
    """Whether the attempts are confined."""
    usd_per_attempt: dict[str, float | None]
    """By arm. Null where no session has shown it."""
    costs_from_history: bool
    """Whether any of those comes from other sessions than this replay's, whose work may be of another size."""
    usd_for_all: float | None
    """For all the attempts that are left."""
    tasks_in_budget: int | None
    """How many tasks the budget reaches, with those that are done."""
    outlooks: dict[str, Outlook]
    """For each undecided treatment, on the tasks that the budget reaches, or on all where that is unknown."""


def plan(history: History, sessions: Sequence[SessionBrief], budget: float, jobs: int) -> ReplayPlan:
    """`sessions` are all of the home's."""
    replay = history.replay
    undecided = [ruling for ruling in rulings_of(history) if not ruling.is_decided]
    slots = list(open_slots(history, [ruling.treatment for ruling in undecided]))
    spending = costs_of(history.attempts)
    costs = {arm: spending.usual.get(arm, _cost_elsewhere(replay, arm, sessions)) for arm in replay.arms}
    known = {arm: cost for arm, cost in costs.items() if cost is not None}

    usd_for_all = tasks_in_budget = None
    if known:
        expected = spending._replace(usual=known)
        usd_for_all = fsum(expected.expected(slot.arm) for slot in slots)
        tasks_in_budget = _tasks_in_budget(history, slots, expected, budget)
    reach = len(history.tasks) if tasks_in_budget is None else tasks_in_budget
    return ReplayPlan(
        replay=replay,
        total_tasks=len(history.tasks),
        tasks_done=len(history.tasks) - len(Counter(slot.task for slot in slots)),
        attempts_left=len(slots),
        budget_usd=budget,
        spent_usd=spending.known,
        jobs=jobs,
        usd_per_attempt=costs,
        costs_from_history=bool(known.keys() - spending.usual.keys()),
        usd_for_all=usd_for_all,
        tasks_in_budget=tasks_in_budget,
        outlooks={
            ruling.treatment: outlook(
                reach, ruling.evidence.alpha, replay.margin, [pair.difference for pair in ruling.evidence.pairs]
            )
            for ruling in undecided
        },
    )


def _cost_elsewhere(replay: Experiment, arm: str, sessions: Sequence[SessionBrief]) -> float | None:
    """The mean cost of the arm's sessions in other replays, or else in daily work."""
    asked = launch_of(replay, replay.cells[0], arm).arm
    alike = [
        session
        for session in sessions
        if (session.harness, session.model) == (asked.harness, asked.model)
        and asked.effort in (None, session.effort)
        and session.cost_usd
        and session.status != "infra_failure"
    ]
    graded = [session for session in alike if is_replayed(session) and session.reward is not None]
    return fmean(session.cost_usd or 0.0 for session in graded or alike) if alike else None


def _tasks_in_budget(history: History, slots: Sequence[Slot], spending: ReplayCosts, budget: float) -> int:
    left = budget - spending.known - spending.assumed
    for slot in slots:
        left -= spending.expected(slot.arm)
        if left < -ROUNDING:
            return history.tasks.index(slot.task)
    return len(history.tasks)
