"""What a `replay run` is about to do: what it will run, what that may cost, and its chance of a verdict."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from effortgate.experiments.assignment import is_replayed, launch_of
from effortgate.experiments.definition import ARM, Experiment
from effortgate.experiments.replay.history import History
from effortgate.experiments.replay.schedule import ROUNDING, ReplayCosts, attempts_past_verdict, costs_of
from effortgate.gates.replay.outlook import Outlook, outlook, tasks_if_equal
from effortgate.gates.replay.search import PILOT, Rung, Search, bets_of
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief

MARGINS = (0.10, 0.15, 0.20)
ASSUMED_SAVING = 0.5
"""The share of the control's cost that a treatment is taken to save, while its own cost is unknown."""
DEAREST_TASK = 5.0
"""A search is often planned from interactive sessions. One that cost more is taken to have held several tasks."""


class VerdictCost(Result):
    """What `no_worse` usually takes at one margin, from the start, if the arms are equal. For ladders, the first."""

    margin: float
    turns: int | None
    """Null where that is over 500, and so are the others."""
    attempts: int | None
    usd: float | None
    """Null too while no cost is known, as are the next two."""
    in_budget: bool | None
    repays_after: int | None
    """The later sessions on the cheaper arm whose savings equal that. Null too if no treatment is cheaper."""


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
    machines: list[str] = []  # noqa: RUF012
    """Those of a cluster that have shown that they can run it."""
    attempts_past_verdict: int = 0
    """About how many attempts are started in vain, by so many jobs, while a verdict's last results are awaited."""
    usd_past_verdict: float | None = None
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
    """For each treatment that is tested next, on the turns that the budget reaches, or on all where that is unknown."""
    margins: list[VerdictCost]
    saving_is_assumed: bool
    """Whether those take a treatment of unknown cost to save half."""
    sources: dict[str, str] = {}  # noqa: RUF012
    """From `tune`: where each arm came from."""


def plan(history: History, sessions: Sequence[SessionBrief], budget: float, jobs: int) -> ReplayPlan:
    """`sessions` are all of the home's."""
    replay, search = history.replay, Search.of(history)
    spending = costs_of(history.attempts)
    costs = {arm: spending.usual.get(arm, _cost_elsewhere(replay, arm, sessions)) for arm in replay.arms}
    expected = spending._replace(usual={arm: cost for arm, cost in costs.items() if cost is not None})
    tested = search.open_rungs
    if replay.vary == ARM and tested:
        tested = [search.under_test[0] if search.under_test else min(tested, key=lambda r: expected.expected(r.name))]

    back = Counter(slot.arm for slot in history.outcomes)
    may_run = [rung.name for rung in search.rungs.values() if rung.is_open and not search.has_ruled_out(rung)]
    left = {arm: max(0, len(search.turns) - back[arm]) for arm in [replay.control, *may_run] if search.is_waiting}
    done = min((len(rung.pairs) for rung in tested), default=len(search.turns))
    reach = len(search.turns)
    if expected.usual and left:
        pilot = {arm: max(0, min(PILOT, reach) - back[arm]) for arm in _only_piloted(replay, tested)}
        money = budget - expected.known - expected.assumed - _price(pilot, expected) + ROUNDING
        each = _price(dict.fromkeys([replay.control, *(rung.name for rung in tested)], 1), expected)
        reach = min(reach, done + max(0, math.floor(money / each))) if each else reach
    in_vain = min(attempts_past_verdict(jobs), sum(left.values()))
    return ReplayPlan(
        replay=replay,
        total_tasks=len(history.tasks),
        tasks_done=min(done, len(history.tasks)),
        attempts_left=sum(left.values()),
        budget_usd=budget,
        spent_usd=spending.known,
        jobs=jobs,
        attempts_past_verdict=in_vain,
        usd_past_verdict=in_vain * fmean(map(expected.expected, left)) if expected.usual and left else None,
        usd_per_attempt=costs,
        costs_from_history=bool(expected.usual.keys() - spending.usual.keys()),
        usd_for_all=_price(left, expected) if expected.usual else None,
        tasks_in_budget=min(reach, len(history.tasks)) if expected.usual else None,
        outlooks={
            rung.name: outlook(reach, search.bets, replay.margin, [pair.difference for pair in rung.pairs])
            for rung in tested
        },
        margins=[
            _verdict_cost(replay, tested, expected, margin, budget)
            for margin in (sorted({*MARGINS, replay.margin}) if tested else ())
        ],
        saving_is_assumed=any(costs[rung.name] is None for rung in tested) or costs[replay.control] is None,
    )


def _verdict_cost(
    replay: Experiment, tested: Sequence[Rung], costs: ReplayCosts, margin: float, budget: float
) -> VerdictCost:
    turns = tasks_if_equal(bets_of(replay, margin), margin)
    attempts = dict.fromkeys(_only_piloted(replay, tested), PILOT)
    attempts |= dict.fromkeys([replay.control, *(rung.name for rung in tested)], turns or 0)
    usd = _price(attempts, costs) if turns and costs.usual else None
    saving = max(_saving(replay.control, rung.name, costs) for rung in tested)
    return VerdictCost(
        margin=margin,
        turns=turns,
        attempts=sum(attempts.values()) if turns else None,
        usd=usd,
        in_budget=None if usd is None else usd <= budget,
        repays_after=math.ceil(usd / saving - ROUNDING) if usd and saving > 0 else None,
    )


def _saving(control: str, treatment: str, costs: ReplayCosts) -> float:
    if control in costs.usual and treatment in costs.usual:
        return costs.usual[control] - costs.usual[treatment]
    return ASSUMED_SAVING * costs.expected(control)


def _only_piloted(replay: Experiment, tested: Sequence[Rung]) -> list[str]:
    names = [rung.name for rung in tested]
    return [arm for arm in replay.treatments if arm not in names] if replay.vary == ARM else []


def _price(attempts: Mapping[str, int], costs: ReplayCosts) -> float:
    return math.fsum(count * costs.expected(arm) for arm, count in attempts.items())


def _cost_elsewhere(replay: Experiment, arm: str, sessions: Sequence[SessionBrief]) -> float | None:
    """The mean cost of the arm's sessions in other replays, or else in daily work, each up to the cost limit."""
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
    limit = replay.cost_limit or math.inf
    if replay.vary == ARM and not graded:
        limit = min(limit, DEAREST_TASK)
    return fmean(min(session.cost_usd or 0.0, limit) for session in graded or alike) if alike else None
