"""Probation: a suspect lesson is withheld from a random half of its matches, and only that trial can archive it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from effortgate.experiments.normalisation import Baselines
from effortgate.gates.stats import intervals
from effortgate.gates.stats.intervals import Sample
from effortgate.tracking.basics.result import Result
from effortgate.tracking.sessions.brief import SessionBrief
from effortgate.tracking.sessions.events import Event

LESSON = "lesson"
"""The kind of event that records a `LessonDecision`."""
TRIAL_ALPHA = 0.08
"""Every harmless lesson that fires when work goes badly is put on trial, and about half this share are archived."""
TRIAL_PER_ARM = 24
TRIAL_MARGIN = 0.04
"""A suspect is cleared once it is shown to harm by less than this."""
REOPENING_FACTOR = 2
"""A cleared or restored lesson can be a suspect again once it has this many times the sessions that it had then."""

Action = Literal["probation", "archive", "clear", "restore", "wait"]


class LessonDecision(Result):
    """What a review proposes or did about one lesson."""

    lesson: str
    action: Action
    reason: str
    n: int
    """All the rewarded sessions that it has been injected into."""
    n_with: int | None = None
    """In the trial."""
    n_without: int | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    applied: bool = False


class LastDecision(NamedTuple):
    """The last decision about a lesson."""

    action: str
    at: datetime
    n: int


class _TrialSession(NamedTuple):
    injected: bool
    reward: float
    """Normalised."""


def last_decisions(events: Iterable[Event]) -> dict[str, LastDecision]:
    """The last decision about each lesson, from its events, the oldest first."""
    return {event.subject: LastDecision(event.body["action"], event.at, event.body["n"]) for event in events}


def review(sessions: Sequence[SessionBrief], decided: Mapping[str, LastDecision]) -> list[LessonDecision]:
    """What to do now about each lesson that is on probation or should be. `sessions` come in order of ending."""
    from effortgate.gates.lessons.effects import suspects  # scipy would slow `lessons match`

    rewarded = [session for session in sessions if session.reward is not None]
    counts = Counter(name for session in rewarded for name in session.lessons)
    trials = _trials(sessions, decided)
    decisions = [_judge_trial(name, counts[name], trials[name]) for name in sorted(trials)]
    for name, effect in suspects(rewarded).items():
        if _may_go_on_probation(decided.get(name), counts[name]):
            reason = f"its sessions score {-effect:.2f} lower, allowing for category and the other lessons"
            decisions.append(
                LessonDecision(lesson=name, action="probation", reason=reason, n=counts[name], effect=effect)
            )
    return decisions


def _may_go_on_probation(last: LastDecision | None, n: int) -> bool:
    if last is None:
        return True
    # The sessions that made a cleared lesson a suspect are still there, so it takes new ones to reopen it.
    return last.action in ("clear", "restore") and n >= REOPENING_FACTOR * last.n


def _trials(sessions: Sequence[SessionBrief], decided: Mapping[str, LastDecision]) -> dict[str, list[_TrialSession]]:
    """For each lesson on probation, the rewarded sessions for which its coin was tossed since then."""
    baselines = Baselines.of(sessions)
    trials: dict[str, list[_TrialSession]] = {name: [] for name, last in decided.items() if last.action == "probation"}
    for session in sessions:
        if session.reward is None or session.ended_at is None:
            continue
        for name in session.lessons_on_trial:
            if name in trials and session.ended_at >= decided[name].at:
                reward = baselines.normalise(session.reward, session.category)
                trials[name].append(_TrialSession(name not in session.lessons_withheld, reward))
    return trials


def _judge_trial(name: str, n: int, sessions: list[_TrialSession]) -> LessonDecision:
    """Apply the gate's rule, at its planned looks only, so that a review may run as often as it likes."""
    looks_left = list(intervals.planned_sizes(TRIAL_PER_ARM))
    alpha_per_look = TRIAL_ALPHA * intervals.PLANNED_SHARE
    with_it: list[float] = []
    without_it: list[float] = []
    for session in sessions:
        if session.injected:
            with_it.append(session.reward)
        else:
            without_it.append(session.reward)
        if min(len(with_it), len(without_it)) < looks_left[0]:
            continue
        looks_left.pop(0)
        interval, verdict = intervals.compare(Sample.of(without_it), Sample.of(with_it), alpha_per_look, TRIAL_MARGIN)
        if verdict == "inconclusive" and looks_left:
            continue
        effect, low, high = interval
        harms = verdict == "worse"
        finding = "sessions were worse with it" if harms else "its trial showed no harm"
        return LessonDecision(
            lesson=name,
            action="archive" if harms else "clear",
            reason=f"{finding}: {effect:+.2f} [{low:+.2f}, {high:+.2f}]",
            n=n,
            n_with=len(with_it),
            n_without=len(without_it),
            effect=effect,
            low=low,
            high=high,
        )
    reason = f"its trial has {len(with_it)} sessions with it and {len(without_it)} without, of {looks_left[0]} each"
    return LessonDecision(
        lesson=name, action="wait", reason=reason, n=n, n_with=len(with_it), n_without=len(without_it)
    )
