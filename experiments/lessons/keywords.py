"""Further keywords for a lesson, drawn from its own text."""

import re
from collections.abc import Sequence

from effortgate.experiments.lessons.matching import matching
from effortgate.tracking.lessons.files import Lesson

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
