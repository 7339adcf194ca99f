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


class Injection(NamedTuple):
    injected: list[str]
    on_trial: list[str]
    withheld: list[str]


def matches(lesson: Lesson, text: str) -> bool:
    """Raises TimeoutError, naming the pattern, if only one that is too slow might have matched."""
    text = unicodedata.normalize("NFC", text)
    folded = text.casefold()
    patterns = list(lesson.patterns)
    for keyword in lesson.keywords:
        parts = [part for part in keyword.split("*") if part]
        if len(parts) == 1 and parts[0].strip() and parts[0].casefold() in folded:
            return True
        if len(parts) > 1:
            patterns.append(r"\w*".join(map(re.escape, parts)))
    slow = None
    for pattern in patterns:
        try:
            if regex.search(pattern, text, regex.IGNORECASE, timeout=PATTERN_SECONDS):
                return True
        except (TimeoutError, MemoryError):
            slow = pattern
    if slow:
        raise TimeoutError(f"{lesson.path}: the pattern {quoted(slow)} is too slow on this text")
    return False


def matching(lessons: Iterable[Lesson], text: str) -> tuple[list[Lesson], list[str]]:
    """The active lessons that match, and a message for each that was skipped."""
    found, skipped = [], []
    for lesson in lessons:
        try:
            if lesson.status == "active" and matches(lesson, text):
                found.append(lesson)
        except TimeoutError as error:
            skipped.append(str(error))
    return found, skipped


def lesson_counters(rows: Sequence[SessionBrief], decay: float) -> dict[str, Beta]:
    """The lesson bandit. It learns from normalised rewards, so a lesson is not blamed for a hard category."""
    baselines = Baselines.of(rows)
    counters: dict[str, Beta] = {}
    for row in rows:
        if row.reward is not None and row.lessons:
            reward = baselines.normalise(row.reward, row.category)
            for name in row.lessons:
                counters.setdefault(name, Beta()).update(reward, decay)
    return counters


def choose(
    matched: Sequence[str], limit: int, probation: Collection[str], counters: Mapping[str, Beta], rng: Generator
) -> Injection:
    """Up to `limit` lessons.

    Those on probation go first, or the bandit would starve their trials, and a coin decides each. A withheld lesson's
    place stays empty, so that the coin changes nothing else about the session.
    """
    ranked = list(matched)
    if len(ranked) > limit:
        counts = [counters.get(name) or Beta() for name in ranked]
        draws = {name: rng.beta(count.alpha, count.beta) for name, count in zip(ranked, counts, strict=True)}
        ranked.sort(key=lambda name: (name not in probation, -draws[name]))
    chosen = sorted(ranked[:limit])
    on_trial = [name for name in chosen if name in probation]
    withheld = [name for name in on_trial if rng.random() < 0.5]
    return Injection([name for name in chosen if name not in withheld], on_trial, withheld)
