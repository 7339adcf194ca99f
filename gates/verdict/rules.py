"""The three statistical rules, applied to evidence. The formulas are in `stats`."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from effortgate.gates.means import has_whole_cost, mean_cost, mean_of, mean_reward
from effortgate.gates.stats import betting, intervals, paired
from effortgate.gates.stats.intervals import Interval, Sample, Verdict, verdict_of
from effortgate.gates.stats.paired import Tally
from effortgate.gates.verdict.evidence import Evidence, Pair, Tasks
from effortgate.tracking.sessions.brief import SessionBrief

Groups = Sequence[Sequence[SessionBrief]]
"""Sessions by what the rule takes to be independent, so that a repeated task weighs no more than another."""


class Used(NamedTuple):
    """What a rule took from one arm."""

    sessions: Sequence[SessionBrief]
    rewards: Sequence[float]
    """One for each task, or under the live rule for each session. So are the costs, where they are known."""
    costs: Sequence[float]


class Estimate(NamedTuple):
    """What the numbers alone say, before any objection."""

    control: Used
    treatment: Used
    difference: float | None
    """The treatment's mean reward less the control's."""
    interval: Interval | None
    """None with too little data."""
    verdict: Verdict
    cost_ratio: Interval | None
    tally: Tally | None = None
    """None unless the arms are compared by task."""
    n_tasks: int | None = None
    low_like_these: float | None = None
    """Once tasks repeat, the interval is about those tasks. This is its low end for others like them."""

    @property
    def paired(self) -> bool:
        return self.tally is not None


def estimate_from(evidence: Evidence) -> Estimate:
    if evidence.rule == "live":
        return _live(evidence)
    if evidence.rule == "betting":
        return _betting(evidence)
    control, treatment = Tasks.of(evidence.control.counted), Tasks.of(evidence.treatment.counted)
    if control.can_pair_with(treatment):
        return _one_look_by_task(evidence, control, treatment)
    return _one_look_at_samples(evidence, control.groups(), treatment.groups())


def _live(evidence: Evidence) -> Estimate:
    control, treatment = (
        Used(
            arm.counted,
            [session.reward or 0.0 for session in arm.counted],
            [session.cost_usd for session in arm.counted if session.cost_usd is not None],
        )
        for arm in evidence.arms
    )
    found = _two_samples(evidence, control, treatment, clearance=0.0)
    return found if found.interval else found._replace(difference=None)


def _one_look_at_samples(evidence: Evidence, control_groups: Groups, treatment_groups: Groups) -> Estimate:
    control, treatment = (
        _used(groups, [cost for cost in map(mean_cost, groups) if cost is not None])
        for groups in (control_groups, treatment_groups)
    )
    # Half the step in which pass rates move. Without it, one look that spends all of α errs more often than α.
    is_pass_fail = {*control.rewards, *treatment.rewards} <= {0.0, 1.0}
    clearance = 0.5 / max(1, min(len(control_groups), len(treatment_groups))) if is_pass_fail else 0.0
    return _two_samples(evidence, control, treatment, clearance)


def _two_samples(evidence: Evidence, control: Used, treatment: Used, clearance: float) -> Estimate:
    a, b = Sample.of(control.rewards), Sample.of(treatment.rewards)
    difference = b.mean - a.mean if a.n and b.n else None
    if min(a.n, b.n) < 2:
        return Estimate(control, treatment, difference, None, "inconclusive", None)
    interval, verdict = intervals.compare(a, b, evidence.alpha, evidence.margin, clearance)
    cost_ratio = intervals.cost_ratio(Sample.of(control.costs), Sample.of(treatment.costs), evidence.alpha)
    return Estimate(control, treatment, difference, interval, verdict, cost_ratio)


def _one_look_by_task(evidence: Evidence, control_tasks: Tasks, treatment_tasks: Tasks) -> Estimate:
    shared = control_tasks.shared_with(treatment_tasks)
    groups = [(control_tasks.named[task], treatment_tasks.named[task]) for task in shared]
    control, treatment = _used_by_task(groups, groups)
    differences = [b - a for a, b in zip(control.rewards, treatment.rewards, strict=True)]
    interval = paired.difference_interval(differences, evidence.alpha)
    return _by_task(evidence, control, treatment, differences, interval, len(shared))


def _betting(evidence: Evidence) -> Estimate:
    """The interval takes the worst case for a missing result. The means are of the turns that miss none.

    Once the control is put off it runs only where the treatment failed, so its means stop there.
    """
    pairs, bets = evidence.pairs, evidence.bets
    assert bets is not None, "a replay states its bets"
    gapless = [pair for pair in takewhile(lambda pair: not pair.put_off, pairs) if pair.is_whole]
    priced = [pair for pair in gapless if all(map(has_whole_cost, filter(None, (*pair.control, *pair.treatment))))]
    control, treatment = _used_by_task(_sessions_by_task(gapless), _sessions_by_task(priced))
    estimate = _by_task(
        evidence,
        control._replace(sessions=evidence.control.counted),
        treatment._replace(sessions=evidence.treatment.counted),
        differences=_graded_by_task(pairs),
        interval=betting.difference_interval([pair.difference for pair in pairs], bets) if pairs else None,
        n_tasks=len(_turns_by_task(pairs)),
    )
    if any(pair.put_off for pair in pairs):
        rewards = [mean_reward(sessions) for _, sessions in _sessions_by_task(pairs) if sessions]
        difference = fmean(rewards) - fmean(control.rewards) if control.rewards else None
        estimate = estimate._replace(treatment=estimate.treatment._replace(rewards=rewards), difference=difference)
    if estimate.n_tasks != len(pairs):
        estimate = estimate._replace(low_like_these=betting.lower_end(_least_by_task(pairs), bets))
    return estimate


def _turns_by_task(pairs: Iterable[Pair]) -> list[list[Pair]]:
    turns: dict[str, list[Pair]] = {}
    for pair in pairs:
        turns.setdefault(pair.task, []).append(pair)
    return list(turns.values())


def _least_by_task(pairs: Iterable[Pair]) -> list[float]:
    return [fmean([pair.difference.least for pair in turns]) for turns in _turns_by_task(pairs)]


def _graded_by_task(pairs: Iterable[Pair]) -> list[float]:
    """Of the turns that miss no result, where the upper end is the difference as graded."""
    whole = (pair for pair in pairs if pair.is_whole)
    return [fmean([pair.difference.most for pair in turns]) for turns in _turns_by_task(whole)]


def _sessions_by_task(pairs: Iterable[Pair]) -> "_TaskGroups":
    return [
        ([s for pair in turns for s in pair.control if s], [s for pair in turns for s in pair.treatment if s])
        for turns in _turns_by_task(pairs)
    ]


def _by_task(
    evidence: Evidence,
    control: Used,
    treatment: Used,
    differences: Sequence[float],
    interval: Interval | None,
    n_tasks: int,
) -> Estimate:
    return Estimate(
        control,
        treatment,
        difference=mean_of(differences),
        interval=interval,
        verdict=verdict_of(interval, evidence.margin) if interval else "inconclusive",
        cost_ratio=paired.cost_ratio(control.costs, treatment.costs, evidence.alpha),
        tally=paired.tally(differences),
        n_tasks=n_tasks,
    )


_TaskGroups = Sequence[tuple[Sequence[SessionBrief], Sequence[SessionBrief]]]


def _used_by_task(tasks: _TaskGroups, to_price: _TaskGroups) -> tuple[Used, Used]:
    """A task's cost counts only if both arms have one, so that they are priced on the same work."""
    means = [(mean_cost(control), mean_cost(treatment)) for control, treatment in to_price]
    costs = [(a, b) for a, b in means if a is not None and b is not None]
    return (
        _used([control for control, _ in tasks], [a for a, _ in costs]),
        _used([treatment for _, treatment in tasks], [b for _, b in costs]),
    )


def _used(groups: Groups, costs: Sequence[float]) -> Used:
    return Used([session for group in groups for session in group], [mean_reward(group) for group in groups], costs)
