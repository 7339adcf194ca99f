"""Finding the words that lower a journal's grade, such as "timeout", unless they are plainly denied: "no timeout"."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import zip_longest

from effortgate.tracking.basics.result import Result
from effortgate.tracking.journal.outline import Passage, Section

_REACH = 200
"""How many characters on each side of a word can deny it."""
_MAX_LABEL_LENGTH = 80
_MAX_ANSWER_LENGTH = 40

_DENIAL = r"(?:\b(?:no|not|nothing|none|never|without|zero|neither|nor|(?<![\d.])0)|n['’]t)"
_DETERMINER = r"\b(?:no|without|zero)"
_FILLER = (
    r"(?:was|were|is|are|been|be|being|get|got|left|any|anything|a|an|further|more|other|real|major|single|else|"
    r"work|tasks?|items?|hit|hitting|had|have|has|needs?|needed|for|ever)"
)
_LINKING = (
    "but|and|because|after|due|until|so|then|before|since|when|yet|despite|from|of|on|to|the|as|in|at|i|we|it|time"
)
_WORD = rf"(?!(?:{_LINKING})\b)[\w-]{{1,30}}"
_ITEM = rf"{_WORD}(?:\s+{_WORD})?"
_START = rf"{_DENIAL}\s+(?:{_FILLER}\s+){{0,3}}"
_LIST_UP_TO_ITS_LAST_ITEM = rf"(?:{_ITEM},\s+){{0,4}}{_ITEM}(?:,?\s+n?or\s+|\s*/\s*)(?:{_WORD}\s+)?"
# Every character that can stand between a denial and the word that it denies.
_CLAUSE = re.compile(r"[\w\s,/'’-]*")

# "no timeout", "nothing was deferred", "no test timeouts", "no errors, open tasks or timeouts"
_BEFORE = re.compile(rf"(?:{_START}|{_DETERMINER}\s+{_WORD}\s+|{_START}{_LIST_UP_TO_ITS_LAST_ITEM})$", re.I)
# In the middle of a list, a comma continues the denial only if an "or" follows: not in "no timeout, deferred the rest".
_LIST_SO_FAR = re.compile(rf"{_START}(?:{_ITEM},\s+){{1,4}}$", re.I)
_LIST_GOES_ON = re.compile(rf"(?:\s+{_WORD})?(?:,\s+{_ITEM}){{0,4}},?\s+n?or\b", re.I)
_LABEL = (
    r"(?: (?:work|tasks?|items?|errors?|count|hit|needed|required|made|applied|seen|encountered|occurred|to|for|until|"
    r"the|next|this|session|time|later|today|tomorrow)| ?[/&] ?\w+| (?:or|and) \w+){0,4}"
)
_NOTHING = r"(?:none|nothing|no|0(?![.,]\d)|zero|n/a|false)\b"
# "Timeouts: none", "Deferred to next session: 0 (all done)"
_AFTER = re.compile(rf"{_LABEL}[ \t]*[:=?–—-][ \t]*{_NOTHING}(?![ \t]*\w)", re.I)
_ONLY_NOTHING = re.compile(rf"\W*{_NOTHING}\W*", re.I)
_LINE_ENDS_IN_AN_ANSWER = re.compile(r"[:=?][^\n:=?]{0,12}\n\s*\Z")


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
            text = _joined_to_its_answer(passage.text, following.text if following else "")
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
            if not _is_denied(passage.text, found.start(), found.end()):
                return passage.line + passage.text.count("\n", 0, found.start())
    return None


def _is_denied(text: str, start: int, end: int) -> bool:
    """Whether the word at `text[start:end]` is plainly said not to have happened."""
    before = _text_before(text, start, end)
    after = text[end : end + _REACH]
    # Searching from the start of the clause finds the same as searching all of `before`, in a fraction of the time.
    clause_start = len(before) - _last_clause_length(before)
    if _BEFORE.search(before, clause_start) or _AFTER.match(after):
        return True
    return bool(_LIST_SO_FAR.search(before, clause_start) and _LIST_GOES_ON.match(after))


def _text_before(text: str, start: int, end: int) -> str:
    """What can deny a word from the left. That includes the line above only if a sentence was wrapped there."""
    before = text[max(0, start - _REACH) : start]
    lines_above, newline, own_line = before.rpartition("\n")
    if not newline:
        return before
    starts_a_sentence = (own_line + text[start:end]).lstrip()[:1].isupper()
    # "Blockers: none" denies nothing on the next line.
    if starts_a_sentence or _LINE_ENDS_IN_AN_ANSWER.search(lines_above + newline):
        return own_line
    return before


def _last_clause_length(text: str) -> int:
    backwards = _CLAUSE.match(text[::-1])
    return backwards.end() if backwards else 0


def _joined_to_its_answer(text: str, following: str) -> str:
    """A heading or label with a bare "None" under it, as the one line "label: none". Any other text is unchanged."""
    is_label = len(text) < _MAX_LABEL_LENGTH and not text.endswith((".", "!"))
    if is_label and _ONLY_NOTHING.fullmatch(following[:_MAX_ANSWER_LENGTH]):
        return f"{text.rstrip(': ')}: none"
    return text
