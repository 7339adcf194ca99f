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

Action = Literal["probation", "archive", "clear", "restore", "wait"]


class LessonDecision(Result):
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


def last_decisions(events: Iterable[Event]) -> dict[str, LastDecision]:
    return {event.subject: LastDecision(event.body["action"], event.at, event.body["n"]) for event in events}


def review(rows: Sequence[SessionBrief], standing: Mapping[str, LastDecision]) -> list[LessonDecision]:
    """What to do now about each lesson that is on probation or should be. `rows` come in order of ending."""
    from effortgate.gates.lessons.effects import suspects

    baselines = Baselines.of(rows)
    rewarded = [row for row in rows if row.reward is not None]
    counts = Counter(name for row in rewarded for name in row.lessons)
    trials: dict[str, list[tuple[bool, float]]] = {n: [] for n, last in standing.items() if last.action == "probation"}
    for row in rewarded:
        for name in row.lessons_on_trial:
            if name in trials and row.ended_at and row.ended_at >= standing[name].at:
                reward = baselines.normalise(row.reward or 0.0, row.category)
                trials[name].append((name not in row.lessons_withheld, reward))
    decisions = [_trial(name, counts[name], sessions) for name, sessions in sorted(trials.items())]

    for name, effect in suspects(rewarded).items():
        last = standing.get(name)
        # The sessions that made a cleared lesson a suspect are still there, so it takes as many again to reopen it.
        if last is None or (last.action in ("clear", "restore") and counts[name] >= 2 * last.n):
            reason = f"its sessions score {-effect:.2f} lower, allowing for category and the other lessons"
            decisions.append(
                LessonDecision(lesson=name, action="probation", reason=reason, n=counts[name], effect=effect)
            )
    return decisions


def _trial(name: str, n: int, sessions: list[tuple[bool, float]]) -> LessonDecision:
    """The gate's rule at its planned looks only, so that a review may run as often as it likes."""
    sizes = intervals.planned_sizes(TRIAL_PER_ARM)
    arms: dict[bool, list[float]] = {False: [], True: []}
    for injected, reward in sessions:
        arms[injected].append(reward)
        if min(map(len, arms.values())) < sizes[0]:
            continue
        sizes.pop(0)
        p = TRIAL_ALPHA * intervals.PLANNED_SHARE
        (effect, low, high), verdict = intervals.compare(Sample.of(arms[False]), Sample.of(arms[True]), p, TRIAL_MARGIN)
        if verdict != "inconclusive" or not sizes:
            finding = "sessions were worse with it" if verdict == "worse" else "its trial showed no harm"
            return LessonDecision(
                lesson=name,
                action="archive" if verdict == "worse" else "clear",
                reason=f"{finding}: {effect:+.2f} [{low:+.2f}, {high:+.2f}]",
                n=n,
                n_with=len(arms[True]),
                n_without=len(arms[False]),
                effect=effect,
                low=low,
                high=high,
            )
    reason = f"its trial has {len(arms[True])} sessions with it and {len(arms[False])} without, of {sizes[0]} each"
    return LessonDecision(
        lesson=name, action="wait", reason=reason, n=n, n_with=len(arms[True]), n_without=len(arms[False])
    )
