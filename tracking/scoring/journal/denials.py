"""Telling "there was a timeout" from "no timeout". Only plain denials are recognised."""

import re

REACH = 200
"""How many characters on each side of a word can deny it."""
MAX_LABEL_LENGTH = 80
MAX_ANSWER_LENGTH = 40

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


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the word at `text[start:end]` is plainly said not to have happened."""
    before = _text_before(text, start, end)
    after = text[end : end + REACH]
    # Searching from the start of the clause finds the same as searching all of `before`, in a fraction of the time.
    clause_start = len(before) - _last_clause_length(before)
    if _BEFORE.search(before, clause_start) or _AFTER.match(after):
        return True
    return bool(_LIST_SO_FAR.search(before, clause_start) and _LIST_GOES_ON.match(after))


def _text_before(text: str, start: int, end: int) -> str:
    """What can deny a word from the left. That includes the line above only if a sentence was wrapped there."""
    before = text[max(0, start - REACH) : start]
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


def joined_to_its_answer(text: str, following: str) -> str:
    """A heading or label with a bare "None" under it, as the one line "label: none". Any other text is unchanged."""
    is_label = len(text) < MAX_LABEL_LENGTH and not text.endswith((".", "!"))
    if is_label and _ONLY_NOTHING.fullmatch(following[:MAX_ANSWER_LENGTH]):
        return f"{text.rstrip(': ')}: none"
    return text
