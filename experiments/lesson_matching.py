"""Which lessons a task's text matches, which of them to inject, and which keywords would make one match more."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import regex
from numpy.random import Generator

from effortgate.experiments.normalisation import Baselines
from effortgate.experiments.routing.learner import Beta
from effortgate.tracking.basics.errors import quoted
from effortgate.tracking.lessons import Lesson
from effortgate.tracking.sessions.brief import SessionBrief

PATTERN_SECONDS = 0.25
CHANCE_OF_WITHHOLDING = 0.5
MAX_WORDS = 3
MAX_KEYWORDS = 3
SHORTEST_WORD = 6
"""A keyword matches inside words, so a single short one would match by accident."""
MAX_SHARE_OF_TEXTS = 0.5
ALWAYS_ALLOWED_TEXTS = 10
"""A phrase that is in more texts than both of these allow is too common to tell tasks apart."""
MAX_SHARE_OF_LESSONS = 0.1
ALWAYS_ALLOWED_LESSONS = 2
"""The same, for the other lessons in which it stands."""
_CLAUSE = re.compile(r"\w[\w-]*(?: \w[\w-]*)*")
_FILLER_WORDS = """
a about after again all also always an and any are as at avoid be because been before being between but by can context
could detection did do does each every example first for from had has have how if in instead into is it its just
lesson make may more most must never no not of on once one only or other outcome over pattern related rule should so
some than that the their them then there these they this those through to under until up use used using was we were
what when where whether which while why will with without would you your
"""
_FILLER = frozenset(_FILLER_WORDS.split())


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


def further_keywords(lesson: Lesson, library: Sequence[Lesson], texts: Sequence[str]) -> list[tuple[str, int]]:
    """Keywords, each with the number of `texts` that only it would add to the lesson's matches."""
    missed = {index for index, text in enumerate(texts) if not matching([lesson], text).lessons}
    texts_with = _distinctive_phrases(lesson, library, texts, missed)
    chosen: list[tuple[str, int]] = []
    while len(chosen) < MAX_KEYWORDS:
        reach = {phrase: len(texts_with[phrase] & missed) for phrase in sorted(texts_with)}
        useful = [phrase for phrase in reach if reach[phrase]]
        if not useful:
            break
        # A phrase says more about the task than one word does, so phrases go first.
        best = max(useful, key=lambda phrase: (" " in phrase, reach[phrase], len(phrase)))
        chosen.append((best, reach[best]))
        missed -= texts_with[best]
    return chosen


def _distinctive_phrases(
    lesson: Lesson, library: Sequence[Lesson], texts: Sequence[str], missed: set[int]
) -> dict[str, set[int]]:
    """The lesson's phrases that are in a missed text and are not common, each with the texts that hold it."""
    folded_texts = [text.casefold() for text in texts]
    other_lessons = [other.body.casefold() for other in library if other is not lesson]
    max_texts = max(ALWAYS_ALLOWED_TEXTS, MAX_SHARE_OF_TEXTS * len(texts))
    max_lessons = max(ALWAYS_ALLOWED_LESSONS, MAX_SHARE_OF_LESSONS * len(other_lessons))
    texts_with = {}
    for phrase in _phrases(lesson.body):
        holders = {index for index, text in enumerate(folded_texts) if phrase in text}
        if not holders & missed or len(holders) > max_texts:
            continue
        if sum(phrase in body for body in other_lessons) <= max_lessons:
            texts_with[phrase] = holders
    return texts_with


def _phrases(text: str) -> set[str]:
    """Each run of a few words in one clause that could serve as a keyword."""
    phrases = set()
    for clause in _CLAUSE.findall(text.casefold()):
        words = clause.split(" ")
        for size in range(1, MAX_WORDS + 1):
            for start in range(len(words) - size + 1):
                run = words[start : start + size]
                phrase = " ".join(run)
                if len(phrase) >= SHORTEST_WORD and _carries_meaning(run[0]) and _carries_meaning(run[-1]):
                    phrases.add(phrase)
    return phrases


def _carries_meaning(word: str) -> bool:
    return word not in _FILLER and not word.isdigit()
