"""Further keywords for a lesson, drawn from its own text."""

import re
from collections.abc import Sequence

from effortgate.experiments.lessons.matching import matching
from effortgate.tracking.lessons.files import Lesson

MAX_WORDS = 3
MAX_KEYWORDS = 3
SHORTEST_WORD = 6
"""A keyword matches inside words, so a single short one would match by accident."""
TOO_COMMON = 0.5
_FILLER_WORDS = """
a about after again all also always an and any are as at avoid be because been before being between but by can context
could detection did do does each every example first for from had has have how if in instead into is it its just
lesson make may more most must never no not of on once one only or other outcome over pattern related rule should so
some than that the their them then there these they this those through to under until up use used using was we were
what when where whether which while why will with without would you your
"""
_FILLER = frozenset(_FILLER_WORDS.split())


def _phrases(text: str) -> set[str]:
    phrases = set()
    for clause in re.findall(r"\w[\w-]*(?: \w[\w-]*)*", text.casefold()):
        words = clause.split(" ")
        for size in range(1, MAX_WORDS + 1):
            for start in range(len(words) - size + 1):
                phrase = " ".join(words[start : start + size])
                edges = {words[start], words[start + size - 1]}
                if not edges & _FILLER and len(phrase) >= SHORTEST_WORD and not any(map(str.isdigit, edges)):
                    phrases.add(phrase)
    return phrases


def further_keywords(lesson: Lesson, library: Sequence[Lesson], texts: Sequence[str]) -> list[tuple[str, int]]:
    """Keywords, each with the number of `texts` that only it would add to the lesson's matches."""
    folded = [text.casefold() for text in texts]
    missed = {index for index, text in enumerate(texts) if not matching([lesson], text)[0]}
    others = [other.body.casefold() for other in library if other is not lesson]
    reach = {}
    for phrase in _phrases(lesson.body):
        hits = {index for index, text in enumerate(folded) if phrase in text}
        everywhere = len(hits) > max(10, TOO_COMMON * len(texts))
        if hits & missed and not everywhere and sum(phrase in body for body in others) <= max(2, len(others) / 10):
            reach[phrase] = hits
    chosen: list[tuple[str, int]] = []
    while len(chosen) < MAX_KEYWORDS and (useful := [phrase for phrase in sorted(reach) if reach[phrase] & missed]):
        # A phrase says more about the task than one word does, so phrases go first.
        best = max(useful, key=lambda phrase: (" " in phrase, len(reach[phrase] & missed), len(phrase)))
        chosen.append((best, len(reach[best] & missed)))
        missed -= reach[best]
    return chosen
