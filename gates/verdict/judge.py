"""The one judge: a rule's estimate, unless anything objects to it."""

from collections.abc import Sequence
from typing import NamedTuple

from effortgate.gates.means import count_unpriced, mean_of
from effortgate.gates.stats.intervals import Interval, Verdict, break_even
from effortgate.gates.stats.paired import MIN_TASKS
from effortgate.gates.verdict.evidence import Earned, Evidence
from effortgate.gates.verdict.objections import LIFTED_BY_MORE_DATA, OBJECTIONS, Objection, unfair_look
from effortgate.gates.verdict.results import CellResult
from effortgate.gates.verdict.rules import Estimate, Used, estimate_from
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief


class Ruling(NamedTuple):
    evidence: Evidence
    estimate: Estimate
    verdict: Verdict
    reason: str | None = None
    """Why it is inconclusive."""
    objection: Objection | None = None

    @property
    def treatment(self) -> str:
        return self.evidence.treatment.name

    @property
    def interval(self) -> Interval | None:
        return self.estimate.interval

    @property
    def n_tasks(self) -> int:
        return self.estimate.n_tasks or 0

    @property
    def is_decided(self) -> bool:
        return self.verdict != "inconclusive"

    @property
    def incomparable(self) -> bool:
        """Whether the arms differ in more than their rewards, which more sessions would not cure."""
        return self.objection is not None and self.objection not in LIFTED_BY_MORE_DATA


def judge(evidence: Evidence) -> Ruling:
    estimate = estimate_from(evidence)
    for objection in OBJECTIONS:
        if words := objection(evidence, estimate):
            return Ruling(evidence, estimate, "inconclusive", _why_inconclusive(evidence, estimate, words), objection)
    if estimate.verdict == "inconclusive":
        return Ruling(evidence, estimate, "inconclusive", _why_inconclusive(evidence, estimate, None))
    return Ruling(evidence, estimate, estimate.verdict)


def _why_inconclusive(evidence: Evidence, estimate: Estimate, objection: str | None) -> str:
    empty = [arm.name for arm in evidence.arms if not arm.counted]
    if len(empty) == 2:
        return "the cell is empty"
    if empty:
        return f"{empty[0]} has no sessions" + (f", and {objection}" if objection else "")
    if objection:
        return objection
    interval = estimate.interval
    if interval is None and estimate.paired:
        return f"the arms share only {plural(estimate.n_tasks or 0, 'task')}, and a verdict needs {MIN_TASKS}"
    if interval is None:
        only_one_session = min(len(arm.counted) for arm in evidence.arms) == 1
        return "an arm has only one session" if only_one_session else "an arm ran only one task"
    if interval.low > 0 or interval.high < 0:
        return "the interval excludes zero by less than half a session's worth"
    if interval.low > -evidence.margin:
        return "there are too few sessions to rule out rare failures"
    return "the interval is too wide to decide"


def cell_result(ruling: Ruling, category: str) -> CellResult:
    """A ruling as users see it."""
    evidence, estimate = ruling.evidence, ruling.estimate
    if ruling.objection is unfair_look:  # the figures would mislead, so only the counts are given
        control, treatment = (Used(arm.counted, (), ()) for arm in evidence.arms)
        estimate = Estimate(control, treatment, None, None, "inconclusive", None)
    control, treatment, difference, interval, _, ratio, tally, n_tasks, low_like_these = estimate
    cost_control, cost_treatment = mean_of(control.costs), mean_of(treatment.costs)
    low = interval.low if interval else None
    is_guarded = evidence.rule != "betting"
    return CellResult(
        work=evidence.work,
        model=evidence.work.model,
        category=category,
        control=evidence.control.name,
        treatment=evidence.treatment.name,
        n_control=len(control.sessions),
        n_treatment=len(treatment.sessions),
        mean_control=mean_of(control.rewards),
        mean_treatment=mean_of(treatment.rewards),
        difference=difference,
        low=low,
        high=interval.high if interval else None,
        cost_control=cost_control,
        cost_treatment=cost_treatment,
        cost_ratio=ratio.estimate if ratio else None,
        cost_ratio_low=ratio.low if ratio else None,
        cost_ratio_high=ratio.high if ratio else None,
        unpriced_control=count_unpriced(control.sessions),
        unpriced_treatment=count_unpriced(treatment.sessions),
        earned=[Earned.of(arm.rewards, arm.sessions) for arm in (control, treatment)] if ruling.is_decided else [],
        flagged_control=flagged_share(control.sessions) if is_guarded else None,
        flagged_treatment=flagged_share(treatment.sessions) if is_guarded else None,
        verdict=ruling.verdict,
        reason=ruling.reason,
        objection=ruling.objection.__name__ if ruling.objection else None,
        one_look=evidence.rule == "one_look",
        paired=estimate.paired,
        n_tasks=n_tasks,
        tasks_won=tally.won if tally else None,
        tasks_lost=tally.lost if tally else None,
        tasks_tied=tally.tied if tally else None,
        rounds=len(evidence.pairs) / n_tasks if evidence.pairs and n_tasks else None,
        low_like_these=low_like_these,
        put_off=sum(pair.put_off for pair in evidence.pairs),
        confidence=1 - evidence.alpha if interval or evidence.rule != "live" else None,
        break_even_usd=None if ruling.incomparable else break_even(cost_control, cost_treatment, low),
    )


def flagged_share(sessions: Sequence[SessionBrief]) -> float | None:
    return sum(session.flagged for session in sessions) / len(sessions) if sessions else None
