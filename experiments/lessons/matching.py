"""Which lessons a task's text matches, and which of them to inject."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import regex
from numpy.random import Generator

from effortgate.experiments.normalisation import Baselines
from effortgate.experiments.routing.learner import Beta
from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.lessons.files import Lesson
from effortgate.tracking.sessions.brief import SessionBrief

PATTERN_SECONDS = 0.25
CHANCE_OF_WITHHOLDING = 0.5


class Matches(NamedTuple):
    """The active lessons that match a text."""

    lessons: list[Lesson]
    skipped: list[str]
    """A message for each lesson that was too slow to try."""


class Injection(NamedTuple):
    """What is done with the lessons that were chosen for a session."""

    injected: list[str]
    on_trial: list[str]
    """Those on probation, whether injected or withheld."""
    withheld: list[str]


def matches(lesson: Lesson, text: str) -> bool:
    """Whether a text holds one of a lesson's keywords or patterns.

    Raises TimeoutError, naming the pattern, if only one that is too slow might have matched.
    """
    text = unicodedata.normalize("NFC", text)
    folded = text.casefold()
    patterns = list(lesson.patterns)
    for keyword in lesson.keywords:
        parts = [part for part in keyword.split("*") if part]
        if len(parts) > 1:  # a `*` inside a keyword stands for any run of letters
            patterns.append(r"\w*".join(map(re.escape, parts)))
        elif parts and parts[0].strip() and parts[0].casefold() in folded:
            return True

    too_slow = None
    for pattern in patterns:
        try:
            if regex.search(pattern, text, regex.IGNORECASE, timeout=PATTERN_SECONDS):
                return True
        except (TimeoutError, MemoryError):
            too_slow = pattern
    if too_slow:
        raise TimeoutError(f"{lesson.path}: the pattern {quoted(too_slow)} is too slow on this text")
    return False


def matching(lessons: Iterable[Lesson], text: str) -> Matches:
    """Try each active lesson on a text."""
    found = Matches(lessons=[], skipped=[])
    for lesson in lessons:
        try:
            if lesson.status == "active" and matches(lesson, text):
                found.lessons.append(lesson)
        except TimeoutError as error:
            found.skipped.append(str(error))
    return found


def lesson_counters(sessions: Sequence[SessionBrief], decay: float) -> dict[str, Beta]:
    """Each lesson's rewards. They are normalised, so that a lesson is not blamed for a hard category."""
    baselines = Baselines.of(sessions)
    counters: dict[str, Beta] = {}
    for session in sessions:
        if session.reward is not None and session.lessons:
            reward = baselines.normalise(session.reward, session.category)
            for name in session.lessons:
                counters.setdefault(name, Beta()).update(reward, decay)
    return counters


def choose(
    matched: Sequence[str], limit: int, probation: Collection[str], counters: Mapping[str, Beta], rng: Generator
) -> Injection:
    """Choose up to `limit` of the matched lessons by Thompson sampling.

    Those on probation go first, or the bandit would starve their trials, and a coin decides each. A withheld lesson's
    place stays empty, so that the coin changes nothing else about the session.
    """
    ranked = list(matched)
    if len(ranked) > limit:
        draws = {}
        for name in ranked:
            counter = counters.get(name) or Beta()
            draws[name] = rng.beta(counter.alpha, counter.beta)
        ranked.sort(key=lambda name: (name not in probation, -draws[name]))
    chosen = sorted(ranked[:limit])
    on_trial = [name for name in chosen if name in probation]
    withheld = [name for name in on_trial if rng.random() < CHANCE_OF_WITHHOLDING]
    injected = [name for name in chosen if name not in withheld]
    return Injection(injected, on_trial, withheld)


def keeping_earlier_coins(drawn: Injection, earlier: Injection) -> Injection:
    """A session's second draw, in which each lesson that it already drew stays injected or withheld as it was."""
    chosen = {*drawn.injected, *drawn.withheld}
    newly_withheld = set(drawn.withheld) - set(earlier.injected)
    still_withheld = chosen & set(earlier.withheld)
    withheld = newly_withheld | still_withheld
    return Injection(sorted(chosen - withheld), drawn.on_trial, sorted(withheld))
