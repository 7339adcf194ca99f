"""The six links from a selection to an experiment's clock, followed for one session."""

from collections.abc import Mapping, Sequence
from copy import copy
from datetime import datetime

from effortgate.experiments.assignment import Assignment
from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.learner import Learner, Outcome, arms_of
from effortgate.gates.readout.attribution import gather
from effortgate.gates.readout.window import replay
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import minute
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import REASONS
from effortgate.tracking.sessions.settings import Settings

LINKS = {
    "selected": "the configuration was selected",
    "recorded": "the actual one was recorded",
    "graded": "the outcome was graded",
    "learned": "both reached the learner together",
    "arm_changed": "the qualified arm changed",
    "clock_started": "the experiment's clock started",
}


class Link(Result):
    link: str
    ok: bool
    reason: str
    applies: bool = True
    """False where there is nothing to check, which is not a fault."""
    fix: str | None = None
    passed: int | None = None
    """In `doctor`: the recent sessions that got this far."""


class CounterChange(Result):
    arm: str
    updates_before: int
    alpha_before: float
    beta_before: float
    updates_after: int
    alpha_after: float
    beta_after: float


class Trace(Result):
    session_id: str
    harness: str
    ok: bool
    links: list[Link]
    counters: list[CounterChange]


def trace(
    session: SessionBrief,
    rows: Sequence[SessionBrief],
    experiments: Sequence[tuple[Experiment, Mapping[str, Assignment]]],
    settings: Settings,
    now: datetime,
) -> Trace:
    """`session` is one of `rows`, which come in order of ending."""
    learner = Learner(settings)
    for row in rows:
        if row is session:
            break
        if not row.deleted:
            learner.update(row)
    arms = arms_of(session, settings)
    before = [copy(learner.counter(arm)) for arm in arms]
    outcome = "no_reward" if session.deleted else learner.update(session)
    counters = [
        CounterChange(
            arm=arm.name,
            updates_before=old.updates,
            alpha_before=old.alpha,
            beta_before=old.beta,
            updates_after=new.updates,
            alpha_after=new.alpha,
            beta_after=new.beta,
        )
        for arm, old, new in zip(arms, before, map(learner.counter, arms), strict=True)
    ]
    links = [
        _selected(session),
        _recorded(session),
        _graded(session),
        _learned(session, outcome),
        _arm_changed(session, counters, settings),
        _clock(session, rows, experiments, now),
    ]
    ok = all(link.ok for link in links)
    return Trace(session_id=session.session_id, harness=session.harness, ok=ok, links=links, counters=counters)


def _selected(row: SessionBrief) -> Link:
    if not (row.assignment or row.selected_effort):
        return Link(
            link="selected", ok=False, reason="no assignment or selected effort was logged; it was only observed"
        )
    by = f"by assignment {row.assignment}" if row.assignment else "by --selected-effort"
    return Link(link="selected", ok=True, reason=f"{row.selected_effort or 'the default effort'} was selected {by}")


def _recorded(row: SessionBrief) -> Link:
    if gap := row.model_gap or row.effort_gap:
        return Link(link="recorded", ok=False, reason=REASONS[gap])
    reason = f"{row.model} ran at {row.effort} ({row.effort_source})"
    if row.effort_mismatch:
        reason += f", not the {row.selected_effort or 'effort'} that was asked for; it is credited as {row.effort}"
    if row.effort_override:
        reason += f"; an environment variable forced {row.effort_override}"
    return Link(link="recorded", ok=True, reason=reason)


def _graded(row: SessionBrief) -> Link:
    if row.reward is not None:
        return Link(link="graded", ok=True, reason=f"reward {row.reward:g} ({row.reward_source})")
    reason = "its journal is ungraded" if row.journal else "no reward, check, checkpoint or journal was logged"
    return Link(
        link="graded",
        ok=False,
        reason="an infrastructure failure has no reward" if row.status == "infra_failure" else reason,
    )


def _learned(row: SessionBrief, outcome: Outcome) -> Link:
    reason = {
        "no_reward": "its run was deleted in MLflow" if row.deleted else "there is no reward to learn from",
        "no_model": "the model is not known, so no arm takes the reward",
        "held_back": "the grade is at the floor, so routing holds it back unless a streak follows",
    }.get(outcome)
    if reason is None and row.effort_gap in ("unknown_effort", "mixed_effort"):
        reason = "the reward reached only the parent arm, because no one effort is known"
    if reason:
        return Link(link="learned", ok=False, reason=reason)
    what = "the floor-streak penalty" if outcome == "penalised" else "the reward"
    return Link(link="learned", ok=True, reason=f"{what} reached the learner with the effort {row.effort}")


def _arm_changed(row: SessionBrief, counters: list[CounterChange], settings: Settings) -> Link:
    if not counters or counters[-1].updates_after == counters[-1].updates_before:
        return Link(link="arm_changed", ok=False, reason="no arm changed")
    if len(counters) == 2:
        return Link(link="arm_changed", ok=True, reason=f"{counters[1].arm} and its parent changed, once each")
    if row.effort is not None and row.effort == settings.default_effort_of(row.harness, row.model or ""):
        reason = f"{row.effort} is the default effort, which has no arm of its own; the parent changed"
        return Link(link="arm_changed", ok=True, applies=False, reason=reason)
    return Link(link="arm_changed", ok=False, reason="only the parent changed")


def _clock(
    row: SessionBrief,
    rows: Sequence[SessionBrief],
    experiments: Sequence[tuple[Experiment, Mapping[str, Assignment]]],
    now: datetime,
) -> Link:
    counts, left_out = [], []
    for experiment, assignments in experiments:
        evidence = gather(experiment, rows, assignments, now)
        seen = next((seen for seen in evidence.observations if seen.row is row and seen.cell), None)
        window = replay(experiment, evidence, now)
        if seen is None or (window.released_at and window.cutoff and seen.entered > window.cutoff):
            continue
        if seen.reason:
            left_out.append(f"{experiment.name} leaves it out: {REASONS[seen.reason]}")
        elif window.opened_at:
            counts.append(f"it counts in {experiment.name}, whose window opened on {minute(window.opened_at)}")
    if row.running and row.reward is None:
        return Link(link="clock_started", ok=False, reason="`run` has not taken its reward yet, or was killed first")
    if not counts and not left_out:
        return Link(link="clock_started", ok=True, applies=False, reason="no experiment was open in its cell")
    return Link(link="clock_started", ok=bool(counts), reason="; ".join(counts + left_out))
