"""`trace`: the six links that `doctor` checks, followed for one session."""

from collections.abc import Mapping, Sequence
from copy import copy
from datetime import datetime

from effortgate.experiments.assignment import REPLAY_TAG, Assignment, is_replayed
from effortgate.experiments.definition import Experiment
from effortgate.experiments.routing.learner import Learner, LearnerOutcome, arms_of
from effortgate.gates.diagnosis.doctor import LINKS, Link
from effortgate.gates.live.observations import gather
from effortgate.gates.live.window import window_of
from effortgate.tracking.basics.result import Result
from effortgate.tracking.basics.times import minute
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.reasons import REASONS
from effortgate.tracking.sessions.settings import Settings


class CounterChange(Result):
    """An arm's counters before and after the session."""

    arm: str
    updates_before: int
    alpha_before: float
    beta_before: float
    updates_after: int
    alpha_after: float
    beta_after: float


class Trace(Result):
    """One session's way from its arm's selection to the statistics, link by link."""

    session_id: str
    harness: str
    ok: bool
    links: list[Link]
    counters: list[CounterChange]


def trace(
    session: SessionBrief,
    sessions: Sequence[SessionBrief],
    experiments: Sequence[tuple[Experiment, Mapping[str, Assignment]]],
    settings: Settings,
    now: datetime,
) -> Trace:
    """`session` is one of `sessions`, which come in order of ending."""
    if is_replayed(session):
        return _trace_of_attempt(session)
    learner = Learner(settings)
    for earlier in sessions:
        if earlier is session:
            break
        if not earlier.deleted:
            learner.update(earlier)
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
        _clock(session, sessions, experiments, now),
    ]
    ok = all(link.ok for link in links)
    return Trace(session_id=session.session_id, harness=session.harness, ok=ok, links=links, counters=counters)


def _trace_of_attempt(session: SessionBrief) -> Trace:
    """Only the first three links apply to a replay's session."""
    reason = f"it comes from the replay {session.tags.get(REPLAY_TAG)}, and counts only there"
    links = [_selected(session), _recorded(session), _graded(session)]
    links += [Link(link=name, ok=True, applies=False, reason=reason) for name in list(LINKS)[len(links) :]]
    ok = all(link.ok for link in links)
    return Trace(session_id=session.session_id, harness=session.harness, ok=ok, links=links, counters=[])


def _selected(session: SessionBrief) -> Link:
    if not (session.assignment or session.selected_effort):
        reason = "its effort was not chosen by `effortgate run` or `select`, nor logged as --selected-effort"
        return Link(link="selected", ok=False, reason=reason)
    by = f"by effortgate (assignment {session.assignment})" if session.assignment else "by you (--selected-effort)"
    return Link(link="selected", ok=True, reason=f"{session.selected_effort or 'the default'} effort was chosen {by}")


def _recorded(session: SessionBrief) -> Link:
    if gap := session.model_gap or session.effort_gap:
        return Link(link="recorded", ok=False, reason=REASONS[gap])
    reason = f"{session.model} ran at {session.effort} effort (source: {session.effort_source})"
    if session.effort_mismatch:
        reason += f", not the {session.selected_effort or 'effort'} that was chosen; it counts as {session.effort}"
    if session.effort_override:
        reason += f"; an environment variable forced {session.effort_override}"
    return Link(link="recorded", ok=True, reason=reason)


def _graded(session: SessionBrief) -> Link:
    if session.reward is not None:
        reason = f"its reward is {session.reward:g} (source: {session.reward_source})"
        if session.denied_edits:
            reason += f"; the agent was not allowed to make {plural(session.denied_edits, 'edit')}"
        return Link(link="graded", ok=True, reason=reason)
    if session.status == "infra_failure":
        reason = "it failed for a cause outside the model, such as a login or a quota, so it gets no reward"
    elif session.journal:
        reason = "its journal could not be graded; `effortgate grade FILE` says why"
    else:
        reason = "it has no reward; `effortgate rate` or `effortgate log --session-id ID --reward R` adds one"
    return Link(link="graded", ok=False, reason=reason)


def _learned(session: SessionBrief, outcome: LearnerOutcome) -> Link:
    reason = {
        "no_reward": "its run was deleted in MLflow" if session.deleted else "it has no reward",
        "no_model": "its model is not known, so its reward is credited to none",
        "held_back": "its journal's grade is so low that it counts only if several such follow in a row",
    }.get(outcome)
    if reason is None and session.effort_gap in ("unknown_effort", "mixed_effort"):
        reason = "no single effort is known, so the reward is credited only to the model"
    if reason:
        return Link(link="learned", ok=False, reason=reason)
    what = "a penalty for several very low grades in a row" if outcome == "penalised" else "a reward"
    return Link(link="learned", ok=True, reason=f"it has {what}, and the effort {session.effort}")


def _arm_changed(session: SessionBrief, counters: list[CounterChange], settings: Settings) -> Link:
    if not counters or counters[-1].updates_after == counters[-1].updates_before:
        return Link(link="arm_changed", ok=False, reason="nothing was credited")
    if len(counters) == 2:
        return Link(link="arm_changed", ok=True, reason=f"credited to {counters[1].arm}, and to its model as a whole")
    if session.effort is not None and session.effort == settings.default_effort_of(
        session.harness, session.model or ""
    ):
        reason = f"{session.effort} is the model's default effort, so the reward is credited to the model as a whole"
        return Link(link="arm_changed", ok=True, applies=False, reason=reason)
    return Link(link="arm_changed", ok=False, reason="credited only to the model as a whole")


def _clock(
    session: SessionBrief,
    sessions: Sequence[SessionBrief],
    experiments: Sequence[tuple[Experiment, Mapping[str, Assignment]]],
    now: datetime,
) -> Link:
    counts, left_out = [], []
    for experiment, assignments in experiments:
        evidence = gather(experiment, sessions, assignments, now)
        seen = next((seen for seen in evidence.observations if seen.session is session and seen.cell), None)
        window = window_of(experiment, evidence, now)
        if seen is None:
            continue
        if window.released_at and window.cutoff and seen.entered > window.cutoff:  # it came after the readout
            continue
        if seen.reason:
            left_out.append(f"the experiment {experiment.name} leaves it out: {REASONS[seen.reason]}")
        elif window.opened_at:
            counts.append(f"it counts in {experiment.name}, which began counting on {minute(window.opened_at)}")
    if session.running and session.reward is None:
        return Link(link="clock_started", ok=False, reason="`effortgate run` is still waiting for its reward")
    if not counts and not left_out:
        return Link(link="clock_started", ok=True, applies=False, reason="no experiment covered it when it ended")
    return Link(link="clock_started", ok=bool(counts), reason="; ".join(counts + left_out))
