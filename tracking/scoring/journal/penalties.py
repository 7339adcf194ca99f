"""Finding the words that lower a journal's grade, such as "timeout"."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import zip_longest

from effortgate.tracking.basics.result import Result
from effortgate.tracking.scoring.journal.denials import is_denied, joined_to_its_answer
from effortgate.tracking.scoring.journal.outline import Passage
from effortgate.tracking.scoring.journal.sections import Section


class Penalty(Result):
    """A word that lowers the grade, and where it first stands."""

    signal: str
    amount: float
    line: int


def find_penalties(passages: list[Passage], assessments: list[Section], amounts: Mapping[str, float]) -> list[Penalty]:
    """One penalty for each word in the Assessments, or anywhere in a journal that has none."""
    searched = []
    for passage, following in zip_longest(passages, passages[1:]):
        if not assessments or _is_within(passage.line, assessments):
            text = joined_to_its_answer(passage.text, following.text if following else "")
            searched.append(Passage(passage.line, text))

    penalties = []
    for signal, amount in amounts.items():
        line = _first_mention(signal, searched) if amount else None
        if line is not None:
            penalties.append(Penalty(signal=signal, amount=amount, line=line))
    return penalties


def _is_within(line: int, sections: list[Section]) -> bool:
    """Sections are in order and do not overlap, so only the last one that has started can hold a line."""
    started = bisect_right(sections, line, key=lambda section: section.start)
    return started > 0 and line < sections[started - 1].end


def _first_mention(signal: str, passages: list[Passage]) -> int | None:
    """The first line on which a word, or its plural, stands without being denied."""
    word = re.compile(rf"(?<!\w){re.escape(signal)}(?:e?s)?(?!\w)", re.I)
    for passage in passages:
        for found in word.finditer(passage.text):
            if not is_denied(passage.text, found.start(), found.end()):
                return passage.line + passage.text.count("\n", 0, found.start())
    return None
